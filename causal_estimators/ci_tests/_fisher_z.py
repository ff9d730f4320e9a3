"""Fisher's z test of a partial correlation."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._dependence._linear import (
    DETERMINED,
    centre,
    eliminate,
    gather,
    products,
    scaled_values,
    stratify,
)
from .._runtime import jit, public
from .._table import MISSING, Table
from ._base import UNINFORMATIVE, Batch, BoundTest, CITest, refuse_columns
from ._chi2 import rounded_log_sf


@public("causal_estimators.ci_tests")
class FisherZ(CITest):
    """The test of a zero partial correlation, for continuous columns that are linearly related.

    A conditioning column that the others determine costs no degree of freedom. If they determine
    x or y, the test is uninformative.

    Examples
    --------
    >>> from causal_estimators.ci_tests import FisherZ
    >>> round(FisherZ().p_value([0.1, 0.9, 2.2, 2.8, 4.1], [0.3, 0.2, 1.4, 1.1, 2.5]), 3)
    0.016
    """

    def _bind(self, table: Table, names: Sequence[str]) -> BoundTest:
        advice = (
            "it needs continuous columns, and these are categorical. Use ConditionalGaussian, "
            "or GSquare if all are; categorical_features=[] reads all numbers as continuous."
        )
        refuse_columns(self, names, table.n_levels > 1, advice)
        return BoundFisherZ(table)


class BoundFisherZ(BoundTest):
    """Complete columns are tested from one matrix of their products; others from their rows."""

    def __init__(self, table: Table):
        values, self.total = scaled_values(table), float(table.weights.sum())
        self.has_gaps = (table.codes == MISSING).any(axis=1)
        self.seconds_per_test = 2e-7 + self.has_gaps.mean() * (2e-5 + 5e-9 * table.n_rows)
        if self.has_gaps.any():
            self.table, self.values = table, values.copy()
        values -= values[:, :1].copy()
        values -= (values @ table.weights / self.total)[:, None]
        values *= np.sqrt(table.weights)
        self.products = values @ values.T

    def run(self, batch: Batch, log_alpha: float) -> np.ndarray:
        if any(self.has_gaps[columns].any() for columns in (batch.x, batch.y, batch.sets)):
            return super().run(batch, log_alpha)
        results = np.full(len(batch.sets), np.nan)
        _run(self.products, self.total, *batch, log_alpha, results)
        return results

    def log_p(self, x: int, y: int, given: np.ndarray) -> float:
        columns = np.array([*given, x, y])
        if not self.has_gaps[columns].any():
            return _log_p(self.products[columns[:, None], columns], self.total)
        rows, _ = stratify(self.table, columns.tolist(), by=())
        one_group = np.zeros(self.table.n_rows, dtype=np.int16)
        block = np.empty((len(columns), len(rows)))
        total, _ = centre(self.values, columns, rows, self.table.weights, one_group, block)
        return _log_p(products(block), total)


@jit
def _log_p(gram: np.ndarray, total: float) -> float:
    """Test the last two columns given the others, from their products."""
    n_free = total - eliminate(gram, len(gram), len(gram) - 2)
    xx, xy, yy = gram[-2, -2], gram[-1, -2], gram[-1, -1]
    if xx <= 0 or yy <= 0 or n_free <= 3:
        return UNINFORMATIVE
    r = min(abs(xy) / math.sqrt(xx * yy), 1 - DETERMINED)
    return rounded_log_sf((n_free - 3) * math.atanh(r) ** 2, 1.0)


@jit
def _run(
    gram: np.ndarray,
    total: float,
    xs: np.ndarray,
    ys: np.ndarray,
    starts: np.ndarray,
    sets: np.ndarray,
    log_alpha: float,
    results: np.ndarray,
) -> None:
    order = sets.shape[1]
    columns, left = np.empty(order + 2, dtype=np.int64), np.empty((order + 2, order + 2))
    for pair in range(len(xs)):
        columns[order], columns[order + 1] = xs[pair], ys[pair]
        for s in range(starts[pair], starts[pair + 1]):
            for j in range(order):
                columns[j] = sets[s, j]
            gather(gram, columns, left)
            results[s] = _log_p(left, total)
            if results[s] > log_alpha:
                break
