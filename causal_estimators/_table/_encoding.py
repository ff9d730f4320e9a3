"""Decide what each column is, and encode it: in ``fit``, and the same way afterwards."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from .._runtime import in_threads, jit
from ._messages import listed, warn
from ._reading import (
    MAX_LEVELS,
    Cells,
    as_table,
    read_cells,
    read_target,
    read_weights,
    split_columns,
)
from ._suspects import (
    MAX_WHOLE_LEVELS,
    check_separator,
    far_values,
    is_identifier,
    warn_about_alignment,
    warn_about_header,
    warn_about_text,
    warn_about_weights,
)
from ._table import MISSING, Schema, Table, level_order

_MIN_PARALLEL_CELLS = 20_000_000


class _Column(NamedTuple):
    """``found`` has the column's distinct values, or enough of them to judge it by."""

    found: np.ndarray
    labels: np.ndarray | None
    values: np.ndarray | None = None
    is_identifier: bool = False
    far: Sequence[float] = ()
    scores: np.ndarray | None = None


def learn_table(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    sample_weight: Any,
    categorical_features: Any,
    *,
    y_is_class: bool,
    n_jobs: int | None,
) -> tuple[Schema, Table]:
    """Encode training data. Rows without weight or without any value are dropped."""
    X = as_table(X)
    validate_data(estimator, X, skip_check_array=True)
    n_rows, n_features = X.shape
    names = [str(name) for name in getattr(estimator, "feature_names_in_", [])]
    names = names or [f"x{j}" for j in range(n_features)]
    wanted = _wanted_kinds(categorical_features, names)
    weights = read_weights(sample_weight, n_rows)
    if sample_weight is not None:
        warn_about_weights(weights)
        warn_about_alignment(X, sample_weight, "sample_weight")
    columns = split_columns(X)
    if n_features == 1:
        check_separator(names[0], read_cells(names[0], columns[0]).distinct)
    if y is not None:
        target, cells = read_target(y, n_rows)
        if target in names:
            raise ValueError(
                f"The target is named '{target}', and so is a column of X. "
                "Drop that column if it is the target, or rename one of the two."
            )
        warn_about_alignment(X, y, "y")
        if y_is_class:
            _check_classes(read_cells(target, cells))
        names, columns = [*names, target], [*columns, cells]
        wanted.append(True if y_is_class else None)
    if not weights.all():
        rows = np.flatnonzero(weights)
        columns, weights = [column[rows] for column in columns], weights[rows]

    labels, table = learn_columns(names, columns, weights, wanted, n_features, n_jobs)
    if sample_weight is None:  # A weighted row may well be the only one of its kind.
        warn_about_header(names[:n_features], labels[:n_features], table.codes[:n_features])
    table = table.without_empty_rows()
    if table.n_rows == 0:
        raise ValueError("X has no rows with a usable value: every column is empty or left out.")
    return Schema(tuple(names), labels, y is not None, table.scores), table


def learn_columns(
    names: Sequence[str],
    columns: Sequence[Any],
    weights: np.ndarray,
    wanted: Sequence[bool | None],
    n_optional: int = 0,
    n_jobs: int | None = 1,
) -> tuple[list[np.ndarray | None], Table]:
    """Return each column's labels and the encoded table.

    ``wanted[j]`` says whether column j is to be categorical; None decides by its values. The
    first ``n_optional`` columns are left out if they are identifiers.
    """
    codes = np.empty((len(names), len(weights)), dtype=np.int16)
    frequencies = weights if (weights != 1).any() else None

    def learn(j: int) -> _Column:
        cells = read_cells(names[j], columns[j])
        return _learn_column(cells, frequencies, wanted[j], j < n_optional, codes[j])

    learnt = in_threads(learn, len(names), n_jobs if codes.size > _MIN_PARALLEL_CELLS else 1)
    for name, column in zip(names, learnt, strict=True):
        if column.found.dtype == object:
            warn_about_text(name, column.found)
        if column.far:
            warn(
                f"Column '{name}' has values far outside its others: {listed(column.far)}. "
                "If they stand for missing cells, replace them by NaN."
            )
    identifiers = [name for name, c in zip(names, learnt, strict=True) if c.is_identifier]
    constant = [name for name, c in zip(names, learnt, strict=True) if len(c.found) <= 1]
    if identifiers:
        warn(
            f"Left out as identifiers or free text, since their values hardly repeat or are too "
            f"many: {listed(identifiers, 50)}. Group the values of any that matters."
        )
    if constant and n_optional:
        warn(f"Constant or empty columns, which depend on nothing: {listed(constant, 50)}.")
    labels = [column.labels for column in learnt]
    values = {j: column.values for j, column in enumerate(learnt) if column.values is not None}
    scores = {j: column.scores for j, column in enumerate(learnt) if column.scores is not None}
    return labels, Table(codes, _count_levels(labels), values, weights, scores)


def _learn_column(
    cells: Cells, weights: np.ndarray | None, wanted: bool | None, optional: bool, codes: np.ndarray
) -> _Column:
    """Decide what one column is, and write its ``codes``."""
    size = len(cells.distinct) + 1
    if weights is None:
        counts = _count(cells.index, size)[1:]
        n_present = counts.sum()
    else:
        counts = np.bincount(cells.index, weights, size)[1:]
        # A light row is still a row, and a heavy one is as many as its weight.
        n_present = np.maximum(weights, 1)[cells.index > 0].sum()
    used = counts.nonzero()[0]
    found = cells.distinct[used]
    categorical = _is_categorical(cells, len(used), n_present, wanted)
    if optional and is_identifier(found, n_present, categorical):
        codes[:] = MISSING
        return _Column(found[: 2 * MAX_LEVELS].copy(), found[:0].copy(), is_identifier=True)
    if not categorical:
        codes[:] = np.where(cells.index == 0, MISSING, 0)
        return _Column(found[:2].copy(), None, cells.as_floats(), far=far_values(found))
    _check_levels(cells.name, len(used))
    scores = cells.ranks
    if wanted is None and found.dtype.kind in "iu" and not cells.declared_categorical:
        scores = cells.distinct.astype(np.float64)
    by_label = used[level_order(found, None if scores is None else scores[used])]
    by_frequency = by_label[(-counts[by_label]).argsort(kind="stable")]
    lookup = np.full(size, MISSING, dtype=np.int16)
    lookup[by_frequency + 1] = np.arange(len(used))
    _recode(cells.index, lookup, codes)
    scores = scores[by_frequency] if scores is not None and len(used) else None
    return _Column(found, cells.distinct[by_frequency], scores=scores)


@jit
def _count(index: np.ndarray, size: int) -> np.ndarray:
    """Do what ``numpy.bincount`` does, in four lanes so that runs of one value do not stall."""
    lanes = np.zeros((4, size), dtype=np.int64)
    for row in range(len(index)):
        lanes[row & 3, np.uint64(index[row])] += 1
    for lane in range(1, 4):
        for value in range(size):
            lanes[0, value] += lanes[lane, value]
    return lanes[0]


@jit
def _recode(index: np.ndarray, lookup: np.ndarray, codes: np.ndarray) -> None:
    for row in range(len(index)):
        codes[row] = lookup[np.uint64(index[row])]


def encode_table(
    estimator: BaseEstimator, schema: Schema, X: Any, y: Any, sample_weight: Any
) -> Table:
    """Encode new rows by a schema. Every row is kept; without y, the target is missing."""
    X = check_columns(estimator, X)
    n_rows = X.shape[0]
    columns = split_columns(X)
    if schema.has_target:
        columns.append(np.full(n_rows, np.nan) if y is None else read_target(y, n_rows)[1])
    codes = np.empty((len(columns), n_rows), dtype=np.int16)
    values = {}
    for j, labels in enumerate(schema.labels):
        cells = read_cells(schema.names[j], columns[j])
        if labels is not None:
            codes[j] = _look_up(cells, labels)
        elif cells.is_numeric:
            values[j] = cells.as_floats()
            codes[j] = np.where(cells.index == 0, MISSING, 0)
        else:
            text = [v for v in cells.distinct if not isinstance(v, int | float)]
            raise ValueError(
                f"Column '{cells.name}' held numbers in fit, but now has text: {listed(text, 3)}."
            )
    weights = read_weights(sample_weight, n_rows)
    return Table(codes, _count_levels(schema.labels), values, weights, schema.scores)


def check_columns(estimator: BaseEstimator, X: Any) -> Any:
    """Return X as a table, if it has the columns that ``fit`` saw."""
    X = as_table(X)
    # scikit-learn's own message does not say which columns moved.
    before, now = list(getattr(estimator, "feature_names_in_", [])), list(getattr(X, "columns", []))
    if before != now and len(before) == len(now) and set(before) == set(now):
        moved = [name for name, old in zip(now, before, strict=True) if name != old]
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            f"Out of place: {listed(moved)}."
        )
    return validate_data(estimator, X, reset=False, skip_check_array=True)


def _look_up(cells: Cells, labels: np.ndarray) -> np.ndarray:
    code_of = {label: code for code, label in enumerate(labels.tolist())}
    lookup = np.array([MISSING] + [code_of.get(v, MISSING) for v in cells.distinct.tolist()])
    used = np.bincount(cells.index, minlength=len(lookup)) > 0
    unseen = cells.distinct[(used & (lookup == MISSING))[1:]]
    if len(unseen) and len(labels):
        warn(
            f"Column '{cells.name}' has categories unseen in fit, which count as missing: "
            f"{listed(unseen)}."
        )
    return lookup[cells.index]


def _count_levels(labels: Iterable[np.ndarray | None]) -> np.ndarray:
    return np.array([0 if each is None else max(len(each), 1) for each in labels], dtype=np.int64)


def _is_categorical(cells: Cells, n_distinct: int, n_present: float, wanted: bool | None) -> bool:
    if not cells.is_numeric or n_distinct <= 1:
        return True
    if wanted is not None:
        return wanted
    few = n_distinct <= min(MAX_WHOLE_LEVELS, max(10, n_present / 5))
    return cells.declared_categorical or (few and cells.distinct.dtype.kind != "f")


def _check_levels(name: str, n_levels: int) -> None:
    if n_levels > MAX_LEVELS:
        raise ValueError(
            f"Column '{name}' has {n_levels:,} categories; the limit is {MAX_LEVELS:,}. "
            "Group the rare ones, or treat the column as continuous."
        )


def _check_classes(cells: Cells) -> None:
    if cells.distinct.dtype.kind == "f" and not cells.declared_categorical:
        raise ValueError(
            f"Unknown label type: the target '{cells.name}' is continuous, but classes are "
            "needed. Bin it, or set supervised=False."
        )
    if not len(cells.distinct):
        raise ValueError(f"The target '{cells.name}' has no classes: y contains only NaN.")


def _wanted_kinds(categorical_features: Any, names: list[str]) -> list[bool | None]:
    """Turn ``categorical_features`` into one choice for each column."""
    if isinstance(categorical_features, str) and categorical_features in ("auto", "all"):
        return [True if categorical_features == "all" else None] * len(names)
    if isinstance(categorical_features, str) or not isinstance(categorical_features, Iterable):
        raise ValueError(
            "categorical_features must be 'auto', 'all', a list of names or indices, or a mask; "
            f"got {categorical_features!r}."
        )
    items = list(categorical_features)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(names):
            raise ValueError(
                f"categorical_features is a mask of {len(items)} for {len(names)} columns."
            )
        return [bool(item) for item in items]
    position: dict[Any, int] = {key: j for j, name in enumerate(names) for key in (name, j)}
    if unknown := [item for item in items if item not in position]:
        raise ValueError(f"categorical_features names no column of X: {listed(unknown)}.")
    chosen = {position[item] for item in items}
    return [j in chosen for j in range(len(names))]
