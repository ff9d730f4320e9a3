"""Guess the missing cells of rows from their other cells."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ..._table import Placed, Schema
from .._model._leaves import holds_numbers
from ._model import Model

STRATEGIES = ("auto", "most_frequent", "mean")


def choose_guess(strategy: str, schema: Schema, column: int, is_declared: bool) -> str:
    """Return what a column's gaps get: its "mean", "rounded mean", "median" or "mode"."""
    if schema.labels[column] is None:
        return "mean"
    if strategy == "most_frequent" or column not in schema.scores:
        return "mode"
    if strategy == "mean":
        return "mean" if holds_numbers(schema, column) else "mode"
    return "rounded mean" if holds_numbers(schema, column) and not is_declared else "median"


def guess_cells(
    model: Model,
    schema: Schema,
    placed: Placed,
    rows: Mapping[int, np.ndarray],
    guesses: Mapping[int, str],
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return the ``rows`` of each column with the user's values for them."""
    parents = {model.parents[j] for j in rows}
    posteriors = {h: placed.blend(p) for h, p in model.posteriors(placed.parts, parents).items()}
    return {
        j: (own, _guess(model, schema, j, guesses[j], posteriors[model.parents[j]][own]))
        for j, own in rows.items()
    }


def _guess(
    model: Model, schema: Schema, column: int, guess: str, posterior: np.ndarray
) -> np.ndarray:
    labels, scores, leaf = schema.labels[column], schema.scores.get(column), model.leaves[column]
    if guess.endswith("mean"):
        moments = model.moments(column, scores)
        assert moments is not None
        means = np.einsum("s,rs->r", moments[0], posterior)
        return means if labels is None or guess == "mean" else _rounded(means, labels)
    assert labels is not None
    order = schema.order(column) if guess == "median" else np.arange(len(labels))
    cells = schema.scores[column][order] if leaf.reads_numbers else order
    by_state = np.exp(leaf.log_density(model.tables[column], cells))
    chances = np.einsum("sk,rs->rk", by_state, posterior)
    if guess == "median":
        chances = chances.cumsum(axis=1) >= chances.sum(axis=1, keepdims=True) / 2
    return labels[order[chances.argmax(axis=1)]]


def _rounded(means: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Round to the column's own step, so that answers of 0, 50 or 100 stay such."""
    levels = sorted(labels.tolist())
    step = math.gcd(*(level - levels[0] for level in levels)) or 1
    n_steps = np.rint((means - levels[0]) / step).astype(np.int64)
    return (levels[0] + step * n_steps.astype(object)).astype(labels.dtype)
