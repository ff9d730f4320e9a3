"""How an outcome differs with a cause, once the other columns are held fixed.

The rows have no gaps. One regression of the outcome has every term that it or the cause needs
(the double selection of Belloni, Chernozhukov and Hansen). A number's effect is its average slope
there. A category's is the average difference, corrected by residuals that are weighted by the
inverse chance of their level (Robins, Rotnitzky and Zhao): it is right if either model is.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ._regression import ROWS_PER_TERM, TermFit, extend, needed_terms
from ._rows import CAUSE, Rows, Term, involves

# The share of the rows that may lack counterparts before an average is said to be unsupported.
MOST_UNMATCHED = 0.05
_MOST_STRATA = 64
# A slope is taken over this many standard deviations each way, as ties make a curve jump.
_STEP = 0.1


class Contrast(NamedTuple):
    """One level against the reference, or a slope. Arrays have an entry for each outcome.

    ``effect / noise`` is Cohen's partial f. ``unmatched`` is the share of the rows meant by
    ``among`` that have too few counterparts; if "auto" gave way to "overlap", of all rows.
    """

    effect: np.ndarray
    error: np.ndarray
    dof: np.ndarray
    noise: np.ndarray
    among: str
    unmatched: float


def unidentified(n_outcomes: int, among: str, unmatched: float = 1.0) -> Contrast:
    unknown = np.full(n_outcomes, np.nan)
    return Contrast(unknown, unknown, unknown, unknown, among.replace("auto", "all"), unmatched)


def slope(rows: Rows, y: np.ndarray, adjustment: Sequence[int], among: str) -> Contrast:
    """Return the average slope. "overlap" weights each row by how much its cause could vary."""
    terms = needed_terms(rows, CAUSE, adjustment)
    parents = adjustment if among == "overlap" else [CAUSE, *adjustment]
    fit = extend(TermFit(rows, [*terms, *rows.plain_terms([CAUSE])]), parents, y)
    # A curve that predicts best is too stiff for an unbiased slope, so it gets more bends.
    more = [term for j in _curved(terms) for term in rows.curves(j)]
    more += rows.curves(CAUSE)[2::2] if CAUSE in _curved(fit.terms) else []
    if more and fit.dof > ROWS_PER_TERM * len(more):
        fit = TermFit(rows, list(dict.fromkeys([*fit.terms, *more])))
    cause = rows.cells[CAUSE]
    low, high = ((cause + step).clip(cause.min(), cause.max()) for step in (-_STEP, _STEP))
    found = _average(fit, y, low, high, np.ones(len(cause)), per=(high - low).clip(1e-300))
    if found is None:
        return unidentified(len(y), among)
    if among == "overlap":
        return Contrast(*found, among, 0.0)
    return Contrast(*found, "all", max((_unvarying(rows, j) for j in adjustment), default=0.0))


def _curved(terms: Sequence[Term]) -> list[int]:
    """Return the columns that have several terms of their own."""
    counts = Counter(term[0].column for term in terms if term[0].column == term[-1].column)
    return [j for j, count in counts.items() if count > 1]


def _unvarying(rows: Rows, column: int) -> float:
    """Return the share of the rows whose level of a category has one value of the cause."""
    if rows.is_number(column):
        return 0.0
    codes, cause = rows.codes(column), rows.cells[CAUSE]
    one = np.zeros(len(rows.columns[column].levels))
    one[codes] = cause
    return float(rows.mean(np.bincount(codes, cause != one[codes])[codes] == 0))


def differences(
    rows: Rows, y: np.ndarray, adjustment: Sequence[int], levels: np.ndarray, among: Sequence[str]
) -> list[Contrast]:
    """Compare each of the cause's levels with the first, among the rows that are named for it."""
    strata = _strata(rows, adjustment)
    terms = needed_terms(rows, CAUSE, adjustment, strata)
    own = [level + stratum for level in rows.indicators(CAUSE) for stratum in [(), *strata]]
    fit = extend(TermFit(rows, [*terms, *own]), [CAUSE, *adjustment], y)
    chances = TermFit(rows, [t for t in fit.terms if not involves(t, CAUSE)]).chances(CAUSE)
    chances = chances[np.searchsorted(rows.columns[CAUSE].levels, levels)].clip(1e-12)
    return [
        _difference(fit, y, levels[[0, i]], chances[[0, i]], whose)
        for i, whose in enumerate(among, start=1)
    ]


def _strata(rows: Rows, adjustment: Sequence[int]) -> list[Term]:
    """Return a term for each combination of the categories, if every level is seen in each.

    With nothing else to adjust for, the estimate is then the back-door formula itself.
    """
    labels = [j for j in adjustment if not rows.is_number(j)]
    shape = [len(rows.columns[j].levels) for j in (CAUSE, *labels)]
    if not labels or math.prod(shape) > _MOST_STRATA:
        return []
    cells = np.ravel_multi_index([rows.codes(j) for j in (CAUSE, *labels)], shape)
    is_full = np.bincount(cells, minlength=math.prod(shape)).all()
    return [sum(each, ()) for each in product(*map(rows.indicators, labels))] if is_full else []


def _difference(
    fit: TermFit, y: np.ndarray, levels: np.ndarray, chances: np.ndarray, among: str
) -> Contrast:
    rows = fit.rows
    sides = rows.cells[CAUSE] == levels[:, None]
    # No row may stand for more than this share of its side, which is Ionides' truncation.
    fewest = (sides @ rows.weights).min()
    cap = max(fewest**-0.5, 10 / fewest)

    def weigh(whose: str) -> tuple[np.ndarray, np.ndarray, float]:
        """Return whose average it is, each row's weight at either level, and the unmatched."""
        tilt, members = np.ones((2, len(rows.weights)))
        if whose == "treated":
            tilt, members = chances[1], 1.0 * sides[1]
        elif whose == "overlap":  # The weights of Li, Morgan and Zaslavsky.
            other = chances[::-1] / chances.sum(axis=0)
            tilt, members = chances[0] * other[0], (sides * other**2).sum(axis=0)
        weights = tilt / chances / (tilt @ rows.weights)
        unmatched = np.average((weights > cap).any(axis=0), weights=members * rows.weights)
        return members, weights.clip(max=cap), float(unmatched)

    whose = among.replace("auto", "all")
    members, weights, unmatched = weigh(whose)
    if among == "auto" and unmatched > MOST_UNMATCHED:
        members, weights, _ = weigh(whose := "overlap")
    low, high = (np.full(len(members), level) for level in levels)
    found = _average(fit, y, low, high, members, signed=np.diff(weights * sides, axis=0)[0])
    return unidentified(len(y), among) if found is None else Contrast(*found, whose, unmatched)


def _average(
    fit: TermFit,
    y: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    members: np.ndarray,
    per: np.ndarray | float = 1.0,
    signed: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray] | None:
    """Average the fitted change between two values of the cause; add the ``signed`` residuals."""
    rows, weights = fit.rows, fit.rows.weights
    moved = [i for i, term in enumerate(fit.terms) if involves(term, CAUSE)]
    ends = [
        rows.with_cells(CAUSE, end).design([fit.terms[i] for i in moved]) for end in (low, high)
    ]
    changes, shares = (ends[1] - ends[0]) / per, members / (members @ weights)
    contrast = np.zeros(len(fit.terms))
    contrast[moved] = changes @ (shares * weights)
    if fit.dof <= 0 or not fit.identifies(contrast):
        return None
    # The estimate is a sum of the outcomes, each times its row's influence.
    influence = fit.whiten @ contrast @ fit.basis
    if signed is not None:
        influence += fit.residuals(signed)
    residuals = fit.residuals(y)
    pooled, spread = residuals**2 @ weights / fit.dof, influence**2 @ weights
    variance, dof = (_by_rows if rows.units is None else _by_units)(fit, influence, residuals)
    uneven = fit.slopes(y)[:, moved] @ (changes - contrast[moved, None])
    variance += (rows.by_unit(uneven * shares) ** 2).sum(axis=1)
    noise = np.sqrt(pooled * spread * fit.dof)
    return y @ (influence * weights), np.sqrt(variance), np.full(len(y), min(fit.dof, dof)), noise


def _by_rows(
    fit: TermFit, influence: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return White's variance, and Satterthwaite's degrees of freedom: few if few rows decide."""
    weights, squares = fit.rows.weights, residuals**2
    # A fit takes its leverage out of each residual. Giving that back from the pooled variance
    # also keeps a small, pure group from looking exact.
    leverage = np.einsum("ij,ij->j", fit.basis, fit.basis) + 1 / weights.sum()
    squares += np.outer(squares @ weights / fit.dof, leverage)
    parts = influence**2 * weights
    return squares @ parts, parts.sum() ** 2 / (parts @ influence**2)


def _by_units(
    fit: TermFit, influence: np.ndarray, residuals: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return the same for whole units, each with the share of its noise that the fit took."""
    rows = fit.rows
    taken = (rows.by_unit(fit.basis * influence) ** 2).sum(axis=0)
    taken += rows.by_unit(influence) ** 2 / rows.weights.sum()
    kept = (1 - taken / rows.by_unit(influence**2).clip(1e-300)).clip(0.01)
    parts = rows.by_unit(abs(influence)) ** 2
    dof = max(parts.sum() ** 2 / (parts @ parts) - 1, 1)
    return rows.by_unit(influence * residuals) ** 2 @ (1 / kept), dof
