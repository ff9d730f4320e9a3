from itertools import pairwise, permutations

import networkx as nx
import numpy as np
import pytest

from causal_estimators import CombiningStageEstimator
from causal_estimators.combining_stage._refinement._climbing import OrderClimber
from causal_estimators.combining_stage._refinement._regression_score import estimate_gains
from causal_estimators.combining_stage._refinement._scorer import family_score
from causal_estimators.datasets import make_causal_data
from causal_estimators.graph import PDAG
from tests.combining_stage.oracles import Scripted, fit_blank, fit_oracle
from tests.reference.causal import common_marks, equivalent_dags, random_dag


def test_tiers_orient_a_chain_and_add_no_edge():
    graph = fit_oracle("abc", ["ab", "bc"], tiers=[["a"], ["b"], ["c"]]).graph_
    assert graph == PDAG("abc", ["ab", "bc"])


def test_a_banned_pair_makes_no_collider():
    model = fit_oracle("abc", ["ab", "bc"], forbidden_edges=[("a", "c"), ("c", "a")])
    assert model.graph_ == PDAG("abc", undirected_edges=["ab", "bc"])
    assert frozenset("ac") not in model.separating_sets_
    assert model.explain("a", "c").reason == "forbidden"


def test_a_required_edge_stays_though_the_data_would_drop_it():
    model = fit_oracle("abc", ["bc"], required_edges=[("a", "b")])
    assert ("a", "b") in model.graph_.directed_edges
    assert model.explain("a", "b").reason == "required"


def test_bans_that_force_a_cycle_cost_the_weakest_edge():
    bans = [("b", "a"), ("c", "b"), ("a", "c")]
    model = fit_blank("abc", Scripted({"ac|": 1e-3}), forbidden_edges=bans)
    assert model.graph_ == PDAG("abc", ["ab", "bc"])
    assert model.explain("a", "c").reason == "cycle"


def test_knowledge_saves_tests():
    dag = random_dag(np.random.default_rng(0), 12, 0.3)
    tiers = [[node] for node in nx.topological_sort(dag)]
    told = fit_oracle(dag, dag.edges, tiers=tiers)
    assert told.graph_ == PDAG(dag, dag.edges)
    assert told.n_ci_tests_ < fit_oracle(dag, dag.edges).n_ci_tests_


def test_true_knowledge_orients_exactly_what_it_implies():
    rng = np.random.default_rng(1)
    for dag in (random_dag(rng, 5, 0.65) for _ in range(60)):
        if 1 < len(dag.edges) <= 8:
            cause, effect = list(dag.edges)[rng.integers(len(dag.edges))]
            arrows, lines = common_marks(
                [other for other in equivalent_dags(dag) if other.has_edge(cause, effect)]
            )
            found = fit_oracle(dag, dag.edges, required_edges=[(cause, effect)]).graph_
            assert found == PDAG(dag, arrows, map(tuple, lines))


def test_meeks_fourth_rule_follows_from_knowledge():
    edges = ["ab", "ac", "ad", "cd", "db"]
    model = fit_oracle("abcd", edges, required_edges=[("c", "d"), ("d", "b")])
    assert model.explain("a", "b").orientation == "meek 4"


@pytest.mark.filterwarnings("ignore:Constant or empty")
@pytest.mark.parametrize("way", [1, -1])
def test_required_edges_of_a_constant_are_scored_within_the_arrays(way, monkeypatch):
    def explore(climber, *_):
        # In Python, unlike in a kernel, a read past the end of an array is an error.
        model = climber.scorer.regression
        for child, family in enumerate(climber.order.family):
            parents = np.array(climber.cache.parents(family), dtype=np.int32)
            scores.append(family_score(climber.scorer, child, parents))
            if model.gram.size:  # Scratch space may hold anything.
                model.factor[:], model.n_kept[0] = -1, 0
                estimate_gains(model, child, parents)

    scores, table = [], make_causal_data(200, 4, random_state=0)[0].astype(str).assign(constant=1)
    monkeypatch.setattr(OrderClimber, "explore", explore)
    CombiningStageEstimator(required_edges=[(f"x{j}", "constant")[::way] for j in range(4)]).fit(
        table
    )
    assert len(scores) >= 11 * 5
    assert np.isfinite(scores).all()


@pytest.mark.filterwarnings("ignore:Some columns are copies", "ignore:Constant or empty")
@pytest.mark.parametrize("refine", [False, True])
@pytest.mark.parametrize("seed", range(16))
def test_any_consistent_knowledge_holds_even_against_the_data(seed, refine):
    rng = np.random.default_rng(seed)
    kind = ["categorical", "gaussian", "mixed"][seed % 3]
    table = make_causal_data(200, 6, kind=kind, mean_degree=3, random_state=seed)[0]
    table = table.assign(copy=table["x0"], constant=1)
    order = rng.permutation(table.columns).tolist()
    tiers = [order[:2], order[3:5], order[6:]]
    pairs = list(permutations(order, 2))
    required = [(a, b) for a, b in pairs if order.index(a) < order.index(b) and rng.random() < 0.1]
    forbidden = [pair for pair in pairs if pair not in required and rng.random() < 0.25]
    graph = (
        CombiningStageEstimator(
            k=seed % 2,
            blocker_condition=seed % 4 > 0,
            refine=refine,
            required_edges=required,
            forbidden_edges=forbidden,
            tiers=tiers,
        )
        .fit(table)
        .graph_
    )
    for early, late in [*pairwise(tiers), (tiers[0], tiers[2])]:
        forbidden += [(b, a) for a in early for b in late]
    assert set(required) <= set(graph.directed_edges)
    assert set(forbidden).isdisjoint(graph.to_networkx().edges)
    assert nx.is_directed_acyclic_graph(nx.DiGraph(graph.directed_edges))


@pytest.mark.parametrize(
    ("knowledge", "message"),
    [
        ({"required_edges": [("a", "bb")]}, "required_edges names no column: 'bb'"),
        ({"forbidden_edges": [("A", "b")]}, "forbidden_edges names no column: 'A'"),
        ({"tiers": [["a"], [1]]}, "tiers names no column: 1"),
        ({"tiers": ["a", "b"]}, "list of lists"),
        ({"required_edges": ("a", "b")}, "list of lists"),
        ({"required_edges": [("a", "a")]}, "two different names"),
        ({"tiers": [["a"], ["b", "a"]]}, "'a' in more than one tier"),
        ({"required_edges": [("a", "b"), ("b", "c"), ("c", "a")]}, "cycle"),
        ({"required_edges": [("b", "a")], "tiers": [["a"], ["b"]]}, "'b' -> 'a'.*forbidden"),
    ],
)
def test_faulty_knowledge_is_refused(knowledge, message):
    with pytest.raises(ValueError, match=message):
        fit_oracle("abc", [], **knowledge)
