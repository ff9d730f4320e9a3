"""The bootstrap likelihood-ratio test of one more state (McLachlan, 1987)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._table import MISSING, Table
from ..hlc._answers._model import Model
from ..hlc._fitting._convergence import Convergence, converge
from ..hlc._fitting._evidence import observe
from ..hlc._fitting._refitting import covering, loosened, with_split_state
from ..hlc._search._learning import MAX_CELLS
from ._study import resample

# Each state is split this many times, and a split gets a short EM before the best one goes on.
_SPLITS, _SHORT_ITERATIONS, _SHORT_TOL = 2, 100, 1e-6
_RANDOM_STARTS = 10
# EM ends at this gain in the whole log-likelihood, and ratios as near as _TIE count as equal.
_GAIN, _TIE = 1e-5, 0.01


class Null(NamedTuple):
    """A fitted model, its distinct rows, and the latent that is to get one more state."""

    model: Model
    table: Table
    latent: int
    until: Convergence


def p_values(
    nulls: Sequence[Null], seeds: Sequence[int], n_jobs: int | None, verbose: int
) -> np.ndarray:
    """Test each model on one simulated table for each seed but the first."""
    for null in nulls:
        if (n_cells := round(null.table.weights.sum()) * null.table.n_columns) > MAX_CELLS:
            raise ValueError(
                f"Each resample would have {n_cells:,} cells; the limit is {MAX_CELLS:,}. "
                "Are the sample weights frequencies?"
            )
    tasks = [(i, seed) for i in range(len(nulls)) for seed in seeds[1:]]
    simulated = resample(_simulated_ratio, nulls, tasks, n_jobs, verbose)
    # The real table is searched just as the others are, so a missed maximum cannot favour it.
    real = np.array([_ratio(null, null.table, seeds[0]) for null in nulls])
    as_large = np.reshape(simulated, (len(nulls), len(seeds) - 1)) >= real[:, None] - _TIE
    return (1 + as_large.sum(axis=1)) / len(seeds)


def _simulated_ratio(nulls: Sequence[Null], task: tuple[int, int]) -> float:
    null, seed = nulls[task[0]], task[1]
    return _ratio(null, simulate(null.model, null.table, seed), seed)


def simulate(model: Model, like: Table, seed: int) -> Table:
    """Return the distinct rows of a sample from the model, with the size and gaps of a table."""
    ends = like.weights.cumsum()
    n_rows = max(round(ends[-1]), 1)
    gaps = (like.codes == MISSING)[
        :, ends.searchsorted((np.arange(n_rows) + 0.5) * ends[-1] / n_rows)
    ]
    codes, values = np.where(gaps, MISSING, 0).astype(np.int16), {}
    for j, cells in enumerate(model.sample(n_rows, np.random.RandomState(seed))):
        if model.leaves[j].reads_numbers:
            values[j] = np.where(gaps[j], np.nan, cells)
        else:
            codes[j] = np.where(gaps[j], MISSING, cells)
    return replace(like, codes=codes, values=values, weights=np.ones(n_rows)).patterns()[0]


def _ratio(null: Null, table: Table, seed: int) -> float:
    """Return twice the log-likelihood that one more state gains."""
    start, rng = loosened(covering(null.model.tree(), table)), np.random.default_rng(seed)
    evidence, size = observe(table, start.leaves), start.sizes[null.latent]
    until = null.until._replace(tol=max(null.until.tol, _GAIN / table.weights.sum()))
    short = until._replace(tol=_SHORT_TOL, max_iter=_SHORT_ITERATIONS)
    # Random tables throughout a tree would forget the other latents.
    n_starts = _RANDOM_STARTS * (len(start.latents) == 1)
    fewer = converge(start, evidence, until, n_starts * (size > 1), seed)
    splits = (
        converge(with_split_state(fewer.tree, null.latent, state, rng), evidence, short)
        for state in list(range(size)) * _SPLITS
    )
    best = max(splits, key=lambda split: split.log_likelihood)
    more = converge(best.tree, evidence, until, n_starts, seed)
    return max(2 * (more.log_likelihood - fewer.log_likelihood), 0.0)
