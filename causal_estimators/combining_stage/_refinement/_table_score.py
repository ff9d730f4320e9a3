"""The score of a family as a full table of probabilities."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..._dependence._counting import Cells, Counter, count_cells, make_cells, make_counter
from ..._runtime import inner
from ..._table import Table

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2


class TableScorer(NamedTuple):
    """A complete, categorical table. ``cells`` is scratch space."""

    counter: Counter
    cells: Cells
    n_rows: float
    edge_penalty: float


def make_table_scorer(table: Table, edge_penalty: float) -> TableScorer:
    counter = make_counter(table)
    return TableScorer(counter, make_cells(counter), table.weights.sum(), edge_penalty)


@inner
def table_score(scorer: TableScorer, child: int, parents: np.ndarray) -> float:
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
    # It makes fewer errors than either, or than qNML.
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


@inner
def _log_gamma(z: float) -> float:
    """Return log Gamma(z) by Stirling's series, to 1e-10 and four times as fast as the library."""
    shift = 0.0
    if z < 6:
        shift = math.log(z * (z + 1) * (z + 2) * (z + 3) * (z + 4) * (z + 5))
        z += 6
    w = 1 / (z * z)
    series = (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w / 1680))) / z
    return (z - 0.5) * math.log(z) - z + _LOG_ROOT_TWO_PI + series - shift


@inner
def _log_rise(prior: float, n_rows: float) -> float:
    """Return log Gamma(prior + n_rows) - log Gamma(prior), also where the two would cancel."""
    if prior > 1e6 * n_rows:
        return n_rows * math.log(prior + n_rows / 2)
    return _log_gamma(prior + n_rows) - _log_gamma(prior)
