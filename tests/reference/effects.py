"""Textbook estimates of effects, written plainly."""

import numpy as np
from scipy.special import expit


def robustness_value(t, dof):
    """Cinelli and Hazlett (2020), for bringing the estimate to zero."""
    f_squared = t**2 / dof
    return (np.sqrt(f_squared**2 + 4 * f_squared) - f_squared) / 2


def least_squares(design, y):
    """Return the first column's slope, its HC1 standard error and its robustness value."""
    design = np.column_stack([np.asarray(design, dtype=float), np.ones(len(y))])
    inverse, dof = np.linalg.pinv(design), len(y) - np.linalg.matrix_rank(design)
    slope, squares = inverse[0] @ y, (y - design @ (inverse @ y)) ** 2
    classical = np.sqrt(squares.sum() / dof * (inverse[0] @ inverse[0]))
    robust = np.sqrt(inverse[0] ** 2 @ squares * len(y) / dof)
    return slope, robust, robustness_value(slope / classical, dof)


def augmented_weighting(covariates, t, y, among):
    """Return the doubly robust estimate, and the standard error from its influence function."""
    x = np.column_stack([np.ones(len(y)), covariates])
    t, y, slopes = np.asarray(t, dtype=float), np.asarray(y), np.zeros(x.shape[1])
    for _ in range(25):
        e = expit(x @ slopes)
        slopes += np.linalg.solve(x.T * (e * (1 - e)) @ x, x.T @ (t - e))
    m0, m1 = (x @ np.linalg.lstsq(x[t == side], y[t == side])[0] for side in (0, 1))
    tilt, members = {
        "all": (1, np.ones(len(y))),
        "treated": (e, t),
        "overlap": (e * (1 - e), (t - e) ** 2),
    }[among]
    terms = members * (m1 - m0) + tilt * (t * (y - m1) / e - (1 - t) * (y - m0) / (1 - e))
    effect = terms.sum() / members.sum()
    return effect, np.linalg.norm(terms - effect * members) / members.sum()
