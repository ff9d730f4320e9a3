"""Two categorical columns given continuous ones: Pearson's test on logistic residuals."""

from __future__ import annotations

import math

import numpy as np

from .._runtime import inner, jit
from ._linear import centre, dot, eliminate, products, solve_slopes

# A weak prior on the slopes, so that classes which do not overlap still have a fit.
_RIDGE = 0.05
_MAX_ROUNDS, _MAX_STEP, _TOLERANCE = 40, 2.0, 0.01


@jit
def association(
    values: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    given: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
) -> tuple[float, float]:
    """Return the statistic and degrees of freedom for the codes x and y, summed over strata."""
    statistic = dof = 0.0
    one_group = np.zeros(len(weights), dtype=np.int16)
    for s in range(len(starts) - 1):
        stratum = rows[starts[s] : starts[s + 1]]
        (of_x, n_x), (of_y, n_y) = _renumber(x, stratum), _renumber(y, stratum)
        block = np.empty((len(given), len(stratum)))
        total, _ = centre(values, given, stratum, weights, one_group, block)
        gram = products(block)
        rank = eliminate(gram, len(given), len(given))
        if n_x > 1 and n_y > 1 and total > rank + 2:
            w = np.empty(len(stratum))
            for i in range(len(w)):
                w[i] = weights[stratum[i]]
            design = _design(block, gram, rank, w, total)
            p, q = _chances(design, w, of_x, n_x), _chances(design, w, of_y, n_y)
            n_free = (n_x - 1) * (n_y - 1)
            statistic += n_free * _pearson_ratio(w, of_x, p, of_y, q) * (1 - (rank + 1) / total)
            dof += n_free
    return statistic, dof


@inner(_nrt=True)
def _renumber(codes: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, int]:
    """Number the classes that occur in these rows from 0."""
    largest = 0
    for row in rows:
        largest = max(largest, codes[row])
    number, classes = np.zeros(int(largest) + 1, dtype=np.int64), np.empty(len(rows), np.int64)
    n_classes = 0
    for i in range(len(rows)):
        if number[codes[rows[i]]] == 0:
            n_classes += 1
            number[codes[rows[i]]] = n_classes
        classes[i] = number[codes[rows[i]]] - 1
    return classes, n_classes


@inner(_nrt=True)
def _design(
    block: np.ndarray, gram: np.ndarray, rank: int, w: np.ndarray, total: float
) -> np.ndarray:
    """Return a row of ones, then the non-zero residuals of an eliminated block at unit variance."""
    design, k = np.ones((rank + 1, len(w))), 1
    for c in range(len(block)):
        if gram[c, c] > 0:
            for i in range(len(w)):
                for b in range(c):
                    block[c, i] -= gram[c, b] * block[b, i]
                design[k, i] = block[c, i] / math.sqrt(gram[c, c] / total * w[i])
            k += 1
    return design


@inner(_nrt=True)
def _chances(design: np.ndarray, w: np.ndarray, classes: np.ndarray, n_classes: int) -> np.ndarray:
    """Fit a multinomial logistic regression, and return each class's chance in each row.

    Each class takes its own damped Newton step, so the cost is linear in the classes.
    """
    size, n = design.shape
    slopes, chances = np.zeros((n_classes, size)), np.empty((n_classes, n))
    system, scratch = np.zeros((size + 1, size + 1)), np.empty(n)
    for i in range(n):
        slopes[classes[i], 0] += w[i]
    for k in range(n_classes):
        slopes[k, 0] = math.log(slopes[k, 0])
    rate, previous = 1 - 1 / n_classes, math.inf
    for _ in range(_MAX_ROUNDS):
        _softmax(design, slopes, chances)
        gain = 0.0
        for k in range(n_classes):
            p = chances[k]
            for a in range(size):
                for i in range(n):
                    scratch[i] = w[i] * p[i] * (1 - p[i]) * design[a, i]
                for b in range(a + 1):
                    system[a, b] = dot(scratch, design[b])
                system[a, a] += _RIDGE
            for i in range(n):
                scratch[i] = w[i] * ((classes[i] == k) - p[i])
            for a in range(size):
                system[size, a] = dot(scratch, design[a]) - (a > 0) * _RIDGE * slopes[k, a]
            gain += _step(system, rate, slopes[k])
        if gain < _TOLERANCE:
            break
        if gain > previous:
            rate *= 0.7
        previous = gain
    return chances


@inner(_nrt=True)
def _softmax(design: np.ndarray, slopes: np.ndarray, chances: np.ndarray) -> None:
    for i in range(design.shape[1]):
        largest, total = -math.inf, 0.0
        for k in range(len(slopes)):
            score = 0.0
            for a in range(len(design)):
                score += slopes[k, a] * design[a, i]
            chances[k, i], largest = score, max(largest, score)
        for k in range(len(slopes)):
            chances[k, i] = math.exp(max(chances[k, i] - largest, -30.0))
            total += chances[k, i]
        for k in range(len(slopes)):
            chances[k, i] /= total


@inner(_nrt=True)
def _step(system: np.ndarray, rate: float, slopes: np.ndarray) -> float:
    """Move the slopes, and return the squared Newton decrement. The last row is the gradient."""
    size, gain, length = len(slopes), 0.0, 0.0
    eliminate(system, size + 1, size)
    for k in range(size):
        gain += system[size, k] ** 2 * system[k, k]
    solve_slopes(system, size, size)
    for k in range(size):
        length += system[size, k] ** 2
    for k in range(size):
        slopes[k] += rate * system[size, k] / max(1, math.sqrt(length) / _MAX_STEP)
    return gain


@inner(_nrt=True)
def _pearson_ratio(
    w: np.ndarray, x: np.ndarray, p: np.ndarray, y: np.ndarray, q: np.ndarray
) -> float:
    """Return Pearson's statistic on the residuals' products, over its mean under independence."""
    statistic = mean = 0.0
    for a in range(len(p)):
        for b in range(len(q)):
            excess = expected = variance = 0.0
            for i in range(len(w)):
                both = w[i] * p[a, i] * q[b, i]
                excess += w[i] * ((x[i] == a) - p[a, i]) * ((y[i] == b) - q[b, i])
                expected += both
                variance += both * (1 - p[a, i]) * (1 - q[b, i])
            statistic += excess * excess / expected
            mean += variance / expected
    return statistic / mean
