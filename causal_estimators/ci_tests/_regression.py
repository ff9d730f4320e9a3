"""What the tests that regress on the conditioning columns share."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from .._runtime import jit
from .._table import Table
from ._base import complete_rows
from ._chi2 import chi2_log_sf

# The share of a column's variance that others may leave unexplained and still determine it.
DETERMINED = 1e-10


def scaled_values(table: Table) -> np.ndarray:
    """Return the continuous columns, each within [-1, 1]; other rows are zero.

    The scales are powers of two, so that no digit is lost and no square overflows.
    """
    values = np.zeros(table.codes.shape)
    for j, column in table.values.items():
        _, exponent = math.frexp(np.fmax.reduce(np.abs(column)))
        np.multiply(column, 2.0 ** -max(exponent, -1000), out=values[j])
    return values


def stratify(
    table: Table, columns: Sequence[int], by: Sequence[int], within: Sequence[int] = ()
) -> tuple[np.ndarray, np.ndarray]:
    """Sort the rows that have all ``columns`` into the strata of the categorical columns ``by``.

    Stratum s is ``rows[starts[s]:starts[s + 1]]``, itself sorted by the columns ``within``.
    """
    rows = np.flatnonzero(complete_rows(table, columns))
    for j in (*within, *by):
        rows = rows[table.codes[j].take(rows).argsort(kind="stable")]
    fresh = np.zeros(len(rows) + 1, dtype=bool)
    fresh[0] = fresh[-1] = True
    for j in by:
        codes = table.codes[j].take(rows)
        fresh[1:-1] |= codes[1:] != codes[:-1]
    return rows, np.flatnonzero(fresh)


@jit
def rounded_log_sf(statistic: float, dof: float) -> float:
    """Return a log p-value to seven digits, which the order of a sum does not reach.

    The search breaks exact ties by rule, so rounding noise must not turn them into near ones.
    """
    return float(np.float32(chi2_log_sf(statistic, dof)))


@jit(fastmath={"reassoc", "contract"})
def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@jit
def centre(
    values: np.ndarray,
    columns: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
) -> tuple[np.ndarray, float, int]:
    """Return these columns' deviations from their group's mean, times the root of the weight.

    ``rows`` are sorted by ``groups[row]``. The total weight and the number of groups follow.
    """
    block, roots = np.empty((len(columns), len(rows))), np.empty(len(rows))
    total, n_groups, begin = 0.0, 0, 0
    while begin < len(rows):
        end, mass = begin, 0.0
        while end < len(rows) and groups[rows[end]] == groups[rows[begin]]:
            mass += weights[rows[end]]
            roots[end] = math.sqrt(weights[rows[end]])
            end += 1
        for c in range(len(columns)):
            column, out, root = values[columns[c]], block[c, begin:end], roots[begin:end]
            first = column[rows[begin]]  # Taken off first, so that a constant leaves exact zeros.
            for i in range(end - begin):
                out[i] = (column[np.uintp(rows[begin + i])] - first) * root[i]
            mean = dot(out, root) / mass
            for i in range(end - begin):
                out[i] -= mean * root[i]
        total, n_groups, begin = total + mass, n_groups + 1, end
    return block, total, n_groups


@jit
def residualise(block: np.ndarray, n_given: int) -> int:
    """Regress each row of ``block`` on those of the first ``n_given`` that come before it.

    A row that they determine becomes zero. Return the rank of the first ``n_given``.
    """
    rank, squares = 0, np.empty(len(block))
    for a in range(len(block)):
        row = block[a]
        floor = DETERMINED * dot(row, row)
        for b in range(min(a, n_given)):
            if squares[b] > 0:
                basis = block[b]
                slope = dot(row, basis) / squares[b]
                for i in range(len(row)):
                    row[i] -= slope * basis[i]
        squares[a] = dot(row, row)
        if squares[a] <= floor:
            squares[a] = 0.0
            for i in range(len(row)):
                row[i] = 0.0
        elif a < n_given:
            rank += 1
    return rank
