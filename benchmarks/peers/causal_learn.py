"""causal-learn's PC-stable and kernel test. It uses one core."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ._measure import Run, measure, varying, widened


def run(table: pd.DataFrame, test: str = "chisq", cores: int = 1) -> Run:
    """Fit PC at 0.01 with ``"chisq"`` for integer codes, or ``"fisherz"`` for numbers."""
    from causallearn.search.ConstraintBased.PC import pc

    def fit(table: pd.DataFrame) -> np.ndarray:
        marks = pc(table.to_numpy(), 0.01, test, show_progress=False).G.graph
        # -1 is a tail at the row's node. An edge with two heads is read as undirected.
        return (marks == -1) | ((marks == 1) & (marks.T == 1))

    part = varying(table)
    return widened(measure(fit, part, cores), part, table)


def kci_p_value(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> float:
    from causallearn.utils.cit import CIT

    return CIT(np.column_stack([x, y, z]), "kci")(0, 1, list(range(2, 2 + z.shape[1])))
