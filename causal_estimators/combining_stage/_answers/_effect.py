"""Causal effects by adjustment, as a frame that says what each figure rests on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..._dependence._linear import complete_rows
from ..._table import MISSING, Schema, Table, listed, warn
from ._adjustment import Adjustment
from ._contrasts import Estimate, by_regression, by_strata

_MAX_UNMATCHED_SHARE = 0.05
# What the columns that are not needed must leave: a share of the rows, and rows for each term.
_MIN_ROW_SHARE, _MIN_ROWS_PER_TERM = 2 / 3, 5
_COLUMNS = [
    *("adjustment", "cause_level", "reference", "outcome_level"),
    *("effect", "lower", "upper", "note"),
]

_NOTES = {
    "adjusted": "",
    "given": "The adjustment is the one given; the graph was not consulted.",
    "no path": "The graph has no directed path from {cause} to {outcome}, so it expects zero.",
    "parent": "Zero is not an estimate: it rests on the one arrow {outcome} -> {cause}. {why}",
    "possible parent": "Zero is not an estimate: this row takes the undirected edge to be "
    "{outcome} -> {cause}, and the data do not say that it is.",
    "identified": "The graph identifies the effect by adjustment, even with hidden causes.",
    "no possible path": "Zero is not an estimate: the graph allows no directed path from {cause} "
    "to {outcome}. {why}",
    "open": "Not identified: the edge between {cause} and {via} has a circle at {cause}, so "
    "{cause} may or may not be a cause of {via}.",
    "invisible": "Not identified: {cause} is a cause of {via}, but nothing in the graph rules out "
    "a hidden common cause of the two as well.",
    "back door": "Not identified: no set of columns blocks every path from {cause} to {outcome} "
    "that is not causal.",
}
# The verdicts that need no rows.
_FIGURES = {
    **dict.fromkeys(("parent", "possible parent", "no possible path"), 0.0),
    **dict.fromkeys(("open", "invisible", "back door"), np.nan),
}
_PREMISES = {
    "pdag": "The graph is right, and no common cause is missing from the table.",
    "pag": "The graph is right, and the rows were not selected by their values.",
    "given": "The adjustment holds every common cause, and nothing that the cause affects.",
}
_ASSUMPTIONS = (
    "Cells are missing completely at random. Every level of the cause occurs in every stratum of "
    "the adjustment. Where the cause or an adjusting column is continuous, the outcome's mean is "
    "a sum of lines or curves. The intervals do not allow for the graph having been learnt from "
    "the same rows."
)


def read_adjustment(adjust_for: Any, table: Table, schema: Schema, *pair: int) -> Adjustment:
    """Check the set that a user names."""
    if isinstance(adjust_for, str) or not np.iterable(adjust_for):
        raise ValueError(f"adjust_for must be a list of column names, got {adjust_for!r}.")
    columns = sorted({schema.index(name) for name in adjust_for})
    if own := [schema.names[j] for j in pair if j in columns]:
        raise ValueError(f"adjust_for may not hold the cause or the outcome: {listed(own)}.")
    _refuse_left_out(table, schema, columns)
    return Adjustment("given", tuple(columns))


def _refuse_left_out(table: Table, schema: Schema, columns: Sequence[int]) -> None:
    for column in columns:
        if table.n_levels[column] == 1:
            raise ValueError(f"Column '{schema.names[column]}' is constant or was left out.")


class Effect:
    """The effect of one column on another, under any adjustment."""

    def __init__(self, table: Table, schema: Schema, cause: int, outcome: int):
        _refuse_left_out(table, schema, (cause, outcome))
        self.table, self.names, self.cause, self.outcome = table, schema.names, cause, outcome
        self.cause_codes, self.cause_labels = _levels(schema, cause)
        codes, labels = _levels(schema, outcome)
        # Two categories say the same thing twice, so the later one stands for both.
        shown = slice(1, None) if len(labels) == 2 else slice(None)
        self.outcome_codes, self.outcome_labels = codes[shown], labels[shown]

    def frame(
        self, adjustments: list[Adjustment], level: float, premise: str, why: str
    ) -> pd.DataFrame:
        """Return a row for each adjustment, and within it for each contrast of categories.

        ``why`` gives the grounds for the edge between the two, on which a zero may rest.
        """
        reference, contrasts = self.cause_labels[0], self.cause_labels[1:] or [None]
        rows = []
        for adjustment in adjustments:
            notes, columns = [self._note(adjustment, why)], list(adjustment.needed)
            if adjustment.verdict in _FIGURES:
                shape = len(contrasts), len(self.outcome_labels)
                effect, margin = np.full(shape, _FIGURES[adjustment.verdict]), np.zeros(shape)
            else:
                columns = self._affordable(adjustment, notes)
                effect, error, dof, _ = self._estimate(adjustment.needed, columns, notes)
                margin = error * stats.t.ppf(0.5 + level / 2, max(dof, 1e-9))
            named, note = tuple(self.names[j] for j in columns), " ".join(notes).strip()
            for (i, j), value in np.ndenumerate(effect):
                figures = value, value - margin[i, j], value + margin[i, j]
                rows.append(
                    (named, contrasts[i], reference, self.outcome_labels[j], *figures, note)
                )
        frame = pd.DataFrame(rows, columns=_COLUMNS)
        if self.outcome not in self.table.values and self.cause not in self.table.values:
            frame[["effect", "lower", "upper"]] = frame[["effect", "lower", "upper"]].clip(-1, 1)
        frame.attrs["assumptions"] = f"{_PREMISES[premise]} {_ASSUMPTIONS}"
        return frame

    def _note(self, adjustment: Adjustment, why: str) -> str:
        nodes = {"cause": self.cause, "outcome": self.outcome, "via": adjustment.via}
        quoted = {role: f"'{self.names[j]}'" for role, j in nodes.items() if j is not None}
        return _NOTES[adjustment.verdict].format(**quoted, why=why)

    def _listed(self, columns: Sequence[int]) -> str:
        return listed(self.names[j] for j in columns) or "nothing"

    def _affordable(self, adjustment: Adjustment, notes: list[str]) -> list[int]:
        """Return the needed columns, and those of the others that leave enough rows."""
        table, columns = self.table, list(adjustment.needed)
        present, n_terms = table.codes != MISSING, np.maximum(table.n_levels - 1, 1)
        rows = complete_rows(table, [self.cause, self.outcome, *columns])
        floor, left_out = _MIN_ROW_SHARE * (table.weights @ rows), []
        fullest_first = {j: (-table.weights @ present[j], self.names[j]) for j in adjustment.extra}
        for j in sorted(fullest_first, key=fullest_first.__getitem__):
            width = n_terms[[self.cause, j, *columns]].sum()
            if table.weights @ (rows & present[j]) >= max(floor, _MIN_ROWS_PER_TERM * width):
                rows &= present[j]
                columns.append(j)
            else:
                left_out.append(j)
        if left_out:
            notes.append(f"Too few rows would be left to adjust for {self._listed(left_out)} too.")
        return sorted(columns)

    def _estimate(self, needed: Sequence[int], columns: list[int], notes: list[str]) -> Estimate:
        """Compare within the strata of the needed columns if they are full enough; or regress."""
        data = self._data([*needed, *(j for j in columns if j not in needed)])
        if self.table.values.keys() & {self.cause, *needed}:
            estimate, unmatched = by_regression(*data), 0.0
        else:
            estimate = by_strata(*data, len(needed))
            unmatched = estimate.unmatched
            labels = [
                j for j in needed if j not in self.table.scores or self.table.n_levels[j] == 2
            ]
            if unmatched > _MAX_UNMATCHED_SHARE and (len(needed) > 1 or len(labels) < len(needed)):
                estimate = by_regression(*data)
                # Rows need not match exactly in an ordered column, any more than in a number.
                unmatched = by_strata(*self._data(labels), len(labels)).unmatched
                notes.append("The strata are thin, so the columns' effects are taken to add up.")
        unmatched = max(unmatched, estimate.unmatched)
        if unmatched > _MAX_UNMATCHED_SHARE:
            notes.append(
                f"The effect of '{self.names[self.cause]}' is poorly identified given "
                f"{self._listed(columns)}: {unmatched:.0%} of the rows have no counterpart at "
                "another value of the cause."
            )
            warn(notes[-1])
        return estimate

    def _data(self, columns: Sequence[int]) -> tuple[Table, np.ndarray, np.ndarray]:
        data = self.table.take_columns([self.cause, self.outcome, *columns])
        data = data.take_rows(np.flatnonzero(complete_rows(data, range(data.n_columns))))
        if 1 in data.values:
            return data, data.values[1][:, None], self.cause_codes
        return data, (data.codes[1][:, None] == self.outcome_codes).astype(float), self.cause_codes


def _levels(schema: Schema, column: int) -> tuple[np.ndarray, list]:
    """Return the codes and labels in their order; one blank for a continuous column."""
    labels = schema.labels[column]
    if labels is None:
        return np.zeros(1, dtype=np.intp), [None]
    codes = schema.order(column)
    return codes, labels[codes].tolist()
