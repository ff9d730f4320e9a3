"""A user's own function or subclass, and the oracle, inside the search."""

from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests import CITest, DSeparation, GSquare
from causal_estimators.datasets import make_causal_data
from tests.reference.causal import g_square, random_dag


class Scaled(CITest):
    def __init__(self, factor=1.0):
        self.factor = factor

    def p_value(self, x, y, z=None):
        return self.factor * g_square(x, y, z)


@pytest.fixture(scope="module")
def table():
    frame = make_causal_data(400, 5, random_state=1)[0]
    return frame.mask(np.random.default_rng(0).random(frame.shape) < 0.05)


@pytest.mark.parametrize("test", [g_square, Scaled()], ids=["function", "subclass"])
def test_a_plain_g_square_gives_the_built_in_result(test, table):
    weights = np.arange(len(table)) % 3
    own = CombiningStageEstimator(ci_test=test).fit(table, sample_weight=weights)
    built_in = CombiningStageEstimator(ci_test=GSquare()).fit(table, sample_weight=weights)
    assert own.graph_ == built_in.graph_
    assert own.separating_sets_ == built_in.separating_sets_
    assert own.n_ci_tests_ == built_in.n_ci_tests_


def test_the_count_is_of_the_tests_really_computed(table):
    calls = []
    model = CombiningStageEstimator(ci_test=lambda *c: calls.append(1) or g_square(*c))
    assert model.fit(table).n_ci_tests_ == len(calls)


def test_a_tests_settings_can_be_searched(table):
    estimator = CombiningStageEstimator(ci_test=Scaled())
    search = GridSearchCV(estimator, {"ci_test__factor": [0.0, 1.0]}, cv=2).fit(table)
    assert search.best_params_ == {"ci_test__factor": 1.0}


@pytest.mark.parametrize("answer", [np.nan, True, 1.5, None, (1.0, 0.3)])
def test_an_answer_that_is_no_p_value_is_refused(answer, table):
    with pytest.raises(ValueError, match=r"ci_test returned .* for 'x\d' and 'x\d'"):
        CombiningStageEstimator(ci_test=lambda x, y, z: answer).fit(table)


@pytest.mark.parametrize("test", ["g_square", GSquare])
def test_what_is_no_test_is_refused(test, table):
    with pytest.raises(ValueError, match="ci_test must be"):
        CombiningStageEstimator(ci_test=test).fit(table)


def test_a_subclass_must_implement_p_value(table):
    with pytest.raises(NotImplementedError, match="p_value"):
        CombiningStageEstimator(ci_test=CITest()).fit(table)


@pytest.mark.parametrize(("weight", "message"), [(0.5, "whole"), (1e9, "limit")])
def test_weights_that_cannot_be_rows_are_refused(weight, message, table):
    model = CombiningStageEstimator(ci_test=g_square, weight_kind="counts")
    with pytest.raises(ValueError, match=message):
        model.fit(table, None, np.full(400, weight))


def test_the_oracle_agrees_with_networkx():
    rng = np.random.default_rng(0)
    for _ in range(20):
        dag = random_dag(rng, 7, 0.35)
        names = list(dag)
        oracle = DSeparation(dag.edges)._bind(None, names)
        for x, y in combinations(range(7), 2):
            given = [z for z in range(7) if z not in (x, y) and rng.random() < 0.35]
            separated = nx.is_d_separator(dag, names[x], names[y], {names[z] for z in given})
            assert (oracle.run_one(x, y, given) == 0) == separated
