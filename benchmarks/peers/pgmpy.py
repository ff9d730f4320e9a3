"""pgmpy's PC."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from ._measure import Run, measure, varying, widened


def run(table: pd.DataFrame, test: str = "chi_square", cores: int = 1, **params: Any) -> Run:
    """Fit PC-stable at 0.01 with a test and its ``params``. Integer columns are categorical."""
    from pgmpy.causal_discovery import PC
    from pgmpy.ci_tests import get_ci_test

    test_class = type(get_ci_test(test, data=table.head(0).astype(float)))

    def fit(table: pd.DataFrame) -> np.ndarray:
        variant = "parallel" if cores > 1 else "stable"
        search = PC(variant, test_class(table, **params), n_jobs=cores, show_progress=False)
        names = list(table.columns)
        return search.fit(table).adjacency_matrix_.loc[names, names].to_numpy(dtype=bool)

    part = varying(table)
    part = part.astype(dict.fromkeys(part.select_dtypes("integer"), "category"))
    return widened(measure(fit, part, cores), part, table)
