"""The likelihood of rows under a DAG with fitted families."""

from __future__ import annotations

import numpy as np

from ..._dependence._families import Family, columns_of
from ..._table import MISSING, Table

# The most completions of one row that are enumerated or drawn.
_MAX_COMPLETIONS = 256
_MAX_CHUNK_CELLS = 4_000_000


def log_likelihood(families: list[Family], table: Table) -> np.ndarray:
    """Return log P(row), with missing cells summed out.

    Gaps are enumerated while a row has few completions. The rest are drawn from their families
    (likelihood weighting) at fixed quantiles, so that a row scores the same in any batch.
    """
    missing = table.codes == MISSING
    # A gap with nothing observed below it sums to one by itself.
    matters = ~missing
    for family in reversed(families):
        matters[family.parents] |= matters[family.child]
    gaps = missing & matters
    stride = np.zeros(gaps.shape, dtype=np.int16)  # Of an enumerated gap; 0 if it is drawn.
    n_listed = np.ones(table.n_rows, dtype=np.int64)
    for family in families:
        j, n_levels = family.child, table.n_levels[family.child]
        if n_levels:
            fits = gaps[j] & (n_listed * n_levels <= _MAX_COMPLETIONS)
            stride[j, fits] = n_listed[fits]
            n_listed[fits] *= n_levels
    n_draws = np.where((gaps & (stride == 0)).any(axis=0), -(-_MAX_COMPLETIONS // n_listed), 1)

    sizes, result = n_listed * n_draws, np.empty(table.n_rows)
    width = table.n_columns + table.n_levels.max()
    chunk = (sizes.cumsum() - sizes) * width // _MAX_CHUNK_CELLS
    for rows in np.split(np.arange(table.n_rows), np.flatnonzero(np.diff(chunk)) + 1):
        starts, owner = sizes[rows].cumsum() - sizes[rows], np.repeat(rows, sizes[rows])
        number = np.arange(len(owner)) - np.repeat(starts, sizes[rows])
        log_weight = _weigh(families, table, owner, number, matters, stride)
        peak = np.maximum.reduceat(log_weight, starts)
        total = np.add.reduceat(np.exp(log_weight - np.repeat(peak, sizes[rows])), starts)
        result[rows] = peak + np.log(total / n_draws[rows])
    return result


def _weigh(
    families: list[Family],
    table: Table,
    owner: np.ndarray,
    number: np.ndarray,
    matters: np.ndarray,
    stride: np.ndarray,
) -> np.ndarray:
    """Return the log weight of completion ``number[i]`` of row ``owner[i]``."""
    columns = [column[owner] for column in columns_of(table)]
    rng = np.random.default_rng(0)
    log_weight = np.zeros(len(owner))
    for family in families:
        j = family.child
        quantiles = (rng.permutation(_MAX_COMPLETIONS) + 0.5) / _MAX_COMPLETIONS
        missing, step = table.codes[j, owner] == MISSING, stride[j, owner]
        enumerated, drawn = step > 0, missing & (step == 0) & matters[j, owner]
        if enumerated.any():
            columns[j][enumerated] = number[enumerated] // step[enumerated] % table.n_levels[j]
        if drawn.any():
            parents = {p: columns[p][drawn] for p in family.parents}
            columns[j][drawn] = family.draw(parents, quantiles[number[drawn] % _MAX_COMPLETIONS])
        scored = ~missing | enumerated
        log_weight[scored] += family.log_density(
            {p: columns[p][scored] for p in (j, *family.parents)}
        )
    return log_weight
