"""R's bnlearn, through ``Rscript`` on the PATH. conda-forge has it as ``r-bnlearn``."""

from __future__ import annotations

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from . import _measure
from ._measure import Run, varying, widened


def run(table: pd.DataFrame, algorithm: str = "mmhc", cores: int = 1) -> Run:
    """Fit ``"mmhc"``, ``"pc"`` or ``"tabu"`` to a categorical table.

    R's start and the table's transfer are not timed. Memory is the rise in R's heap.
    """
    part = varying(table)
    settings = (
        cores,
        _measure.WARM_UP_ROWS,
        _measure.WARM_UP_COLUMNS,
        _measure.QUICK_SECONDS,
        _measure.N_REPEATS,
    )
    with tempfile.TemporaryDirectory() as folder:
        part.to_csv(Path(folder) / "table.csv", index=False)
        script = Path(__file__).with_suffix(".R")
        command = ["Rscript", script, folder, algorithm, *map(str, settings)]
        figures = subprocess.check_output(command, text=True).split()
        graph = np.loadtxt(Path(folder) / "graph.txt").astype(bool)
    return widened(Run(graph, *map(float, figures)), part, table)
