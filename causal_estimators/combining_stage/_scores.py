"""The score of one family (a column and its parents), which refinement adds up."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._runtime import jit
from .._table import Table
from .._table._counting import Counter, Tally, count_cells, make_counter, make_tally

PAR = np.array([0.0, 2.0, 0.0, 1.0])
_MAX_GAUSSIAN_COLUMNS = 10_000
# The share of a column's variance below which its parents are taken to determine it.
_RIDGE = 1e-9


class Scorer(NamedTuple):
    """A complete table, prepared for scoring.

    ``correlation`` is empty if all columns are categorical. Otherwise column j is the block
    ``first[j]:first[j + 1]`` of it: one entry if continuous, else its indicators.
    """

    counter: Counter
    tally: Tally
    correlation: np.ndarray
    first: np.ndarray
    n_rows: float
    par: np.ndarray


def make_scorer(table: Table) -> Scorer:
    first = np.append(0, np.where(table.n_levels == 0, 1, table.n_levels - 1).cumsum())
    correlation = _correlation(table, first) if table.values else np.empty((0, 0))
    counter = make_counter(table)
    return Scorer(counter, make_tally(counter), correlation, first, table.weights.sum(), PAR)


def _correlation(table: Table, first: np.ndarray) -> np.ndarray:
    if first[-1] > _MAX_GAUSSIAN_COLUMNS:
        raise ValueError(
            f"refine=True on a table with continuous columns takes at most "
            f"{_MAX_GAUSSIAN_COLUMNS:,} categories in all; this one has {first[-1]:,}."
        )
    scales = {j: (values.mean(), values.std() or 1.0) for j, values in table.values.items()}
    moments, sums = np.zeros((first[-1],) * 2), np.zeros(first[-1])
    for rows in np.array_split(np.arange(table.n_rows), 1 + table.n_rows * first[-1] // 10**7):
        block = np.empty((first[-1], len(rows)))
        for j in range(table.n_columns):
            if j in scales:
                block[first[j]] = (table.values[j][rows] - scales[j][0]) / scales[j][1]
            else:
                levels = np.arange(1, table.n_levels[j])[:, None]
                block[first[j] : first[j + 1]] = table.codes[j, rows] == levels
        moments += (block * table.weights[rows]) @ block.T
        sums += block @ table.weights[rows]
    moments -= np.outer(sums, sums) / table.weights.sum()
    spread = np.sqrt(np.maximum(moments.diagonal(), 1e-300))
    return moments / spread / spread[:, None]


@jit
def family_score(scorer: Scorer, child: int, parents: np.ndarray) -> float:
    """Return the family's log score. Markov equivalent DAGs have equal sums."""
    if len(scorer.correlation):
        return _gaussian_bic(
            scorer.correlation, scorer.first, scorer.n_rows, child, parents, scorer.par[3]
        )
    n_cells = count_cells(scorer.counter, child, -1, parents, scorer.tally)
    cells, counts = scorer.tally.cells, scorer.tally.counts
    n_strata = 1.0
    for parent in parents:
        n_strata *= scorer.counter.n_levels[parent]
    n_full = n_strata * scorer.counter.n_levels[child]
    n_seen = 1
    for c in range(1, n_cells):
        n_seen += cells[c, 0] != cells[c - 1, 0]
    kind, ess, mix = scorer.par[0], scorer.par[1], scorer.par[2]
    n_strata = n_strata ** (1 - mix) * n_seen**mix
    n_full = n_full ** (1 - mix) * n_cells**mix
    if kind == 1:
        score = _regret(n_strata, scorer.n_rows) - _regret(n_full, scorer.n_rows)
        score *= ess
        total = 0.0
        for c in range(n_cells):
            score += counts[c] * math.log(counts[c])
            total += counts[c]
            if c == n_cells - 1 or cells[c, 0] != cells[c + 1, 0]:
                score -= total * math.log(total)
                total = 0.0
        return score
    g = scorer.par[3]
    a_stratum, a_cell = ess / n_strata**g, ess / n_full**g
    score = n_seen * math.lgamma(a_stratum) - n_cells * math.lgamma(a_cell)
    score += (
        math.lgamma(a_cell * n_full)
        - math.lgamma(a_cell * n_full + scorer.n_rows)
        - math.lgamma(a_stratum * n_strata)
        + math.lgamma(a_stratum * n_strata + scorer.n_rows)
    )
    total = 0.0
    for c in range(n_cells):
        score += math.lgamma(counts[c] + a_cell)
        total += counts[c]
        if c == n_cells - 1 or cells[c, 0] != cells[c + 1, 0]:
            score -= math.lgamma(total + a_stratum)
            total = 0.0
    return score


@jit
def _regret(n_cells: float, n_rows: float) -> float:
    """Return the log of the multinomial's NML normaliser (Szpankowski and Weinberger)."""
    if n_cells <= 1:
        return 0.0
    alpha = n_cells / n_rows
    root = math.sqrt(1 + 4 / alpha)
    c = (1 + root) / 2
    return (
        n_rows * (math.log(alpha) + (alpha + 2) * math.log(c) - 1 / c) - math.log(c + 2 / alpha) / 2
    )


@jit
def _gaussian_bic(
    correlation: np.ndarray,
    first: np.ndarray,
    n_rows: float,
    child: int,
    parents: np.ndarray,
    pen: float,
) -> float:
    """Return the BIC of the child's block regressed on the parents' (a degenerate Gaussian)."""
    n_inputs = 0
    for parent in parents:
        n_inputs += first[parent + 1] - first[parent]
    n_outputs = first[child + 1] - first[child]
    size = n_inputs + n_outputs
    if len(parents) and size + 2 > n_rows:
        return -1e100
    index, factor = np.empty(size, dtype=np.int64), np.empty((size, size))
    i = 0
    for member in range(len(parents) + 1):
        column = parents[member] if member < len(parents) else child
        for entry in range(first[column], first[column + 1]):
            index[i] = entry
            i += 1
    log_variance = 0.0
    for i in range(size):  # Cholesky's pivots are the residual variances.
        for j in range(i + 1):
            rest = correlation[index[i], index[j]]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = rest / factor[j, j] if j < i else math.sqrt(max(rest, _RIDGE))
        if i >= n_inputs:
            log_variance += 2 * math.log(factor[i, i])
    return -(n_rows * log_variance + pen * n_inputs * n_outputs * math.log(n_rows)) / 2
