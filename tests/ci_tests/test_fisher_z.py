import numpy as np
import pandas as pd
import pytest
from scipy import stats

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests import FisherZ
from causal_estimators.datasets import make_causal_data


def textbook(x, y, z):
    rows = ~np.isnan(np.column_stack([x, y, z])).any(axis=1)
    design = np.column_stack([np.ones(len(x)), z])[rows]
    u, v = (c[rows] - design @ np.linalg.lstsq(design, c[rows])[0] for c in (x, y))
    n_free = rows.sum() - np.linalg.matrix_rank(design) - 2
    return 2 * stats.norm.sf(abs(np.arctanh(stats.pearsonr(u, v).statistic)) * np.sqrt(n_free))


def draw(seed, order, missing=0.0):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(80, order + 2)) @ (np.eye(order + 2) + rng.random((order + 2,) * 2) / 4)
    data[rng.random(data.shape) < missing] = np.nan
    return data[:, 0], data[:, 1], data[:, 2:]


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("order", range(5))
def test_agrees_with_least_squares(order, missing):
    x, y, z = draw(order, order, missing)
    assert FisherZ().p_value(x, y, z) == pytest.approx(textbook(x, y, z), rel=1e-5)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_collinear_conditioning_columns_cost_nothing(missing):
    x, y, z = draw(0, 2, missing)
    padded = np.column_stack([z[:, 0], 3 * z[:, 0], z[:, 1], z @ [0.3, -2] + 5, np.ones(80)])
    assert FisherZ().p_value(x, y, padded) == pytest.approx(textbook(x, y, z), rel=1e-5)


@pytest.mark.parametrize("missing", [0, 0.1])
def test_says_nothing_where_it_can_see_nothing(missing):
    x, y, z = draw(0, 2, missing)
    assert FisherZ().p_value(z @ [1.5, 2], y, z) == 1
    assert FisherZ().p_value(x, np.full(80, 0.1), z) == 1
    assert FisherZ().p_value(x[:5], y[:5], z[:5]) == 1
    assert FisherZ().p_value(np.where(x > 0, x, np.nan), np.where(x > 0, np.nan, y)) == 1


def test_a_perfect_correlation_is_dependence():
    x, _, z = draw(0, 1)
    assert FisherZ().p_value(x, z[:, 0] - 2 * x, z) < 1e-300


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(("scale", "shift"), [(1e300, 0), (1e-300, 0), (1, 1e8), (-1e-6, 3)])
def test_units_do_not_matter(scale, shift, missing):
    x, y, z = draw(1, 2, missing)
    p = FisherZ().p_value(scale * x + shift, y, scale * z + shift)
    assert p == pytest.approx(textbook(x, y, z), rel=1e-5)


def test_categories_are_refused_by_name():
    table = pd.DataFrame({"size": np.linspace(0, 1, 9), "colour": list("rgb") * 3})
    with pytest.raises(ValueError, match=r"FisherZ cannot handle 'colour'.*ConditionalGaussian"):
        CombiningStageEstimator(ci_test=FisherZ()).fit(table)


@pytest.mark.parametrize("gaps", [False, True])
def test_a_search_recovers_a_linear_network(gaps):
    table, dag = make_causal_data(2000, 8, kind="gaussian", random_state=0)
    if gaps:
        table.iloc[::5, 0] = table.iloc[1::7, 3] = np.nan
    assert CombiningStageEstimator(0.001, ci_test=FisherZ()).fit(table).graph_ == dag.to_cpdag()
