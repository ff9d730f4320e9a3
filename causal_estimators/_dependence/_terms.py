"""The basis as functions of a cell, so that a fitted family can read new rows."""

from __future__ import annotations

from collections.abc import Container, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import ndtr

from .._runtime import bare_jit
from .._table import Table
from ._additive import make_room
from ._basis import (
    FEW_ENTRIES,
    LINE,
    N_COSINES,
    WHOLE,
    Basis,
    distinct_values,
    is_ranked,
    level_places,
    normal_scores,
)
from ._forms import simplify_forms
from ._linear import mean_and_spread
from ._reading import fit_basis

_N_KNOTS = 13
_FAR = 1e100
_simplify_forms = bare_jit(simplify_forms)


class Scale:
    """A rising, piecewise linear map that takes a column's values to about unit variance."""

    def __init__(self, table: Table, column: int, by_value: bool):
        self.by_value = by_value
        distinct, mass, _ = distinct_values(table, column)
        distinct, mass = distinct[mass > 0], mass[mass > 0]
        self.mean, self.spread = mean_and_spread(distinct, mass)
        self.knots = self.scores = np.array([0.0, 1.0])
        if not by_value and len(distinct) > 1:
            scores = normal_scores(mass)
            grid = np.linspace(scores[0], scores[-1], _N_KNOTS)
            kept = np.unique(np.searchsorted(scores, grid).clip(max=len(scores) - 1))
            self.knots, kept_too = np.unique((distinct[kept] - self.mean) / self.spread, True)
            self.scores = scores[kept[kept_too]]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return _broken_line(self._standard(values), self.knots, self.scores)[0]

    def log_slope(self, values: np.ndarray) -> np.ndarray:
        slopes = _broken_line(self._standard(values), self.knots, self.scores)[1]
        return np.log(slopes) - np.log(self.spread)

    def invert(self, scores: np.ndarray) -> np.ndarray:
        return self.mean + self.spread * _broken_line(scores, self.scores, self.knots)[0]

    def _standard(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.mean) / self.spread).clip(-_FAR, _FAR)


def _broken_line(at: np.ndarray, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the height and slope of the line through some points, continued at both ends."""
    piece = np.searchsorted(x[1:-1], at)
    slopes = (np.diff(y) / np.diff(x))[piece]
    return y[piece] + slopes * (at - x[piece]), slopes


class Terms:
    """The terms of regressions on a table's columns.

    If ``plain``, nothing is chosen: numbers are straight lines, and categories are labels.
    """

    def __init__(self, table: Table, plain: bool = False, by_value: Container = ()):
        self.table, self.plain, self._by_value = table, plain, by_value
        self.ranked = table.n_levels == 0 if plain else is_ranked(table)
        self._scales: dict[tuple[int, bool], Scale] = {}

    @cached_property
    def _basis(self) -> Basis:
        return fit_basis(self.table, FEW_ENTRIES, self._by_value)

    def has_lead(self, column: int) -> bool:
        """Say whether one number stands for the column, rather than its indicators."""
        return self.ranked[column] and (self.plain or self._basis.width[column, LINE] == 1)

    def scale(self, column: int, lead: bool = True) -> Scale:
        """Return the scale of the column's lead, or else the one that was not chosen."""
        by_value = (self.plain or bool(self._basis.by_value[column])) == lead
        if (column, by_value) not in self._scales:
            self._scales[column, by_value] = Scale(self.table, column, by_value)
        return self._scales[column, by_value]

    def choose_forms(self, child: int, parents: Sequence[int]) -> dict[int, int]:
        """Return the form of each parent that BIC prefers."""
        forms = np.full(len(parents), LINE if self.plain else WHOLE)
        if not self.plain and self.ranked[list(parents)].any():
            room = make_room(self._basis, len(parents) + 1)
            _simplify_forms(self._basis, room, child, np.array(parents), forms)
        return dict(zip(parents, forms.tolist(), strict=True))

    def smooth(self, column: int, form: int, cells: np.ndarray) -> np.ndarray | None:
        """Return a row of terms for each cell; None if the form is that of indicators."""
        if not self.has_lead(column) or (form == WHOLE and self.table.n_levels[column]):
            return None
        if self.table.n_levels[column]:
            cells = level_places(self.table, column)[cells]
        lead = self.scale(column)(cells)
        if form == LINE:
            return lead[:, None]
        other = self.scale(column, lead=False)(cells)
        ranks = self.scale(column, lead=not self.scale(column).by_value)
        # Beyond the training rows only the lines go on; a curve there could go anywhere.
        scores = ranks(cells).clip(ranks.scores[0], ranks.scores[-1])[:, None]
        curve = [lead, np.cos(np.pi * ndtr(scores) * np.arange(1, N_COSINES + 1)), scores**2]
        return np.column_stack([*curve, other] if form == WHOLE else curve)

    def design(
        self, forms: dict[int, int], data: dict[int, np.ndarray], n_rows: int
    ) -> sparse.csr_array:
        """Return a column of ones, then each parent's terms."""
        index, values, width = [np.zeros((n_rows, 1), dtype=np.int32)], [np.ones((n_rows, 1))], 1
        for j, form in forms.items():
            terms = self.smooth(j, form, data[j])
            size = self.table.n_levels[j] if terms is None else terms.shape[1]
            places = data[j][:, None] if terms is None else np.tile(np.arange(size), (n_rows, 1))
            index.append(places.astype(np.int32) + np.int32(width))
            values.append(values[0] if terms is None else terms)
            width += size
        places = np.hstack(index)
        starts = np.arange(0, places.size + 1, places.shape[1], dtype=np.int32)
        return sparse.csr_array(
            (np.hstack(values).ravel(), places.ravel(), starts), (n_rows, width)
        )
