"""Climb over orders of the nodes, with random jumps out of local optima."""

from __future__ import annotations

from itertools import count, permutations

import numpy as np

from ...graph._marks import Marks
from ...graph._paths import reach
from ._family_cache import N_PARENTS, TIE, Space, make_cache
from ._order_search import Order, settle
from ._scorer import Scorer

_NO_JUMPS = np.empty((0, 2), dtype=np.int64)
# The search ends after so many fruitless jumps in a row, or at three times as many in all.
_LEAST_PATIENCE, _PATIENCE_PER_EDGE = 20, 0.4
# Python hears Ctrl-C after this many moves.
_MOVES_PER_CALL = 16


class OrderClimber:
    """An order search under one score."""

    def __init__(self, scorer: Scorer, space: Space, nodes: np.ndarray):
        self.scorer, self.space = scorer, space
        self._start(np.array(nodes, dtype=np.int64))

    def _start(self, nodes: np.ndarray) -> None:
        n_nodes = len(nodes)
        family = np.zeros(n_nodes, dtype=np.int64)
        passed, dirty = np.empty((2, n_nodes), dtype=np.int64), np.ones(n_nodes, dtype=bool)
        self.order = Order(nodes, 2 * np.argsort(nodes), family, dirty, passed)
        self.cache = make_cache(n_nodes)
        self._settle(_NO_JUMPS)

    def _settle(self, jumps: np.ndarray) -> None:
        while not settle(self.scorer, self.space, self.cache, self.order, jumps, _MOVES_PER_CALL):
            jumps = _NO_JUMPS

    def jump(self, jumps: np.ndarray) -> float:
        """Send nodes to indices and climb again; go back if that loses. Return the gain."""
        if self.cache.is_filling:
            self._start(self.order.nodes)
        order, scores = self.order, self.cache.scores
        before = order.nodes.copy(), order.place.copy(), order.family.copy()
        self._settle(jumps)
        gain = (scores[order.family] - scores[before[2]]).sum()
        if gain < -TIE:
            order.nodes[:], order.place[:], order.family[:] = before
        return gain

    def explore(self, rng: np.random.Generator, effort: float = 1.0) -> None:
        """Jump until many jumps in a row have gained nothing.

        In turn, a node goes to a random place, or an edge is turned round by moving one end.
        """
        n_nodes, n_fruitless = len(self.order.nodes), 0
        n_edges = self.cache.families[self.order.family, N_PARENTS].sum()
        # Among few nodes, most jumps meet families that are scored already, and so cost little.
        least = _LEAST_PATIENCE * np.clip(30 / n_nodes, 1, 3 if n_edges > 8 else 1)
        patience = round(effort * max(least, _PATIENCE_PER_EDGE * n_edges))
        draws = rng.random((3 * patience, 3)).tolist()
        for i, (which, where, end) in enumerate(draws):
            node, target = int(which * n_nodes), int(where * n_nodes)
            parents = self.cache.parents(self.order.family[node])
            if i % 2 and parents:
                other = parents[int(where * len(parents))]
                node, other = (node, other) if end < 0.5 else (other, node)
                target = self.order.place[other] // 2
            n_fruitless = 0 if self.jump(np.array([[node, target]])) > TIE else n_fruitless + 1
            if n_fruitless == patience:
                break

    def untangle(self) -> None:
        """Try each way of turning round an edge of a triangle that has a side not favoured.

        A collider that is misread needs such a side, and in a large graph no random jump finds it.
        """
        space, dag = self.space, self.dag
        for a, b in dag.directed_edges():
            if a not in space.favoured[space.first[b] : space.first[b + 1]]:
                for c in sorted(dag.adjacent[a] & dag.adjacent[b]):
                    for u, v in permutations((a, b, c), 2):
                        if self._has(a, b) and self._has(u, v):
                            self.jump(self._turn(u, v))

    def trade(self, parent: int, other: int, child: int) -> None:
        """Try another node in the place of a parent. Adding it first would gain nothing."""
        here, there, end = self.order.place[[parent, other, child]] // 2
        if self._has(parent, child):
            self.jump(np.array([[other, min(here, there)], [parent, end + (there > end)]]))

    def _has(self, parent: int, child: int) -> bool:
        return parent in self.cache.parents(self.order.family[child])

    def _turn(self, parent: int, child: int) -> np.ndarray:
        """Return the jumps that put a child before its parent, with the ancestors between them."""
        place, family = self.order.place, self.order.family

        def between(node: int) -> list[int]:
            return [u for u in self.cache.parents(family[node]) if place[u] > place[parent]]

        movers = sorted(reach([child], between), key=place.__getitem__)
        return np.array(list(zip(movers, count(place[parent] // 2))))

    @property
    def score(self) -> float:
        return self.cache.scores[self.order.family].sum()

    @property
    def dag(self) -> Marks:
        families = enumerate(self.order.family.tolist())
        edges = [(parent, child) for child, f in families for parent in self.cache.parents(f)]
        return Marks(len(self.order.nodes), edges)
