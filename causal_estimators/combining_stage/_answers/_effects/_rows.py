"""The rows behind one estimate, and the terms that a regression on them may have.

A *term* is a product of *atoms*, each a simple function of one column.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from ...._dependence._basis import level_places
from ...._dependence._linear import mean_and_spread
from ...._dependence._scale import Scale
from ...._table import MISSING, Table

CAUSE, OUTCOME = 0, 1
# An ordered column with more levels than this is read as a number.
MOST_LEVELS = 10
_MAX_CELLS = 200_000_000
_CORNERS = np.linspace(-3.25, 3.25, 14)
# A line may bend at these normal scores of its column.
_BENDS = np.linspace(-1.8, 1.8, 7)
# The levels of a longer label, such as an ID, are too thin to have slopes of their own.
_MOST_FACTOR_LEVELS = 32


class Atom(NamedTuple):
    column: int
    shape: str  # "level", "line", "rank", or the part of the line "above" or "below" ``at``.
    at: float = 0.0


Term = tuple[Atom, ...]


class Variable(NamedTuple):
    """A category's cells are its codes, or its places if it is ordered; a number's are standard.

    ``levels`` are the values that a category's cells take, or those of whole numbers. ``ranks``
    maps a number's cells to normal scores, and ``unit`` is one of its own in the user's units.
    """

    levels: np.ndarray
    is_ordered: bool
    ranks: Scale | None = None
    unit: float = 1.0
    is_straight: bool = False


def as_numbers(table: Table, columns: Iterable[int]) -> Table:
    """Return the table with some ordered columns made continuous."""
    values, n_levels, scores = dict(table.values), table.n_levels.copy(), dict(table.scores)
    for j in columns:
        values[j], n_levels[j] = table.numbers(j), 0
        del scores[j]
    return replace(table, values=values, n_levels=n_levels, scores=scores)


def cells_of_codes(table: Table, column: int) -> np.ndarray:
    """Return the cell that stands for each code of a category."""
    is_ordered = column in table.scores
    return 1.0 * (level_places(table, column) if is_ordered else np.arange(table.n_levels[column]))


def quantiles(cells: np.ndarray, weights: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the cells that have these normal scores."""
    order = cells.argsort()
    mass = weights[order].cumsum()
    return cells[order[np.searchsorted(mass[:-1], ndtr(scores) * mass[-1])]]


def _rank_scale(cells: np.ndarray, weights: np.ndarray) -> Scale:
    corners, tied = np.unique(quantiles(cells, weights, _CORNERS), return_inverse=True)
    scores = np.bincount(tied, _CORNERS) / np.bincount(tied)
    return Scale(corners, scores) if len(corners) > 1 else Scale(_CORNERS, _CORNERS)


@dataclass
class Rows:
    """The cause, the outcome and then other columns. A gap is NaN; units are as in ``Table``."""

    columns: list[Variable]
    cells: list[np.ndarray]
    weights: np.ndarray
    units: np.ndarray | None = None
    _ranks: dict[int, np.ndarray] = field(default_factory=dict, init=False)
    _curves: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    @classmethod
    def read(cls, table: Table) -> Rows:
        long = [j for j in table.scores if j > OUTCOME and table.n_levels[j] > MOST_LEVELS]
        table, columns, cells = as_numbers(table, long), [], []
        for j, codes in enumerate(table.codes):
            seen = codes != MISSING
            if j in table.values:
                values, weights = table.values[j], table.weights[seen]
                mean, unit = mean_and_spread(values[seen], weights)
                cells.append((values - mean) / unit)
                levels = np.unique(cells[j][seen]) if j in long else np.empty(0)
                ranks = _rank_scale(cells[j][seen], weights)
                columns.append(Variable(levels, True, ranks, unit, j in table.straight))
            else:
                cells.append(np.append(cells_of_codes(table, j), np.nan)[codes])
                levels = np.unique(cells[j][seen])
                columns.append(Variable(levels, j in table.scores and len(levels) > 2))
        units = None if table.units is None else np.unique(table.units, return_inverse=True)[1]
        return cls(columns, cells, table.weights, units)

    def is_number(self, column: int) -> bool:
        return self.columns[column].ranks is not None

    def with_cells(self, column: int, cells: np.ndarray) -> Rows:
        return replace(self, cells=[*self.cells[:column], cells, *self.cells[column + 1 :]])

    def mean(self, values: np.ndarray) -> np.ndarray:
        return values @ self.weights / self.weights.sum()

    def by_unit(self, values: np.ndarray) -> np.ndarray:
        """Return weighted sums whose squares add up to the variance of the weighted total."""
        if self.units is None:
            return values * np.sqrt(self.weights)
        return values @ sparse.csr_array((self.weights, (np.arange(len(self.units)), self.units)))

    def codes(self, column: int) -> np.ndarray:
        """Return each cell's place among the column's levels."""
        return np.searchsorted(self.columns[column].levels, self.cells[column])

    def indicators(self, column: int) -> list[Term]:
        return [(Atom(column, "level", at),) for at in self.columns[column].levels.tolist()]

    def plain_terms(self, columns: Iterable[int]) -> list[Term]:
        """Return those of a plain regression: a number's line, and a category's indicators."""
        blocks = (
            [(Atom(j, "line"),)] if self.is_number(j) else self.indicators(j) for j in columns
        )
        return [term for block in blocks for term in block]

    def factors(self, columns: Sequence[int], terms: Sequence[Term]) -> list[Term]:
        """Return what may be multiplied: the terms in these columns, and the line of any order."""
        columns = [j for j in columns if not self.columns[j].is_straight]
        lines = [(Atom(j, "line"),) for j in columns if self.columns[j].is_ordered]
        short = {j for j in columns if len(self.columns[j].levels) <= _MOST_FACTOR_LEVELS}
        usable = short | set(filter(self.is_number, columns))
        own = [term for term in terms if {atom.column for atom in term} <= usable]
        return list(dict.fromkeys([*lines, *own]))

    def curves(self, column: int) -> list[Term]:
        if (ranks := self.columns[column].ranks) is None or self.columns[column].is_straight:
            return []
        bends = zip(_BENDS.tolist(), ranks.inverse(_BENDS).tolist(), strict=True)
        hinges = [Atom(column, "below" if score < 0 else "above", at) for score, at in bends]
        return [(atom,) for atom in (Atom(column, "rank"), *hinges)]

    def curve_scores(self, column: int, residuals: np.ndarray) -> np.ndarray:
        """Return roughly the most that each of a column's curves explains of weighted residuals."""
        if column not in self._curves:
            values, weights = self.design(self.curves(column), np.float32), self.weights.astype("f")
            values -= (values @ weights / weights.sum())[:, None]
            values /= np.sqrt(values**2 @ weights).clip(1e-15)[:, None]
            self._curves[column] = values
        return ((residuals @ self._curves[column].T) ** 2).max(axis=0)

    def _atom(self, atom: Atom) -> np.ndarray:
        cells, ranks = self.cells[atom.column], self.columns[atom.column].ranks
        match atom.shape:
            case "level":
                return cells == atom.at
            case "above":
                return np.maximum(cells - atom.at, 0.0)
            case "below":
                return np.minimum(cells - atom.at, 0.0)
            case "rank" if ranks is not None:
                if atom.column not in self._ranks:
                    self._ranks[atom.column] = np.interp(cells, ranks.x, ranks.z)
                return self._ranks[atom.column]
        return cells

    def values(self, term: Term) -> np.ndarray:
        return reduce(np.multiply, map(self._atom, term))

    def design(self, terms: Sequence[Term], dtype: type = float) -> np.ndarray:
        """Return the values of each term, as a row."""
        if math.prod(shape := (len(terms), len(self.weights))) > _MAX_CELLS:
            raise ValueError(f"This regression would need more than {_MAX_CELLS:,} cells.")
        design: np.ndarray = np.empty(shape, dtype)
        for out, term in zip(design, terms, strict=True):
            out[:] = self.values(term)
        return design


def involves(term: Term, column: int) -> bool:
    return any(atom.column == column for atom in term)
