"""Whether weights count repeated rows, or say how many of a population each row stands for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ._messages import listed, warn
from ._reading import read_cells

_KINDS = "auto", "counts", "sampling"
# Most counts can be this high only if the rows have run through the combinations of their values.
_HEAVY = 20
_LEAST_FILL = 0.01


def are_sampling_weights(
    kind: Any, weights: np.ndarray, names: Sequence[str], columns: Sequence[Any]
) -> bool:
    """Apply ``weight_kind``, with a warning if whole weights cannot be counts."""
    if not isinstance(kind, str) or kind not in _KINDS:
        raise ValueError(f"weight_kind must be one of {listed(_KINDS)}, got {kind!r}.")
    if kind != "auto":
        return kind == "sampling"
    if not np.allclose(weights, weights.round(), 1e-12, 0):
        return True
    rows = np.flatnonzero(weights)
    if np.median(weights[rows]) < _HEAVY or _is_cross_table(names, columns, rows):
        return False
    warn(
        "sample_weight is read as sampling weights, of which only the ratios matter: they are "
        f"whole, and typically {np.median(weights[rows]):,.0f}, but the rows do not look like the "
        "cells of a table of counts. If they are, set weight_kind='counts'."
    )
    return True


def _is_cross_table(names: Sequence[str], columns: Sequence[Any], rows: np.ndarray) -> bool:
    """Say whether the rows list a fair share of all combinations, each as often as the others."""
    patterns, n_values = np.zeros(len(rows), dtype=np.intp), []
    for name, column in zip(names, columns, strict=True):
        index, distinct = pd.factorize(read_cells(name, column[rows]).index)
        patterns = pd.factorize(patterns * len(distinct) + index)[0]
        n_values.append(len(distinct))
    repeats = np.bincount(patterns)
    if np.sort([1, *n_values])[-2] > max(len(repeats) / 2, 10):  # Measurements that never repeat.
        return False
    is_full = np.log(n_values).sum() <= np.log(len(repeats) / _LEAST_FILL)
    return bool(is_full and repeats.min() == repeats.max())
