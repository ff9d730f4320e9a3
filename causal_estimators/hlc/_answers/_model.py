"""The fitted model as plain arrays, and exact inference in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..._saving import State
from ..._table import Table
from .._fitting._beliefs import Beliefs
from .._model._leaves import FreeTable, Leaf, leaf_from_state, leaf_to_state
from .._model._tree import Tree

# Rows are taken in batches of about this many messages, to bound memory.
_BATCH = 4_000_000


@dataclass(frozen=True)
class Model:
    """A rooted latent tree.

    The columns come first, then the root, then the other latents, each after its parent.
    ``tables[node]`` is P(node | parent), with one row for the root, whose parent is -1. For
    a column, ``leaves`` says how to read that table.
    """

    parents: list[int]
    tables: list[np.ndarray]
    leaves: dict[int, Leaf] = field(default_factory=dict)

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
        numbered = [number.get(parents.get(node, -1), -1) for node in nodes]
        return cls(numbered, tables, dict(tree.leaves)), latents

    def to_state(self) -> State:
        leaves = [leaf_to_state(self.leaves[j]) for j in range(len(self.leaves))]
        return {"parents": self.parents, "tables": self.tables, "leaves": leaves}

    @classmethod
    def from_state(cls, state: State) -> Model:
        leaves = dict(enumerate(map(leaf_from_state, state["leaves"])))
        return cls(state["parents"], state["tables"], leaves)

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
        tree, (root, *others) = Tree(self.leaves), self.downward
        tree.latents = list(self.latents)
        marginals = {root: self.tables[root][0]}
        for node in others:
            joint = marginals[self.parents[node]][:, None] * self.tables[node]
            tree.join(self.parents[node], node, joint)
            marginals[node] = joint.sum(axis=0)
        return tree

    def shown(self) -> Model:
        """Return the model with every column as a table over its levels or bins."""
        tables = [leaf.shown(self.tables[j]) for j, leaf in self.leaves.items()]
        return Model(self.parents, tables + self.tables[len(tables) :])

    def beliefs(self, table: Table) -> Iterator[Beliefs]:
        """Yield the beliefs about each batch of rows."""
        tree = self.tree()
        n_rows = max(1, _BATCH // sum(tree.sizes.values()))
        for rows in np.split(np.arange(table.n_rows), range(n_rows, table.n_rows, n_rows)):
            yield Beliefs.about(tree, table.take_rows(rows))

    def infer(self, table: Table, question: Callable[[Beliefs], np.ndarray]) -> np.ndarray:
        """Return the answer for each row. ``question`` has the rows last; the result, first."""
        return np.concatenate([question(beliefs).T for beliefs in self.beliefs(table)])

    def log_probability(self, table: Table) -> np.ndarray:
        return self.infer(table, lambda beliefs: beliefs.log_probability)

    def log_likelihood(self, table: Table) -> float:
        return float((self.log_probability(table) * table.weights).sum())

    def sample(self, n_rows: int, rng: np.random.RandomState) -> list[np.ndarray]:
        """Return each column's codes, or numbers if its leaf reads those, from the root down."""
        cells = {-1: np.zeros(n_rows)}
        for node in self.downward:
            given, chances = cells[self.parents[node]], rng.uniform(size=n_rows)
            leaf = self.leaves.get(node) or FreeTable(self.tables[node].shape[1])
            cells[node] = np.empty(n_rows, dtype=float if leaf.reads_numbers else np.intp)
            for state, row in enumerate(self.tables[node]):
                cells[node][given == state] = leaf.quantile(row, chances[given == state])
        return [cells[column] for column in range(self.latents[0])]
