"""The question that a fitted graph answers from rows: what a change in one column would do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from ..._base import TableEstimator, check_between
from ..._table import Table
from ...graph import PAG
from ._adjustment import Timing, adjust_in_pag, adjust_in_pdag
from ._effect import Effect, read_adjustment
from ._explanation import Explanation


class EffectQueries(TableEstimator):
    """The part of ``CombiningStageEstimator`` that estimates effects."""

    graph_: Any
    _timing: Timing
    explain: Callable[..., Explanation]

    def effect(
        self,
        cause: str,
        outcome: str,
        *,
        confidence_level: float = 0.95,
        adjust_for: Any = None,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
    ) -> pd.DataFrame:
        """Estimate a total causal effect under each adjustment that the graph allows.

        It assumes that the graph is right, and the intervals do not allow for its having been
        learnt. A PAG gives an estimate where it identifies the effect by adjustment, zero where it
        allows no directed path, and otherwise NaN. See :doc:`/effects`.

        Parameters
        ----------
        cause, outcome : str
            The names of two nodes of ``graph_``.
        confidence_level : float, default=0.95
            The coverage of the intervals.
        adjust_for : list of str, default=None
            The columns to adjust for, in place of the graph's choice.
        X : frame, array or list of rows, default=None
            The rows to estimate on, which may be held out. None takes those of ``fit``, which a
            model that was saved and loaded does not have.
        y : array-like of shape (n_rows,), default=None
            The target in the rows of X, if ``fit`` had one.
        sample_weight : array-like of shape (n_rows,), default=None
            The frequencies of the rows of X.

        Returns
        -------
        DataFrame
            A row for each ``adjustment``, with the ``effect`` and its ``lower`` and ``upper``
            bounds. The effect is the change in the outcome's mean, or in the probability of
            ``outcome_level``, for one unit more of the cause, or for ``cause_level`` in place of
            ``reference``. Columns of more than two categories take a row for each. A zero that is
            read off the graph has NaN bounds. ``note`` says what it rests on, or why there is no
            number. ``attrs["assumptions"]`` states the assumptions.
        """
        i, j = self._pair(cause, outcome)
        check_between(confidence_level, "confidence_level", 0, 1)
        table = self._rows(X, y, sample_weight)
        effect = Effect(table, self._schema, i, j)
        if adjust_for is not None:
            premise, sets = "given", [read_adjustment(adjust_for, table, self._schema, i, j)]
        elif isinstance(self.graph_, PAG):
            premise, sets = "pag", [adjust_in_pag(self.graph_._marks, i, j, self._timing)]
        else:
            premise, sets = "pdag", adjust_in_pdag(self.graph_._marks, i, j, self._timing)
        return effect.frame(sets, confidence_level, premise, self.explain(cause, outcome).text)

    def _rows(self, X: Any, y: Any, sample_weight: Any) -> Table:
        if X is not None:
            if y is None and self._schema.has_target:
                raise ValueError(f"Pass y with X: '{self._schema.names[-1]}' is in the graph.")
            if y is not None and not self._schema.has_target:
                raise ValueError("The model was fitted without y, so effect takes none.")
            return self._encode(X, y, sample_weight).without_empty_rows()
        if y is not None or sample_weight is not None:
            raise ValueError("y and sample_weight describe the rows of X, so pass X too.")
        if (table := vars(self).get("_table", vars(self).get("_saved_rows"))) is None:
            raise ValueError(
                "A model that was saved, or came from another process, holds no rows. Pass X, "
                "the rows to estimate on."
            )
        return table

    def _pair(self, a: str, b: str) -> tuple[int, int]:
        check_is_fitted(self)
        if a == b:
            raise ValueError(f"Two different columns are needed, got {a!r} twice.")
        return self._schema.index(a), self._schema.index(b)
