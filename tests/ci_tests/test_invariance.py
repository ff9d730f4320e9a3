"""What every test on continuous or mixed columns must ignore: order, spelling and packaging."""

import pickle
from itertools import combinations

import numpy as np
import pytest

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests import ConditionalGaussian, FisherZ, KernelTest, PgmpyTest
from causal_estimators.datasets import make_causal_data

CASES = {
    "fisher": (FisherZ(), "gaussian", 0),
    "fisher with gaps": (FisherZ(), "gaussian", 0.05),
    "mixed": (ConditionalGaussian(), "mixed", 0.05),
    "kernel": (KernelTest(), "mixed", 0.05),
    "pgmpy": (PgmpyTest("pearsonr"), "gaussian", 0.05),
}


@pytest.fixture(params=CASES.values(), ids=CASES)
def case(request):
    test, kind, missing = request.param
    table, _ = make_causal_data(200, 5, kind=kind, mean_degree=2.5, random_state=1)
    rng = np.random.default_rng(0)
    return test, table.mask(rng.random(table.shape) < missing), rng


def assert_same_findings(first, second):
    assert first.graph_ == second.graph_
    assert first.adjacency_matrix_.any()
    for pair in combinations(first.graph_.nodes, 2):
        assert first.explain(*pair).p_value == pytest.approx(second.explain(*pair).p_value, 1e-5)


def test_order_of_rows_and_columns_and_workers(case):
    test, table, rng = case
    shuffled = table.iloc[rng.permutation(len(table)), rng.permutation(table.shape[1])]
    fitted = CombiningStageEstimator(ci_test=test, n_jobs=2).fit(shuffled)
    assert_same_findings(CombiningStageEstimator(ci_test=test).fit(table), fitted)


def test_weights_are_repeated_rows(case):
    test, table, rng = case
    weights = rng.integers(4, size=len(table))
    assert_same_findings(
        CombiningStageEstimator(ci_test=test).fit(table, sample_weight=weights),
        CombiningStageEstimator(ci_test=test).fit(table.loc[table.index.repeat(weights)]),
    )


def test_each_p_value_of_a_search_is_that_of_the_test_alone(case):
    test, table, _ = case
    before = table.copy()
    fitted = CombiningStageEstimator(ci_test=test).fit(table)
    assert table.equals(before)
    for a, b in combinations(table, 2):
        found = fitted.explain(a, b)
        alone = test.p_value(table[b], table[a], table[list(found.conditioning_set)])
        assert found.p_value == pytest.approx(alone, rel=1e-5)


def test_pickles_name_the_public_module(case):
    assert b"ci_tests._" not in pickle.dumps(case[0])
