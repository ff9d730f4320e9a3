import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from causal_estimators import HLCEstimator
from causal_estimators.hlc import _interface
from causal_estimators.inspection import parameter_intervals

from .samples import FAMILIES, TREE, classic, counted, every_family, flat, two_latents

pytestmark = pytest.mark.compiled


def test_errors_are_stepmixs(real_table):
    X = real_table("values")
    found = parameter_intervals(classic().fit(X), X, n_resamples=500, random_state=0)
    # From bootstrap_stats in StepMix 3.0, with 400 resamples: the shares, then A to D.
    theirs = [0.0613, 0.0613, 0.0448, 0.0247, 0.0529, 0.0597, 0.0490, 0.0635, 0.0397, 0.1076]
    np.testing.assert_allclose(found.loc[found["level"] != 1, "std_error"], theirs, atol=0.006)


def test_one_class_has_the_errors_of_means_and_proportions():
    X = every_family(gaps=0)[0]
    model = classic(1, measurement=FAMILIES).fit(X)
    found = parameter_intervals(model, X, n_resamples=300, confidence_level=0.68, random_state=0)
    numbers = pd.get_dummies(X.assign(rating=X["rating"].cat.codes), dtype=float)
    assert found["column"].tolist() == [None, *FAMILIES, "answer"]
    assert found["level"].tolist() == [None] * 5 + ["no", "yes"]
    np.testing.assert_allclose(found["estimate"][1:], numbers.mean(), rtol=1e-3)
    np.testing.assert_allclose(found["std_error"][1:], numbers.sem(), rtol=0.15)
    np.testing.assert_allclose((found["upper"] - found["lower"])[1:] / 2, numbers.sem(), rtol=0.2)


def test_means_are_those_of_describe_and_near_the_truth():
    X = every_family(1000)[0]
    model = classic(measurement=FAMILIES).fit(X)
    found = parameter_intervals(model, X, n_resamples=30, random_state=0)[:10]
    described = model.describe("h0").means.xs("mean", level=1).loc[list(FAMILIES)[:4]]
    np.testing.assert_allclose(found["estimate"][2:], described.to_numpy().ravel())
    truth = [0.65, 0.35, 10, 12, 2, 6, 0.5, 1.4, 0, 1]
    assert ((found["estimate"] - truth).abs() < 3.5 * found["std_error"]).all()


def test_an_inner_latent_has_the_profile_of_describe():
    X = two_latents(1000)[0]
    model = HLCEstimator(TREE, n_states=2, random_state=0).fit(X)
    found = parameter_intervals(model, X, latent="h", n_resamples=20, random_state=0)
    described = model.describe("h")
    np.testing.assert_allclose(found["estimate"][:2], described.sizes)
    for row in found[2:].itertuples():
        assert row.estimate == pytest.approx(
            described.profile.loc[(row.column, row.level), row.state]
        )
        assert 0 <= row.lower < row.estimate < row.upper <= 1
    with pytest.raises(ValueError, match=r"several latents.*'g', 'h'"):
        parameter_intervals(model, X)


def test_states_that_come_back_in_another_order_are_matched(monkeypatch):
    X, converge = flat()[0], _interface.converge

    def swapping(tree, *arguments):
        tree = tree.copy()
        for node, joint in list(tree.joints[4].items()):
            tree.join(4, node, joint[::-1])
        return converge(tree, *arguments)

    model = classic().fit(X)
    plain = parameter_intervals(model, X, n_resamples=10, random_state=0)
    monkeypatch.setattr(_interface, "converge", swapping)
    swapped = parameter_intervals(model, X, n_resamples=10, random_state=0)
    pd.testing.assert_frame_equal(plain, swapped, atol=1e-4)


def test_a_seed_fixes_the_result_whatever_the_order_weights_or_workers(capsys):
    X = flat()[0]
    model, (rows, weights) = classic().fit(X), counted(X)
    plain = parameter_intervals(model, X, n_resamples=25, random_state=0)
    other = parameter_intervals(
        model, rows, n_resamples=25, sample_weight=weights, n_jobs=2, verbose=1, random_state=0
    )
    pd.testing.assert_frame_equal(plain, other, check_exact=True)
    assert "25/25" in capsys.readouterr().err
    assert not plain.equals(parameter_intervals(model, X, n_resamples=25, random_state=1))


def test_a_column_may_be_absent_from_a_resample():
    X = every_family(80)[0]
    X.loc[X.dropna().index[2:], "height"] = np.nan
    X.loc[X.drop(columns="height").isna().any(axis=1), "height"] = np.nan
    found = parameter_intervals(classic().fit(X), X, n_resamples=40, random_state=0)
    assert np.isfinite(found[["estimate", "std_error", "lower", "upper"]]).all(axis=None)


def test_trouble_is_said():
    X = flat()[0]
    model = classic().fit(X)
    for name, value in {"n_resamples": 1, "confidence_level": 95, "latent": "k"}.items():
        with pytest.raises(ValueError, match=name):
            parameter_intervals(model, X, **{name: value})
    with pytest.warns(ConvergenceWarning, match="in 3 of the resamples"):
        parameter_intervals(model.set_params(max_iter=2), X, n_resamples=3)
    with pytest.raises(ValueError, match="'h3' as a column"):
        parameter_intervals(classic().fit(X.iloc[:, :3], X["h3"]), X.iloc[:, :3])
