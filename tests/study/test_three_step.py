import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit, logit
from scipy.stats import norm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from causal_estimators import HLCEstimator
from causal_estimators.inspection import (
    bivariate_residuals,
    covariate_effects,
    outcome_means,
    parameter_intervals,
)
from tests.reference import latent_class_study as oracle

from .samples import TREE, classic, counted, every_family, flat, items, two_latents

pytestmark = pytest.mark.compiled
BOTH = pytest.mark.parametrize("relate", [covariate_effects, outcome_means])


@pytest.fixture(scope="module")
def study():
    X, age, _ = flat()
    return classic().fit(X), X, age


def test_cheating_has_stepmixs_estimates(real_table):
    table = real_table("cheating").dropna()
    X, gpa = table.drop(columns="GPA"), table["GPA"]
    model = classic().fit(X)
    before = pickle.dumps(model)
    # From StepMix 3.0, with n_steps=3, modal assignment, and the ML and BCH corrections.
    slopes, means = covariate_effects(model, X, gpa), outcome_means(model, X, gpa)
    np.testing.assert_allclose(slopes["estimate"], [-0.24166, -0.70313], atol=2e-4)
    np.testing.assert_allclose(means["estimate"], [2.46255, 1.62577], atol=2e-4)
    four = ["estimate", "std_error", "lower", "upper"]
    assert list(slopes) == ["state", "term", *four, "p_value"]
    assert list(means) == ["state", "outcome", "level", *four, "p_value"]
    assert pickle.dumps(model) == before


def three_states():
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=20_000)
    states = (rng.gumbel(size=(len(z), 3)) + np.outer(z, [0, -0.5, -1])).argmax(axis=1)
    X = pd.DataFrame(
        np.where(rng.random((3, len(z))) < 0.6, states, rng.integers(3, size=(3, len(z)))).T
    )
    rows, weights = counted(X.add_prefix("h").assign(z=z))
    return classic(3), rows.iloc[:, :3], rows["z"], weights, "hh0"


def inner_latent():
    X, z, _ = two_latents(20_000)
    rows, weights = counted(X.drop(columns="g2").assign(z=z))
    structure = {"g": ["g0", "g1", "h"], "h": TREE["h"]}
    estimator = HLCEstimator(structure, n_states=2, random_state=0)
    return estimator, rows.iloc[:, :-1], rows["z"], weights, "h"


def numeric_leaves():
    X, states = every_family(50, seed=1)
    z = np.random.default_rng(0).normal(states)
    families = {"height": "gaussian", "visits": "count", "rating": "ordinal"}
    return classic(measurement=families), X.drop(columns="income"), z, np.ones(50), "h0"


@pytest.mark.filterwarnings("ignore:Column 'visits' has values far")
@pytest.mark.parametrize("case", [three_states, inner_latent, numeric_leaves])
def test_errors_are_the_jackknifes_of_all_three_steps(case):
    estimator, X, z, weights, latent = case()
    estimator.set_params(tol=1e-15, effort=0, weight_kind="counts")
    model = clone(estimator).fit(X, sample_weight=weights)
    own = X.assign(**{c: None for c in X if c not in model.tree_.structure[latent]})
    assigned, z = oracle.posteriors(model, own, latent).argmax(axis=1), np.asarray(z)

    def estimate(weights):
        chances = oracle.posteriors(estimator.fit(X, sample_weight=weights), X, latent)
        steps = oracle.errors(chances, assigned, weights), assigned, weights, z
        return np.append(oracle.three_step_slopes(*steps), oracle.bch_means(*steps))

    found = pd.concat(
        relate(model, X, z, latent=latent, sample_weight=weights)
        for relate in (covariate_effects, outcome_means)
    )
    np.testing.assert_allclose(found["estimate"], estimate(weights), atol=1e-5)
    errors = oracle.jackknife_errors(estimate, weights)
    np.testing.assert_allclose(found["std_error"], errors, rtol=0.02)


def test_a_covariate_of_a_neighbour_does_not_leak_into_an_inner_latent():
    X, treated, states = two_latents(40_000)
    model = HLCEstimator(TREE, n_states=2, random_state=0).fit(X)
    truth = np.diff(logit(pd.Series(states).groupby(treated).mean())).item()
    slope = covariate_effects(model, X, treated, latent="h")["estimate"][1]
    assert slope == pytest.approx(truth, rel=0.06)
    means = outcome_means(model, X, treated, latent="h")["estimate"]
    np.testing.assert_allclose(means, treated.groupby(states).mean(), atol=0.015)


def test_a_latent_without_columns_of_its_own_is_assigned_by_the_whole_row():
    rng = np.random.default_rng(0)
    z = rng.normal(size=10_000)
    top = rng.logistic(size=len(z)) < z - 0.7
    parts = [items(top ^ (rng.random(len(z)) < 0.12), 3, rng, name) for name in "abc"]
    structure = {"top": list("abc")} | {name: list(p) for name, p in zip("abc", parts, strict=True)}
    X = pd.concat(parts, axis=1)
    model = HLCEstimator(structure, n_states=2, random_state=0).fit(X)
    found = covariate_effects(model, X, z, latent="top")
    np.testing.assert_allclose(found["estimate"], [-0.7, 1], atol=0.1)


def test_reference_units_and_level_change_only_what_they_should(study):
    model, X, age = study
    plain = covariate_effects(model, X, age)
    flipped = covariate_effects(model, X, age, reference=1, confidence_level=0.5)
    assert flipped["state"].tolist() == [0, 0]
    np.testing.assert_allclose(flipped["estimate"], -plain["estimate"])
    np.testing.assert_allclose(
        flipped["upper"] - flipped["estimate"], 0.67449 * plain["std_error"], 1e-5
    )
    scaled = covariate_effects(model, X, 1e9 * age + 1e12).iloc[1]
    assert 1e9 * scaled["estimate"] == pytest.approx(plain["estimate"][1])
    assert scaled["p_value"] == pytest.approx(
        2 * norm.sf(plain["estimate"] / plain["std_error"])[1]
    )
    assert plain["lower"][1] < 1 < plain["upper"][1]


def test_labels_are_their_indicators_in_the_declared_order(study):
    model, X, age = study
    band = pd.cut(age, [-9, -0.5, 0.5, 9], labels=["young", "mid", "old"]).cat.as_unordered()
    dummies = pd.get_dummies(band, prefix="age", prefix_sep="=", dtype=float)
    expected = covariate_effects(model, X, dummies.iloc[:, 1:])
    pd.testing.assert_frame_equal(covariate_effects(model, X, band), expected)
    terms = covariate_effects(model, X, {"band": band.astype(str), "odd": X.index % 2 > 0})["term"]
    assert terms.tolist() == ["intercept", "band=old", "band=young", "odd=True"]
    shares, means = outcome_means(model, X, band), outcome_means(model, X, dummies)
    assert shares["level"].tolist() == ["young", "young", "mid", "mid", "old", "old"]
    pd.testing.assert_frame_equal(
        shares[["estimate", "std_error"]], means[["estimate", "std_error"]]
    )
    assert shares["p_value"].nunique() == 1


def test_a_rare_level_keeps_to_probabilities(study):
    model, X, _ = study
    rare = (model.predict_states(X)["hh0"] == 0) & (X.index < 30)
    found = outcome_means(model, X, rare.rename("rare"))
    assert found["estimate"].min() == found["lower"].min() == 0
    assert found["estimate"].between(found["lower"], found["upper"]).all()
    np.testing.assert_allclose(found.groupby("state")["estimate"].sum(), 1)


def test_p_values_of_unrelated_outcomes_are_spread_evenly(study):
    model, X, _ = study
    rng = np.random.default_rng(0)
    for outcomes in (rng.normal(size=(600, 200)), rng.choice(list("abc"), size=(600, 200))):
        p_values = outcome_means(model, X, outcomes).groupby("outcome")["p_value"].first()
        assert 0.43 < p_values.mean() < 0.57
        assert 0.01 <= (p_values < 0.05).mean() < 0.1


@BOTH
def test_containers_weights_and_empty_rows_change_nothing(study, relate):
    model, X, age = study
    age = age.round().mask(X.index % 9 == 0).rename("x0")
    plain = relate(model, X, age)
    assert plain.attrs["n_rows"] in (533, {"x0": 533})
    rows, weights = counted(X.join(age))
    longer = pd.concat([X.join(age), pd.DataFrame({"x0": [1.0, 2.0]})], ignore_index=True)
    for found in (
        relate(model, X, age.tolist()),
        relate(model, X, age.to_numpy()[:, None]),
        relate(model, X, age.astype("Int64").to_frame()),
        relate(model, pl.DataFrame(X.to_dict("list")), pl.Series("x0", age.to_numpy())),
        relate(model, rows[X.columns], rows["x0"], sample_weight=weights),
        relate(model, longer[X.columns], longer["x0"]),
    ):
        pd.testing.assert_frame_equal(found, plain, rtol=1e-4)


def test_a_level_that_rules_out_a_state_has_no_interval(study):
    model, X, age = study
    rare = (model.predict_states(X)["hh0"] == 0) & (X.index < 30)
    with pytest.warns(ConvergenceWarning, match="for 'rare=True':"):
        found = covariate_effects(model, X, {"age": age, "rare": rare})
    assert np.isinf(found["std_error"]).tolist() == [False, False, True]
    assert found["p_value"][2] == 1
    assert found["std_error"][1] < 0.2


@BOTH
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda age: age * 0, "'age' is constant"),
        (lambda age: age * np.nan, "'age' is empty"),
        (lambda age: age[1:], "'age' has 599 rows, but X has 600"),
        (lambda age: age[::-1], "'age' is not aligned"),
        (lambda age: {"age": age[::-1]}, "'age' is not aligned"),
        (lambda age: age.mask(age > 2, np.inf), "'age' contains infinity"),
        (lambda age: age.map("id {}".format), "'age' has 600 levels"),
        (lambda age: "age", "must hold the values"),
        (lambda age: age.to_frame()[[]], "is empty"),
    ],
)
def test_a_bad_column_is_named(study, relate, change, message):
    model, X, age = study
    with pytest.raises((TypeError, ValueError), match=message):
        relate(model, X, change(age))


def test_covariates_that_cannot_be_told_apart_are_named(study):
    model, X, age = study
    with pytest.raises(ValueError, match="'born' is collinear with 'age' in"):
        covariate_effects(model, X, {"age": age, "other": age**2, "born": 2000 - age})
    with pytest.raises(ValueError, match="'old' is constant"):
        covariate_effects(model, X, {"pension": age.where(age > 0), "old": age > 0})
    with pytest.raises(ValueError, match="No row has all"):
        covariate_effects(model, X, {"a": age.where(age > 0), "b": age.where(age < 0)})
    with pytest.raises(ValueError, match="reference is 2"):
        covariate_effects(model, X, age, reference=2)


@BOTH
def test_a_model_that_cannot_serve_says_why(study, relate):
    model, X, age = study
    with pytest.raises(ValueError, match="one state"):
        relate(classic(1).fit(X), X, age)
    first = model.predict_states(X)["hh0"] == 0
    with pytest.raises(ValueError, match="no row is assigned to state 1"):
        relate(model, X[first], age[first])
    with pytest.warns(UserWarning, match="'h0' is also a column of the model"):
        relate(model, X, age.rename("h0"))


def with_gaps(cause, n_rows=30_000):
    """Return items, covariates with the slopes 1 and -1, and an outcome with the means 0 and 2."""
    rng = np.random.default_rng(0)
    x, other = rng.normal(size=(2, n_rows))
    states = rng.logistic(size=n_rows) < x - other - 0.7
    X = items(states, 5, rng, chance=0.75)
    yes = (X == "yes").to_numpy()
    chance = {
        "an item": 0.7 * yes[:, 0],
        "a filter question": 1.0 * yes[:, 0],
        "two items together": 0.9 * (yes[:, 0] == yes[:, 1]),
        "a covariate": expit(-1.5 * other),
        "both": expit(2 * yes[:, 0] - other - 1.5),
    }[cause]
    gaps = np.where(rng.random(n_rows) < chance, np.nan, 0)
    return X, {"x": x + gaps, "other": other}, rng.normal(2 * states) + gaps


@pytest.mark.parametrize(
    "cause", ["an item", "a filter question", "two items together", "a covariate", "both"]
)
def test_gaps_that_depend_on_what_is_seen_leave_no_bias(cause):
    X, covariates, outcome = with_gaps(cause)
    model = classic().fit(X)
    found, truth = covariate_effects(model, X, covariates), [-0.7, 1, -1]
    if cause not in ("a covariate", "both"):
        found, truth = pd.concat([found, outcome_means(model, X, outcome)]), [*truth, 0, 2]
    assert (abs(found["estimate"] - truth) < 3 * found["std_error"]).all()
    assert (found["std_error"] < 0.1).all()


def test_errors_with_gaps_are_the_jackknifes():
    X, covariates, _ = with_gaps("an item", 5000)
    rows, weights = counted(X.iloc[:, :3].assign(z=np.sign(covariates["x"])))
    X, z, estimator = (
        rows.iloc[:, :3],
        rows["z"],
        classic(tol=1e-15, effort=0, weight_kind="counts"),
    )

    def relate(weights):
        model = estimator.fit(X, sample_weight=weights)
        both = covariate_effects, outcome_means
        return pd.concat(each(model, X, z, sample_weight=weights) for each in both)

    errors = oracle.jackknife_errors(lambda w: relate(w)["estimate"].to_numpy(), weights)
    np.testing.assert_allclose(relate(weights)["std_error"], errors, rtol=0.02)


@BOTH
@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_extreme_units_only_scale_the_results(study, relate, unit):
    model, X, age = study
    plain, scaled = (relate(model, X, values).iloc[-1] for values in (age, unit * age))
    factor = unit if relate is outcome_means else 1 / unit
    for name in ("estimate", "std_error"):
        assert scaled[name] / factor == pytest.approx(plain[name])


@BOTH
def test_a_supervised_model_is_refused(study, relate):
    _, X, age = study
    with pytest.raises(ValueError, match="fitted with y"):
        relate(classic().fit(X, (age > 0).rename("old")), X, age)


@pytest.mark.parametrize(
    "ask", [covariate_effects, outcome_means, bivariate_residuals, parameter_intervals]
)
def test_a_weighted_model_needs_its_weights(study, ask):
    _, X, age = study
    model = pickle.loads(pickle.dumps(classic().fit(X, sample_weight=1 + X.index % 3)))
    with pytest.raises(ValueError, match="fitted with weights"):
        ask(model, X, *[age] * (ask in (covariate_effects, outcome_means)))
