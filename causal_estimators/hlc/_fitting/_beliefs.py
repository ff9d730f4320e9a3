"""Exact inference for every row, and the boundary messages that local EM needs."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ..._table import Table
from .._model._tree import Tree
from ._circuit import Circuit
from ._evidence import Evidence, Source, question
from ._layout import padded, to_planes


def _through(table: np.ndarray, messages: np.ndarray) -> np.ndarray:
    # Not BLAS, whose rounding depends on its number of threads and on the other rows.
    return np.einsum("ij,jr->ir", table, messages)


class Beliefs:
    """What a tree believes about each row. Arrays have shape (n_states, n_rows).

    Attributes
    ----------
    log_probability : array of shape (n_rows,)
    posteriors : dict
        P(latent | row) for each latent.
    """

    def __init__(self, tree: Tree, evidence: Evidence):
        self.tree, self.evidence, self.root = tree, evidence, tree.centre()
        circuit = Circuit(tree, evidence, self.root)
        self._messages = messages = circuit.collect()
        self.parents = {child: parent for parent, child in circuit.edges}
        mass = messages[self.root].below.sum(axis=0)
        self.log_probability = sum(message.shifts for message in messages.values()) + np.log(mass)
        self.posteriors = {self.root: messages[self.root].below / mass}
        for latent in list(messages)[1:]:
            table = tree.conditional(self.parents[latent], latent)
            below = messages[latent].below.take(messages[latent].patterns, axis=1)
            self.posteriors[latent] = _through(table.T, self._cavity(latent)) * below

    @staticmethod
    def about(tree: Tree, table: Table) -> Beliefs:
        """Return the beliefs about any rows, in their order."""
        asked, evidence, base = question(tree, table)
        beliefs = Beliefs(asked, evidence)
        beliefs.log_probability += base
        return beliefs

    def _cavity(self, latent: int) -> np.ndarray:
        """Return the posterior of a latent's parent, divided by that latent's message to it."""
        parent, (below, patterns, _) = self.parents[latent], self._messages[latent]
        message = _through(self.tree.conditional(parent, latent), below)
        return self.posteriors[parent] / message.take(patterns, axis=1)

    def predict(self, column: int) -> np.ndarray:
        """Return P(column | row), for the rows in which that column is missing."""
        parent = self.parents[column]
        return _through(self.tree.conditional(parent, column).T, self.posteriors[parent])


class Boundaries(Beliefs):
    """The message each way along each edge, so that any region can be fitted on its own."""

    def __init__(self, tree: Tree, evidence: Evidence):
        super().__init__(tree, evidence)
        weights, n_rows = evidence.weights, len(evidence.weights)
        log_likelihood = float((weights * self.log_probability).sum())
        latents, upward = list(self._messages), self._messages
        offsets = {h: (upward[h].shifts * weights).sum() for h in latents}
        for latent in reversed(latents[1:]):
            offsets[self.parents[latent]] += offsets[latent]

        widths = {h: padded(tree.sizes[h]) for h in latents}
        n_values = sum(
            widths[h] * upward[h].below.shape[1] + widths[self.parents[h]] * n_rows
            for h in latents[1:]
        )
        n_columns, end = len(evidence.index), len(evidence.values)
        self._values = np.empty(end + n_values)
        self._values[:end] = evidence.values
        # The root's patterns are the rows themselves, as are those of every message from above.
        self._index = np.vstack([evidence.index, *(upward[h].patterns for h in latents)])
        self._upward, self._downward = dict(evidence.sources), dict[int, Source]()
        for rank, latent in enumerate(latents[1:], start=1):
            above = self._cavity(latent) / tree.marginal(self.parents[latent])[:, None]
            scale = above.sum(axis=0)
            rest = log_likelihood - offsets[latent] + (np.log(scale) * weights).sum()
            for sources, row, messages, offset in (
                (self._upward, rank, upward[latent].below, offsets[latent]),
                (self._downward, 0, above / scale, rest),
            ):
                planes = to_planes(messages)
                n_patterns = messages.shape[1]
                sources[latent] = Source(n_columns + row, n_patterns, end, offset=float(offset))
                self._values[end : end + len(planes)] = planes
                end += len(planes)

    def around(self, latents: Collection[int]) -> Evidence:
        """Return the messages into some connected latents from their other neighbours."""
        sources = {}
        for latent in latents:
            for other in self.tree.joints[latent]:
                if other not in latents:
                    is_child = self.parents.get(other) == latent
                    sources[other] = self._upward[other] if is_child else self._downward[latent]
        return Evidence(
            self._index, self._values, sources, self.evidence.weights, self.evidence.base
        )
