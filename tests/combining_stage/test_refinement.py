import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import gammaln

from causal_estimators import CombiningStageEstimator
from causal_estimators._dependence._additive import make_room
from causal_estimators._dependence._forms import additive_bic
from causal_estimators._dependence._reading import fit_basis
from causal_estimators.combining_stage._refinement import _climbing, _order_search
from causal_estimators.combining_stage._refinement._table_score import (
    _log_gamma,
    make_table_scorer,
    table_score,
)
from causal_estimators.datasets import make_causal_data
from causal_estimators.metrics import structural_hamming_distance
from tests.reference.causal import table_evidence

FAMILIES = [(0, []), (1, [0]), (2, [3, 0]), (4, [0, 1, 2, 3])]


def table_of(frame):
    return CombiningStageEstimator()._learn_table(frame, None, None)


@pytest.mark.parametrize(("child", "parents"), FAMILIES)
def test_the_table_score_is_a_ratio_of_dirichlet_evidences(child, parents):
    frame = make_causal_data(300, 5, n_levels=(2, 7), random_state=0)[0]
    given = [f"x{j}" for j in parents]
    expected = table_evidence(frame, [*given, f"x{child}"]) - table_evidence(frame, given)
    found = table_score(make_table_scorer(table_of(frame), 0.0), child, np.array(parents, int))
    assert found == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("child", "parents"), FAMILIES)
def test_the_gaussian_score_is_the_bic_of_a_regression(child, parents):
    frame = make_causal_data(300, 5, kind="gaussian", random_state=0)[0]
    values = frame.to_numpy()
    design = np.c_[np.ones(300), values[:, parents]]
    residual = values[:, child] - design @ np.linalg.lstsq(design, values[:, child])[0]
    n_parameters = len(parents) * 300 / (300 - len(parents) - 2)
    expected = (
        -150 * math.log(residual.var() / values[:, child].var()) - n_parameters * math.log(300) / 2
    )
    tails = np.sqrt(np.maximum(stats.kurtosis(values), 0))
    expected -= (
        tails[child] * tails[parents].sum() / math.sqrt(300) * (math.log(300) + 6) ** 1.5 / 6
    )
    basis = fit_basis(table_of(frame))
    found, alone = (
        additive_bic(basis, make_room(basis, 5), child, np.array(given, int), np.zeros(5, int))
        for given in (parents, [])
    )
    assert found - alone == pytest.approx(expected, abs=1e-3)


@pytest.mark.compiled
@pytest.mark.parametrize("kind", ["categorical", "gaussian", "mixed"])
def test_refinement_finds_few_edges_in_the_noise_of_a_table_wider_than_long(kind):
    table = make_causal_data(30, 150, kind=kind, mean_degree=0, random_state=0)[0]
    default, refined = (CombiningStageEstimator(refine=r).fit(table) for r in (False, True))
    assert refined.adjacency_matrix_.sum() < default.adjacency_matrix_.sum() / 2


def test_log_gamma_agrees_with_scipy():
    points = np.geomspace(1e-100, 1e9, 500)
    np.testing.assert_allclose([_log_gamma(z) for z in points], gammaln(points), 1e-13, 1e-9)


@pytest.mark.compiled
@pytest.mark.parametrize("gaps", [0, 0.05])
@pytest.mark.parametrize("kind", ["categorical", "gaussian", "mixed"])
def test_refinement_mends_dense_networks_with_strong_effects(kind, gaps):
    errors = {False: 0, True: 0}
    for seed in range(3):
        table, truth = make_causal_data(
            3000, 10, kind=kind, mean_degree=3, n_levels=2, strength=1.5, random_state=seed
        )
        table = table.mask(np.random.default_rng(0).random(table.shape) < gaps)
        for refine in errors:
            graph = CombiningStageEstimator(refine=refine).fit(table).graph_
            errors[refine] += structural_hamming_distance(truth, graph)
        assert graph == graph.to_cpdag()
    assert errors[True] < errors[False]


@pytest.mark.parametrize("kind", ["categorical", "mixed"])
def test_with_gaps_the_refined_graph_does_not_depend_on_the_order_of_the_table(kind):
    table = make_causal_data(200, 5, kind=kind, random_state=0)[0]
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.1)
    model = CombiningStageEstimator(refine=True, random_state=3)
    assert model.fit(table).graph_ == model.fit(table.iloc[::-1, ::-1]).graph_


def test_a_full_cache_is_emptied_without_changing_the_result(monkeypatch):
    table = make_causal_data(300, 7, mean_degree=3, random_state=0)[0]
    expected = CombiningStageEstimator(refine=True).fit(table).graph_

    def nearly_full(n_nodes):
        cache = _order_search.make_cache(n_nodes)
        return cache._replace(scores=cache.scores[: _order_search._MOST_NEW_FAMILIES + 40])

    monkeypatch.setattr(_climbing, "make_cache", nearly_full)
    assert CombiningStageEstimator(refine=True).fit(table).graph_ == expected
