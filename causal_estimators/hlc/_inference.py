"""Exact inference for every row, and the boundary messages that local EM needs."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np

from ._em import Circuit, Evidence, Source, to_planes
from ._lanes import LANES
from ._tree import Tree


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
        circuit.collect()
        self.parents = {child: parent for parent, child in circuit.edges}
        # Of each latent, by pattern: P(its leaves | state), and the log factor taken out of that.
        self._patterns: dict[int, np.ndarray] = {}
        self._below: dict[int, np.ndarray] = {}
        self._shifts: dict[int, np.ndarray] = {}
        self.log_probability = np.zeros(len(evidence.weights))
        for latent, node in zip(circuit.order, circuit.nodes, strict=True):
            if node["degree"]:
                n = node["n_patterns"]
                planes = circuit.work[node["below"] : node["inbox"]].reshape(-1, n, LANES)
                below = planes.transpose(0, 2, 1).reshape(-1, n)[: node["size"]]
                self._below[latent] = np.array(below, order="C")
                self._shifts[latent] = circuit.work[node["shift"] : node["shift"] + n].copy()
                self._patterns[latent] = circuit.index[node["index"]]
                self.log_probability += self._shifts[latent].take(self._patterns[latent])
        mass = self._below[self.root].sum(axis=0)
        self.log_probability += np.log(mass)
        self.posteriors = {self.root: self._below[self.root] / mass}
        for latent in list(self._below)[1:]:
            table = tree.conditional(self.parents[latent], latent)
            below = self._below[latent].take(self._patterns[latent], axis=1)
            self.posteriors[latent] = _through(table.T, self._cavity(latent)) * below

    def _cavity(self, latent: int) -> np.ndarray:
        """Return the posterior of a latent's parent, divided by that latent's message to it."""
        parent = self.parents[latent]
        message = _through(self.tree.conditional(parent, latent), self._below[latent])
        return self.posteriors[parent] / message.take(self._patterns[latent], axis=1)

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
        latents = list(self._below)
        offsets = {h: (self._shifts[h].take(self._patterns[h]) * weights).sum() for h in latents}
        for latent in reversed(latents[1:]):
            offsets[self.parents[latent]] += offsets[latent]

        widths = {h: -(-tree.sizes[h] // LANES) * LANES for h in latents}
        n_values = sum(
            widths[h] * self._below[h].shape[1] + widths[self.parents[h]] * n_rows
            for h in latents[1:]
        )
        n_columns, end = len(evidence.index), len(evidence.values)
        self._values = np.empty(end + n_values)
        self._values[:end] = evidence.values
        # The root's patterns are the rows themselves, as are those of every message from above.
        self._index = np.vstack([evidence.index, *self._patterns.values()])
        self._upward, self._downward = dict(evidence.sources), dict[int, Source]()
        for rank, latent in enumerate(latents[1:], start=1):
            above = self._cavity(latent) / tree.marginal(self.parents[latent])[:, None]
            scale = above.sum(axis=0)
            rest = log_likelihood - offsets[latent] + (np.log(scale) * weights).sum()
            for sources, row, messages, offset in (
                (self._upward, rank, self._below[latent], offsets[latent]),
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
        return Evidence(self._index, self._values, sources, self.evidence.weights)
