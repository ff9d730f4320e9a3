"""Seeded tables for a latent class study."""

import numpy as np
import pandas as pd

from causal_estimators import HLCEstimator

FAMILIES = {
    "height": "gaussian",
    "visits": "count",
    "rating": "ordinal",
    "income": "table",
    "answer": "table",
}
TREE = {"g": ["g0", "g1", "g2", "h"], "h": ["h0", "h1", "h2"]}


def classic(n_states=2, **settings):
    settings = {"measurement": "table", "smoothing": 0, "random_state": 0, **settings}
    return HLCEstimator("latent_class", n_states=n_states, **settings)


def items(states, n_items, rng, prefix="h", chance=0.85):
    agrees = rng.random((len(states), n_items)) < np.where(states, chance, 1 - chance)[:, None]
    return pd.DataFrame(np.where(agrees, "yes", "no")).add_prefix(prefix)


def flat(n_rows=600, seed=0):
    """Return four items, a covariate with slope 1, and the true states."""
    rng = np.random.default_rng(seed)
    age = pd.Series(rng.normal(size=n_rows), name="age")
    states = (rng.logistic(size=n_rows) < age - 0.8).to_numpy()
    return items(states, 4, rng), age, states


def two_latents(n_rows, seed=0):
    """Return the items of ``TREE``, a yes/no covariate that acts on g alone, and h's states."""
    rng = np.random.default_rng(seed)
    covariate = pd.Series(rng.integers(2, size=n_rows), name="treated")
    g = (rng.logistic(size=n_rows) < 2.5 * covariate - 2).to_numpy()
    h = rng.logistic(size=n_rows) < 2.5 * g - 1.7
    return items(g, 3, rng, "g").join(items(h, 3, rng, "h", 0.8)), covariate, h


def every_family(n_rows=400, seed=0, gaps=0.05):
    """Return a column for each of ``FAMILIES``, and the true states."""
    rng = np.random.default_rng(seed)
    states = rng.random(n_rows) < 0.35
    ratings = rng.binomial(2, 0.25 + 0.45 * states)
    X = pd.DataFrame(
        {
            "height": rng.normal(10 + 2 * states),
            "visits": rng.poisson(2 + 4 * states),
            "rating": pd.Categorical.from_codes(ratings, ["low", "mid", "high"], ordered=True),
            "income": rng.normal(states),
            "answer": items(states, 1, rng)["h0"],
        }
    )
    return X.mask(rng.random(X.shape) < gaps), states


def counted(X):
    """Return the distinct rows, in another order, and their frequencies."""
    counts = X.value_counts(dropna=False)
    return counts.index.to_frame(index=False), counts.to_numpy(dtype=float)
