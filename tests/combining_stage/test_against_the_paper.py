"""The search beside a plain Algorithm 2, on sampled tables where tests make mistakes."""

import numpy as np
import pytest

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests import GSquare
from causal_estimators.combining_stage import _search
from causal_estimators.combining_stage._skeleton import _adjacency, _testing
from causal_estimators.combining_stage._skeleton._adjacency import Pruning
from causal_estimators.datasets import make_causal_data
from tests.reference.combining_stage import adjacency_stage, orientation_stage


def g_square_of(frame):
    """Our own test, which ``test_counts.py`` compares with SciPy's, and which is far quicker."""
    table = CombiningStageEstimator()._learn_table(frame, None, None)
    test, at = GSquare()._bind(table, list(frame)), frame.columns.get_loc
    return lambda x, y, given: np.exp(test.run_one(at(x), at(y), [at(z) for z in given]))


@pytest.mark.parametrize("k", [0, None])
def test_the_graph_is_that_of_a_plain_algorithm_2(k, monkeypatch):
    # Without our departures: screening, the second chance of weak edges, and further Sepsets.
    monkeypatch.setattr(_adjacency, "exempt", lambda *_: None)
    monkeypatch.setattr(_testing.Tester, "ask", lambda _, asked: np.full(len(asked), np.nan))
    monkeypatch.setattr(_search, "Pruning", lambda k, *_, **__: Pruning(k, True, screening=False))
    n_oriented = n_skipped = 0
    for seed in range(12):
        table = make_causal_data(1500, 6, mean_degree=2.2, n_levels=2, random_state=seed)[0]
        p_value = g_square_of(table)
        model = CombiningStageEstimator(0.05, k, ci_test=GSquare()).fit(table)
        graph, sepsets = adjacency_stage(list(table), p_value, 0.05, k)
        found = model.graph_.directed_edges + model.graph_.undirected_edges
        assert set(map(frozenset, found)) == set(map(frozenset, graph.edges))
        assert all(len(s) == len(sepsets[pair][1]) for pair, s in model.separating_sets_.items())

        # Several sets may separate a pair, so the plain orientation takes those that we found.
        ours = {
            pair: (p_value(*pair, given), set(given))
            for pair, given in model.separating_sets_.items()
        }
        assert np.min([p for p, _ in ours.values()]) > 0.05
        arrows, consistent = orientation_stage(graph, ours)
        if consistent:
            assert set(model.graph_.directed_edges) == arrows
            n_oriented += bool(arrows)
        n_skipped += model.n_ci_tests_skipped_
    assert n_oriented >= 3
    assert n_skipped > 0
