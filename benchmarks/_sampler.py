"""What the benchmarks ask of ``yardstick.py``, from this package, for a clone that lacks it.

The networks are the same and the samples are not, so figures differ as between seeds.
"""

from __future__ import annotations

import functools
import gzip

import numpy as np
import pandas as pd
from pgmpy.readwrite import BIFReader

from causal_estimators.datasets import sample_network

from ._common import as_graph, network_file

PAPER_NETWORKS = ("alarm", "carpo", "hailfinder", "insurance", "water")

print("Without yardstick.py, the samples are not those behind the manual's figures.")


@functools.cache
def _network(name: str):
    with gzip.open(network_file(name), "rt") as file:
        return BIFReader(string=file.read()).get_model()


def sample(name: str, n_rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return integer codes and the true class. Files list causes first, so columns are shuffled."""
    table, dag = sample_network(_network(name), n_rows, random_state=seed)
    order = np.random.default_rng(seed).permutation(table.shape[1])
    codes = table.iloc[:, order].apply(lambda column: column.cat.codes).astype(np.int64)
    return codes, dag.to_cpdag().adjacency_matrix()[np.ix_(order, order)]


def cpdag(dag: np.ndarray) -> np.ndarray:
    return as_graph([f"x{j}" for j in range(len(dag))], dag).to_cpdag().adjacency_matrix()


def shd(found: np.ndarray, truth: np.ndarray) -> int:
    return len(set(map(frozenset, np.argwhere(found != truth).tolist())))
