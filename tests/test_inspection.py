import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from causal_estimators import CombiningStageEstimator, HLCEstimator
from causal_estimators.datasets import make_causal_data
from causal_estimators.inspection import edge_confidence


def confidence(table, n_resamples=12, estimator=None, **options):
    estimator = estimator or CombiningStageEstimator()
    return edge_confidence(estimator, table, None, n_resamples, random_state=0, **options)


@pytest.fixture(scope="module")
def table():
    return make_causal_data(300, 5, strength=0.6, random_state=0)[0]


def test_a_clear_collider_is_sure_and_its_parents_are_not_joined():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 600))
    frame = confidence(pd.DataFrame({"a": a, "c": a + b + noise, "b": b}), 30).set_index(["a", "b"])
    assert frame.loc["a", "c"]["a_to_b"] > 0.9
    assert frame.loc["c", "b"]["b_to_a"] > 0.9
    assert frame.loc["a", "b"]["adjacent"] < 0.1
    np.testing.assert_allclose(frame["adjacent"], frame.iloc[:, 1:].sum(axis=1))


def test_no_row_is_drawn_twice():
    seen = []

    def spy(x, y, z):
        seen.append(x)
        return 0.5

    values = np.random.default_rng(0).normal(size=(40, 2))
    confidence(values, 5, CombiningStageEstimator(ci_test=spy), fraction=0.75)
    assert [len(set(x)) for x in seen] == [30] * 5
    assert len({tuple(x) for x in seen}) == 5


def test_the_seed_alone_fixes_the_result(table, capsys):
    expected = confidence(table)
    assert expected["adjacent"].between(0.01, 0.99).any()
    pd.testing.assert_frame_equal(confidence(table[::-1], verbose=1), expected)
    assert "Resamples" in capsys.readouterr().err
    with joblib.parallel_config("threading"):
        pd.testing.assert_frame_equal(confidence(table, n_jobs=2), expected)


def test_weights_are_repeated_rows(table):
    weights = np.arange(len(table)) % 3
    repeated = confidence(table.loc[table.index.repeat(weights)])
    pd.testing.assert_frame_equal(confidence(table, sample_weight=weights), repeated)


def test_the_target_and_the_settings_take_part(table):
    estimator = CombiningStageEstimator(required_edges=[("x4", "x0")], refine=True)
    frame = edge_confidence(estimator, table.iloc[:, :4], table["x4"], 3).set_index(["a", "b"])
    assert frame.loc["x0", "x4"]["b_to_a"] == 1
    assert not hasattr(estimator, "graph_")


def test_searches_that_ran_out_of_tests_are_reported():
    table = make_causal_data(400, 5, mean_degree=4, random_state=0)[0]
    with pytest.warns(ConvergenceWarning) as caught:
        confidence(table, 3, CombiningStageEstimator(max_tests=0))
    assert "3 of the searches" in str(caught[-1].message)


def test_bad_arguments_are_named(table):
    with pytest.raises(TypeError, match="CombiningStageEstimator"):
        edge_confidence(HLCEstimator(), table)
    with pytest.raises(ValueError, match="n_resamples"):
        confidence(table, 0)
    with pytest.raises(ValueError, match="fraction"):
        confidence(table, fraction=1)


@pytest.mark.compiled
def test_confident_pairs_of_alarm_are_true_edges(yardstick):
    table, truth = yardstick.sample("alarm", 5000, 0)
    sure = confidence(table, 30).query("adjacent >= 0.9")
    adjacent = (truth | truth.T)[tuple(table.columns.get_indexer(sure[end]) for end in "ab")]
    assert len(sure) > 30
    assert adjacent.mean() >= 0.95
