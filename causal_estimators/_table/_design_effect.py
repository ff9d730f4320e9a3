"""How much evidence a table holds if its rows are clustered in units, or have sampling weights.

The *design effect* of a pair of columns is the factor by which their chance covariance varies more
than it would in independent rows (Kish). A typical one is taken out of the weights, so that their
sum is the evidence for every penalty and test. What is left for each pair is its ``inflation``.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from ._table import MISSING, Table

_BLOCK_CELLS = 2**22


def as_sample(table: Table) -> Table:
    """Scale sampling weights to Kish's effective sample size, and settle the units. Rows stay.

    A row with a sampling weight is never split, so it is a unit if it has no other.
    """
    if table.units is None and not table.is_sampled:
        return table
    weights, filled = table.weights, table.is_filled()
    if table.is_sampled and filled.any():
        ratios = weights * filled / weights[filled].max()
        weights = ratios * (ratios.sum() / (ratios @ ratios))
    units = np.arange(table.n_rows) if table.units is None else pd.factorize(table.units)[0]
    if (weights[filled] == 1).all() and np.bincount(units[filled]).max(initial=1) == 1:
        return replace(table, weights=weights, units=None, is_sampled=False)
    return replace(table, weights=weights, units=units)


def discounted(table: Table) -> Table:
    """Return the table without its empty rows, and with weights that sum to its evidence."""
    table = as_sample(table).without_empty_rows()
    if table.units is None:
        return table
    typical, inflation = design_effects(table)
    merged = table.patterns(by_unit=True)[0]  # Before the division, which would blur whole sums.
    return replace(merged, weights=merged.weights / typical, inflation=inflation)


def design_effects(table: Table, given: Sequence[int] = ()) -> tuple[float, np.ndarray | None]:
    """Return the typical design effect and the inflation, with some columns regressed out."""
    varying = np.flatnonzero(table.n_levels != 1)
    is_free = ~np.isin(varying, given)
    if table.units is None or not is_free.any():
        return 1.0, None
    rows, present = _Rows(table), table.codes[varying] != MISSING
    scores = np.array([table.centred_ranks(j) for j in varying.tolist()])
    if not is_free.all():
        weighted = scores[~is_free] * table.weights
        slopes = np.linalg.lstsq(weighted @ scores[~is_free].T, weighted @ scores[is_free].T)[0]
        scores[is_free] -= slopes.T @ scores[~is_free] * present[is_free]
    shared = rows.intraclass(scores, present)
    # Moulton's factor is steady with few units. The sandwich also sees trends within units, and
    # weights that are heavy where the values are far out.
    moulton = rows.alone + rows.together * np.outer(shared, shared)
    effects = np.maximum(moulton, rows.sandwich(scores))
    pairs = ~np.eye(len(effects), dtype=bool) & is_free[:, None] | (len(effects) == 1)
    typical = float(np.float32(np.median(effects[pairs])))
    inflation = np.ones((table.n_columns,) * 2, dtype=np.float32)
    inflation[np.ix_(varying, varying)] = np.maximum(effects / typical, 1)
    return typical, None if inflation.max() < 1 + 1e-5 else inflation


class _Rows:
    """Sums over the pairs of rows that share a unit."""

    def __init__(self, table: Table):
        assert table.units is not None
        self.units, self.weights = np.unique(table.units, return_inverse=True)[1], table.weights
        # A count stands for rows that are each paired with themselves.
        self.squares = self.weights**2 if table.is_sampled else self.weights
        self.by_unit = sparse.csr_array((self.weights, (np.arange(table.n_rows), self.units)))
        masses, total = np.bincount(self.units, self.weights), self.weights.sum()
        self.alone = self.squares.sum() / total
        self.together = max(masses @ masses / total - self.alone, 0.0)

    def intraclass(self, scores: np.ndarray, present: np.ndarray) -> np.ndarray:
        """Return each column's correlation between two rows of a unit."""
        own = scores**2 @ self.squares
        products = ((scores @ self.by_unit) ** 2).sum(axis=1) - own
        most = ((scores**2 @ self.by_unit) * (present @ self.by_unit)).sum(axis=1) - own
        return (products / np.maximum(most, 1e-9 * own + 1e-300)).clip(0, 1)

    def sandwich(self, scores: np.ndarray) -> np.ndarray:
        """Return each pair's design effect as the sums of its units show it."""
        weights = self.weights
        means = scores * weights @ scores.T / weights.sum()
        naive = scores**2 * weights @ scores.T**2 - means**2 * weights.sum()
        order, sizes = self.units.argsort(kind="stable"), np.bincount(self.units)
        starts, squares = sizes.cumsum() - sizes, np.zeros_like(means)
        for size in np.unique(sizes).tolist():
            rows = order[starts[sizes == size, None] + np.arange(size)]
            squares += _squared_products(scores[:, rows] * np.sqrt(weights[rows]))
        masses = np.bincount(self.units, weights)
        crossed = scores * (weights * masses[self.units]) @ scores.T
        robust = squares - 2 * means * crossed + means**2 * (masses @ masses)
        return robust / np.maximum(naive, 1e-9 * weights.sum())


def _squared_products(cells: np.ndarray) -> np.ndarray:
    """Square each unit's products of two columns, and add up. The axes are column, unit and row."""
    n_columns, n_units, size = cells.shape
    if size == 1:
        return cells[..., 0] ** 2 @ cells[..., 0].T ** 2
    total = np.zeros((n_columns, n_columns))
    n_blocks = min(1 + n_units * n_columns**2 // _BLOCK_CELLS, n_units)
    for block in np.array_split(cells.transpose(1, 0, 2), n_blocks):
        products = block @ block.transpose(0, 2, 1)
        total += np.einsum("uij,uij->ij", products, products)
    return total
