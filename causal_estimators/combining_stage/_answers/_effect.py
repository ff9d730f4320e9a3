"""Causal effects by adjustment for each parent set that the class allows (IDA)."""

from __future__ import annotations

from itertools import islice

import numpy as np
import pandas as pd
from scipy import stats

from ..._dependence._linear import complete_rows, regress
from ..._table import Schema, Table, listed, warn
from ..._table._table import label_order
from ...graph._marks import Marks

_MAX_ADJUSTMENTS = 1024
_MAX_DESIGN_CELLS = 200_000_000
_MAX_UNMATCHED_SHARE = 0.05
_COLUMNS = ["adjustment", "cause_level", "reference", "outcome_level", "effect", "lower", "upper"]
# Effects, standard errors, degrees of freedom, and the share of rows without a counterpart.
_Estimate = tuple[np.ndarray, np.ndarray, float, float]

ASSUMPTIONS = (
    "The graph is right, and no common cause is missing from the table. Cells are missing "
    "completely at random. Every level of the cause occurs in every stratum of the adjustment. "
    "Where the cause or an adjusting column is continuous, the outcome's mean is linear. "
    "The intervals do not allow for the graph having been learnt from the same rows."
)


def parent_sets(marks: Marks, node: int) -> list[list[int]]:
    """Return the node's possible parent sets: those that add no v-structure and no cycle."""
    import networkx as nx

    parents = marks.parents[node]
    open_ends = [
        other
        for other in sorted(marks.lines[node])
        if parents <= marks.adjacent[other] and not marks.reaches(node, other)
    ]
    near = nx.Graph({a: marks.adjacent[a].intersection(open_ends) for a in open_ends})
    cliques: list[list[int]] = [[], *islice(nx.enumerate_all_cliques(near), _MAX_ADJUSTMENTS)]
    if len(cliques) > _MAX_ADJUSTMENTS:
        raise ValueError(
            f"The class allows more than {_MAX_ADJUSTMENTS:,} parent sets for this cause. "
            "Orient some of its edges with tiers or required_edges."
        )
    # A neighbour that becomes a child may not lead back to a parent; knowledge can arrange that.
    sets = [parents.union(clique) for clique in cliques]
    acyclic = [
        chosen
        for chosen in sets
        if not any(marks.reaches(child, p) for child in marks.lines[node] - chosen for p in chosen)
    ]
    return [sorted(chosen) for chosen in acyclic or sets]


def effects(
    table: Table, schema: Schema, marks: Marks, cause: int, outcome: int, level: float
) -> pd.DataFrame:
    """Return a row for each adjustment, and within it for each contrast of categories."""
    for column in (cause, outcome):
        if table.n_levels[column] == 1:
            raise ValueError(f"Column '{schema.names[column]}' is constant or was left out.")
    cause_codes, cause_labels = _levels(schema, cause)
    outcome_codes, outcome_labels = _levels(schema, outcome)
    # Two categories say the same thing twice, so the later one stands for both.
    shown = slice(1, None) if len(outcome_labels) == 2 else slice(None)
    outcome_codes, outcome_labels = outcome_codes[shown], outcome_labels[shown]
    contrasts = cause_labels[1:] or [None]
    rows = []
    for parents in parent_sets(marks, cause):
        estimate, margin = np.zeros((2, len(contrasts), len(outcome_labels)))
        if outcome not in parents:  # A cause has no effect on its own parent.
            data = table.take_columns([cause, outcome, *parents])
            data = data.take_rows(np.flatnonzero(complete_rows(data, range(data.n_columns))))
            y = (
                data.values[1][:, None]
                if 1 in data.values
                else data.codes[1][:, None] == outcome_codes
            )
            method = _regress if set(data.values) - {1} else _standardise
            estimate, error, dof, unmatched = method(data, y.astype(float), cause_codes)
            margin = error * stats.t.ppf(0.5 + level / 2, max(dof, 1e-9))
            if unmatched > _MAX_UNMATCHED_SHARE:
                warn(
                    f"The effect of '{schema.names[cause]}' is poorly identified given "
                    f"{listed(schema.names[p] for p in parents) or 'nothing'}: {unmatched:.0%} of "
                    "the rows have no counterpart at another value of the cause."
                )
        adjustment = tuple(schema.names[p] for p in parents)
        for (i, j), value in np.ndenumerate(estimate):
            labels = (contrasts[i], cause_labels[0], outcome_labels[j])
            rows.append((adjustment, *labels, value, value - margin[i, j], value + margin[i, j]))
    frame = pd.DataFrame(rows, columns=_COLUMNS)
    if outcome not in table.values and cause not in table.values:
        frame[["lower", "upper"]] = frame[["lower", "upper"]].clip(-1, 1)
    frame.attrs["assumptions"] = ASSUMPTIONS
    return frame


def _levels(schema: Schema, column: int) -> tuple[np.ndarray, list]:
    """Return the codes and labels in sorted order; one blank for a continuous column."""
    labels = schema.labels[column]
    if labels is None:
        return np.zeros(1, dtype=np.intp), [None]
    codes = label_order(labels)
    return codes, labels[codes].tolist()


def _unidentified(n_contrasts: int, n_outcomes: int) -> _Estimate:
    unknown = np.full((n_contrasts, n_outcomes), np.nan)
    return unknown, unknown, 0.0, 1.0


def _standardise(data: Table, y: np.ndarray, levels: np.ndarray) -> _Estimate:
    """Average the outcome's differences within strata (the back-door formula).

    A stratum that lacks a level widens the interval by all that it could hide.
    """
    n, weights = data.weights.sum(), data.weights
    if not n:
        return _unidentified(len(levels) - 1, y.shape[1])
    stratum = np.unique(data.codes[2:].T, axis=0, return_inverse=True)[1].ravel()
    share = np.bincount(stratum, weights) / n
    overall = np.average(y, axis=0, weights=weights)
    spread = np.average((y - overall) ** 2, axis=0, weights=weights)
    if 1 not in data.values:
        spread = np.full_like(spread, 0.25)

    def summarise(level: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        mass = weights * (data.codes[0] == level)
        size = np.bincount(stratum, mass)[:, None]

        def sums(values: np.ndarray) -> np.ndarray:
            return np.column_stack([np.bincount(stratum, mass * column) for column in values.T])

        mean = sums(y) / np.where(size > 0, size, 1)
        # One row's worth of the overall spread keeps a small, pure cell from looking exact.
        variance = (sums((y - mean[stratum]) ** 2) + spread) / np.where(size > 0, size, 1) ** 2
        return size[:, 0] > 0, mean, variance

    base_seen, base_mean, base_variance = summarise(levels[0])
    estimates, errors, unmatched = [], [], 0.0
    for level in levels[1:]:
        seen, mean, variance = summarise(level)
        matched = share * (seen & base_seen)
        left_out = 1 - matched.sum()
        matched = matched / matched.sum() if matched.any() else np.full_like(matched, np.nan)
        estimate = matched @ (mean - base_mean)
        within = matched**2 @ (variance + base_variance)
        between = matched @ (mean - base_mean - estimate) ** 2 / n
        estimates.append(estimate)
        errors.append(np.sqrt(within + between + 2 * left_out**2 * spread))
        unmatched = max(unmatched, left_out)
    return np.array(estimates), np.array(errors), n - len(levels), unmatched


def _regress(data: Table, y: np.ndarray, levels: np.ndarray) -> _Estimate:
    """Regress the outcome on the cause and the adjustment, with White's standard errors."""
    if data.n_rows * np.maximum(data.n_levels, 1).sum() > _MAX_DESIGN_CELLS:
        raise ValueError(f"This regression would need more than {_MAX_DESIGN_CELLS:,} cells.")

    def block(j: int, codes: np.ndarray) -> np.ndarray:
        if j in data.values:
            return data.values[j][:, None]
        return (data.codes[j][:, None] == codes[1:]).astype(float)

    root, n = np.sqrt(data.weights)[:, None], data.weights.sum()

    def centred(values: np.ndarray) -> np.ndarray:
        return (values - data.weights @ values / (n or 1)) * root

    cause, y = centred(block(0, levels)), centred(y)
    blocks = [block(j, np.arange(data.n_levels[j])) for j in range(2, data.n_columns)]
    others = centred(np.hstack([cause[:, :0], *blocks]))
    others /= np.abs(others).max(axis=0, initial=1e-300)
    # Frisch and Waugh: take the adjustment out of both sides.
    both = np.hstack([cause, y])
    whole = np.hstack([others, both])
    solution, rank = regress(whole.T @ whole, others.shape[1])
    x, y = np.hsplit(both - others @ solution, [cause.shape[1]])
    dof = n - rank - x.shape[1] - 1
    scale = np.linalg.norm(cause, axis=0).clip(min=1e-300)
    if dof <= 0 or np.linalg.matrix_rank(x / scale, tol=1e-7) < x.shape[1]:
        return _unidentified(x.shape[1], y.shape[1])
    influence = np.linalg.pinv(x)
    estimate = influence @ y
    variance = influence**2 @ ((y - x @ estimate) / root) ** 2 * n / dof
    return estimate, np.sqrt(variance), dof, 0.0
