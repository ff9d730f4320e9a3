"""The fitted model as plain arrays, and exact inference in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from ..._saving import State
from ..._table import Table
from .._fitting._beliefs import Beliefs
from .._fitting._circuit import observe
from .._model._tree import Tree

# Rows are taken in batches of about this many messages, to bound memory.
_BATCH = 4_000_000


@dataclass(frozen=True)
class Model:
    """A rooted latent tree.

    The columns come first, then the root, then the other latents, each after its parent.
    ``tables[node]`` is P(node | parent), with one row for the root, whose parent is -1.
    """

    parents: list[int]
    tables: list[np.ndarray]

    @classmethod
    def from_tree(cls, tree: Tree, root: int | None = None) -> tuple[Model, list[int]]:
        """Return the model in its canonical form, and the tree's latents in their new order.

        The root is the centre, branches go by their first column, and states by falling size.
        """
        n_columns, tree = len(tree.sizes) - len(tree.latents), tree.copy()
        tree.latents.sort(key=lambda latent: latent not in tree.joints[0])
        root = tree.centre() if root is None else root
        parents = {child: parent for parent, child in tree.walk(root)}
        first = {node: node for node in tree.sizes}
        for child, parent in reversed(parents.items()):
            first[parent] = min(first[parent], first[child])
        latents, stack = [], [root]
        while stack:
            latents.append(latent := stack.pop())
            below = (h for h in tree.joints[latent] if h >= n_columns and h != parents.get(latent))
            stack += sorted(below, key=first.__getitem__, reverse=True)

        nodes = [*range(n_columns), *latents]
        number = {node: i for i, node in enumerate(nodes)}
        order = {h: np.argsort(-tree.marginal(h), kind="stable") for h in latents}
        tables = []
        for node in nodes:
            if node == root:
                table = tree.marginal(root)[None]
            else:
                table = tree.conditional(parents[node], node)[order[parents[node]]]
            tables.append(np.ascontiguousarray(table[:, order.get(node, slice(None))]))
        return cls([number.get(parents.get(node, -1), -1) for node in nodes], tables), latents

    def to_state(self) -> State:
        return {"parents": self.parents, "tables": self.tables}

    @classmethod
    def from_state(cls, state: State) -> Model:
        return cls(state["parents"], state["tables"])

    @property
    def latents(self) -> range:
        return range(self.parents.index(-1), len(self.parents))

    @property
    def n_states(self) -> list[int]:
        return [self.tables[latent].shape[1] for latent in self.latents]

    @property
    def downward(self) -> list[int]:
        """Every node, after its parent."""
        return [*self.latents, *range(self.latents[0])]

    def tree(self) -> Tree:
        tree, (root, *others) = Tree(), self.downward
        tree.latents = list(self.latents)
        marginals = {root: self.tables[root][0]}
        for node in others:
            joint = marginals[self.parents[node]][:, None] * self.tables[node]
            tree.join(self.parents[node], node, joint)
            marginals[node] = joint.sum(axis=0)
        return tree

    def beliefs(self, table: Table) -> Iterator[Beliefs]:
        """Yield the beliefs about each batch of rows."""
        tree = self.tree()
        n_rows = max(1, _BATCH // sum(tree.sizes.values()))
        for rows in np.split(np.arange(table.n_rows), range(n_rows, table.n_rows, n_rows)):
            yield Beliefs(tree, observe(table.take_rows(rows)))

    def infer(self, table: Table, question: Callable[[Beliefs], np.ndarray]) -> np.ndarray:
        """Return the answer for each row. ``question`` has the rows last; the result, first."""
        return np.concatenate([question(beliefs).T for beliefs in self.beliefs(table)])

    def log_probability(self, table: Table) -> np.ndarray:
        return self.infer(table, lambda beliefs: beliefs.log_probability)

    def log_likelihood(self, table: Table) -> float:
        return float((self.log_probability(table) * table.weights).sum())

    def sample(self, n_rows: int, rng: np.random.RandomState) -> list[np.ndarray]:
        """Return codes for each column, drawn from the root down."""
        codes = {-1: np.zeros(n_rows, dtype=np.intp)}
        for node in self.downward:
            given, chance = codes[self.parents[node]], rng.uniform(size=n_rows)
            codes[node] = np.empty(n_rows, dtype=np.intp)
            for state, row in enumerate(self.tables[node]):
                rows = given == state
                codes[node][rows] = np.searchsorted(row.cumsum()[:-1], chance[rows], side="right")
        return [codes[column] for column in range(self.latents[0])]
