"""Columns that carry nothing of their own: copies, and exact linear combinations."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import pandas as pd

from ._table import MISSING, Table

# The share of a column's variance that others may leave unexplained and still determine it.
_EXACT = 1e-10


def find_copies(table: Table) -> list[list[int]]:
    """Return the groups of columns that are equal but for their labels, or their units."""
    head = table.codes[:, :2048]
    # Copies change value between the same rows, which few other columns do.
    changes = np.packbits(head[:, 1:] == head[:, :-1], axis=1)
    suspects = defaultdict(list)
    for j in np.flatnonzero(table.n_levels > 1).tolist():
        suspects[table.n_levels[j], changes[j].tobytes()].append(j)
    groups = defaultdict(list)
    for j in (j for group in suspects.values() if len(group) > 1 for j in group):
        codes = pd.factorize(table.codes[j])[0].astype(np.int16)
        groups[np.where(table.codes[j] == MISSING, MISSING, codes).tobytes()].append(j)
    return [group for group in groups.values() if len(group) > 1] + _rescaled_copies(table)


def _standardise(values: np.ndarray) -> np.ndarray:
    """Centre and scale to length 1, with zeros in the gaps."""
    centred = np.nan_to_num(values - np.nanmean(values))
    centred /= np.abs(centred).max() or 1.0
    return centred / (np.linalg.norm(centred) or 1.0)


def _rescaled_copies(table: Table) -> list[list[int]]:
    if not table.values or table.n_rows < 3:
        return []
    # Copies have the same projection on any direction, so they sort next to each other.
    probe = np.cos(np.arange(table.n_rows) ** 2.0)
    projection = {j: abs(_standardise(values) @ probe) for j, values in table.values.items()}
    groups: list[list[int]] = []
    for j in sorted(projection, key=projection.__getitem__):
        for group in reversed(groups):
            if projection[j] - projection[group[-1]] > 1e-4:
                groups.append([j])
                break
            r = _standardise(table.values[j]) @ _standardise(table.values[group[0]])
            if 1 - r * r < _EXACT and (table.codes[j] == table.codes[group[0]]).all():
                group.append(j)
                break
        else:
            groups.append([j])
    return [sorted(group) for group in groups if len(group) > 1]


def find_collinear(table: Table, columns: list[int]) -> list[int]:
    """Return those of these continuous columns that take part in an exact linear relation."""
    if len(columns) < 3:
        return []
    rows = np.flatnonzero((table.codes[columns] != MISSING).all(axis=0))
    if len(rows) <= len(columns) + 1:  # With so few rows, any columns are collinear.
        return []
    data = np.array([_standardise(table.values[j][rows]) for j in columns])
    varies = data.any(axis=1)
    variances, directions = np.linalg.eigh(data @ data.T)
    involved = (np.abs(directions[:, variances < _EXACT]) > 1e-4).any(axis=1) & varies
    return [columns[i] for i in np.flatnonzero(involved)]
