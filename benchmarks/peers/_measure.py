"""The one way in which a causal search is measured; ``bnlearn.R`` follows it."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from .._common import peak_memory, timed

WARM_UP_ROWS, WARM_UP_COLUMNS = 200, 6
# A fit that is quicker than this is timed again, by the median of a few more.
QUICK_SECONDS, N_REPEATS = 1.0, 3


class Run(NamedTuple):
    """``graph[i, j]`` alone is i -> j; with ``graph[j, i]`` the edge is undirected."""

    graph: np.ndarray
    seconds: float
    cpu_seconds: float
    megabytes: float


def measure(fit: Callable[[pd.DataFrame], np.ndarray], table: pd.DataFrame, cores: int) -> Run:
    """Warm ``fit`` up on a corner of the table, then time it and take its peak memory."""

    def clocked() -> tuple[np.ndarray, float, float]:
        start = time.process_time()
        return *timed(fit, table), time.process_time() - start

    fit(varying(table.head(WARM_UP_ROWS)).iloc[:, :WARM_UP_COLUMNS])
    with threadpool_limits(cores):
        (graph, *clocks), megabytes = peak_memory(clocked)
        if clocks[0] < QUICK_SECONDS:
            repeats = [clocked()[1:] for _ in range(N_REPEATS)]
            clocks = map(statistics.median, zip(*repeats, strict=True))
    return Run(graph, *clocks, megabytes)


def varying(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the constant columns, which most rivals refuse or trip over."""
    return table.loc[:, table.nunique() > 1]


def widened(run: Run, part: pd.DataFrame, table: pd.DataFrame) -> Run:
    """Turn a run on some of a table's columns into one on all, the rest being isolated."""
    graph = np.zeros((table.shape[1],) * 2, dtype=bool)
    kept = table.columns.get_indexer(part.columns)
    graph[np.ix_(kept, kept)] = run.graph
    return run._replace(graph=graph)
