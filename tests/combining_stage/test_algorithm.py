"""Algorithm 2: exactness under an oracle, the paper's examples, and its accuracy."""

import zlib
from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests import GSquare
from causal_estimators.datasets import make_causal_data
from causal_estimators.graph import PDAG
from causal_estimators.metrics import structural_errors
from tests.combining_stage.oracles import Scripted, fit_blank, fit_oracle
from tests.reference.causal import count_test, pc_stable_skeleton, random_dag

NETWORKS = ["alarm", "carpo", "hailfinder", "insurance", "water"]


def skeleton(graph):
    return set(map(frozenset, graph.directed_edges + graph.undirected_edges))


@pytest.mark.parametrize("k", [0, 1, None])
def test_an_oracle_gives_the_exact_class_of_random_dags(k):
    rng = np.random.default_rng(k or 7)
    for _ in range(200):
        dag = random_dag(rng, rng.integers(3, 11), rng.uniform(0.1, 0.6))
        model = fit_oracle(dag, dag.edges, k=k)
        assert model.graph_ == PDAG(dag, dag.edges).to_cpdag()
        for (x, y), given in model.separating_sets_.items():
            assert nx.is_d_separator(dag, x, y, set(given))


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("name", "k"), [*product(NETWORKS[:3], [0, 1, None]), ("insurance", None), ("water", 0)]
)
def test_an_oracle_gives_the_exact_class_of_the_papers_networks(name, k, yardstick):
    network = yardstick.read_network(yardstick.network_file(name))
    edges = [(parent, child) for child in network for parent in network[child][0]]
    table, truth = yardstick.sample(name, 2, 0)
    assert np.array_equal(fit_oracle(table.columns, edges, k=k).adjacency_matrix_, truth)


def test_section_3_1_a_separator_may_need_a_node_that_is_no_minimal_blocker():
    model = fit_oracle("XSZY", ["XS", "ZS", "ZY", "SY"])
    assert set(model.separating_sets_[frozenset("XY")]) == {"S", "Z"}


def test_section_3_1_a_node_only_on_paths_with_colliders_is_never_tried():
    # X - Y, and X -> A <- W -> B <- Y: the other path has v-structures at A and at B.
    dag = nx.DiGraph(map(tuple, ["XY", "XA", "WA", "WB", "YB"]))

    def oracle(question):
        (x, y), given = question.split("|")
        return 0.5 if nx.is_d_separator(dag, x, y, set(given)) else 1e-9

    pruned, plain = Scripted({}, oracle), Scripted({}, oracle)
    model = fit_blank(dag, pruned, k=1)
    assert model.graph_ == fit_blank(dag, plain, blocker_condition=False).graph_
    assert "WA|" not in pruned.asked
    assert "AX|W" in plain.asked
    assert "AX|W" not in pruned.asked
    assert model.n_ci_tests_skipped_ > 0


@pytest.mark.parametrize(
    ("p_xy", "p_wz", "arrows"), [(0.6, 0.3, {"XZ", "YZ"}), (0.3, 0.6, {"WX", "ZX"})]
)
def test_section_3_3_the_higher_p_value_wins_a_conflict(p_xy, p_wz, arrows):
    model = fit_blank("WXZY", Scripted({"XY|": p_xy, "WZ|": p_wz, "WY|": 0.5}))
    assert {a + b for a, b in model.graph_.directed_edges} == arrows
    (loser,) = model.graph_.undirected_edges
    assert model.explain(*loser).orientation == "conflict"


def test_section_3_4_unreliable_directions_are_undone():
    model = fit_blank("XYZW", Scripted({"WX|": 0.3, "WY|": 0.4, "XY|Z": 0.5}), k=0)
    assert model.graph_ == PDAG("XYZW", [("W", "Z")], [("X", "Z"), ("Y", "Z")])
    assert [model.explain(end, "Z").orientation for end in "XY"] == ["unreliable"] * 2


def test_a_higher_k_prunes_more():
    rng = np.random.default_rng(0)
    dags = [random_dag(rng, 14, 0.25) for _ in range(8)]
    settings = [{"blocker_condition": False}, {"k": 0}, {"k": 1}, {"k": None}]
    counts = [sum(fit_oracle(d, d.edges, **s).n_ci_tests_ for d in dags) for s in settings]
    assert counts[0] > counts[1] > counts[2] >= counts[3]


@pytest.mark.parametrize("seed", range(3))
def test_without_the_blocker_condition_the_skeleton_is_pc_stables(seed):
    table = make_causal_data(300, 6, mean_degree=3, n_levels=2, random_state=seed)[0]
    model = CombiningStageEstimator(0.05, ci_test=GSquare(), blocker_condition=False).fit(table)
    expected = pc_stable_skeleton(list(table), lambda *q: count_test(table, *q) > 0.05)
    assert skeleton(model.graph_) == expected
    assert model.n_ci_tests_skipped_ == 0


@pytest.mark.parametrize("seed", range(40))
def test_any_answers_give_an_acyclic_graph_and_hardly_a_test_twice(seed):
    def noise(question):
        return (1 + zlib.crc32(f"{seed}{question}".encode()) % 1000) / 1000

    test = Scripted({}, noise)
    model = fit_blank("abcdefgh", test, significance_level=0.85, k=seed % 3)
    graph = model.graph_
    for a, b in graph.directed_edges:
        why = model.explain(a, b)
        if why.orientation == "meek 1":  # It must rest on a triple that tested as no collider.
            assert a in model.separating_sets_[frozenset((why.involved[0], b))]
    assert nx.is_directed_acyclic_graph(nx.DiGraph(graph.directed_edges))
    assert nx.is_directed_acyclic_graph(graph.to_dag().to_networkx())
    assert len(test.asked) <= 1.2 * len(set(test.asked))  # Judging a collider may repeat one.


@pytest.mark.parametrize("limit", [0, 1, 2])
def test_max_cond_vars_limits_the_sets(limit):
    test = Scripted({})
    fit_blank("abcdef", test, max_cond_vars=limit)
    assert max(len(question) - 3 for question in test.asked) == limit


def test_the_budget_ends_a_dense_search_the_same_way_for_any_n_jobs():
    rng = np.random.default_rng(0)
    source = rng.integers(2, size=(400, 1))
    table = pd.DataFrame(source ^ (rng.random((400, 14)) < 0.15)).add_prefix("c")
    graphs = []
    for n_jobs in (1, 2):
        with pytest.warns(ConvergenceWarning, match=r"crowded columns are 'c\d+'.*max_cond_vars"):
            model = CombiningStageEstimator(max_tests=500, n_jobs=n_jobs).fit(table)
        assert model.n_ci_tests_ <= 500 + len(list(combinations(table, 2)))
        graphs.append(model.graph_)
    assert graphs[0] == graphs[1]


@pytest.mark.parametrize("refine", [False, "auto"])
@pytest.mark.parametrize("n_others", [0, 1, 3])
@pytest.mark.parametrize("seed", range(4))
def test_columns_that_determine_one_another_do_not_both_lose_an_edge(seed, n_others, refine):
    rng = np.random.default_rng(seed)
    fine = rng.integers(4, size=2000)
    child = np.where(rng.random(2000) < 0.8, fine // 2, rng.integers(2, size=2000))
    table = pd.DataFrame({"fine": fine, "coarse": fine // 2, "child": child})
    for j in range(n_others):  # They decide from which end the child's pairs are tested.
        table[f"other{j}"] = np.where(rng.random(2000) < 0.7, child, rng.integers(2, size=2000))
    edges = skeleton(CombiningStageEstimator(0.001, refine=refine).fit(table).graph_)
    assert {frozenset(("fine", "coarse")), frozenset(("coarse", "child"))} <= edges
    assert len(edges) == 2 + n_others


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore:Constant or empty", "ignore:Some columns are copies")
def test_sampled_networks_come_back_with_fewer_errors_than_the_peers_make(yardstick):
    samples = [yardstick.sample(name, 5000, 0) for name in NETWORKS]
    unrefined, refined = (
        sum(yardstick.shd(model.fit(X).adjacency_matrix_, truth) for X, truth in samples)
        for model in (CombiningStageEstimator(refine=False), CombiningStageEstimator())
    )
    assert unrefined < 200  # MMHC's mean is 224.
    assert refined < 146  # The mean of the best peer on each network.


@pytest.mark.compiled
@pytest.mark.parametrize(
    "settings", [{}, {"refine": False}, {"refine": False, "hidden_confounders": True}], ids=str
)
def test_a_table_too_wide_for_one_block_of_pairs_gives_the_same_answers(settings, monkeypatch):
    table = make_causal_data(1000, 20, mean_degree=3, random_state=0)[0]

    def answers():
        model = CombiningStageEstimator(required_edges=[("x3", "x17")], **settings).fit(table)
        return [str(model.explain(a, b)) for a, b in combinations(table, 2)]

    whole = answers()
    monkeypatch.setattr("causal_estimators.combining_stage._evidence._BLOCK_CELLS", 50)
    assert answers() == whole


@pytest.mark.compiled
def test_a_tenth_of_the_cells_missing_costs_alarm_few_errors(yardstick):
    losses = []
    for seed in range(3):
        table, truth = yardstick.sample("alarm", 10_000, seed)
        gaps = table.mask(np.random.default_rng(seed).random(table.shape) < 0.1)
        model = CombiningStageEstimator(refine=False)
        whole, holed = (model.fit(X).adjacency_matrix_ for X in (table, gaps))
        losses.append(yardstick.shd(holed, truth) - yardstick.shd(whole, truth))
    assert np.mean(losses) <= 5


@pytest.mark.compiled
@pytest.mark.parametrize("seed", range(3))
def test_the_blocker_condition_leaves_few_more_chance_edges_on_wide_gaussian_tables(seed):
    table, dag = make_causal_data(2000, 120, kind="gaussian", random_state=seed)
    model = CombiningStageEstimator(0.01, refine=False)
    graphs = (model.set_params(blocker_condition=b).fit(table).graph_ for b in (True, False))
    pruned, plain = (structural_errors(dag, graph)["extra_edges"] for graph in graphs)
    assert pruned <= plain + 4
