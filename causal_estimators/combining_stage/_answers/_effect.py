"""Causal effects by adjustment, as a frame that says what each figure rests on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..._dependence._linear import complete_rows
from ..._table import MISSING, Schema, Table, listed, warn
from ._adjustment import Adjustment
from ._contrasts import Estimate, Strata, by_regression, by_strata, unidentified

_MAX_UNMATCHED_SHARE = 0.05
# The p-value below which a column is taken to go with the cause.
_RELATED = 0.01
# Columns matter if they move an estimate by this many standard errors, which chance hardly does.
_CLEAR_SHIFT = 3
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
# The verdicts that need no rows, and so have no interval.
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
    "a sum of lines or curves. The intervals do not allow for the graph having been learnt."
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
                effect = np.full(shape, _FIGURES[adjustment.verdict])
                margin = np.full(shape, np.nan)
            else:
                columns, (effect, error, dof, _) = self._adjust(adjustment, notes)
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

    def _adjust(self, adjustment: Adjustment, notes: list[str]) -> tuple[list[int], Estimate]:
        """Choose the columns, and estimate with them."""
        cause = f"'{self.names[self.cause]}'"
        columns = self._affordable(adjustment.needed, adjustment.extra, notes)
        estimate, remarks = self._estimate(columns)
        # Leaving out a faint confounder costs little, as the interval widens with its part in the
        # outcome. Many add up, though, and then the cause's own tier is taken to precede it.
        if adjustment.peers and (wider := self._shifting(columns, adjustment.peers, estimate)):
            columns, (estimate, remarks) = wider, self._estimate(wider)
        notes += remarks
        if doubtful := [j for j in adjustment.doubtful if j not in columns]:
            notes.append(
                f"Not adjusted for {self._listed(doubtful)}, which {cause} may affect by an edge "
                "too weak to find. An earlier tier would rule that out."
            )
            if len(doubtful) > len(adjustment.peers) and self._shifting(
                columns, doubtful, estimate
            ):
                notes[-1] += " That matters here: they would clearly move the estimate."
                warn(notes[-1])
        if estimate.unmatched > _MAX_UNMATCHED_SHARE:
            notes.append(
                f"The effect of {cause} is poorly identified given {self._listed(columns)}: "
                f"{estimate.unmatched:.0%} of the rows have no counterpart at another value of the "
                "cause."
            )
            warn(notes[-1])
        return columns, estimate

    def _shifting(self, columns: list[int], more: Sequence[int], estimate: Estimate) -> list[int]:
        """Return the columns with some more, if those clearly move the estimate; else nothing."""
        wider = self._affordable(columns, more, [])
        other, _ = self._estimate(wider)
        errors = np.maximum(estimate.error, other.error)
        return wider if (abs(other.effect - estimate.effect) > _CLEAR_SHIFT * errors).any() else []

    def _affordable(
        self, needed: Sequence[int], extra: Sequence[int], notes: list[str]
    ) -> list[int]:
        """Return the needed columns, and those of the others that leave enough rows."""
        table, columns = self.table, list(needed)
        present, n_terms = table.codes != MISSING, np.maximum(table.n_levels - 1, 1)
        rows = complete_rows(table, [self.cause, self.outcome, *columns])
        floor, left_out = _MIN_ROW_SHARE * (table.weights @ rows), []
        fullest_first = {j: (-table.weights @ present[j], self.names[j]) for j in extra}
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

    def _estimate(self, columns: list[int]) -> tuple[Estimate, list[str]]:
        """Return the estimate, which depends on the set alone, and any note on its method."""
        data = self.table.take_columns([self.cause, self.outcome, *columns])
        data = data.take_rows(np.flatnonzero(complete_rows(data, range(data.n_columns))))
        # Numbers are taken within [-1, 1] by powers of two, so that no square overflows.
        powers = {j: math.frexp(abs(v).max(initial=0))[1] for j, v in data.values.items()}
        data = replace(data, values={j: np.ldexp(v, -powers[j]) for j, v in data.values.items()})
        if 1 in data.values:
            y = data.values[1][:, None]
        else:
            y = (data.codes[1][:, None] == self.outcome_codes).astype(float)
        # A level that these rows lack has no estimate, and leaves the others theirs.
        seen = np.isin(self.cause_codes, data.codes[0])
        contrasts = seen if 0 in data.values else seen[1:]
        unknown = unidentified(len(contrasts), y.shape[1])
        if not (seen[0] and contrasts.any()):
            return unknown, []
        found, notes = _contrast(data, y, self.cause_codes[seen])
        effect, error = figures = np.array(unknown[:2])
        figures[:, contrasts] = np.ldexp(found[:2], powers.get(1, 0) - powers.get(0, 0))
        if not seen.all():
            notes.append("Some levels of the cause are not in these rows.")
        return found._replace(effect=effect, error=error), notes


def _contrast(data: Table, y: np.ndarray, levels: np.ndarray) -> tuple[Estimate, list[str]]:
    """Compare within the strata of the categorical columns if they are full enough; or regress."""
    categorical = [j for j in range(2, data.n_columns) if j not in data.values]
    if 0 in data.values or (data.n_columns > 2 and not categorical):
        return by_regression(data, y, levels), []
    strata = Strata(data, levels, categorical)
    if strata.unmatched:
        # An effect that varies with a column misleads a regression only if the cause does too.
        strata = Strata(data, levels, [j for j in categorical if _is_related(data, levels, j)])
    if strata.unmatched <= _MAX_UNMATCHED_SHARE or not categorical:
        return by_strata(data, y, levels, strata), []
    estimate = by_regression(data, y, levels)
    # Rows need not match exactly in an ordered column, any more than in a number.
    labels = [j for j in strata.columns if j not in data.scores or data.n_levels[j] == 2]
    unmatched = max(estimate.unmatched, Strata(data, levels, labels).unmatched)
    note = "The strata are thin, so the columns' effects are taken to add up."
    return estimate._replace(unmatched=unmatched), [note]


def _is_related(data: Table, levels: np.ndarray, column: int) -> bool:
    counts = Strata(data, levels, [column]).size
    return stats.chi2_contingency(counts[counts.any(axis=1)], correction=False).pvalue < _RELATED


def _levels(schema: Schema, column: int) -> tuple[np.ndarray, list]:
    """Return the codes and labels in their order; one blank for a continuous column."""
    labels = schema.labels[column]
    if labels is None:
        return np.zeros(1, dtype=np.intp), [None]
    codes = schema.order(column)
    return codes, labels[codes].tolist()
