"""The unit (person, school, firm) of each row: as ``groups`` gives it, or as a column does."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ._columns import MAX_WHOLE_LEVELS, Column
from ._reading import RawColumn, has_fractions, read_cells, read_target
from ._row_signs import is_quantity
from ._table import MISSING, Table
from ._text_signs import dates, read_text

# Fewer values do well as a node. So do labels up to the second number, unless all else fits.
_FEWEST_UNITS, _MANY_UNITS = 15, 100
_LEAST_REPEATED, _LARGEST_UNIT, _LEAST_FILL = 0.75, 0.15, 0.75
_YEARS = 1800, 2100
# The middle half of evenly spread numbers has half of their range, and that of measurements less.
_LEAST_SPREAD = 0.36
_LEVEL, _MOST_CANDIDATES, _MOST_WITNESSES = 1e-6, 6, 50


def read_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Return a number for the unit of each row."""
    if np.ndim(groups) == 0 or len(groups) != n_rows:
        found = f"has {len(groups):,}" if np.ndim(groups) else f"is {groups!r}"
        raise ValueError(f"groups needs a unit for each of the {n_rows:,} rows of X, but {found}.")
    if np.ndim(groups) > 1 and np.shape(groups)[1:] != (1,):
        raise ValueError(f"groups must be one column, but has the shape {np.shape(groups)}.")
    cells = read_target(np.ravel(groups) if np.ndim(groups) > 1 else groups, n_rows)[1]
    units = pd.factorize(cells)[0]
    if (units < 0).any():
        raise ValueError(
            f"groups has gaps, in {(units < 0).sum():,} rows. Drop those, or give each a unit."
        )
    return units


def units_of(cells: RawColumn) -> np.ndarray:
    """Return the units that a column names. A row with a gap there is a unit of its own."""
    return np.where(cells.index, cells.index, -1 - np.arange(len(cells.index)))


def find_groups_column(
    groups: Any, units: np.ndarray, columns: Sequence[Any], eligible: Iterable[int]
) -> int | None:
    """Return the column that ``groups`` was taken from, unless it would do well as a node."""
    if not _FEWEST_UNITS <= units.max() + 1 < len(units):
        return None
    first = str(np.ravel(groups)[0])
    alike = (j for j in eligible if str(columns[j][0]) == first)
    return next((j for j in alike if (pd.factorize(columns[j])[0] == units).all()), None)


class _Candidate(NamedTuple):
    """A column with many values that repeat. ``units`` rises with a number, and is 0 in gaps."""

    is_even: bool  # Its values are more evenly filled than chance would make them.
    n_units: int
    name: str
    column: int
    is_number: bool
    units: np.ndarray


class _Clustering(NamedTuple):
    share: float  # Of a column's variance, that between the units.
    is_smooth: bool


def find_unit_column(
    table: Table, learnt: Sequence[Column], columns: Sequence[Any], eligible: Iterable[int]
) -> int | None:
    """Return the column that plainly identifies repeating units, if there is one.

    It has many values that repeat, and the rows of a value are alike in two or more other
    columns, or in one if they are the waves of a panel. If it is a number, its neighbouring values
    are no more alike than distant ones.
    """
    many = (j for j in eligible if not 1 < table.n_levels[j] < _FEWEST_UNITS)
    candidates = filter(None, (_candidate(j, learnt[j], columns[j], table.weights) for j in many))
    varying = sorted(np.flatnonzero(table.n_levels != 1).tolist(), key=lambda j: learnt[j].name)
    witnesses = varying[:: 1 + len(varying) // _MOST_WITNESSES]
    ranks, found = cache(table.centred_ranks), []
    for each in heapq.nlargest(_MOST_CANDIDATES, candidates):
        others = [j for j in witnesses if j != each.column]
        waves, alike = _waves(table, each, others), {}
        for j in others:
            units = each.units * (table.codes[j] != MISSING)
            clustering = _clustering(ranks(j), units)
            if not clustering and waves is not None:  # A trend that units share hides their levels.
                clustering = _clustering(_centred(ranks(j), waves * (units > 0)), units)
            if clustering:
                alike[j] = clustering
        # A column that changes smoothly with a number, and not only with it, shows a quantity.
        smooth = [share for share, is_smooth in alike.values() if is_smooth and each.is_number]
        n_against = sum(share < 1 for share in smooth)
        is_panel = waves is not None
        if len(alike) - len(smooth) <= n_against or len(alike) + is_panel - n_against < 2:
            continue
        is_measured = any(alike[j].share == 1 and is_quantity(table, j) for j in alike)
        fewest = MAX_WHOLE_LEVELS if each.is_number else _MANY_UNITS
        if is_panel or each.is_even or is_measured or each.n_units > fewest:
            strength = round(sum(share for share, _ in alike.values()), 6)
            found.append((strength, not each.is_number, -len(smooth), each.name, each.column))
    return max(found)[-1] if found else None


def _candidate(j: int, column: Column, raw: Any, weights: np.ndarray) -> _Candidate | None:
    if has_fractions(column.values):
        return None
    cells = read_cells(column.name, raw)
    sizes = np.bincount(cells.index, weights, len(cells.distinct) + 1)[1:]
    used, is_number = sizes.nonzero()[0], cells.is_numeric and not cells.declared_categorical
    used = used[cells.distinct[used].argsort()] if is_number else used
    sizes = sizes[used]
    if (
        len(sizes) < _FEWEST_UNITS
        or sizes[sizes > 1].sum() < _LEAST_REPEATED * sizes.sum()
        or sizes.max() > _LARGEST_UNIT * sizes.sum()
        or cells.ranks is not None
        or (is_number and not _are_codes(cells.distinct[used], sizes))
        or (column.texts is not None and dates(read_text(column.name, column.texts)))
    ):
        return None
    unit = np.zeros(len(cells.distinct) + 1, dtype=np.intp)
    unit[used + 1] = np.arange(1, len(used) + 1)
    return _Candidate(_is_even(sizes), len(used), column.name, j, is_number, unit[cells.index])


def _is_even(sizes: np.ndarray) -> bool:
    return bool(sizes.var() < sizes.mean() / 3)


def _are_codes(numbers: np.ndarray, sizes: np.ndarray) -> bool:
    """Say whether the rows are spread evenly over rising whole numbers that are no years."""
    if numbers.dtype.kind == "f" or (_YEARS[0] <= numbers[0] and numbers[-1] <= _YEARS[1]):
        return False
    if len(numbers) <= MAX_WHOLE_LEVELS and _is_even(sizes):  # Too few to judge their spread.
        return True
    steps = np.diff(numbers := numbers.astype(np.float64))
    places = np.arange(len(numbers)) if np.mean(steps == steps.min()) > 0.8 else numbers
    first, third = places[np.searchsorted(sizes.cumsum() / sizes.sum(), [0.25, 0.75])]
    return bool(third - first >= _LEAST_SPREAD * (places[-1] - places[0]))


def _waves(table: Table, candidate: _Candidate, columns: Iterable[int]) -> np.ndarray | None:
    """Return each row's wave, from 1, if most units have most values of a column, and each once."""
    if table.weights.max() > 1:
        return None
    first, units = np.flatnonzero(candidate.units == 1), candidate.units
    glance = table.take_rows(first)  # One unit rules out most columns.
    for j in (j for j in columns if not pd.Index(glance.numbers(j)).dropna().has_duplicates):
        waves = pd.factorize(table.numbers(j))[0] + 1
        cells = (units * (waves.max() + 1) + waves)[units * waves > 0]
        is_filled = len(cells) >= _LEAST_FILL * candidate.n_units * max(waves.max(), 2)
        if is_filled and pd.Index(cells).is_unique:
            return waves
    return None


def _centred(ranks: np.ndarray, waves: np.ndarray) -> np.ndarray:
    return ranks - (np.bincount(waves, ranks) / np.bincount(waves).clip(1))[waves]


def _clustering(ranks: np.ndarray, units: np.ndarray) -> _Clustering | None:
    """Return how alike the rows of a unit are in a column, if they clearly are."""
    sizes, sums, squares = (np.bincount(units, each)[1:] for each in (None, ranks, ranks**2))
    sums, sizes = sums[sizes > 0], sizes[sizes > 0]
    n_units, n_rows, means = len(sizes), sizes.sum(), sums / sizes
    if not 3 <= n_units < n_rows:
        return None
    within = (squares.sum() - sums @ means) / (n_rows - n_units)
    between = (sums @ means - sums.sum() ** 2 / n_rows) / (n_units - 1)
    if fdtrc(n_units - 1, n_rows - n_units, max(between, 0) / max(within, 1e-12)) > _LEVEL:
        return None
    variance = squares.sum() / n_rows - (sums.sum() / n_rows) ** 2
    # Von Neumann's successive differences leave out what is smooth.
    rough = np.mean(np.diff(means) ** 2 / (1 / sizes[1:] + 1 / sizes[:-1]))
    return _Clustering(round(1 - within / variance, 9), rough - within < (between - within) / 2)
