"""The default test by regression, for numbers and for sets that have too many strata."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..._dependence._additive import Room, centred_products
from ..._dependence._basis import CURVE, LINE, MAX_INDICATORS, WHOLE, Basis
from ..._dependence._counting import level_masses
from ..._dependence._linear import eliminate, solve_slopes
from ..._dependence._reading import fit_basis
from ..._runtime import bare_jit, jit
from ..._table import Table
from .._base import UNINFORMATIVE
from ._tails import combine, label_kurtosis, log_tail

# The questions, as the forms of x and y, and their shares of the level.
_FORMS = np.array([(LINE, LINE), (LINE, CURVE), (CURVE, LINE), (WHOLE, WHOLE)])
_SHARES = np.array([0.7, 0.1, 0.1, 0.1])
# Beyond this, no uneven spread of the residuals would change the verdict.
_BEYOND_DOUBT = -200.0


class Blocks(NamedTuple):
    """``width[j, form]`` entries are tested when j is one of the pair; they have this kurtosis."""

    basis: Basis
    width: np.ndarray
    kurtosis: np.ndarray


def make_blocks(table: Table) -> Blocks:
    basis, continuous = fit_basis(table), table.n_levels == 0
    width, masses = basis.width.copy(), level_masses(table)[:, 1:]
    width[continuous, WHOLE] = 1  # Curves against curves cost more power than they find.
    kurtosis = np.array([[label_kurtosis(each[: MAX_INDICATORS + 1])] * 3 for each in masses])
    for j in np.flatnonzero((np.diff(basis.first_smooth) > 0) & (width[:, LINE] == 1)).tolist():
        lead, n = basis.smooth[basis.first_smooth[j]], width[j, CURVE]
        of_lead, tied = _shape(lead, basis.codes[j], basis.weights)
        # Where most rows are tied, all that a curve adds lies in the others.
        of_curve = of_lead + max(n * n / max(1 - tied, 1e-9) - n * (n + 2), 0)
        kurtosis[j] = of_lead, of_curve, of_lead if continuous[j] else kurtosis[j, WHOLE]
    return Blocks(basis, width, kurtosis)


@bare_jit
def _shape(values: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the excess kurtosis, if positive, and the share of a value that most rows have."""
    total = mean = votes = 0.0
    leader = values[0]
    for row in range(len(values)):  # Boyer and Moore's vote finds a majority in one pass.
        weight = weights[row] * (codes[row] >= 0)
        total, mean = total + weight, mean + weight * values[row]
        votes += weight if values[row] == leader else -weight
        if votes < 0:
            leader, votes = values[row], -votes
    second = fourth = tied = 0.0
    for row in range(len(values)):
        weight, square = weights[row] * (codes[row] >= 0), (values[row] - mean / total) ** 2
        second, fourth = second + weight * square, fourth + weight * square * square
        tied += weight * (values[row] == leader)
    if not second > 0:
        return 0.0, 0.0
    return max(total * fourth / second**2 - 3, 0.0), tied / total * (2 * tied > total)


class Work(NamedTuple):
    """Scratch space for one thread."""

    first: np.ndarray
    second: np.ndarray
    residuals: np.ndarray
    statistics: np.ndarray
    log_ps: np.ndarray
    shares: np.ndarray


def make_work(basis: Basis) -> Work:
    size = 2 * basis.width.max()
    return Work(
        np.zeros((size, size)),
        np.zeros((size, size)),
        np.empty((3, len(basis.weights))),
        np.empty((len(_SHARES), 3)),
        np.empty(len(_SHARES)),
        np.empty(len(_SHARES)),
    )


@bare_jit
def test_by_regression(
    blocks: Blocks, x: int, y: int, given: np.ndarray, log_alpha: float, room: Room, work: Work
) -> float:
    """Return the log p-value."""
    basis, width, kurtosis, n_given = blocks.basis, blocks.width, blocks.kurtosis, len(given)
    for i in range(n_given):
        room.columns[i], room.widths[i] = given[i], basis.width[given[i], WHOLE]
    d_x, d_y = max(width[x, CURVE], width[x, WHOLE]), max(width[y, CURVE], width[y, WHOLE])
    room.columns[n_given], room.widths[n_given] = x, d_x
    room.columns[n_given + 1], room.widths[n_given + 1] = y, d_y
    size, total, n_groups, by = centred_products(basis, room, n_given + 2, n_given)
    start = size - d_x - d_y
    n_free = total - n_groups - eliminate(room.gram, size, start)
    for column, lead in ((x, start), (y, start + d_x)):
        if width[column, LINE] == 1 and room.gram[lead, lead] == 0:  # The set determines it.
            return UNINFORMATIVE
    first, second = _canonical(room.gram, start, d_x, d_y, work)
    statistics, shares = work.statistics, work.shares
    for q in range(len(_SHARES)):
        w_x, w_y = width[x, _FORMS[q, 0]], width[y, _FORMS[q, 1]]
        trace, r_x, r_y = 0.0, 0, 0
        for b in range(w_y):
            r_y += second[b, b] > 0
        for a in range(w_x):
            if first[a, a] > 0:
                r_x += 1
                for b in range(w_y):
                    trace += second[d_y + a, b] ** 2 * second[b, b] * first[a, a]
        shares[q] = _SHARES[q] * (r_x * r_y > 0 and n_free > r_x + r_y)
        # Pillai's trace, scaled to the mean and variance of a chi-square.
        scale = (n_free - r_x) * (n_free - r_y) / ((n_free - 1) * (n_free + 2))
        statistics[q, 0], statistics[q, 1] = n_free * trace / scale, r_x * r_y / scale
        statistics[q, 2] = kurtosis[x, _FORMS[q, 0]] * kurtosis[y, _FORMS[q, 1]] / total
        for p in range(q):
            if width[x, _FORMS[p, 0]] == w_x and width[y, _FORMS[p, 1]] == w_y:
                shares[p], shares[q] = shares[p] + shares[q], 0.0
                break
    log_p = _log_p(work, 1.0)
    if n_given and _BEYOND_DOUBT < log_p <= log_alpha and width[x, LINE] * width[y, LINE] == 1:
        log_p = _log_p(work, _inflation(basis, room, n_given, start, d_x, by, work.residuals))
    return log_p


@bare_jit
def _log_p(work: Work, inflation: float) -> float:
    for q in range(len(work.shares)):
        if work.shares[q] > 0:
            s = work.statistics[q]
            work.log_ps[q] = log_tail(s[0], s[1], s[2])
            if inflation > 1:
                work.log_ps[q] = max(work.log_ps[q], log_tail(s[0] / inflation, s[1], 0.0))
    return combine(work.log_ps, work.shares)


@bare_jit
def _canonical(gram: np.ndarray, start: int, d_x: int, d_y: int, work: Work) -> tuple:
    """Make the residuals of x's entries orthogonal, and then those of y's.

    Their squares are the diagonals of ``first`` and ``second``, and ``second[d_y + a, b]`` is the
    product of entries a and b over both squares.
    """
    first, second, size = work.first, work.second, d_x + d_y
    for a in range(size):
        alive = gram[start + a, start + a] > 0
        for b in range(a + 1):
            first[a, b] = gram[start + a, start + b] * alive
            second[a, b] = 0.0
    for a in range(d_y):
        for b in range(a + 1):
            second[a, b] = first[d_x + a, d_x + b]
    eliminate(first, size, d_x)
    for a in range(d_x):
        for b in range(d_y):
            second[d_y + a, b] = first[d_x + b, a]
    eliminate(second, size, d_y)
    return first, second


@bare_jit
def _inflation(
    basis: Basis, room: Room, n_given: int, start: int, d_x: int, by: int, scratch: np.ndarray
) -> float:
    """Return how much more the product of the leads' residuals varies than that of normal ones.

    Counts, amounts and yes/no columns vary most in the same rows if they share a cause.
    """
    weights = scratch[2]
    for row in range(len(weights)):
        weights[row] = basis.weights[row]
    for j in room.columns[: n_given + 2]:
        for row in basis.gaps[basis.first_gap[j] : basis.first_gap[j + 1]]:
            weights[row] = 0.0
    for side in range(2):
        a = start + side * d_x
        solve_slopes(room.gram, a, start)
        out, slopes = scratch[side], room.gram[a]
        for row in range(len(out)):
            out[row] = 0.0
        slopes[start] = -1.0
        _subtract(basis, room.columns[n_given + side], slopes[start : start + 1], out)
        entry = 0
        for i in range(n_given):
            _subtract(basis, room.columns[i], slopes[entry : entry + room.widths[i]], out)
            entry += room.widths[i]
        for g in range(basis.first[by + 1] - basis.first[by] if by >= 0 else 1):
            mean = room.sums[a, g]
            for k in range(start):
                mean -= slopes[k] * room.sums[k, g]
            room.sums[a, g] = mean * room.masses[g]
        if by >= 0:
            _subtract(basis, by, room.sums[a, : basis.first[by + 1] - basis.first[by]], out)
        else:
            for row in range(len(out)):
                out[row] -= room.sums[a, 0]
    return _product_spread(scratch[0], scratch[1], weights)


@bare_jit
def _subtract(basis: Basis, column: int, slopes: np.ndarray, out: np.ndarray) -> None:
    n_smooth = basis.first_smooth[column + 1] - basis.first_smooth[column]
    for k in range(min(n_smooth, len(slopes))):
        values, slope = basis.smooth[basis.first_smooth[column] + k], slopes[k]
        for row in range(len(out)):
            out[row] -= slope * values[row]
    if len(slopes) > n_smooth:
        codes = basis.codes[column]
        for row in range(len(out)):
            entry = np.uintp(n_smooth + codes[row])
            out[row] -= slopes[entry] if entry < len(slopes) else 0.0


@jit(fastmath={"reassoc", "contract"})
def _product_spread(u: np.ndarray, v: np.ndarray, w: np.ndarray) -> float:
    n = uu = vv = uv = uuvv = 0.0
    for i in range(len(w)):
        n += w[i]
        uu += w[i] * u[i] * u[i]
        vv += w[i] * v[i] * v[i]
        uv += w[i] * u[i] * v[i]
        uuvv += w[i] * (u[i] * v[i]) ** 2
    return n * uuvv / (uu * vv + 2 * uv * uv) - 4 / math.sqrt(n) if uu * vv > 0 else 1.0
