"""pyAgrum's MIIC."""

from __future__ import annotations

import numpy as np
import pandas as pd

from ..samplers import yardstick
from ._measure import Run, measure, varying, widened


def run(table: pd.DataFrame, cores: int = 1) -> Run:
    """Fit MIIC to a categorical table, and return the class of the DAG that it gives."""
    import pyagrum

    def fit(table: pd.DataFrame) -> np.ndarray:
        learner = pyagrum.BNLearner(table)
        learner.setNumberOfThreads(cores)
        dag = np.zeros((table.shape[1],) * 2, dtype=bool)
        for arc in learner.useMIIC().learnDAG().arcs():
            dag[arc] = True
        return dag

    part = varying(table)
    found = measure(fit, part, cores)
    return widened(found._replace(graph=yardstick.cpdag(found.graph)), part, table)
