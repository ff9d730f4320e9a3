"""FLOP (Wienöbst, Henckel and Weichwald), from the ``flopsearch`` package."""

from __future__ import annotations

import time

import pandas as pd

from ._measure import Run, varying, widened


def run(table: pd.DataFrame, restarts: int = 20) -> Run:
    """Search with penalty 2. FLOP takes numbers alone, so labels become codes, and gaps means."""
    import flopsearch

    part = varying(table)
    numbers = part.apply(lambda c: c if c.dtype.kind in "biuf" else c.astype("category").cat.codes)
    numbers = numbers.astype(float)
    values = numbers.fillna(numbers.mean()).to_numpy()
    start, before = time.perf_counter(), time.process_time()
    graph = flopsearch.flop(values, 2.0, restarts=restarts) > 0
    clocks = time.perf_counter() - start, time.process_time() - before
    return widened(Run(graph, *clocks, 0.0), part, table)
