"""PCMCI+ (Runge), from the ``tigramite`` package, with partial correlations."""

from __future__ import annotations

import numpy as np
import pandas as pd


def links(table: pd.DataFrame, lags: int, level: float = 0.01) -> np.ndarray:
    """Return ``[lag, i, j]``: whether i, so many steps ago, may point at j."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    search = PCMCI(DataFrame(table.to_numpy()), ParCorr())
    graph = search.run_pcmciplus(tau_max=lags, pc_alpha=level)["graph"]
    return np.isin(graph, ["-->", "o-o", "x-x"]).transpose(2, 0, 1)
