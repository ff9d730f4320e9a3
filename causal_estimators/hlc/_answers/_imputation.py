"""Guess the missing cells of rows from their other cells."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ..._table import Placed, Schema, Table
from .._model._leaves import Leaf, Numeric, holds_numbers
from .._model._normals import Completion
from .._model._shared import SharedLeaf, gaussians
from ._model import Model, draw_cells

STRATEGIES = ("auto", "most_frequent", "mean", "sample")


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
    fills, tree = {}, model.tree()
    # In a shared leaf, the rounded mean stands in for the likeliest value.
    for shared in model.shared:
        if wanted := rows.keys() & set(shared.columns):
            completion = tree.complete(shared, placed.table)
            own = {j: rows[j] for j in wanted}
            for j, by_state in _means_given_row(model, shared, completion, own).items():
                means = np.einsum("sr,rs->r", by_state, posteriors[model.parents[j]][rows[j]])
                fills[j] = rows[j], _as_guess(means, guesses[j], schema.labels[j])
    for j in rows.keys() - fills.keys():
        fills[j] = (
            rows[j],
            _guess(model, schema, j, guesses[j], posteriors[model.parents[j]][rows[j]]),
        )
    return fills


def _means_given_row(
    model: Model, shared: SharedLeaf, completion: Completion, rows: Mapping[int, np.ndarray]
) -> dict[int, np.ndarray]:
    """Return the mean of some columns' gaps, given each state and the rest of their leaf."""
    found = {j: np.empty((len(completion.means), len(own))) for j, own in rows.items()}
    leaves = gaussians(model.leaves, shared.columns)
    for state, means in enumerate(completion.means):
        centres, variances = completion.distances(state) + means, completion.gap_variances(state)
        for j, own in rows.items():
            cells, leaf = (own, shared.columns.index(j), None), leaves[j]
            rest = leaf.moments_from_scale(centres[cells], np.sqrt(variances[cells]))[0]
            parts = leaf.parts(model.tables[j])[state]
            found[j][state] = parts[:-1] @ leaf.atoms + parts[-1] * rest
    return found


def _as_guess(means: np.ndarray, guess: str, labels: np.ndarray | None) -> np.ndarray:
    return means if labels is None or guess == "mean" else _rounded(means, labels)


def draw_gaps(
    model: Model,
    schema: Schema,
    table: Table,
    rows: Mapping[int, np.ndarray],
    rng: np.random.RandomState,
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """Return one joint draw for each row's gaps: first its latents, and then its cells."""
    batches = [beliefs.draw_states(rng) for beliefs in model.beliefs(table)]
    states = {h: np.concatenate([batch[h] for batch in batches]) for h in model.latents}
    tree, drawn = model.tree(), {}
    for j, own in rows.items():
        given, chances = states[model.parents[j]][own], rng.uniform(size=len(own))
        drawn[j] = draw_cells(model.leaves[j], model.tables[j], given, chances)
    for shared in model.shared:
        noise = rng.normal(size=(table.n_rows, len(shared.columns)))
        jointly = tree.complete(shared, table).draw(states[tree.parent(shared.columns[0])], noise)
        for (j, leaf), z in zip(
            gaussians(model.leaves, shared.columns).items(), jointly.T, strict=True
        ):
            if j in rows:
                drawn[j] = np.where(
                    np.isin(drawn[j], leaf.atoms), drawn[j], leaf.from_scale(z[rows[j]])
                )
    return {
        j: (own, as_values(drawn[j], model.leaves[j], schema.labels[j])) for j, own in rows.items()
    }


def as_values(cells: np.ndarray, leaf: Leaf, labels: np.ndarray | None) -> np.ndarray:
    """Turn drawn codes into the user's labels, and whole numbers into integers."""
    if labels is not None and not leaf.reads_numbers:
        return (labels if len(labels) else np.array([np.nan]))[cells]
    return cells.astype(np.int64) if isinstance(leaf, Numeric) and leaf.is_whole else cells


def _guess(
    model: Model, schema: Schema, column: int, guess: str, posterior: np.ndarray
) -> np.ndarray:
    labels, scores, leaf = schema.labels[column], schema.scores.get(column), model.leaves[column]
    if guess.endswith("mean"):
        moments = model.moments(column, scores)
        assert moments is not None
        means = np.einsum("s,rs->r", moments[0], posterior)
        return _as_guess(means, guess, labels)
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
