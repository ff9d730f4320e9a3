"""What is compared with what, and the estimate for a set of adjusting columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...._table import MISSING, Schema, Table, listed, warn
from ..._traits._traits import Errors
from ._contrasts import Contrast, differences, slope, unidentified
from ._gaps import imputations, informing, pool, split_gappy_rows
from ._measured import widening
from ._rows import CAUSE, MOST_LEVELS, OUTCOME, Rows, as_numbers, cells_of_codes

# With a larger share of gaps in a column, the estimate rests more on models than on cells.
_MOST_GAPS = 0.7


class Estimate(NamedTuple):
    contrasts: list[Contrast]
    n_rows: float
    notes: list[str]


def is_quantity(schema: Schema, column: int) -> bool:
    """Say whether a column holds whole numbers with too many levels to compare one by one."""
    labels, scores = schema.labels[column], schema.scores.get(column)
    if labels is None or scores is None or len(labels) <= MOST_LEVELS:
        return False
    return labels.dtype.kind in "iuf" and np.array_equal(labels.astype(float), scores)


class Question:
    """``compared`` and ``outcomes`` hold the columns' labels, with None for a slope or a mean."""

    def __init__(
        self, table: Table, schema: Schema, cause: int, outcome: int, among: str, errors: Errors
    ):
        self.errors = errors
        counted = [j for j in (cause, outcome) if is_quantity(schema, j) and j not in table.values]
        self.table = table = as_numbers(table, counted)
        self.names, self.pair, self.among = schema.names, [cause, outcome], among
        self._found: dict[tuple[int, ...], Estimate] = {}
        self.reference: Any = None
        self.compared: list = [None]
        self.outcomes: list = [None]
        self.bounds = np.array([np.inf])
        if cause not in table.values:
            self.reference, *self.compared = _labels(schema, cause)
            self._levels = cells_of_codes(table, cause)[schema.order(cause)]
        elif among == "treated":
            raise ValueError(
                f"among='treated' needs a cause with levels, but '{self.names[cause]}' is a number."
            )
        if outcome not in table.values:
            self.outcomes, codes = _labels(schema, outcome), schema.order(outcome)
            # What each level counts for in each outcome. Of two levels, the later stands for both.
            scores = np.eye(len(codes))[codes]
            if len(codes) == 2:
                self.outcomes, scores = self.outcomes[1:], scores[1:]
            elif outcome in table.scores:
                self.outcomes.append(None)
                scores = np.vstack([scores, table.scores[outcome] - table.scores[outcome].min()])
            self._scores = scores[:, cells_of_codes(table, outcome).argsort()]
            self.bounds = scores.max(axis=1) * (np.inf if cause in table.values else 1)

    def estimate(self, columns: Sequence[int]) -> Estimate:
        """Return the estimate, which depends on the set alone."""
        # By name, so that the order of the table's columns changes no draw.
        key = tuple(sorted(columns, key=self.names.__getitem__))
        if key not in self._found:
            self._found[key] = self._estimate([*self.pair, *key])
        return self._found[key]

    def _estimate(self, used: list[int]) -> Estimate:
        table = self.table
        kept = (table.codes[self.pair] != MISSING).any(axis=0) & (table.weights > 0)
        table = table if kept.all() else table.take_rows(np.flatnonzero(kept))
        gaps, n_rows = table.codes[used] == MISSING, float(table.weights.sum())
        blank = unidentified(len(self.outcomes), self.among, unmatched=0.0)
        if gaps.any(axis=0).all():
            note = f"No row has all of {listed(self.names[j] for j in used)}."
            return Estimate([blank] * len(self.compared), 0.0, [note])
        adjustment, notes = range(OUTCOME + 1, len(used)), []
        among = [self.among] * len(self.compared)
        if gaps.any():
            others = sorted(set(range(table.n_columns)) - set(used), key=self.names.__getitem__)
            more = informing(table, used, others)
            notes.append(self._note_on_gaps(table, used, more))
            rows = Rows.read(split_gappy_rows(table.take_columns([*used, *more])))
            draws = []
            for filled in imputations(rows, adjustment):
                draws.append(self._contrasts(filled, adjustment, among))
                among = [each.among for each in draws[0]]
            found = [pool(each) for each in zip(*draws, strict=True)]
        else:
            rows = Rows.read(table.take_columns(used))
            found = self._contrasts(rows, adjustment, among)
        if not rows.is_number(CAUSE) and len(rows.columns[CAUSE].levels) < len(self._levels):
            notes.append("Some levels of the cause are not in these rows.")
        unit = rows.columns[OUTCOME].unit / rows.columns[CAUSE].unit
        wider = unit * widening(self.table, used, self.errors)
        scaled = [
            each._replace(
                effect=each.effect * unit, error=each.error * wider, noise=each.noise * unit
            )
            for each in found
        ]
        return Estimate(scaled, n_rows, notes)

    def _contrasts(self, rows: Rows, adjustment: Sequence[int], among: list[str]) -> list[Contrast]:
        cells = rows.cells[OUTCOME]
        y = cells[None] if rows.is_number(OUTCOME) else self._scores[:, cells.astype(np.intp)]
        if rows.is_number(CAUSE):
            return [slope(rows, y, adjustment, among[0])]
        # A level that these rows lack has no estimate, and leaves the others theirs.
        found = [unidentified(len(y), whose, unmatched=0.0) for whose in among]
        seen = np.isin(self._levels, rows.columns[CAUSE].levels)
        if seen[0] and (places := np.flatnonzero(seen[1:]).tolist()):
            known = differences(rows, y, adjustment, self._levels[seen], [among[i] for i in places])
            for i, contrast in zip(places, known, strict=True):
                found[i] = contrast
        return found

    def _note_on_gaps(self, table: Table, used: list[int], more: list[int]) -> str:
        gaps = table.codes[used] == MISSING
        shares = gaps @ table.weights / table.weights.sum()
        gappy = listed(self.names[j] for j, share in zip(used, shares, strict=True) if share)
        note = f"Gaps in {gappy} were imputed, in {gaps.any(axis=0) @ table.weights:,.0f} rows"
        note += f", with the help of {listed(self.names[j] for j in more)}." if more else "."
        if shares.max() > _MOST_GAPS:
            note += f" One lacks {shares.max():.0%} of its cells, so the interval may be too short."
            warn(note)
        return note


def _labels(schema: Schema, column: int) -> list:
    labels = schema.ordered_labels(column)
    assert labels is not None
    return labels.tolist()
