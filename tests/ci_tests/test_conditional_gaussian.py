import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests import ConditionalGaussian, FisherZ, GSquare
from causal_estimators.datasets import make_causal_data

p_value = ConditionalGaussian().p_value


def residual_fit(response, *blocks):
    design = np.column_stack([np.ones(len(response)), *blocks])
    residuals = response - design @ np.linalg.lstsq(design, response)[0]
    return residuals @ residuals, len(response) - np.linalg.matrix_rank(design)


def nested_regressions(x, added, z, strata):
    statistic = dof = 0
    for rows in (strata == s for s in np.unique(strata)):
        before, n_before = residual_fit(x[rows], z[rows])
        after, n_after = residual_fit(x[rows], z[rows], added[rows])
        if n_after > 0:
            statistic, dof = statistic + n_before * (1 - after / before), dof + n_before - n_after
    return stats.chi2.sf(statistic, dof)


def logistic_children(rng, signal, n_classes, n_children=2):
    scores = np.outer(signal, np.arange(n_classes)) - np.arange(n_classes) ** 2
    return (scores + rng.gumbel(size=(n_children, *scores.shape))).argmax(axis=2)


@pytest.mark.parametrize("n_strata", [2, 20])
@pytest.mark.parametrize("n_numbers", range(3))
@pytest.mark.parametrize("y_is_label", [False, True])
def test_a_continuous_column_agrees_with_nested_regressions(y_is_label, n_numbers, n_strata):
    rng = np.random.default_rng([n_numbers, n_strata])
    z, strata = rng.normal(size=(120, n_numbers)), rng.integers(n_strata, size=120)
    y = rng.integers(3, size=120) if y_is_label else rng.normal(size=120)
    x = 0.2 * y + z.sum(axis=1) + strata + rng.normal(size=120)
    expected = nested_regressions(x, np.eye(3)[y] if y_is_label else y, z, strata)
    given = np.column_stack([z, strata])
    assert p_value(x, y, given) == pytest.approx(expected, rel=1e-5)
    assert p_value(y, x, given[:, ::-1]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(("n_classes", "n_numbers"), [(2, 1), (2, 3), (3, 2)])
def test_two_categorical_columns_agree_with_scikit_learns_logistic_fit(n_classes, n_numbers):
    rng = np.random.default_rng(n_numbers)
    z = rng.normal(size=(400, n_numbers))
    x, y = logistic_children(rng, 1 + z.sum(axis=1), n_classes)
    p, q = (LogisticRegression(C=1e6, tol=1e-8).fit(z, c).predict_proba(z) for c in (x, y))
    excess = (np.eye(n_classes)[x] - p).T @ (np.eye(n_classes)[y] - q)
    variance, expected, dof = (p * (1 - p)).T @ (q * (1 - q)), p.T @ q, (n_classes - 1) ** 2
    statistic = dof * (excess**2 / expected).sum() / (variance / expected).sum()
    assert p_value(x, y, z) == pytest.approx(stats.chi2.sf(statistic, dof), abs=0.015)


def test_columns_of_one_kind_get_that_kinds_test():
    rng = np.random.default_rng(0)
    for data, test in ((rng.normal(size=(4, 60)), FisherZ), (rng.integers(0, 3, (4, 60)), GSquare)):
        assert p_value(*data[:2], data[2:].T) == test().p_value(*data[:2], data[2:].T)


@pytest.mark.compiled
@pytest.mark.parametrize("skewed", [False, True])
def test_a_strong_continuous_cause_separates_its_rare_effects(skewed):
    """Regressing the two linearly on the cause rejects nearly always."""
    rng, rejected = np.random.default_rng(0), []
    for _ in range(150):
        z = rng.lognormal(size=1000) - 2 if skewed else rng.normal(size=1000)
        rejected.append(p_value(*logistic_children(rng, 2 * z - 1, 3), z[:, None]) < 0.05)
    assert 0.01 <= np.mean(rejected) <= 0.1


def test_dependent_categories_are_found_despite_a_continuous_cause():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(200, 1))
    x, y = logistic_children(rng, 1 + z[:, 0], 2)
    y = np.where(rng.random(200) < 0.5, x, y)
    assert p_value(x, y, z) < 1e-6
    padded = np.column_stack([z, 2 * z + 1, np.ones(200)])
    assert p_value(x, y, padded) == pytest.approx(p_value(x, y, z), rel=1e-4)


def test_says_nothing_where_it_can_see_nothing():
    rng = np.random.default_rng(0)
    number, label = rng.normal(size=40), rng.integers(2, size=40)
    other, both = rng.normal(size=40), np.column_stack([number, label])
    assert p_value(other, np.zeros(40), both) == 1
    assert p_value(other, label, both) == 1
    assert p_value(label, other > 0, both) == 1
    assert p_value(number + 0.1 * label, other, both) == 1
    assert p_value(np.where(label, number, np.nan), np.where(label, np.nan, other > 0)) == 1
    # The cause splits both classes perfectly, so no finite logistic fit exists.
    assert p_value(number > 0, number > 0.5, number[:, None]) > 0.2


def test_effects_that_cancel_across_strata_are_found():
    rng = np.random.default_rng(0)
    x, sign = rng.normal(size=200), rng.choice([-1, 1], 200)
    assert p_value(x, sign * x + rng.normal(size=200), sign[:, None]) < 1e-10


@pytest.mark.compiled
def test_a_search_recovers_a_mixed_network():
    table, dag = make_causal_data(4000, 8, kind="mixed", random_state=0)
    assert (
        CombiningStageEstimator(0.001, ci_test=ConditionalGaussian()).fit(table).graph_
        == dag.to_cpdag()
    )
