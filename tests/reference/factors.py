"""Confirmatory factor analysis of ratings, the textbook way and all traits at once."""

from itertools import combinations

import numpy as np
import pandas as pd
from scipy.optimize import least_squares, minimize_scalar
from scipy.stats import norm

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(24)


def _both_below(a, b, rho):
    """The bivariate normal distribution function, by Plackett's integral over the correlation."""
    r = (rho * (_NODES + 1) / 2)[:, None, None]
    density = np.exp(-(a**2 - 2 * r * a * b + b**2) / (2 * (1 - r**2))) / np.sqrt(1 - r**2)
    return norm.cdf(a) * norm.cdf(b) + rho / (4 * np.pi) * np.tensordot(_WEIGHTS, density, 1)


def polychoric(x, y):
    """Olsson's two steps: thresholds from the margins, then the likeliest correlation."""
    counts = pd.crosstab(x, y).to_numpy()
    a, b = (
        np.r_[-8, norm.ppf(margin.cumsum()[:-1] / counts.sum()), 8]
        for margin in (counts.sum(axis=1), counts.sum(axis=0))
    )

    def loss(rho):
        cells = np.diff(np.diff(_both_below(a[:, None], b, rho), axis=0), axis=1)
        return -(counts * np.log(cells.clip(1e-12))).sum()

    return minimize_scalar(loss, bounds=(-0.98, 0.98)).x


def factor_analysis(table, latents):
    """Return the loadings and the traits' correlations. Each trait rises with its first item."""
    items = [item for own in latents.values() for item in own]
    owner = np.repeat(range(len(latents)), [len(own) for own in latents.values()])
    a, b = np.transpose(list(combinations(range(len(items)), 2)))
    observed = [polychoric(table[items[i]], table[items[j]]) for i, j in zip(a, b, strict=True)]
    upper = np.triu_indices(len(latents), 1)

    def unpack(parameters):
        between = np.zeros((len(latents),) * 2)
        between[upper] = parameters[len(items) :]
        return parameters[: len(items)], between + between.T + np.eye(len(latents))

    def misfit(parameters):
        loadings, between = unpack(parameters)
        return loadings[a] * loadings[b] * between[owner[a], owner[b]] - observed

    signs = [np.sign(table[item].corr(table[own[0]])) for own in latents.values() for item in own]
    start = np.r_[0.6 * np.array(signs), np.zeros(len(upper[0]))]
    loadings, between = unpack(least_squares(misfit, start).x)
    return pd.Series(loadings, items), pd.DataFrame(between, list(latents), list(latents))
