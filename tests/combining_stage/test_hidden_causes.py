import pickle
from collections import Counter
from itertools import combinations, permutations

import joblib
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV

from causal_estimators import CombiningStageEstimator, ci_tests
from causal_estimators.graph import PAG
from causal_estimators.inspection import edge_confidence
from tests.combining_stage.oracles import Scripted, fit_blank, fit_oracle
from tests.reference.hidden_causes import (
    dag_with_hidden_nodes,
    is_valid_adjustment,
    named_edges,
    subsets,
)

FIVE_NODES = PAG("axyb", [("a", "o->", "x"), ("x", "<->", "y"), ("b", "o->", "y")])
# Only {u, v, w} separates x from y, and w is a neighbour of neither.
FAR_SET = ["wu", "wv", "uy", "vx", "gu", "gx", "hv", "hy"]


def hidden(**settings):
    return CombiningStageEstimator(hidden_confounders=True, **settings)


def five_nodes(n=2000, seed=0):
    a, b, h, *noise = np.random.default_rng(seed).normal(size=(5, n))
    return pd.DataFrame({"a": a, "x": a + h + noise[0], "y": b + h + noise[1], "b": b})


def given_the_dag(dag, n, **settings):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, n))).add_prefix("v")
    return hidden(ci_test=ci_tests.DSeparation(named_edges(dag)), **settings).fit(table)


def true_tiers(dag, n):
    order = [f"v{j}" for j in nx.topological_sort(nx.DiGraph(dag)) if j < n]
    return [order[:2], order[2:4], order[4:]]


@pytest.mark.compiled
def test_an_oracle_gives_the_true_pag(simulations):
    rules, n_far = Counter(), 0
    for seed in range(500):
        dag, n = dag_with_hidden_nodes(seed)
        model = given_the_dag(dag, n, k=[0, 1, None][seed % 3], blocker_condition=seed % 7 > 0)
        np.testing.assert_array_equal(model.adjacency_matrix_, simulations.true_pag(dag, n))
        rules.update({model.explain(a, b).orientation for a, _, b in model.graph_.edges})
        near = model.graph_.to_networkx().to_undirected()
        n_far += any(
            set(given) - {*near[a], *near[b]} for (a, b), given in model.separating_sets_.items()
        )
    assert n_far > 50
    assert min(rules[f"fci {rule}"] for rule in (1, 2, 3, 4, 8, 9, 10)) >= 3


@pytest.mark.compiled
def test_true_tiers_change_no_adjacency_and_add_only_true_marks(simulations):
    n_added = 0
    for seed in range(100):
        dag, n = dag_with_hidden_nodes(seed)
        found = given_the_dag(dag, n, tiers=true_tiers(dag, n)).adjacency_matrix_
        plain, is_cause = simulations.true_pag(dag, n), simulations.ancestors(dag)[:n, :n].T
        assert ((found == plain) | ((plain == 1) & (found > 0))).all()
        assert is_cause[found == 3].all()
        assert not is_cause[found == 2].any()
        n_added += (found != plain).sum()
    assert n_added > 100


@pytest.mark.compiled
@pytest.mark.parametrize("with_tiers", [False, True])
def test_what_an_effect_claims_holds_in_the_true_dag(with_tiers):
    seen = Counter()
    for seed in range(0, 60, 2):
        matrix, n = dag_with_hidden_nodes(seed, 7)
        model = given_the_dag(matrix, n, tiers=true_tiers(matrix, n) if with_tiers else None)
        dag = nx.relabel_nodes(nx.DiGraph(matrix), "v{}".format)
        for cause, outcome in permutations(model.graph_.nodes, 2):
            (row,) = model.effect(cause, outcome).itertuples()
            seen[kind := row.note.split()[0]] += 1
            if kind == "Zero":
                assert row.effect == 0
                assert not nx.has_path(dag, cause, outcome)
            elif kind == "Not":
                assert np.isnan([row.effect, row.lower, row.upper]).all()
            else:
                assert is_valid_adjustment(dag, cause, outcome, set(row.adjustment))
    assert min(seen[kind] for kind in ("Zero", "Not", "The")) > 10


@pytest.mark.parametrize(
    ("nodes", "edges", "adjustment", "note"),
    [
        ("abxy", ["ax", "bx", "xy"], ("a", "b"), "identifies"),
        ("axzy", ["ax", "zx", "xy", "zy"], ("a", "z"), "identifies"),
        ("xy", ["xy"], (), "circle at 'x'"),
        ("abxzy", ["ax", "bx", "xz", "zy", "hx", "hy"], (), "circle at 'x'"),
        (
            "bmuwxy",
            ["uy", "uw", "xm", "my", "bu", "bx", "gu", "gx", "hu", "hm", "ix", "iw"],
            (),
            "no set of columns",
        ),
    ],
)
def test_cases_worked_by_hand(nodes, edges, adjustment, note):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, len(nodes))), columns=[*nodes])
    model = hidden(ci_test=ci_tests.DSeparation([tuple(edge) for edge in edges])).fit(table)
    (row,) = model.effect("x", "y").itertuples()
    assert (row.adjustment, np.isnan(row.effect)) == (adjustment, note != "identifies")
    assert note in row.note
    if note == "no set of columns":
        dag = nx.DiGraph(map(tuple, edges))
        assert not any(is_valid_adjustment(dag, "x", "y", each) for each in subsets("bmuw"))


def test_an_arrow_that_may_also_be_confounded_gives_no_number():
    model = hidden(required_edges=[("x", "y")]).fit(five_nodes()[["x", "y"]])
    (row,) = model.effect("x", "y").itertuples()
    assert np.isnan(row.effect)
    assert "hidden common cause of the two" in row.note
    assert model.effect("x", "y", adjust_for=[])["effect"].item() > 0


@pytest.mark.compiled
def test_the_blanket_is_the_least_set_that_separates_a_node_from_the_rest():
    for seed in range(40):
        matrix, n = dag_with_hidden_nodes(seed)
        graph = given_the_dag(matrix, n).graph_
        dag, nodes = nx.relabel_nodes(nx.DiGraph(matrix), "v{}".format), set(graph.nodes)
        for a, b in permutations(nodes, 2):
            assert (b in graph.markov_blanket(a)) != nx.is_d_separator(dag, a, b, nodes - {a, b})


@pytest.mark.parametrize("refine", [False, True])
def test_a_hidden_cause_is_shown_and_gives_no_effect(refine):
    model = hidden(refine=refine).fit(five_nodes())
    assert model.graph_ == FIVE_NODES
    (row,) = model.effect("x", "y").itertuples()
    np.testing.assert_equal((row.effect, row.lower, row.upper), (0, np.nan, np.nan))
    assert "no directed path" in row.note
    assert "'x' <-> 'y'" in row.note
    why = model.explain("x", "a")
    assert (why.edge, why.reason) == ("<-o", "dependent")
    assert why.text.startswith("'a' o-> 'x'.")
    assert "'x' is no cause of 'a'" in why.text
    assert "leaves open whether 'a' is a cause of 'x'" in why.text


def test_a_far_set_is_found_unless_a_limit_forbids_it():
    found = fit_oracle("uvwxy", FAR_SET, hidden_confounders=True)
    assert found.separating_sets_[frozenset("xy")] == ("u", "v", "w")
    assert (
        fit_oracle("uvwxy", FAR_SET, hidden_confounders=True, max_cond_vars=2).explain(*"xy").edge
    )
    with pytest.raises(ConvergenceWarning, match="budget"):
        fit_oracle("uvwxy", FAR_SET, hidden_confounders=True, max_tests=found.n_ci_tests_ - 11)


def test_a_ban_leaves_a_hidden_cause_possible_and_a_required_edge_is_an_arrow():
    def edges(**knowledge):
        return hidden(**knowledge).fit(five_nodes()[["x", "y"]]).graph_.edges

    for refine in (False, True):
        assert edges(refine=refine, tiers=[["y"], ["x"]]) == (("y", "o->", "x"),)
        assert edges(refine=refine, forbidden_edges=[("x", "y"), ("y", "x")]) == (
            ("x", "<->", "y"),
        )
        assert edges(refine=refine, required_edges=[("y", "x")]) == (("y", "-->", "x"),)


@pytest.mark.compiled
def test_contradictory_tests_still_give_an_ancestral_graph_that_keeps_the_knowledge():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        test = Scripted({}, lambda question, rng=rng: 0.5 if rng.random() < 0.12 else 1e-5)
        known = {"required_edges": [("a", "b")], "tiers": [["c"], ["d", "e"]]}
        model = fit_blank("abcdefgh", test, hidden_confounders=True, **known)
        arrows, marks = nx.DiGraph(model.adjacency_matrix_.T == 3), model.adjacency_matrix_
        assert (marks.T[marks == 3] == 2).all()
        assert not any(nx.has_path(arrows, b, a) for a, b in np.argwhere(marks == 2))
        assert marks[1, 0] == 3
        assert set(marks[2, 3:5]) <= {0, 2}
        assert all(model.explain(a, b).text for a, b in combinations("abcdefgh", 2))
        assert np.isfinite(model.score(pd.DataFrame([[0] * 8], columns=[*"abcdefgh"])))


@pytest.mark.parametrize(
    "test",
    [
        ci_tests.GSquare(),
        ci_tests.ChiSquare(),
        ci_tests.FisherZ(),
        ci_tests.ConditionalGaussian(),
        ci_tests.KernelTest(),
        ci_tests.PgmpyTest("pearsonr"),
        lambda x, y, z: ci_tests.FisherZ().p_value(x, y, z),
    ],
    ids=lambda test: type(test).__name__,
)
def test_every_test_serves_with_gaps(test):
    table = five_nodes(800)
    if isinstance(test, ci_tests.GSquare | ci_tests.ChiSquare):
        table = np.sign(table)
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.05)
    assert hidden(ci_test=test).fit(table).graph_ == FIVE_NODES


@pytest.mark.compiled
@pytest.mark.parametrize("refine", [False, True])
def test_weights_workers_and_the_order_of_the_columns_change_nothing(simulations, refine):
    table, weights = simulations.simulate("mixed", 900, 0, 12, 3)[0], np.arange(900) % 3
    expected = hidden(refine=refine).fit(table.loc[table.index.repeat(weights)]).graph_
    with joblib.parallel_config("threading"):
        found = hidden(refine=refine, n_jobs=2).fit(table.iloc[:, ::-1], sample_weight=weights)
    assert found.graph_ == expected


@pytest.mark.parametrize("settings", [{"refine": False}, {"min_support": None}, {}])
def test_copies_and_constants_stay_out_of_the_search(settings):
    table = five_nodes()
    with pytest.warns(UserWarning, match="copies|Constant"):
        graph = hidden(**settings).fit(table.assign(x2=2 * table["x"], same=1)).graph_
    assert set(graph.edges) == {*FIVE_NODES.edges, ("x", "-->", "x2")}


def test_it_selects_features_scores_exports_and_pickles():
    table = five_nodes().assign(noise=np.random.default_rng(1).normal(size=2000))
    X, y = table.drop(columns="a"), table["a"]
    search = GridSearchCV(CombiningStageEstimator(), {"hidden_confounders": [False, True]}, cv=2)
    assert np.ptp(search.fit(table).cv_results_["mean_test_score"]) < 0.1
    model = pickle.loads(pickle.dumps(hidden().fit(X, y)))
    assert list(model.transform(X)) == ["x", "y", "b"]
    with pytest.warns(UserWarning, match="approximation"):
        assert set(map(frozenset, model.to_pgmpy().edges)) == set(
            map(frozenset, ["ax", "xy", "by"])
        )
    with pytest.raises(ValueError, match="hidden_confounders must be True or False"):
        CombiningStageEstimator(hidden_confounders="yes").fit(X)


def test_edge_confidence_counts_two_heads_as_a_part_of_undirected():
    frame = edge_confidence(hidden(), five_nodes(), n_resamples=20, random_state=0)
    assert list(frame)[2:] == ["adjacent", "a_to_b", "b_to_a", "undirected", "bidirected"]
    shares = frame.set_index(["a", "b"])
    np.testing.assert_allclose(shares["adjacent"], shares.iloc[:, 1:4].sum(axis=1))
    assert shares.loc["x", "y"]["bidirected"] > 0.8
    assert shares.loc["a", "x"]["a_to_b"] > 0.8
    assert shares.loc["y", "b"]["b_to_a"] > 0.8
