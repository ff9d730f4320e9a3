"""Latent class models with ordinal, count and Gaussian columns, written down plainly.

A column's model is a function from a vector of free numbers to the log-likelihood of each row in
each state. SciPy's general optimiser finds the maximum, with no EM and no sufficient statistics.
"""

import numpy as np
from scipy import special, stats
from scipy.optimize import minimize
from scipy.special import expit, log_softmax


def ordinal(x, n_states, degree):
    """Adjacent-category logits for levels 0, 1, ...; state 0 and level 0 are the reference."""
    n_levels = int(x.max()) + 1
    powers = np.linspace(0, 1, n_levels) ** np.arange(1, degree + 1)[:, None]

    def log_likelihoods(free):
        levels, slopes = np.append(0, free[: n_levels - 1]), free[n_levels - 1 :]
        slopes = np.append(np.zeros(degree), slopes).reshape(n_states, degree)
        return log_softmax(levels + slopes @ powers, axis=1)[:, x.astype(int)]

    return log_likelihoods, n_levels - 1 + (n_states - 1) * degree


def count(x, n_states, dispersed, hurdle):
    def log_likelihoods(free):
        mean, r = np.exp(free[:n_states, None]), np.exp(free[-1])
        law, given = (stats.nbinom, (r, r / (r + mean))) if dispersed else (stats.poisson, (mean,))
        masses = law.logpmf(np.arange(x.max() + 1), *given)
        if hurdle:
            zero = expit(free[n_states : 2 * n_states, None])
            masses += np.log1p(-zero) - np.log1p(-np.exp(masses[:, :1]))
            masses[:, :1] = np.log(zero)
        return masses[:, x.astype(int)]

    return log_likelihoods, n_states * (1 + hurdle) + dispersed


def gaussian(x, n_states, logarithmic, zeros):
    def log_likelihoods(free):
        mean, spread = free[:n_states, None], np.exp(free[n_states : 2 * n_states, None])
        z = np.log(np.where(x, x, 1)) if logarithmic else x
        density = -((z - mean) ** 2) / 2 / spread**2 - np.log(spread * np.sqrt(2 * np.pi))
        density -= z * logarithmic
        if not zeros:
            return density
        zero = expit(free[2 * n_states :, None])
        return np.where(x == 0, np.log(zero), np.log1p(-zero) + density)

    return log_likelihoods, n_states * (2 + zeros)


def maximum(family, rows, weights, states, **options):
    """Return the greatest log-likelihood near some true states, and the number of parameters."""
    n_states, gaps = states.max() + 1, np.isnan(rows.T)
    models = [family(np.nan_to_num(x, nan=1), n_states, **options) for x in rows.T]
    ends = np.cumsum([n_states - 1] + [size for _, size in models])

    def joint(free):
        shares, *parts = np.split(free, ends[:-1])
        columns = (
            np.where(gap, 0, f(p)) for (f, _), p, gap in zip(models, parts, gaps, strict=True)
        )
        return log_softmax(np.append(0, shares))[:, None] + sum(columns)

    shares = weights / weights.sum()
    start = minimize(
        lambda v: -joint(v)[states, range(len(rows))] @ shares, np.zeros(ends[-1]), tol=1e-2
    )
    best = minimize(lambda v: -np.logaddexp.reduce(joint(v)) @ shares, start.x, tol=1e-5)
    return -best.fun * weights.sum(), ends[-1]


def mixture_log_joint(rows, shares, means, covariances):
    """Return log P(state, the cells that are present) for each row and state of a mixture."""
    found = np.tile(np.log(shares), (len(rows), 1))
    for row, own in zip(rows, found, strict=True):
        if (seen := ~np.isnan(row)).any():
            for state, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
                block = covariance[np.ix_(seen, seen)]
                own[state] += stats.multivariate_normal(mean[seen], block).logpdf(row[seen])
    return found


def mixture_step(rows, shares, means, covariances):
    """Return the parameters after one step of EM, and each row's expected cells."""
    posteriors = special.softmax(mixture_log_joint(rows, shares, means, covariances), axis=1)
    filled = np.zeros((len(shares), *rows.shape))
    squares = np.zeros(np.shape(covariances))
    for state, (mean, covariance) in enumerate(zip(means, covariances, strict=True)):
        for r, row in enumerate(rows):
            seen = ~np.isnan(row)
            slopes = covariance[:, seen] @ np.linalg.inv(covariance[np.ix_(seen, seen)])
            filled[state, r] = cells = mean + slopes @ (row - mean)[seen]
            left = covariance - slopes @ covariance[seen]
            squares[state] += posteriors[r, state] * (np.outer(cells, cells) + left)
    counts = posteriors.sum(axis=0)
    means = np.einsum("rs,src->sc", posteriors, filled) / counts[:, None]
    covariances = squares / counts[:, None, None] - means[:, :, None] * means[:, None]
    return (counts / len(rows), means, covariances), np.einsum("rs,src->rc", posteriors, filled)
