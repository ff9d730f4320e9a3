"""Step two of a three-step analysis: assign rows to states, and measure the errors of that.

Step three then solves equations in the assignments and their table of errors. Its standard errors
come from each row's influence, which includes that on the table and on the model behind it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._table import MISSING, Table
from ..hlc import HLCEstimator
from ..hlc._fitting._refitting import influence_through_fit
from ._study import convergence_of, find_latent

# A table of errors with a smaller singular value than this cannot be inverted to any purpose.
_SINGULAR = 1e-3


@dataclass(frozen=True)
class Assignment:
    """``states`` has each row's assigned state: -1 for one without weight or evidence."""

    model: HLCEstimator
    latent: int
    table: Table
    posteriors: np.ndarray  # Of shape (rows, states), given the whole row.
    states: np.ndarray

    @property
    def n_states(self) -> int:
        return self.posteriors.shape[1]

    @cached_property
    def indicators(self) -> np.ndarray:
        return (self.states[:, None] == np.arange(self.n_states)) * 1.0

    @cached_property
    def counts(self) -> np.ndarray:
        """The expected number of rows with each true state and each assigned one."""
        return (self.posteriors.T * self.table.weights) @ self.indicators

    @cached_property
    def errors(self) -> np.ndarray:
        """P(assigned state | true state)."""
        return self.counts / (self.counts.sum(axis=1, keepdims=True) + 1e-300)

    @property
    def clarity(self) -> float:
        """The least singular value of ``errors``. Corrected standard errors grow as its inverse."""
        return np.linalg.svd(self.errors, compute_uv=False)[-1]

    @cached_property
    def _influence_on_counts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The influence of each distinct row; the rows that count, and which of those each is."""
        rows = np.flatnonzero((self.table.weights > 0) & (self.table.codes != MISSING).any(axis=0))
        distinct, inverse = self.table.take_rows(rows).patterns()
        first = rows[np.unique(inverse, return_index=True)[1]]
        tree, until = self.model._model.tree(), convergence_of(self.model)
        influence = influence_through_fit(tree, distinct, self.latent, self.states[first], until)
        influence += self.posteriors[first].T[:, None] * self.indicators[first].T
        return influence, rows, inverse

    def covariance(self, rows: np.ndarray, direct: np.ndarray, by_errors: np.ndarray) -> np.ndarray:
        """Return the covariance of some estimates.

        ``direct`` is the influence of ``rows`` on them while ``errors`` is held, of shape (rows,
        estimates). ``by_errors`` is their derivative by it, of shape (estimates, true, assigned).
        """
        by_counts = by_errors - (by_errors * self.errors).sum(axis=2, keepdims=True)
        by_counts /= self.counts.sum(axis=1, keepdims=True)
        (on_counts, counted, patterns), weights = self._influence_on_counts, self.table.weights
        influence = np.zeros((len(by_counts), len(weights)))
        influence[:, counted] = np.tensordot(by_counts, on_counts)[:, patterns]
        influence[:, rows] += direct.T
        influence -= (influence @ weights / weights.sum())[:, None]
        return (influence * weights) @ influence.T


def assign(model: HLCEstimator, table: Table, latent: str | None) -> Assignment:
    """Assign each row to its likeliest state.

    A covariate or outcome may be tied to other latents too, whose columns would carry that tie into
    the assignments. So only the latent's own columns are used, unless they are far less clear.
    """
    node, fitted = find_latent(model, latent), model._model
    name = model.tree_.latents[node - table.n_columns]
    if model.tree_.n_states[name] < 2:
        raise ValueError(f"Latent '{name}' has one state, so there is nothing to compare.")

    def posteriors(rows: Table) -> np.ndarray:
        return fitted.infer(rows, lambda beliefs: beliefs.posteriors[node])

    def likeliest(rows: Table, chances: np.ndarray) -> np.ndarray:
        says_something = (rows.codes[rows.n_levels != 1] != MISSING).any(axis=0)
        return np.where(says_something & (rows.weights > 0), chances.argmax(axis=1), -1)

    chances = posteriors(table)
    best = Assignment(model, node, table, chances, likeliest(table, chances))
    if len(fitted.latents) > 1:
        own = _only(table, np.equal(fitted.parents[: table.n_columns], node))
        by_own = replace(best, states=likeliest(own, posteriors(own)))
        best = by_own if by_own.clarity >= max(best.clarity / 2, _SINGULAR) else best
    if best.clarity < _SINGULAR:
        unused = np.flatnonzero(~best.counts.any(axis=0))
        cause = f"no row is assigned to state {unused[0]}" if len(unused) else "they are too alike"
        raise ValueError(
            f"Errors in assigning rows to the states of '{name}' cannot be corrected: {cause}. "
            "Fit fewer states."
        )
    return best


def _only(table: Table, kept: np.ndarray) -> Table:
    codes = np.where(kept[:, None], table.codes, MISSING)
    values = {j: np.where(kept[j], column, np.nan) for j, column in table.values.items()}
    return replace(table, codes=codes, values=values)
