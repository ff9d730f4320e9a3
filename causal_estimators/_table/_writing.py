"""Give results back in the kind of table that the user gave, leaving theirs untouched."""

from __future__ import annotations

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from ._reading import as_table


def select_columns(X: Any, mask: np.ndarray, names: np.ndarray) -> Any:
    """Return some columns: of a frame as a frame, of anything else as an array.

    A pandas frame's labels may be numbers, so its chosen columns are given ``names``.
    """
    table, columns = as_table(X), np.flatnonzero(mask)
    if isinstance(table, pd.DataFrame):
        chosen = table.take(columns, axis=1)
        return chosen if list(chosen) == list(names) else chosen.set_axis(names, axis=1)
    if not isinstance(table, np.ndarray):
        return nw.from_native(table, eager_only=True)[:, columns.tolist()].to_native()
    chosen = table[:, columns]
    if isinstance(X, list | tuple) and all(isinstance(v, int | float) for v in chosen.flat):
        return np.array(chosen.tolist())
    return chosen


def fill_cells(X: Any, fills: dict[int, tuple[np.ndarray, np.ndarray]]) -> Any:
    """Return a copy of X with ``fills[column] = (row positions, values)`` written in."""
    table = as_table(X)
    if isinstance(table, np.ndarray):
        filled = table.astype(object) if table.dtype.kind in "US" else table.copy()
        for j, (rows, values) in fills.items():
            filled[rows, j] = values
        return filled.tolist() if isinstance(X, list | tuple) else filled
    if isinstance(table, pd.DataFrame):
        frame = table.copy()
        for j, (rows, values) in fills.items():
            frame.isetitem(j, _fill_pandas(frame.iloc[:, j], rows, values))
        return frame
    other = nw.from_native(table, eager_only=True)
    for j, (rows, values) in fills.items():
        cells = np.array(other[:, j].to_list(), dtype=object)
        cells[rows] = values.tolist()
        # A column of nulls alone has no type to keep.
        dtype = None if other[:, j].null_count() == len(cells) else other[:, j].dtype
        if dtype is not None and dtype.is_integer() and values.dtype.kind == "f":
            dtype = nw.Float64()
        column = nw.new_series(
            other.columns[j], cells.tolist(), dtype, backend=other.implementation
        )
        other = other.with_columns(column)
    return other.to_native()


def _fill_pandas(column: pd.Series, rows: np.ndarray, values: np.ndarray) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        if column.cat.ordered and column.cat.categories.dtype.kind + values.dtype.kind == "if":
            return _fill_pandas(column.astype(float), rows, values)  # Means are no levels.
        column = column.cat.add_categories(pd.Index(values).difference(column.cat.categories))
    column = column.copy()
    try:
        column.iloc[rows] = values
    except TypeError:  # Labels for a column that was all NaN, or a fraction among integers.
        column = column.astype(object)
        column.iloc[rows] = values
        column = column.infer_objects()
    return column
