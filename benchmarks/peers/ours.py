"""This package, measured as its rivals are."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from causal_estimators import CombiningStageEstimator

from ._measure import Run, measure


def run(table: pd.DataFrame, cores: int = 1, **params: Any) -> Run:
    def fit(table: pd.DataFrame) -> np.ndarray:
        return CombiningStageEstimator(n_jobs=cores, **params).fit(table).adjacency_matrix_

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Constant or empty|Some columns are (copies|derived)")
        fit(table)  # A corner of the table need not reach every kernel that has to be compiled.
        return measure(fit, table, cores)
