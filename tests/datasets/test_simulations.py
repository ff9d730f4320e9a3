import gzip
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2_contingency

from causal_estimators.datasets import make_causal_data, make_latent_tree_data, sample_network

BIF = """network wet {
}
variable grass {
  type discrete [ 2 ] { dry, wet };
}
variable sky {
  type discrete [ 3 ] { sun, cloud, rain };
}
variable hose {
  type discrete [ 2 ] { off, on };
}
probability ( sky ) {
  table 0.5, 0.3, 0.2;
}
probability ( hose ) {
  table 0.6, 0.4;
}
probability ( grass | sky, hose ) {
  (sun, off) 1.0, 0.0;
  (sun, on) 0.4, 0.6;
  (cloud, off) 0.8, 0.2;
  (cloud, on) 0.2, 0.8;
  (rain, off) 0.1, 0.9;
  (rain, on) 0.0, 1.0;
}
"""


@pytest.mark.parametrize("seed", range(3))
def test_gaussian_rows_have_exactly_the_moral_graph(seed):
    table, dag = make_causal_data(100_000, 8, kind="gaussian", random_state=seed)
    precision = np.linalg.inv(table.corr())
    partial = np.abs(precision) / np.sqrt(np.outer(*[np.diag(precision)] * 2))
    moral = nx.moral_graph(dag.to_networkx())
    for (i, a), (j, b) in combinations(enumerate(table), 2):
        assert (partial[i, j] > 0.015) == moral.has_edge(a, b)
    np.testing.assert_allclose(table.std(ddof=0), 1)


@pytest.mark.parametrize("kind", ["categorical", "mixed"])
def test_columns_depend_on_their_neighbours_and_not_on_the_separated(kind):
    table, dag = make_causal_data(20_000, 12, kind=kind, n_levels=(2, 4), random_state=0)
    floats = table.select_dtypes(float).columns
    assert len(floats) == {"categorical": 0, "mixed": 6}[kind]
    assert table.drop(columns=floats).nunique().agg(["min", "max"]).tolist() == [2, 4]
    table[floats] = table[floats] > 0
    graph, n_separated = dag.to_networkx(), 0
    for a, b in combinations(table, 2):
        p = chi2_contingency(pd.crosstab(table[a], table[b])).pvalue
        if nx.is_d_separator(graph, a, b, set()):
            n_separated += 1
            assert p > 1e-4
        elif b in nx.all_neighbors(graph, a):
            assert p < 1e-6
    assert n_separated > 10


def test_density_and_strength():
    assert len(make_causal_data(2, 30, mean_degree=3)[1].directed_edges) == 45
    assert len(make_causal_data(2, 4, mean_degree=9)[1].directed_edges) == 6
    for strength in (0.3, 2):
        table, _ = make_causal_data(50_000, 2, kind="gaussian", strength=strength, random_state=0)
        r = abs(table.corr().iloc[0, 1])
        assert strength / 2 < r / np.sqrt(1 - r**2) < strength


def test_the_seed_fixes_the_graph_and_columns_hide_its_order():
    table, dag = make_causal_data(10, 30, random_state=1)
    pd.testing.assert_frame_equal(table, make_causal_data(10, 30, random_state=1)[0])
    assert dag == make_causal_data(20, 30, kind="mixed", strength=2, random_state=1)[1]
    assert dag != make_causal_data(10, 30, random_state=2)[1]
    assert np.triu(dag.adjacency_matrix()).any()
    assert np.tril(dag.adjacency_matrix()).any()


def test_leaves_correlate_by_their_distance_in_the_planted_tree():
    table, structure, n_states = make_latent_tree_data(50_000, 4, n_leaves=3, random_state=0)
    tree, correlation = nx.Graph(structure), table.corr().abs()
    assert nx.is_tree(tree)
    assert {node for node in tree if tree.degree[node] == 1} == set(table)
    assert n_states == {"h0": 2, "h1": 2, "h2": 2, "h3": 2}
    for a, b in combinations(table, 2):
        expected = 0.7 ** nx.shortest_path_length(tree, a, b)
        assert correlation.loc[a, b] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (make_causal_data, {"kind": "linear"}),
        (make_causal_data, {"n_levels": 1}),
        (make_causal_data, {"n_levels": (4, 2)}),
        (make_causal_data, {"strength": 0}),
        (make_causal_data, {"mean_degree": -1}),
        (make_latent_tree_data, {"n_leaves": 2}),
        (make_latent_tree_data, {"strength": 1}),
    ],
)
def test_bad_settings_are_named(make, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make(**options)


def test_rows_follow_the_tables_of_a_bif_file(tmp_path):
    (tmp_path / "wet.bif").write_text(BIF)
    table, dag = sample_network(tmp_path / "wet.bif", 50_000, random_state=0)
    assert set(dag.directed_edges) == {("sky", "grass"), ("hose", "grass")}
    assert (table["sky"] == "cloud").mean() == pytest.approx(0.3, abs=0.01)
    wet = (table["grass"] == "wet").groupby([table["sky"], table["hose"]], observed=True).mean()
    np.testing.assert_allclose(wet, [0, 0.6, 0.2, 0.8, 0.9, 1], atol=0.02)
    assert (wet["sun", "off"], wet["rain", "on"]) == (0, 1)


def test_a_model_and_a_compressed_file_give_the_same_rows(tmp_path):
    from pgmpy.readwrite import BIFReader

    (tmp_path / "wet.bif.gz").write_bytes(gzip.compress(BIF.encode()))
    sources = [str(tmp_path / "wet.bif.gz"), BIFReader(string=BIF).get_model()]
    pd.testing.assert_frame_equal(*(sample_network(s, 50, random_state=0)[0] for s in sources))


def test_what_is_no_network_is_refused(tmp_path):
    from pgmpy.models import DiscreteBayesianNetwork

    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    with pytest.raises(ValueError, match="is it a BIF file"):
        sample_network(tmp_path / "rows.csv")
    with pytest.raises(TypeError, match="network must be"):
        sample_network(nx.DiGraph())
    with pytest.raises(ValueError, match="No CPD"):
        sample_network(DiscreteBayesianNetwork([("a", "b")]))
