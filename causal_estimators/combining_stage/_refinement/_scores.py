"""The score of one family (a column and its parents), which refinement adds up."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..._dependence._counting import Cells, Counter, count_cells, make_cells, make_counter
from ..._dependence._linear import eliminate, gather, mean_and_spread
from ..._runtime import bare_jit
from ..._table import Table

_MAX_GAUSSIAN_COLUMNS = 10_000
# Room for any column alone, which has fewer than MAX_LEVELS entries.
_MAX_FAMILY_ENTRIES = 1024
# The share of a column's variance below which its parents are taken to determine it.
_RIDGE = 1e-9
_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class Scorer(NamedTuple):
    """A complete table, prepared for scoring.

    ``correlation`` is empty if all columns are categorical. Otherwise column j is the block
    ``first[j]:first[j + 1]`` of it: one entry if continuous, else its indicators. ``entries`` and
    ``factor`` are scratch space.
    """

    counter: Counter
    cells: Cells
    correlation: np.ndarray
    first: np.ndarray
    n_rows: float
    edge_penalty: float
    entries: np.ndarray
    factor: np.ndarray


def make_scorer(table: Table) -> Scorer:
    first = np.append(0, np.where(table.n_levels == 0, 1, table.n_levels - 1).cumsum())
    correlation = _correlation(table, first) if table.values else np.empty((0, 0))
    counter = make_counter(table)
    largest = min(len(correlation), _MAX_FAMILY_ENTRIES)
    scratch = np.empty(largest, dtype=np.int64), np.empty((largest, largest))
    # An edge's prior cost, in nats: among more columns, more of them fit by chance.
    sizes = table.weights.sum(), max(2.0, math.log(table.n_columns))
    return Scorer(counter, make_cells(counter), correlation, first, *sizes, *scratch)


def _correlation(table: Table, first: np.ndarray) -> np.ndarray:
    if first[-1] > _MAX_GAUSSIAN_COLUMNS:
        raise ValueError(
            f"refine=True on a table with continuous columns takes at most "
            f"{_MAX_GAUSSIAN_COLUMNS:,} categories in all; this one has {first[-1]:,}."
        )
    scales = {j: mean_and_spread(table, j) for j in table.values}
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


@bare_jit
def family_score(scorer: Scorer, child: int, parents: np.ndarray) -> float:
    """Return the family's log score. Markov equivalent DAGs have equal sums."""
    if len(scorer.correlation):
        return _gaussian_bic(scorer, child, parents)
    return _dirichlet_score(scorer, child, parents)


@bare_jit
def _dirichlet_score(scorer: Scorer, child: int, parents: np.ndarray) -> float:
    """Return the log evidence of the family's table less that of its parents' table."""
    counter, cells, counts = scorer.counter, scorer.cells.codes, scorer.cells.counts
    # The last parent takes the place of x; without parents, the child is counted against itself.
    x = parents[-1] if len(parents) else child
    n_cells = count_cells(counter, x, child, parents[: max(len(parents) - 1, 0)], scorer.cells)
    n_strata = 1.0
    for parent in parents:
        n_strata = min(n_strata * counter.n_levels[parent], 1e200)
    n_full = n_strata * counter.n_levels[child]
    # Halfway, in logs, between BDeu's prior, which is harsh on large tables, and the flat one.
    of_stratum, of_cell = n_strata**-0.5, n_full**-0.5
    score = _log_rise(of_stratum * n_strata, scorer.n_rows)
    score -= _log_rise(of_cell * n_full, scorer.n_rows)
    empty_stratum, empty_cell, total = _log_gamma(of_stratum), _log_gamma(of_cell), 0.0
    for c in range(n_cells):
        score += _log_gamma(counts[c] + of_cell) - empty_cell
        total += counts[c]
        if c == n_cells - 1 or (
            len(parents) and (cells[c, 0] != cells[c + 1, 0] or cells[c, 1] != cells[c + 1, 1])
        ):
            score -= _log_gamma(total + of_stratum) - empty_stratum
            total = 0.0
    return score


@bare_jit
def _log_gamma(z: float) -> float:
    """Return log Gamma(z) by Stirling's series, to 1e-10 and four times as fast as the library."""
    shift = 0.0
    if z < 6:
        shift = math.log(z * (z + 1) * (z + 2) * (z + 3) * (z + 4) * (z + 5))
        z += 6
    w = 1 / (z * z)
    series = (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w / 1680))) / z
    return (z - 0.5) * math.log(z) - z + _LOG_ROOT_TWO_PI + series - shift


@bare_jit
def _log_rise(prior: float, n_rows: float) -> float:
    """Return log Gamma(prior + n_rows) - log Gamma(prior), also where the two would cancel."""
    if prior > 1e6 * n_rows:
        return n_rows * math.log(prior + n_rows / 2)
    return _log_gamma(prior + n_rows) - _log_gamma(prior)


@bare_jit
def _gaussian_bic(scorer: Scorer, child: int, parents: np.ndarray) -> float:
    """Return the BIC of the child's block regressed on the parents' (a degenerate Gaussian)."""
    correlation, first, n_rows = scorer.correlation, scorer.first, scorer.n_rows
    index, factor = scorer.entries, scorer.factor
    n_inputs = 0
    for parent in parents:
        n_inputs += first[parent + 1] - first[parent]
    n_outputs = first[child + 1] - first[child]
    size = n_inputs + n_outputs
    if len(parents) and (size + 2 > n_rows or size > len(index)):
        return -1e100
    i = 0
    for member in range(len(parents) + 1):
        column = parents[member] if member < len(parents) else child
        for entry in range(first[column], first[column + 1]):
            index[i] = entry
            i += 1
    gather(correlation, index[:size], factor)
    eliminate(factor, size, size)
    log_variance = n_parameters = 0.0
    for i in range(n_inputs, size):
        log_variance += math.log(max(factor[i, i], _RIDGE))
        # As in the corrected AIC, a slope costs more when few rows are left to check it.
        n_parameters += i * n_rows / max(n_rows - i - 2, 1.0)
    return -(n_rows * log_variance + n_parameters * math.log(n_rows)) / 2
