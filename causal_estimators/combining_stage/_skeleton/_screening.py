"""Screening, which keeps columns that stand in for each other from both losing an edge.

If X alone separates Z from Y, then X says all that Z does about Y: Z is *screened off* from Y,
and is no candidate for separating X from Y.
"""

from __future__ import annotations

import numpy as np

from ...ci_tests._base import UNINFORMATIVE


def screen(
    screened: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    log_p: np.ndarray,
    sets: np.ndarray,
    log_alpha: float,
) -> np.ndarray:
    """Mark the separated pairs as ``screened``; return the mask of those to spare for now.

    X and Z may each separate the other from Y, if they (nearly) determine one another. Of the
    pairs that share Y and the same columns in all, only the one with the best evidence goes.
    """
    spared, stood_in = np.zeros((2, len(x)), dtype=bool)
    pair = np.tile(removed := np.flatnonzero(log_p > log_alpha), 2)
    end, other = np.append(x[removed], y[removed]), np.append(y[removed], x[removed])
    group = np.sort(np.column_stack([other, sets[pair]]), axis=1)
    strength = np.where(log_p[pair] == UNINFORMATIVE, -np.inf, log_p[pair])
    by_group = np.lexsort((other, strength, *group.T, end))
    keys, pair = np.column_stack([end, group])[by_group], pair[by_group]
    beaten = np.flatnonzero((keys[:-1] == keys[1:]).all(axis=1))
    spared[pair[beaten]] = stood_in[pair[beaten + 1]] = True
    new = (log_p > log_alpha) & ~spared & (stood_in | (sets.shape[1] == 1))
    screened[x[new], y[new]] = screened[y[new], x[new]] = True
    return spared
