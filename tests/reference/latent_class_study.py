"""The statistics of a latent class study from their definitions, by a model's public methods."""

import itertools

import numpy as np
import pandas as pd
from scipy.optimize import minimize


def posteriors(model, X, latent):
    wanted = [name.startswith(f"{latent}=") for name in model.get_feature_names_out()]
    return model.transform(X)[:, wanted]


def all_cells(model, X):
    """Return every possible row, with its ``observed`` and ``expected`` count."""
    cells = pd.DataFrame(itertools.product(*model.categories_), columns=X.columns)
    counts = X.value_counts()
    observed = [counts.get(tuple(row), 0) for row in cells.itertuples(index=False)]
    return cells.assign(observed=observed, expected=len(X) * np.exp(model.score_samples(cells)))


def residual(cells, a, b):
    pair = cells.groupby([a, b])[["observed", "expected"]].sum()
    pearson = ((pair["observed"] - pair["expected"]) ** 2 / pair["expected"]).sum()
    return pearson / (cells[a].nunique() - 1) / (cells[b].nunique() - 1)


def errors(chances, assigned, weights):
    """Return P(assigned state | true state)."""
    table = np.zeros((chances.shape[1],) * 2)
    for row, state, weight in zip(chances, assigned, weights, strict=True):
        table[:, state] += weight * row
    return table / table.sum(axis=1, keepdims=True)


def three_step_slopes(table, assigned, weights, covariate):
    """Return the intercept and slope of each state against state 0 (Vermunt 2010)."""

    def loss(coefficients):
        intercepts, slopes = np.append([0, 0], coefficients).reshape(-1, 2).T
        odds = np.exp(intercepts + np.outer(covariate, slopes))
        chances = (odds * table[:, assigned].T).sum(axis=1) / odds.sum(axis=1)
        return -np.average(np.log(chances), weights=weights)

    start = np.zeros(2 * len(table) - 2)
    return minimize(loss, start, jac="3-point", options={"gtol": 1e-10}).x


def bch_means(table, assigned, weights, outcome):
    """Solve for the sums and sizes of the true states that give those of the assigned ones."""
    sums, sizes = (np.bincount(assigned, weights * each) for each in (outcome, 1))
    return np.linalg.solve(table.T, sums) / np.linalg.solve(table.T, sizes)


def jackknife_errors(estimate, weights, step=0.01):
    """Return the infinitesimal jackknife's standard errors of a function of the rows' weights."""
    base, variance = estimate(weights), 0.0
    for weight, more in zip(weights, step * np.diag(weights), strict=True):
        variance += ((estimate(weights + more) - base) / step) ** 2 / weight
    return np.sqrt(variance)
