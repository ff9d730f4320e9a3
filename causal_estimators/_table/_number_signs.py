"""Signs that a number stands for a missing answer. ``_rules`` words them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ._columns import Column

# What codebooks use for "refused", "does not know" and "was not asked": 9, 98, 777, 999.9, -1.
_CODES = {
    sign * float(digits)
    for sign in (1, -1)
    for n in range(9)
    for last in "789"
    for digits in ("9" * n + last, last * (n + 1), "9" * (n + 1) + ".9", "9" * (n + 1) + ".99")
} | {-1.0}
# A value is judged against the spread of so many of its neighbours.
_NEIGHBOURS = 10
# So many rows beyond a step that no row takes are no thin tail. A lone digit may well be a step of
# the scale, so it must have this share of the rows too.
_CROWD, _DIGIT_SHARE = 5, 0.03
# Any value that is so many times the others' range away is no measurement.
_ABSURD = 1000


class Numbers(NamedTuple):
    column: Column
    weights: np.ndarray

    def cells(self) -> tuple[Any, Any]:
        """Return values and their frequencies: of the rows, or of the categories."""
        column = self.column
        if column.values is None:
            return column.labels, column.counts
        return column.values, self.weights

    def frequency(self, codes: np.ndarray) -> float:
        values, frequencies = self.cells()
        return frequencies @ np.isin(values, codes)


def missing_codes(numbers: Numbers) -> list[float]:
    """Return the values at either end that look like codes, and stand apart from the rest."""
    column = numbers.column
    assert column.ends
    if _CODES.isdisjoint(column.ends) and not _may_be_absurd(column, *column.ends):
        return []
    distinct = np.unique(numbers.cells()[0].astype(np.float64))
    distinct = distinct[~np.isnan(distinct)]
    low = _apart(numbers, distinct[:-1] if distinct[-1] in _CODES else distinct)
    found = low + _apart(numbers, distinct[len(low) :][::-1])[::-1]
    return [int(value) if value % 1 == 0 and abs(value) < 1e15 else value for value in found]


def _may_be_absurd(column: Column, low: float, high: float) -> bool:
    """Rule it out from a few cells, so that an ordinary column need not be sorted."""
    if column.values is None:
        return high - low > _ABSURD
    inner = [value for value in column.values[:8].tolist() if low < value < high]
    return not inner or (max(inner) - min(inner)) * _ABSURD < high - low


def _apart(numbers: Numbers, values: np.ndarray) -> list[float]:
    """Return the first few of these sorted values, if they are codes and a gap follows them."""
    found: list[float] = []
    for n in range(1, len(values) - 1):
        code, rest = values[n - 1], values[n:]
        gap, width = abs(code - rest[0]), abs(rest[-1] - rest[0])
        if code not in _CODES:
            absurd = len(values) >= _NEIGHBOURS and gap / _ABSURD > abs(rest[-2] - rest[0])
            return values[:n].tolist() if absurd else found
        neighbours = rest[:_NEIGHBOURS]
        spread = abs(neighbours[-1] - rest[0])
        on_scale = spread == len(neighbours) - 1 and width < 2 * len(rest)
        if code < 0 <= rest[0]:
            is_apart = gap > 1 or not on_scale
        elif abs(code) > 9 and gap / 3 > spread:
            is_apart = gap > width or numbers.frequency(values[:n]) > 1
        else:
            crowd = max(_CROWD, _DIGIT_SHARE * numbers.weights.sum() * (abs(code) <= 9))
            is_apart = on_scale and gap > 1 and numbers.frequency(values[:n]) >= crowd
        if is_apart:
            found = values[:n].tolist()
    return found
