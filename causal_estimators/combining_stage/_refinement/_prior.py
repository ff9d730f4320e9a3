"""What an edge costs before the rows are seen. It is the same in both directions."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from ..._dependence._basis import is_ranked
from ..._runtime import inner
from ..._table import MISSING, Table

# Up to so many columns and rows, as in an experiment, an edge need only pass the level.
_FEW_COLUMNS, _FEW_ROWS, _MOST_SLOPES = 6, 150, 12
# In a crowded graph, a rating lets through about as much as a column with this share of its cells.
_RATING_CLARITY = 0.88


class Prior(NamedTuple):
    """An edge costs ``cost`` nats, less ``rebates[k]`` if it is a regression with k slopes.

    A column's ``clarity`` is below 1 if cells of it were filled in, or if it is a coarse rating.
    ``inflation`` is the table's, or empty.
    """

    cost: float
    rebates: np.ndarray
    clarity: np.ndarray
    inflation: np.ndarray


def make_prior(table: Table, log_alpha: float, is_crowded: bool) -> Prior:
    """Among more columns more edges fit by chance, and a stricter level asks for fewer."""
    n_rows = table.weights.sum()
    cost = max(2.0, math.log(table.n_columns)) + (math.log(0.01) - log_alpha) / 2
    # Half as lenient again as the level, so as to lose nothing that an exact F test finds.
    level = min(1.5 * math.exp(log_alpha), 1.0)
    level *= min(1, _FEW_COLUMNS / table.n_columns) ** 4 * min(1, _FEW_ROWS / n_rows) ** 2
    n_slopes = np.arange(1, _MOST_SLOPES + 1)
    rebates = cost + (n_slopes * math.log(n_rows) - chdtri(n_slopes, level)) / 2
    clarity = np.ones(table.n_columns)
    for j in np.flatnonzero(table.codes.min(axis=1) == MISSING):
        clarity[j] = table.weights @ (table.codes[j] != MISSING) / n_rows
    clarity[is_ranked(table) & (table.n_levels > 0) & is_crowded] *= _RATING_CLARITY
    inflation = np.empty((0, 0), np.float32) if table.inflation is None else table.inflation
    return Prior(cost, np.pad(rebates.clip(0), 1), clarity, inflation)


@inner
def rebated_cost(prior: Prior, n_slopes: int) -> float:
    return prior.cost - prior.rebates[min(n_slopes, _MOST_SLOPES + 1)]


@inner
def edge_cost(prior: Prior, a: int, b: int, n_slopes: int, n_rows: float, is_table: bool) -> float:
    cost = prior.cost if is_table else rebated_cost(prior, n_slopes)
    # Unclear cells inflate a chance dependence, so all that an edge needs is inflated too.
    inflation = prior.inflation[a, b] if len(prior.inflation) else np.float32(1)
    inflation = inflation / (prior.clarity[a] * prior.clarity[b])
    if inflation != 1:
        cost += (inflation - 1) * (cost + (n_slopes + math.log(max(n_rows, 2.0))) / 2)
    return cost
