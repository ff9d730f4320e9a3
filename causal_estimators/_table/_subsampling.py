"""Random parts of a table, as weights of its rows."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from ._table import Table

_MOST_UNITS = 1_000_000


class Subsampler:
    """Draws each unit of weight alone, so that a heavy row is like a repeated one.

    The rows are sorted by their cells, so their order does not matter either. Nor does that of the
    columns, if ``columns`` lists them in an order of their own.
    """

    def __init__(self, table: Table, columns: Iterable[int]):
        directions, keys = np.random.default_rng(0).normal(size=table.n_columns), np.zeros(1)
        for j, direction in zip(columns, directions, strict=True):
            cells = _in_unit_range(table.values[j]) if j in table.values else table.codes[j]
            keys = keys + direction * cells
        self.rows, self.weights = np.argsort(keys), table.weights
        total = table.weights.sum()
        self.n_units = int(np.clip(round(total), 2, max(_MOST_UNITS, table.n_rows)))
        self.unit = total / self.n_units
        self.ends = np.append(0, table.weights[self.rows].cumsum()) / self.unit

    def draw(self, rng: np.random.Generator, fraction: float = 0.5) -> np.ndarray:
        """Return the weight of each row in a part that is drawn without replacement."""
        is_drawn = rng.permutation(self.n_units) < max(round(fraction * self.n_units), 1)
        drawn = np.interp(self.ends, np.arange(self.n_units + 1), np.append(0, is_drawn.cumsum()))
        weights = np.empty(len(self.rows))
        weights[self.rows] = np.diff(drawn) * self.unit
        return weights.clip(0, self.weights)


def _in_unit_range(values: np.ndarray) -> np.ndarray:
    """Return numbers from 0 to 1 whatever their units, and -1 for gaps."""
    halves = values / 2 - np.fmin.reduce(values) / 2
    return np.fmax(halves / (np.fmax.reduce(halves) or 1.0), -1)
