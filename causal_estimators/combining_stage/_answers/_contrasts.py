"""How an outcome differs with a cause, once other columns are held fixed.

In ``data``, column 0 is the cause, 1 the outcome and the rest the adjustment; it has no gaps.
``y`` is the outcome, or its indicators, and ``levels`` the cause's codes, the reference first.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import pinvh

from ..._dependence._basis import LINE
from ..._dependence._linear import DETERMINED, regress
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


def unidentified(n_contrasts: int, n_outcomes: int) -> Estimate:
    unknown = np.full((n_contrasts, n_outcomes), np.nan)
    return Estimate(unknown, unknown, 0.0, 1.0)


class Strata:
    """The rows' cells: ``size[level, stratum]`` is the weight at each level of the cause."""

    def __init__(self, data: Table, levels: np.ndarray, columns: Sequence[int]):
        self.columns, stratum = columns, np.zeros(data.n_rows, dtype=np.intp)
        for j in columns:
            stratum = np.unique(stratum * data.n_levels[j] + data.codes[j], return_inverse=True)[1]
        shape = len(levels), stratum.max(initial=0) + 1
        place = np.zeros(data.n_levels[0], dtype=np.intp)
        place[levels] = np.arange(len(levels))
        self.cell = place[data.codes[0]] * shape[1] + stratum
        self.size = np.bincount(self.cell, data.weights, shape[0] * shape[1]).reshape(shape)
        # For each contrast, the share of the rows in each stratum that has both of its levels.
        shares = self.size.sum(axis=0) / (self.size.sum() or 1)
        self.matched = shares * ((self.size[1:] > 0) & (self.size[0] > 0))
        self.unmatched = (shares * (self.matched == 0)).sum(axis=1).max()


def by_strata(data: Table, y: np.ndarray, levels: np.ndarray, strata: Strata) -> Estimate:
    """Average the outcome's differences within strata (the back-door formula).

    The part that the other adjusting columns play in the outcome is taken out by regression. A
    stratum that lacks a level widens the interval by all that it could hide.
    """
    n, weights, cell = data.weights.sum(), data.weights, strata.cell
    size = np.where(strata.size > 0, strata.size, 1).ravel()
    rows = np.arange(data.n_rows)
    to_means = sparse.csr_array((weights / size[cell], (cell, rows)), (len(size), len(rows)))
    others = [j for j in range(2, data.n_columns) if j not in strata.columns]
    terms = _in_unit_range(_Design(data, levels)(others)) if others else y[:, :0]
    term_means = to_means @ terms
    within = terms - term_means[cell]
    gram = within.T @ (within * weights[:, None])
    inverse, rank = pinvh(gram, atol=DETERMINED * n, return_rank=True) if others else (gram, 0)
    free = n - np.count_nonzero(strata.size)
    if 0 < rank >= free:
        return unidentified(len(levels) - 1, y.shape[1])
    y = y - terms @ (inverse @ (within.T @ (y * weights[:, None])))
    means = to_means @ y
    squares = (y - means[cell]) ** 2 * weights[:, None] * (free / (free - rank) if rank else 1)
    spread = weights @ _centred(data, y) ** 2 / n if 1 in data.values else 0.25

    estimates, errors = np.full((2, len(levels) - 1, y.shape[1]), np.nan)
    by_level = means.reshape(len(levels), -1, y.shape[1])
    for i, matched in enumerate(strata.matched):
        shares, signed = matched / (matched.sum() or 1), np.zeros(strata.size.shape)
        signed[0], signed[i + 1] = -shares, shares
        imbalance, per_row = signed.ravel() @ term_means, signed.ravel() / size
        if not matched.any() or not np.allclose(gram @ (inverse @ imbalance), imbalance, atol=1e-6):
            continue
        differences = by_level[i + 1] - by_level[0]
        estimates[i] = shares @ differences
        influence = per_row[cell] - within @ (inverse @ imbalance)
        between = shares @ (differences - estimates[i]) ** 2 / n
        # One row's worth of the overall spread keeps a small, pure cell from looking exact.
        unseen = (per_row @ per_row + 2 * (1 - matched.sum()) ** 2) * spread
        errors[i] = np.sqrt(influence**2 @ squares + between + unseen)
    unmatched = 1.0 if np.isnan(estimates).any() else strata.unmatched
    return Estimate(estimates, errors, n - len(levels) - rank, unmatched)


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
        return self.terms.term(column, self.forms[column]).smooth(values)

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
        values, step = self.data.values[0], self.terms.scales(0)[0].unit * _STEP
        low, high = ((values + each).clip(values.min(), values.max()) for each in (-step, step))
        return (self.of_number(0, high) - self.of_number(0, low)) / (high - low)[:, None]


def _centred(data: Table, values: np.ndarray) -> np.ndarray:
    return values - data.weights @ values / (data.weights.sum() or 1)


def _in_unit_range(terms: np.ndarray) -> np.ndarray:
    return terms / np.abs(terms).max(axis=0, initial=1e-300)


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
        return unidentified(n_contrasts, y.shape[1])
    influence = np.linalg.pinv(x / scale, rcond=1e-7) / scale[:, None]
    estimate, variance = influence @ y, 0.0
    squares = ((y - x @ estimate) / root) ** 2
    if is_curved:
        slopes = design.slopes()
        variance = data.weights @ _centred(data, slopes @ estimate) ** 2 / n**2
        influence = (data.weights @ slopes / n)[None] @ influence
    return Estimate(influence @ y, np.sqrt(variance + influence**2 @ squares * n / dof), dof, 0.0)
