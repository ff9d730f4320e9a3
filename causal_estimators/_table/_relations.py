"""Sums and products among numeric columns, which hold exactly or but for rounding.

Rounding to a step h adds a variance of h**2 / 12. Columns are related if some weighted sum of them
varies no more than their rounding explains. A product or a ratio is such a sum of logarithms.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.linalg.lapack import dpotrf

from ._redundancy import EXACT, standardise
from ._table import Table

# A relation may vary so many times as much as rounding would have it.
_SLACK = 3
# Rounding explains at most this share of a column's variance, and none in one with few values.
_COARSEST, _FEW = 0.01, 10
_SPARE_ROWS = 200


def find_related(table: Table, columns: Sequence[int], in_logs: bool = False) -> list[int]:
    """Return those of these numeric columns that take part in a sum, or else in a product."""
    # A relation holds in any of the rows, so a few can rule it out.
    step = max(1, table.n_rows // (len(columns) + _SPARE_ROWS))
    while len(columns) > 1 and (found := _related(table, columns, step, in_logs)) != []:
        if step == 1:
            return found or []
        step = max(1, step // 6)
    return []


def _related(table: Table, columns: Sequence[int], step: int, in_logs: bool) -> list[int] | None:
    """Look at every ``step``-th row. Return None if too few of them are complete."""
    data = np.array([table.numbers(j, step) for j in columns])
    usable = data > 0 if in_logs else ~np.isnan(data)
    # Columns that are mostly gaps, or zeros, would leave no rows to the others.
    kept = np.flatnonzero(usable.mean(axis=1) > 0.75)
    if len(kept) < 2:
        return []
    data, chosen = data[kept][:, usable[kept].all(axis=0)], np.asarray(columns)[kept]
    n_columns, n_rows = data.shape
    if n_rows <= n_columns + 1:  # With so few rows, any columns are collinear.
        return None
    is_fine = (table.n_levels[chosen] == 0) | (table.n_levels[chosen] > _FEW)
    with np.errstate(all="ignore"):
        noise = _steps(data) * is_fine
        if in_logs:
            noise, data = np.sqrt(((noise[:, None] / data) ** 2).mean(axis=1)), np.log(data)
        shares = np.nan_to_num(_SLACK * (noise / data.std(axis=1)) ** 2 / 12)
    # Among many columns and few rows, some sum varies little by chance.
    shares = EXACT + shares.clip(max=_COARSEST) * (1 - np.sqrt(n_columns / n_rows)) ** 2
    data = standardise(data)
    products = data @ data.T + np.diag(~data.any(axis=1))
    excess = products - np.diag(shares * (1 if step == 1 else _SLACK))
    if dpotrf(excess)[1] == 0:  # No eigenvalue is negative.
        return []
    variances, directions = np.linalg.eigh(excess)
    directions = directions[:, variances < 0]
    blur = np.einsum("ij,ij->j", directions, products @ directions)
    return chosen[(directions**2 > blur.clip(1e-8)).any(axis=1)].tolist()


def _steps(data: np.ndarray) -> np.ndarray:
    """Return the last decimal place that each row of numbers uses, or 0 if they are not rounded."""
    steps, rounded = np.zeros(len(data)), np.arange(len(data))
    for decimals in range(6, -1, -1):
        values = data[rounded]
        # The tolerance lets through decimals that were stored in 32 bits.
        rounded = rounded[(abs(values.round(decimals) - values) <= 2e-7 * abs(values)).all(axis=1)]
        steps[rounded] = 10.0**-decimals
    return steps
