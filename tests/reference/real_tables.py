"""Small tables of the kinds that people bring, whose graphs are known."""

import numpy as np
from scipy import stats

LETTERS = np.array(list("abcdefghij"))


def chain(rng, n_rows, n_columns, r):
    """Normal columns, each correlated at r with the one before."""
    columns = rng.normal(size=(n_columns, n_rows))
    for j in range(1, n_columns):
        columns[j] = r * columns[j - 1] + np.sqrt(1 - r * r) * columns[j]
    return columns.T


def _noisy(rng, signal):
    return signal + rng.normal(size=len(signal))


def _top(rng, signal, z):
    return _noisy(rng, signal) > z * np.sqrt(1 + signal.var())


def _choice(rng, logits):
    return LETTERS[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]


# Each draws a column that depends on a signal.
KINDS = {
    "normal": _noisy,
    "log-normal": lambda rng, s: np.exp(_noisy(rng, s)),
    "heavy tails": lambda rng, s: s + rng.standard_t(2, len(s)),
    "95% zeros": lambda rng, s: _top(rng, s, 1.645) * rng.lognormal(size=len(s)),
    "3% yes": lambda rng, s: _top(rng, s, 1.9),
    "count": lambda rng, s: rng.poisson(np.exp(0.6 * s + 0.5)),
    "rating": lambda rng, s: np.digitize(_noisy(rng, s), np.linspace(-2, 2, 6)),
    "ten labels": lambda rng, s: _choice(rng, np.outer(s, np.linspace(-1, 1, 10))),
    "rare labels": lambda rng, s: _choice(rng, np.outer(s, np.sin(range(10))) - np.arange(10) / 2),
}

CHAINS = {
    "counts": lambda rng: stats.poisson.ppf(stats.norm.cdf(chain(rng, 200, 4, 0.8)), 8),
    "ratings": lambda rng: np.digitize(chain(rng, 60, 5, 0.6), np.linspace(-1.5, 1.5, 6)),
    "through exp": lambda rng: np.exp(chain(rng, 1000, 4, 0.7)),
    "through a steep exp": lambda rng: np.exp(2 * chain(rng, 1000, 4, 0.9)),
}

INDEPENDENT = {
    "amounts, 95% zeros": lambda rng: (
        (rng.random((200, 10)) < 0.05) * rng.lognormal(size=(200, 10))
    ),
    "counts, 95% zeros": lambda rng: (rng.random((300, 10)) < 0.05) * rng.integers(1, 6, (300, 10)),
    "ten levels": lambda rng: rng.integers(10, size=(200, 30)),
    "ten labels": lambda rng: LETTERS[rng.integers(10, size=(200, 30))],
}
