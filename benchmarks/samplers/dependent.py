"""Seeded tables whose rows are weighted, clustered or in time, beside those of ``designs.py``."""

import numpy as np
import pandas as pd


def random_walks(seed=0, n=400):
    """Six unrelated walks."""
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 6)).cumsum(0)).add_prefix("s")


def noise_with_survey_weights(seed=0, n=1000):
    """Return (table, weights): ten unrelated columns."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n, 10))).add_prefix("v"), 3000 * rng.lognormal(0, 0.6, n)


def biased_sample(seed=0, n=10_000):
    """Return (table, weights), drawn more often where c and y are high.

    In the population a -> c <- b, a -> t -> y <- a, and t raises y by 1 on average.
    """
    rng = np.random.default_rng([seed, 25])
    a, b, *noise = rng.normal(size=(4, n))
    t = rng.random(n) < 1 / (1 + np.exp(-a))
    table = pd.DataFrame({"a": a, "b": b, "c": a + b + noise[0], "t": t, "y": t + a + noise[1]})
    chances = 0.06 + 0.3 * (table["c"] > 0.5) + 0.3 * (table["y"] > 1.5)
    kept = rng.random(n) < chances
    return table[kept], 100 / chances[kept]


def cluster_trial(seed=0, n_units=30):
    """Return (table, units). Whole schools get t, the richer more often, and it raises y by 1."""
    rng = np.random.default_rng([seed, 26])
    units = np.repeat(np.arange(n_units), rng.integers(5, 40, n_units))
    wealth, lasting = rng.normal(size=(2, n_units))
    t = wealth + 2 * rng.normal(size=n_units) > 0
    skill, noise = rng.normal(size=(2, len(units)))
    y = (t + wealth + 0.7 * lasting)[units] + skill + noise
    return pd.DataFrame({"wealth": wealth[units], "skill": skill, "t": t[units], "y": y}), units


def curved_series(n_rows, seed, n_columns=10):
    """Return (table, links) as ``series`` does. Each series has a curve of another's past."""
    rng = np.random.default_rng([seed, 27])
    own, links = np.arange(n_columns), np.zeros((3, n_columns, n_columns), dtype=bool)
    causes, lags = (own + rng.integers(1, n_columns, n_columns)) % n_columns, 1 + own % 2
    links[1, own, own] = links[lags, causes, own] = True
    curves = [np.tanh, lambda x: np.sin(1.2 * x), lambda x: 1.5 * np.exp(-(x**2) / 2)]
    values, memory = rng.normal(size=(n_rows + 100, n_columns)), rng.uniform(0.3, 0.7, n_columns)
    for t in range(2, len(values)):
        pushes = [curves[j % 3](x) for j, x in enumerate(values[t - lags, causes])]
        values[t] += memory * values[t - 1] + pushes
    return pd.DataFrame(values[100:]).add_prefix("v"), links


def series_errors(found, links):
    """Count the pairs that are wrong within a step, and the wrong lagged links."""
    wrong = found != links
    return int(np.triu(wrong[0] | wrong[0].T).sum() + wrong[1:].sum())


def links_of(model):
    """Return a fitted estimator's graph in the form of ``links``."""
    n_columns = model.n_features_in_
    return model.adjacency_matrix_[:, :n_columns].reshape(-1, n_columns, n_columns)
