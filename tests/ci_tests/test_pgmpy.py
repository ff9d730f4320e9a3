import numpy as np
import pandas as pd
import pgmpy.ci_tests
import pytest
from sklearn.linear_model import LinearRegression

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests import ChiSquare, FisherZ, GSquare, PgmpyTest
from causal_estimators.datasets import make_causal_data


def columns(kind, missing=False):
    table, _ = make_causal_data(600, 4, kind=kind, strength=0.1, random_state=0)
    if missing:
        table = table.mask(np.random.default_rng(0).random(table.shape) < 0.03)
    return table["x0"], table["x1"], table[["x2", "x3"]]


@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize(
    ("theirs", "ours", "kind"),
    [
        (PgmpyTest("chi_square"), ChiSquare(), "categorical"),
        (PgmpyTest("power_divergence", {"lambda_": 0}), GSquare(), "categorical"),
        (PgmpyTest("fisher_z"), FisherZ(), "gaussian"),
    ],
)
def test_agrees_with_our_own_tests(theirs, ours, kind, missing):
    x, y, z = columns(kind, missing)
    assert theirs.p_value(x, y) == pytest.approx(ours.p_value(x, y), rel=1e-5)
    assert theirs.p_value(x, y, z) == pytest.approx(ours.p_value(x, y, z), rel=1e-5)


def test_a_test_for_mixed_columns_gets_them_with_their_kinds():
    rng = np.random.default_rng(0)
    x, y, label = *rng.normal(size=(2, 200)), rng.integers(3, size=200)

    table = pd.DataFrame({"x": x + label % 2, "y": y + label % 2, "z": pd.Categorical(label)})
    params = {"estimator": LinearRegression()}
    _, expected = pgmpy.ci_tests.PillaiTrace(table, **params).run_test("x", "y", ["z"])
    assert PgmpyTest("pillai", params).p_value(table.x, table.y, table[["z"]]) == pytest.approx(
        expected
    )


def test_no_degrees_of_freedom_is_not_dependence():
    x, y, _ = columns("categorical")
    assert PgmpyTest("g_sq").p_value(x, y, x.to_frame()) == 1
    assert PgmpyTest("g_sq").p_value(x, 0 * y) == 1


def test_seven_wide_conditioning_columns_take_little_memory():
    data = np.random.default_rng(0).integers(20, size=(9, 200))
    assert PgmpyTest("chi_square").p_value(data[0], data[1], data[2:].T) == 1


def test_a_search_gives_the_graph_of_the_same_test_of_ours():
    table, _ = make_causal_data(1000, 5, kind="gaussian", random_state=0)
    theirs = CombiningStageEstimator(ci_test=PgmpyTest("fisher_z"), n_jobs=2).fit(table)
    assert theirs.graph_ == CombiningStageEstimator(refine=False).fit(table).graph_
    assert theirs.adjacency_matrix_.any()


@pytest.mark.parametrize("name", ["gsq", None, "pearsonr_equivalence", "independence_match"])
def test_unknown_and_unfit_names_list_the_choices(name):
    with pytest.raises(ValueError, match="name must be one of 'chi_square'"):
        PgmpyTest(name).p_value(*columns("gaussian"))


@pytest.mark.parametrize(("name", "kind"), [("g_sq", "gaussian"), ("pearsonr", "categorical")])
def test_columns_of_the_wrong_kind_are_refused(name, kind):
    with pytest.raises(ValueError, match=r"cannot handle 'x', 'y'.*'pillai'"):
        PgmpyTest(name).p_value(*columns(kind))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_nan_keeps_the_edge_and_is_reported():
    a = np.arange(300) % 3
    table = pd.DataFrame({"a": a, "b": (a + np.arange(300) // 150) % 3})  # Some cells are empty.
    test = PgmpyTest("power_divergence", {"lambda_": "freeman-tuckey"})
    assert np.isnan(test.p_value(table["a"], table["b"]))
    with pytest.warns(UserWarning, match="gave NaN in 1 tests, the first of 'a' and 'b'"):
        model = CombiningStageEstimator(ci_test=test).fit(table)
    why = model.explain("a", "b")
    assert why.edge == "--"
    assert np.isnan(why.p_value)
    assert "gave NaN" in why.text


def test_a_permutation_test_gives_the_same_answer_every_time():
    x, y = np.random.default_rng(0).normal(size=(2, 30))
    assert len({PgmpyTest("generalized_cov").p_value(x, y) for _ in range(3)}) == 1
