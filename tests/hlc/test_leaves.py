"""Each family of leaf against a plain oracle, and what BIC chooses among them."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture

from causal_estimators import HLCEstimator
from causal_estimators.hlc._fitting._boundaries import Boundaries
from causal_estimators.hlc._fitting._circuit import Circuit
from causal_estimators.hlc._fitting._evidence import observe
from tests.estimators import quick_tree
from tests.reference import leaves as oracle

pytestmark = pytest.mark.compiled


def flat(n_states, measurement, **settings):
    settings = {"smoothing": 0, "effort": 0.2, "random_state": 0, **settings}
    return HLCEstimator("latent_class", n_states=n_states, measurement=measurement, **settings)


def ratings(rng, z, narrowing=0.0):
    levels = np.linspace(-1, 1, 5)
    logits = (
        [0, 0.5, 0, 0.7, 0] + (4 * z[..., None] - 2) * levels - narrowing * z[..., None] * levels**2
    )
    return (rng.random((*z.shape, 1)) > softmax(logits, axis=-1).cumsum(axis=-1)).sum(axis=-1)


def sometimes(rng, z):
    return rng.random(z.shape) < 0.5 + 0.3 * z


CASES = {
    "shift": (oracle.ordinal, {"degree": 1}, ratings),
    "shift and spread": (oracle.ordinal, {"degree": 2}, lambda rng, z: ratings(rng, z, -3.0)),
    "Poisson": (oracle.count, {"dispersed": 0, "hurdle": 0}, lambda rng, z: rng.poisson(1 + 5 * z)),
    "dispersed": (
        oracle.count,
        {"dispersed": 1, "hurdle": 0},
        lambda rng, z: rng.negative_binomial(3, 3 / (5 + 40 * z)),
    ),
    "hurdle": (
        oracle.count,
        {"dispersed": 0, "hurdle": 1},
        lambda rng, z: rng.poisson(3 + 7 * z) * sometimes(rng, z),
    ),
    "plain": (
        oracle.gaussian,
        {"logarithmic": 0, "zeros": 0},
        lambda rng, z: rng.normal(3 * z, 1 + z / 2),
    ),
    "log with zeros": (
        oracle.gaussian,
        {"logarithmic": 1, "zeros": 1},
        lambda rng, z: rng.lognormal(2 * z, 0.8) * sometimes(rng, z),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_family_reaches_the_maximum_that_a_general_optimiser_finds(case):
    (family, options, draw), rng = CASES[case], np.random.default_rng(0)
    states, weights = (rng.random(400) < 0.4).astype(int), rng.integers(1, 3, 400)
    rows = draw(rng, np.tile(states[:, None], 3)).astype(float)
    rows[:, 1:][rng.random((400, 2)) < 0.1] = np.nan
    expected, n_parameters = oracle.maximum(family, rows, weights, states, **options)
    model = flat(2, family.__name__).fit(rows, sample_weight=weights)
    # A scale is a parameter, and it follows the logarithm in straight pieces.
    n_scales = 3 * options.get("logarithmic", 0)
    # A dispersion is changed only for a gain that counts in the search.
    tolerance = 2 if n_scales else 0.3 if options.get("dispersed") else 0.02
    assert model.n_parameters_ == n_parameters + n_scales
    assert model.log_likelihood_ == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("distance", [1.5, 1000])
def test_plain_gaussian_leaves_are_a_diagonal_gaussian_mixture(distance):
    rng = np.random.default_rng(0)
    states = rng.integers(3, size=900)
    X = distance * rng.normal(size=(3, 5))[states] + rng.uniform(0.5, 1.5, (3, 5))[
        states
    ] * rng.normal(size=(900, 5))
    theirs = GaussianMixture(3, covariance_type="diag", tol=1e-12, reg_covar=0, random_state=0).fit(
        X
    )
    ours, order = flat(3, "gaussian").fit(X), np.argsort(-theirs.weights_)
    np.testing.assert_allclose(ours.score_samples(X), theirs.score_samples(X), atol=1e-3)
    assert ours.bic(X) == pytest.approx(theirs.bic(X), abs=0.01)
    means = ours.describe("h0").means.sort_index()
    np.testing.assert_allclose(means.xs("mean", level=1).T, theirs.means_[order], atol=1e-3)
    np.testing.assert_allclose(
        means.xs("std", level=1).T ** 2, theirs.covariances_[order], atol=1e-3
    )


def test_rounded_measurements_score_at_least_as_well_as_a_gaussian_mixture():
    X = load_iris().data
    theirs = GaussianMixture(3, covariance_type="diag", n_init=5, tol=1e-9, random_state=0).fit(X)
    assert flat(3, "gaussian", effort=1).fit(X).score(X) > theirs.score(X) - 1e-4


def shapes(rng, z):
    """Columns of every shape, whose level rises with z."""
    normal = rng.normal(z)
    return {
        "skewed": np.exp(normal),
        "uniform": rng.uniform(z, z + 2),
        "heavy tails": z + rng.standard_t(3, z.shape),
        "zeros": np.exp(normal) * sometimes(rng, z),
        "rounded zeros": np.exp(normal).round(1) * sometimes(rng, z),
        "whole zeros": np.exp(normal + 3).round() * sometimes(rng, z),
        "heaped": np.where(
            rng.random(z.shape) < 0.4, 5 * (9 + 3 * normal).round(), (45 + 15 * normal).round()
        ),
        "means of tenths": (rng.binomial(4, 0.3 + 0.3 * z, (3, *z.shape)) / 10).mean(axis=0),
        "clipped": normal.clip(-0.5, 1.5),
        "counts": rng.poisson(6 + 4 * z) * sometimes(rng, z),
    }


SHAPES = list(shapes(np.random.default_rng(0), np.zeros(1)))


@pytest.mark.parametrize("structure", ["search", "latent_class"])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_shape_of_independent_columns_breeds_no_classes(shape, structure):
    X = shapes(np.random.default_rng(1), np.zeros((2000, 3)))[shape]
    assert HLCEstimator(structure, random_state=0).fit(X).tree_.n_states == {"h0": 1}


@pytest.mark.parametrize("family", ["table", "gaussian", "count"])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_likelihood_adds_up_to_one_and_has_the_stated_mean(shape, family):
    rng = np.random.default_rng(0)
    X = shapes(rng, np.tile(rng.integers(2, size=(600, 1)), 3).astype(float))[shape].astype(float)
    model = flat(2, family, smoothing=0.1, categorical_features=[]).fit(X)
    if is_whole := (X.round() == X).all():
        x, widths = np.arange(-3000.0 * (model.measurement_["x0"] != "count"), 30_000), 1.0
    else:
        ends = np.sinh(np.linspace(-8, 8, 40_000)) / 3 + 1e-7
        x, widths = (ends[1:] + ends[:-1]) / 2, np.diff(ends)
        atoms = {"zeros": [0], "clipped": [-0.5, 1.5]}.get(shape, [])
        x, widths = np.append(x, atoms), np.append(widths, np.ones(len(atoms)))
    masses = (
        np.exp(model.score_samples(np.column_stack([x, np.full((len(x), 2), np.nan)]))) * widths
    )
    assert masses.sum() == pytest.approx(1, abs=1e-9 if is_whole else 2e-3)
    assert np.isfinite(model.score_samples(np.array([[1e300, 1e9, 0.5], [0, 1e-300, 1e100]]))).all()
    drawn = model.sample(20_000)["x0"]
    assert model.impute([[np.nan] * 3])[0][0] == pytest.approx(drawn.mean(), abs=drawn.std() / 30)
    if model.measurement_["x0"] != "table":  # A bin is sampled as its mean.
        assert masses @ x == pytest.approx(drawn.mean(), abs=drawn.std() / 30)
        assert masses @ (x <= X[:, 0].mean()) == pytest.approx(
            np.mean(drawn <= X[:, 0].mean()), abs=0.015
        )


@pytest.mark.parametrize("seed", range(3))
def test_three_classes_of_counts_and_a_small_far_group_are_found(seed):
    rng = np.random.default_rng(seed)
    counts = HLCEstimator(random_state=0).fit(
        rng.poisson(rng.choice([2, 5, 10], (150, 1)), (150, 5))
    )
    assert counts.tree_.n_states == {"h0": 3}
    assert set(counts.measurement_.values()) == {"count"}
    X = rng.normal(size=(3000, 3))
    X[:60] += 5
    states = HLCEstimator(random_state=0).fit(X).predict_states(X)
    assert np.flatnonzero(states).tolist() == list(range(60))


def test_no_state_collapses_onto_tied_values():
    X = np.random.default_rng(0).normal(size=(300, 3)).round() / 2 + 0.25
    model = flat(6, "gaussian", tol=1e-6).fit(X)
    # A value's density, times the half that it was rounded to, is at most a probability.
    assert (model.score_samples(X) + 3 * np.log(0.5)).max() < 0
    assert model.describe("h0").means.xs("std", level=1).min(axis=None) > 0.15


def test_more_bins_score_better_where_they_describe_more():
    train, test = np.random.default_rng(0).lognormal(size=(2, 400, 3))
    scores = [
        quick_tree(measurement="table", max_bins=n).fit(train).score(test) for n in (3, 10, 100)
    ]
    assert scores[0] < scores[1] > scores[2]


@pytest.mark.parametrize("pool", [False, True])
def test_the_kernels_agree_with_inference_on_the_whole_tree_and_on_each_region(pool):
    rng = np.random.default_rng(0)
    z = rng.integers(2, size=500)
    table = pd.DataFrame(shapes(rng, z)).drop(
        columns=["heaped", "whole zeros", "rounded zeros", "means of tenths"]
    )
    table = table.assign(rating=ratings(rng, z)).mask(rng.random((500, 7)) < 0.1)
    families = {"rating": "ordinal", "counts": "count", "uniform": "table", "zeros": "gaussian"}
    structure = {"a": [*table.columns[:3], "b"], "b": [*table.columns[3:]]}
    model = quick_tree(structure=structure, n_states={"a": 2, "b": 5}, measurement=families).fit(
        table
    )
    tree = model._model.tree()
    evidence = observe(model._rows(table).table, tree.leaves, pool)
    whole = Circuit(tree, evidence, 7).run_em(0.0, 1, 0.0)
    assert -25 * pool - 1e-3 < whole - model.log_likelihood_ < 1e-3
    boundaries = Boundaries(tree, evidence, 1e12)
    for latent in tree.latents:
        around, moved = boundaries.around([latent]).evidence, tree.copy()
        column = min(tree.joints[latent])
        apart = np.outer(tree.marginal(latent), tree.marginal(column))
        moved.join(latent, column, (tree.joints[latent][column] + apart) / 2)
        before, after = (Circuit(t.region([latent]), around, latent) for t in (tree, moved))
        change = after.run_em(0.0, 1, 0.0) - before.run_em(0.0, 1, 0.0)
        expected = Circuit(moved, evidence, latent).run_em(0.0, 1, 0.0) - whole
        assert change == pytest.approx(expected, abs=1e-3)


@pytest.mark.compiled
@pytest.mark.parametrize("seed", range(4))
def test_em_does_not_stall_when_ordinal_tables_reach_their_floor(seed):
    rng = np.random.default_rng(seed)
    z = rng.integers(4, size=2000)
    # Each state has its own few levels, so the far ones get less than any table holds.
    table = pd.DataFrame(3 * z[:, None] + rng.integers(3, size=(2000, 3)))
    table[3] = (z > 1).astype(int)
    families = {"x0": "ordinal", "x1": "ordinal", "x2": "ordinal", "x3": "table"}
    settings = {"n_states": 4, "measurement": families, "smoothing": 1e-3, "effort": 0.2}
    model = quick_tree(structure="latent_class", **settings).fit(table.add_prefix("x"))
    tree = model._model.tree()
    assert tree.conditional(4, 0).min() < 1e-14
    circuit = Circuit(tree, observe(model._rows(table.add_prefix("x")).table, tree.leaves), 4)
    circuit.run_em(1.0, 1000, 1e-8)
    # With the states known, the free table beside them has a closed form.
    counts = np.sort(np.bincount(z)) + 2 / 8
    found = np.sort(circuit.tree().conditional(4, 3).min(axis=1))[::-1]
    np.testing.assert_allclose(found, 1 / 8 / counts, rtol=0.05)
