"""Causal effects by adjustment, as a frame that says what each figure rests on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ...._table import MISSING, Schema, Table, listed, warn
from ..._traits._traits import Errors
from .._adjustment import READ_OFF, Adjustment
from ._contrasts import MOST_UNMATCHED, Contrast, unidentified
from ._question import Estimate, Question
from ._rows import MOST_LEVELS

# Columns matter if they move an estimate by this many standard errors, which chance hardly does.
_CLEAR_SHIFT = 3
# What a column that is not needed must have: a share of the rows, and rows for each term.
_MIN_ROW_SHARE, _MIN_ROWS_PER_TERM = 2 / 3, 5
_NOTABLE_SHARE = 0.01
_COLUMNS = [
    *("adjustment", "cause_level", "reference", "outcome_level", "effect", "lower", "upper"),
    *("note", "std_error", "n_rows", "among", "support", "robustness"),
]

_NOTES = {
    "adjusted": "",
    "given": "The adjustment is the one given; the graph was not consulted.",
    "no path": "The graph has no directed path from {cause} to {outcome}, so it expects zero.",
    "unsure path": "Only some of the resampled graphs have a directed path from {cause} to "
    "{outcome}. The others expect zero.",
    "parent": "Zero is not an estimate: it rests on the one arrow {outcome} -> {cause}. {why}",
    "possible parent": "Zero is not an estimate: this row takes the undirected edge to be "
    "{outcome} -> {cause}, and the data do not say that it is.",
    "other parent": "Zero is not an estimate: it rests on the arrow {outcome} -> {cause}, which "
    "the graph does not show as settled.",
    "randomized": "{cause} was assigned at random, so nothing is adjusted for.",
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
_PREMISES = {
    "pdag": "The graph is right, and no common cause is missing from the table.",
    "pag": "The graph is right, and the rows were not selected by their values.",
    "randomized": "The cause was assigned at random, with the same chances in every row.",
    "given": "The adjustment holds every common cause, and nothing that the cause affects.",
}
_ASSUMPTIONS = (
    "are independent. Cells are missing at random, given the rest of their row. The curves "
    "and interactions that were found describe the outcome, or else a categorical cause. An "
    "interval takes its row's adjustment as valid."
)
_OF_TRAITS = (
    "A trait is in standard deviations and acts in a straight line. Its items are related to all "
    "else through it alone."
)


def read_adjustment(adjust_for: Any, schema: Schema, *pair: int) -> Adjustment:
    """Check the set that a user names."""
    if isinstance(adjust_for, str) or not np.iterable(adjust_for):
        raise ValueError(f"adjust_for must be a list of column names, got {adjust_for!r}.")
    columns = sorted({schema.index(name) for name in adjust_for})
    if own := [schema.names[j] for j in pair if j in columns]:
        raise ValueError(f"adjust_for may not hold the cause or the outcome: {listed(own)}.")
    _refuse_left_out(schema, columns)
    return Adjustment("given", tuple(columns), support=1.0)


def _refuse_left_out(schema: Schema, columns: Sequence[int]) -> None:
    for column in columns:
        if (labels := schema.labels[column]) is not None and len(labels) <= 1:
            raise ValueError(f"Column '{schema.names[column]}' is constant or was left out.")


class Effect:
    """The effect of one column on another, under any adjustment."""

    def __init__(
        self, table: Table, schema: Schema, cause: int, outcome: int, among: str, errors: Errors
    ):
        _refuse_left_out(schema, (cause, outcome))
        self.table, self.names, self.cause, self.outcome = table, schema.names, cause, outcome
        self.question = Question(table, schema, cause, outcome, among, errors)

    def frame(
        self, adjustments: list[Adjustment], level: float, premise: str, why: str
    ) -> pd.DataFrame:
        """Return a row for each adjustment, and within it for each contrast of categories.

        ``why`` gives the grounds for the edge between the two, on which a zero may rest.
        """
        question, rows = self.question, []
        for adjustment in adjustments:
            notes = [self._note(adjustment, why)]
            if adjustment.verdict in READ_OFF:
                columns, estimate = list(adjustment.needed), self._read_off(adjustment.verdict)
            else:
                columns, estimate = self._adjust(adjustment, notes)
            named = tuple(self.names[j] for j in columns)
            for label, found in zip(question.compared, estimate.contrasts, strict=True):
                note = " ".join(filter(None, [*notes, self._overlap(label, found, columns)]))
                margin = found.error * stats.t.ppf(0.5 + level / 2, found.dof)
                figures = found.effect + np.outer([0, -1, 1], margin)
                figures[0] = found.effect
                figures = figures.clip(-question.bounds, question.bounds)
                robustness = _robustness(found)
                for k, outcome in enumerate(question.outcomes):
                    what = named, label, question.reference, outcome
                    basis = found.error[k], estimate.n_rows, found.among, adjustment.support
                    rows.append((*what, *figures[:, k], note, *basis, robustness[k]))
        frame = pd.DataFrame(rows, columns=_COLUMNS)
        if None in question.outcomes:  # Beside a None, pandas would make floats of whole numbers.
            frame["outcome_level"] = pd.Series([row[3] for row in rows], dtype=object)
        units = self.table.units
        independent = "Rows" if units is None or len(set(units)) == len(units) else "Units"
        frame.attrs["assumptions"] = f"{_PREMISES[premise]} {independent} {_ASSUMPTIONS}"
        if self.table.straight:
            frame.attrs["assumptions"] += f" {_OF_TRAITS}"
        return frame

    def _read_off(self, verdict: str) -> Estimate:
        blank = unidentified(len(self.question.outcomes), self.question.among, unmatched=0.0)
        found = blank._replace(effect=np.full_like(blank.effect, READ_OFF[verdict]))
        return Estimate([found] * len(self.question.compared), np.nan, [])

    def _note(self, adjustment: Adjustment, why: str) -> str:
        nodes = {"cause": self.cause, "outcome": self.outcome, "via": adjustment.via}
        quoted = {role: f"'{self.names[j]}'" for role, j in nodes.items() if j is not None}
        return _NOTES[adjustment.verdict].format(**quoted, why=why)

    def _listed(self, columns: Sequence[int]) -> str:
        return listed(self.names[j] for j in columns) or "nothing"

    def _overlap(self, label: Any, found: Contrast, columns: list[int]) -> str:
        """Say how many rows lack counterparts, and warn if they are many."""
        if found.unmatched < _NOTABLE_SHARE:
            return ""
        cause = f"'{self.names[self.cause]}'"
        meant = "treated rows" if found.among == "treated" else "rows"
        other = "another value" if label is None else "the other level"
        note = f"{found.unmatched:.0%} of the {meant} have few or no counterparts at {other}"
        if found.unmatched <= MOST_UNMATCHED:
            return f"{note} of {cause}."
        note = f"The effect of {cause} is poorly identified given {self._listed(columns)}: {note}."
        if self.question.among == "auto" and found.among == "overlap":
            pair = listed([self.question.reference, label])
            note += f" So this is the average over the rows that could have had either of {pair}."
        elif not np.isnan(found.effect).all():
            note += " The estimate extrapolates to them."
        warn(note)
        return note

    def _adjust(self, adjustment: Adjustment, notes: list[str]) -> tuple[list[int], Estimate]:
        """Choose the columns, and estimate with them."""
        columns = self._affordable(adjustment.needed, adjustment.extra, notes)
        # Leaving out a faint confounder costs little, as the interval widens with its part in the
        # outcome. Many add up, though, and then the cause's own tier is taken to precede it.
        if adjustment.peers:
            columns = self._shifting(columns, adjustment.peers) or columns
        estimate = self.question.estimate(columns)
        notes += estimate.notes
        if doubtful := [j for j in adjustment.doubtful if j not in columns]:
            notes.append(
                f"Not adjusted for {self._listed(doubtful)}, which '{self.names[self.cause]}' may "
                "affect by an edge too weak to find. An earlier tier would rule that out."
            )
            if len(doubtful) > len(adjustment.peers) and self._shifting(columns, doubtful):
                notes[-1] += " That matters here: they would clearly move the estimate."
                warn(notes[-1])
        return columns, estimate

    def _shifting(self, columns: list[int], more: Sequence[int]) -> list[int]:
        """Return the columns with some more, if those clearly move the estimate; else nothing."""
        wider = self._affordable(columns, more, [])
        pairs = zip(*(self.question.estimate(c).contrasts for c in (columns, wider)), strict=True)
        shifts = (
            abs(a.effect - b.effect) / _CLEAR_SHIFT > np.fmax(a.error, b.error) for a, b in pairs
        )
        return wider if any(map(np.any, shifts)) else []

    def _affordable(
        self, needed: Sequence[int], extra: Sequence[int], notes: list[str]
    ) -> list[int]:
        """Return the needed columns, and those of the others that have enough rows."""
        table, columns, left_out = self.table, list(needed), list[int]()
        n_terms = np.maximum(table.n_levels - 1, 1)
        n_terms[[j for j in table.scores if table.n_levels[j] > MOST_LEVELS]] = 1
        n_rows = {j: table.weights @ (table.codes[j] != MISSING) for j in extra}
        for j in sorted(extra, key=lambda j: (-n_rows[j], self.names[j])):
            width = n_terms[[self.cause, j, *columns]].sum()
            enough = max(_MIN_ROW_SHARE * table.weights.sum(), _MIN_ROWS_PER_TERM * width)
            (columns if n_rows[j] >= enough else left_out).append(j)
        if left_out:
            notes.append(f"Too few rows would be left to adjust for {self._listed(left_out)} too.")
        return sorted(columns)


def _robustness(found: Contrast) -> np.ndarray:
    """Return Cinelli and Hazlett's robustness value, in a form that holds for no noise too."""
    size = abs(found.effect)
    return 2 * size / (size + np.hypot(size, 2 * found.noise)).clip(1e-320)
