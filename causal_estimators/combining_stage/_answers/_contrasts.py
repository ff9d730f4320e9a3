"""How an outcome differs with a cause, once other columns are held fixed.

In ``data``, column 0 is the cause, 1 the outcome and the rest the adjustment; it has no gaps.
``y`` is the outcome, or its indicators, and ``levels`` the cause's codes, the reference first.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np

from ..._dependence._basis import LINE
from ..._dependence._linear import regress
from ..._dependence._terms import Terms
from ..._table import Table

_MAX_DESIGN_CELLS = 200_000_000
# A curve's slope is taken over this many standard deviations each way, as ties make it jump.
_STEP = 0.1


class Estimate(NamedTuple):
    """A row for each contrast, and a column for each of y's.

    ``unmatched`` is the share of rows without a counterpart at another value of the cause.
    """

    effect: np.ndarray
    error: np.ndarray
    dof: float
    unmatched: float


def _unidentified(n_contrasts: int, n_outcomes: int) -> Estimate:
    unknown = np.full((n_contrasts, n_outcomes), np.nan)
    return Estimate(unknown, unknown, 0.0, 1.0)


def by_strata(data: Table, y: np.ndarray, levels: np.ndarray, n_strata_columns: int) -> Estimate:
    """Average the outcome's differences within strata (the back-door formula).

    The first adjusting columns make the strata, and the part that the others play in the outcome
    is taken out by regression. A stratum that lacks a level widens the interval by all that it
    could hide.
    """
    n, weights = data.weights.sum(), data.weights
    if not n:
        return _unidentified(len(levels) - 1, y.shape[1])
    last = 2 + n_strata_columns
    y, kept = _without_part_of(data, y, levels, range(last, data.n_columns))
    stratum = np.unique(data.codes[2:last].T, axis=0, return_inverse=True)[1].ravel()
    share = np.bincount(stratum, weights) / n
    overall = np.average(y, axis=0, weights=weights)
    spread = np.average((y - overall) ** 2, axis=0, weights=weights)
    if 1 not in data.values:
        spread = np.full_like(spread, 0.25)

    def summarise(level: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mass = weights * (data.codes[0] == level)
        size = np.bincount(stratum, mass)[:, None]

        def sums(values: np.ndarray) -> np.ndarray:
            return np.column_stack([np.bincount(stratum, mass * column) for column in values.T])

        mean = sums(y) / np.where(size > 0, size, 1)
        # One row's worth of the overall spread keeps a small, pure cell from looking exact.
        variance = (sums((y - mean[stratum]) ** 2) + spread) / np.where(size > 0, size, 1) ** 2
        return size[:, 0] > 0, mean, variance

    base_seen, base_mean, base_variance = summarise(levels[0])
    estimates, errors, unmatched = [], [], 0.0
    for level in levels[1:]:
        seen, mean, variance = summarise(level)
        matched = share * (seen & base_seen)
        left_out = 1 - matched.sum()
        matched = matched / matched.sum() if matched.any() else np.full_like(matched, np.nan)
        estimate = matched @ (mean - base_mean)
        within = matched**2 @ (variance + base_variance)
        between = matched @ (mean - base_mean - estimate) ** 2 / n
        estimates.append(estimate)
        errors.append(np.sqrt(within + between + 2 * left_out**2 * spread) / kept)
        unmatched = max(unmatched, left_out)
    return Estimate(np.array(estimates), np.array(errors), n - len(levels), unmatched)


class _Design:
    """The terms of each column: a label's indicators, or a number and the curves that it needs."""

    def __init__(self, data: Table, levels: np.ndarray):
        if data.n_rows * np.maximum(data.n_levels, 1).sum() > _MAX_DESIGN_CELLS:
            raise ValueError(f"This regression would need more than {_MAX_DESIGN_CELLS:,} cells.")
        self.data, self.levels, self.terms = data, levels, Terms(data, by_value=data.values)
        self.forms = dict.fromkeys(data.values.keys() - {1}, LINE)
        if self.forms and data.n_rows:
            # A confounder biases the effect only if it is misread for both outcome and cause.
            others = list(range(2, data.n_columns))
            of_outcome, of_cause = (
                self.terms.choose_forms(*f) for f in ((1, [0, *others]), (0, others))
            )
            self.forms = {j: max(of_outcome[j], of_cause.get(j, LINE)) for j in self.forms}

    def of_number(self, column: int, values: np.ndarray) -> np.ndarray:
        if self.forms[column] == LINE:
            return values[:, None]
        return cast(np.ndarray, self.terms.smooth(column, self.forms[column], values))

    def __call__(self, columns: Iterable[int]) -> np.ndarray:
        """Return the centred terms of some columns."""
        data, blocks = self.data, [np.empty((self.data.n_rows, 0))]
        for j in columns:
            if j in data.values:
                blocks.append(self.of_number(j, data.values[j]))
            else:
                codes = self.levels if j == 0 else np.arange(data.n_levels[j])
                blocks.append(data.codes[j][:, None] == codes[1:])
        return _centred(data, np.hstack(blocks))

    def slopes(self) -> np.ndarray:
        """Return the slope of each of a continuous cause's terms about each row."""
        values, step = self.data.values[0], self.terms.scale(0).spread * _STEP
        low, high = ((values + each).clip(values.min(), values.max()) for each in (-step, step))
        return (self.of_number(0, high) - self.of_number(0, low)) / (high - low)[:, None]


def _centred(data: Table, values: np.ndarray) -> np.ndarray:
    return values - data.weights @ values / (data.weights.sum() or 1)


def _in_unit_range(terms: np.ndarray) -> np.ndarray:
    return terms / np.abs(terms).max(axis=0, initial=1e-300)


def _without_part_of(
    data: Table, y: np.ndarray, levels: np.ndarray, columns: range
) -> tuple[np.ndarray, float]:
    """Return y less the fitted part of the last columns, and the share of its freedom left."""
    if not columns:
        return y, 1.0
    design = _Design(data, levels)
    first, last = design([0, *range(2, columns.start)]), _in_unit_range(design(columns))
    whole = np.hstack([first, last, _centred(data, y)]) * np.sqrt(data.weights)[:, None]
    slopes, _ = regress(whole.T @ whole, first.shape[1] + last.shape[1])
    return y - last @ slopes[first.shape[1] :], 1 - last.shape[1] / data.weights.sum()


def by_regression(data: Table, y: np.ndarray, levels: np.ndarray) -> Estimate:
    """Regress the outcome on the cause and the adjustment, with White's standard errors.

    The effect of a cause that enters as a curve is its average slope.
    """
    root, n = np.sqrt(data.weights)[:, None], data.weights.sum()
    design = _Design(data, levels)
    cause, y = design([0]) * root, _centred(data, y) * root
    others = _in_unit_range(design(range(2, data.n_columns)) * root)
    # Frisch and Waugh: take the adjustment out of both sides.
    both = np.hstack([cause, y])
    whole = np.hstack([others, both])
    solution, rank = regress(whole.T @ whole, others.shape[1])
    x, y = np.hsplit(both - others @ solution, [cause.shape[1]])
    dof = n - rank - x.shape[1] - 1
    scale = np.linalg.norm(cause, axis=0).clip(min=1e-300)
    is_curved = design.forms.get(0, LINE) != LINE
    n_contrasts = 1 if is_curved else x.shape[1]
    if dof <= 0 or np.linalg.matrix_rank(x / scale, tol=1e-7) < n_contrasts:
        return _unidentified(n_contrasts, y.shape[1])
    influence = np.linalg.pinv(x / scale, rcond=1e-7) / scale[:, None]
    estimate, variance = influence @ y, 0.0
    squares = ((y - x @ estimate) / root) ** 2
    if is_curved:
        slopes = design.slopes()
        variance = data.weights @ _centred(data, slopes @ estimate) ** 2 / n**2
        influence = (data.weights @ slopes / n)[None] @ influence
    return Estimate(influence @ y, np.sqrt(variance + influence**2 @ squares * n / dof), dof, 0.0)
