"""Every item as the steps of a normal variable: a rating, a yes or no, or a number."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from ..._table import Schema, Table

# So many steps keep all but a thousandth of a number's variance.
N_STEPS = 64
_N_POWERS = 60
_GRID = np.linspace(-0.995, 0.995, 399)
_POWERS = _GRID ** np.arange(1, _N_POWERS + 1)[:, None]


class Steps(NamedTuple):
    """The standard ``scores`` of an item's codes, and their series in Hermite's polynomials.

    ``series[0]`` is the scores' correlation with the normal variable.
    """

    scores: np.ndarray
    series: np.ndarray


def level_masses(table: Table, column: int) -> np.ndarray:
    return np.bincount(table.codes[column] + 1, table.weights, table.n_levels[column] + 1)[1:]


def is_text(schema: Schema, column: int) -> bool:
    """Say whether an item has labels whose order is not known. Two have theirs by spelling."""
    labels = schema.labels[column]
    if labels is None or column in schema.scores:
        return False
    return labels.dtype == object and len(labels) > 2


def learn_orders(table: Table) -> list[np.ndarray]:
    """Return the order of each item's codes in which the items agree most.

    That is the first axis of their correspondence analysis.
    """
    starts = np.append(0, table.n_levels.cumsum())
    burt = np.zeros((starts[-1], starts[-1]))
    for a, b in zip(*np.triu_indices(table.n_columns, 1), strict=True):
        n_a, n_b = table.n_levels[[a, b]] + 1
        cells = (table.codes[a] + np.intp(1)) * n_b + table.codes[b] + 1
        counts = np.bincount(cells, table.weights, n_a * n_b).reshape(n_a, n_b)[1:, 1:]
        counts -= np.outer(counts.sum(axis=1), counts.sum(axis=0)) / (counts.sum() or 1)
        burt[starts[a] : starts[a + 1], starts[b] : starts[b + 1]] = counts
    # A few rows more at each level keep a rare one from making an axis of its own.
    roots = np.sqrt(np.hstack([level_masses(table, j) for j in range(table.n_columns)]) + 5)
    axis = np.linalg.eigh(burt / np.outer(roots, roots), "U")[1][:, -1] / roots
    return [part.argsort(kind="stable") for part in np.split(axis, starts[1:-1])]


def fit_steps(masses: np.ndarray, order: np.ndarray) -> Steps:
    """Give each code the mean of the normal variable in its step."""
    scores, series = np.zeros(len(masses)), np.zeros(_N_POWERS)
    seen = order[masses[order] > 0]
    if len(seen) < 2:
        return Steps(scores, series)
    shares = masses[seen] / masses.sum()
    cuts = ndtri(shares.cumsum()[:-1].clip(1e-15, 1 - 1e-15))
    heights = np.exp(-(cuts**2) / 2) / math.sqrt(math.tau)
    means = -np.diff(np.pad(heights, 1)) / shares
    means /= math.sqrt(shares @ means**2)
    scores[order] = np.interp(np.arange(len(order)), np.flatnonzero(masses[order] > 0), means)
    before, term = np.zeros(len(cuts)), np.diff(means) * heights
    for m in range(_N_POWERS):
        series[m] = term.sum() / math.sqrt(m + 1)
        before, term = term, (cuts * term - math.sqrt(m) * before) / math.sqrt(m + 1)
    return Steps(scores, series)


def score_cells(table: Table, scores: list[np.ndarray]) -> np.ndarray:
    """Return a row of the items' scores for each row, with NaN in gaps."""
    return np.column_stack(
        [np.append(each, np.nan)[codes] for each, codes in zip(scores, table.codes, strict=True)]
    )


def polychoric(observed: float, a: Steps, b: Steps) -> tuple[float, float]:
    """Return the normal variables' correlation, and the slope of the scores' correlation in it.

    Mehler's formula gives the one as a power series of the other.
    """
    curve = np.maximum.accumulate((a.series * b.series) @ _POWERS)
    found = float(np.interp(observed, curve, _GRID))
    return found, float(np.interp(found, _GRID, np.gradient(curve, _GRID)))
