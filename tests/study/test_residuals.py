import numpy as np
import pandas as pd
import pytest
from scipy.stats import chi2, chi2_contingency
from sklearn.exceptions import NotFittedError

from causal_estimators import HLCEstimator
from causal_estimators.inspection import bivariate_residuals
from tests.reference import latent_class_study as oracle

from .samples import FAMILIES, TREE, classic, counted, every_family, flat, two_latents

pytestmark = pytest.mark.compiled


def test_gss82s_worst_pair_is_the_one_that_the_search_gives_a_latent(real_table):
    X = real_table("gss82")
    model = classic().fit(X)
    found, cells = bivariate_residuals(model, X), oracle.all_cells(model, X)
    assert found.loc[0, ["a", "b"]].tolist() == ["UNDERSTA", "COOPERAT"]
    for a, b, residual in found.itertuples(index=False):
        assert residual == pytest.approx(oracle.residual(cells, a, b))
    tree = HLCEstimator(random_state=0).fit(X)
    below = [set(children) & set(X) for children in tree.tree_.structure.values()]
    assert {"UNDERSTA", "COOPERAT"} in below
    assert bivariate_residuals(tree, X)["residual"].max() < 4


def test_a_tree_meets_the_definition_with_weights_too():
    X = two_latents(500)[0]
    model, (rows, weights) = HLCEstimator(TREE, n_states=2, random_state=0).fit(X), counted(X)
    found, cells = (
        bivariate_residuals(model, rows, sample_weight=weights),
        oracle.all_cells(model, X),
    )
    assert len(found) == 15
    assert found["residual"].is_monotonic_decreasing
    for a, b, residual in found.itertuples(index=False):
        assert residual == pytest.approx(oracle.residual(cells, a, b))


def test_one_class_gives_the_test_of_independence_for_every_family_with_gaps():
    X = every_family(gaps=0.2)[0]
    model = classic(1, measurement=FAMILIES).fit(X)
    for j in (0, 3):
        X = X.assign(**{f"bins{j}": pd.cut(X.iloc[:, j], [-99, *model._model.leaves[j].cuts, 99])})
    shown = X.drop(columns=["height", "income"]).rename(
        columns={"bins0": "height", "bins3": "income"}
    )
    for a, b, residual in bivariate_residuals(model, X.iloc[:, :5]).itertuples(index=False):
        test = chi2_contingency(pd.crosstab(shown[a], shown[b]), correction=False)
        if {a, b} <= {"height", "visits", "income"}:
            assert residual >= test.statistic / test.dof - 1e-6
        else:
            assert residual == pytest.approx(test.statistic / test.dof)


@pytest.mark.parametrize("form", [np.positive, np.exp], ids=["plain", "skewed"])
@pytest.mark.parametrize("seed", range(3))
def test_a_mild_correlation_within_classes_stands_out(form, seed):
    rng = np.random.default_rng(seed)
    noise, means = rng.normal(size=(1000, 5)), 2 * (rng.random((1000, 1)) < 0.4)
    model, X = classic(measurement="gaussian"), form(means + noise)
    assert bivariate_residuals(model.fit(X), X)["residual"].max() < chi2.isf(0.002, 1)
    noise[:, 1] = 0.25 * noise[:, 0] + 0.97 * noise[:, 1]
    X = form(means + noise)
    found = bivariate_residuals(model.fit(X), X)
    assert found.loc[0, ["a", "b"]].tolist() == ["x0", "x1"]
    assert found.loc[0, "residual"] > 20  # About 1000 r², less what the classes take up.


def test_a_planted_tie_stands_out_among_every_family():
    X = every_family(1500)[0]
    model = classic(measurement=FAMILIES)
    assert bivariate_residuals(model.fit(X), X)["residual"].max() < 4
    X["income"] += 0.5 * (X["height"] - X["height"].mean())
    found = bivariate_residuals(model.fit(X), X)
    assert found.loc[0, ["a", "b"]].tolist() == ["height", "income"]


def test_a_pair_that_is_never_seen_together_comes_last():
    X = flat()[0]
    X.iloc[:300, 0] = X.iloc[300:, 1] = None
    found = bivariate_residuals(classic().fit(X), X)
    assert found["residual"].isna().tolist() == [False] * 5 + [True]


def test_the_model_must_be_fitted():
    with pytest.raises(NotFittedError):
        bivariate_residuals(classic(), flat()[0])
    with pytest.raises(TypeError, match="HLCEstimator"):
        bivariate_residuals(flat()[0], classic())
