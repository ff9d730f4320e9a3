"""The adjacency stage: lines 1 to 29 of the paper's Algorithm 2."""

from __future__ import annotations

import math

import numpy as np

from ..ci_tests._base import UNINFORMATIVE
from ._blocker import exempt, minimal_blockers
from ._candidates import Candidates, neighbour_lists
from ._evidence import Evidence
from ._knowledge import Knowledge
from ._testing import Tester


class Skeleton:
    """An undirected graph that loses an edge whenever a separating set is found for it.

    It starts complete among the ``active`` nodes, but for the pairs that knowledge bans.
    """

    def __init__(self, tester: Tester, knowledge: Knowledge, active: np.ndarray):
        self.tester, self.knowledge = tester, knowledge
        self.evidence = Evidence.empty(len(active))
        allowed = ~(knowledge.forbidden & knowledge.forbidden.T)
        self.adjacent = np.outer(active, active) & allowed
        np.fill_diagonal(self.adjacent, False)
        self.adjacent |= knowledge.required | knowledge.required.T
        # ``screened[y, z]``: a member X of their Sepset says all that z does about y, so z is
        # no candidate for separating X from y.
        self.screened = np.zeros_like(self.adjacent)

    def open_pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs that a test may separate, the end with fewer neighbours first."""
        required = self.knowledge.required
        a, b = np.divmod(np.flatnonzero(self.adjacent), len(required))
        degree = np.bincount(a)
        kept = (a < b) & ~required[a, b] & ~required[b, a]
        a, b = a[kept], b[kept]
        swap = degree[b] < degree[a]
        return np.where(swap, b, a), np.where(swap, a, b)

    def remove_edges(
        self, x: np.ndarray, y: np.ndarray, log_p: np.ndarray, sets: np.ndarray
    ) -> None:
        """Lines 18 and 19: remove the separated pairs' edges and record their Sepsets."""
        self.evidence.record(x, y, log_p, sets, self.tester.log_alpha)
        self.adjacent &= ~self.evidence.separated

    def remove_marginally_independent(self) -> np.ndarray:
        """Run order 0, and return its log p-values as a matrix in the table's column order.

        The nodes are then renumbered by their total association, so that later ties are broken
        by the data rather than by names or positions.
        """
        x, y = self.open_pairs()
        log_p = self.tester.test_marginally(x, y)
        self.remove_edges(x, y, log_p, np.empty((len(x), 0), dtype=np.int64))
        log_p = np.maximum(np.nan_to_num(self.evidence.log_p), -1e100)
        nodes = np.argsort(-np.sort(log_p).sum(axis=1), kind="stable")
        node_of = np.argsort(self.tester.columns)
        self.tester.columns = self.tester.columns[nodes]
        self.evidence, self.knowledge = self.evidence.relabelled(nodes), self.knowledge.take(nodes)
        self.adjacent = self.adjacent.take(nodes, 0).take(nodes, 1)
        self.marginal_log_p = log_p.take(nodes, 0).take(nodes, 1)
        return log_p.take(node_of, 0).take(node_of, 1)

    def _may_be_chance(self) -> np.ndarray:
        """Mark the edges whose evidence falls short of Bonferroni's bound over all pairs.

        A chance edge has no other path, so the blocker condition would never test it again.
        """
        n_pairs = max(math.comb(len(self.adjacent), 2), 1)
        return self.adjacent & (self.evidence.log_p > self.tester.log_alpha - math.log(n_pairs))

    def remove_separated(self, order: int, k: int | None) -> bool:
        """Run one order on frozen adjacencies. Return whether there was any set to try.

        With k = None there is no blocker condition, and the order is PC-stable's.
        """
        first, neighbours = neighbour_lists(self.adjacent, self.marginal_log_p)
        blockers = np.empty((0, 1), dtype=np.uint64)
        if k is not None:
            blockers = minimal_blockers(self.adjacent, first, neighbours, self.evidence, k, order)
            if self.tester.workers.shared.keeps_power:
                exempt(blockers, first, self._may_be_chance())

        def search(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            graph = (first, neighbours, self.knowledge.forbidden, blockers, self.screened)
            return self.tester.find_separators(Candidates(x, y, order, graph + self.evidence.sets))

        x, y = self.open_pairs()
        log_p, sets = search(x, y)
        if k is None:
            self.remove_edges(x, y, log_p, sets)
            return not np.isnan(log_p).all()
        spared, stood_in = _stand_ins(x, y, log_p, sets, self.tester.log_alpha)
        self.remove_edges(x[~spared], y[~spared], log_p[~spared], sets[~spared])
        screened = (log_p > self.tester.log_alpha) & ~spared & (stood_in | (order == 1))
        self.screened[x[screened], y[screened]] = self.screened[y[screened], x[screened]] = True
        if spared.any():
            self.remove_edges(x[spared], y[spared], *search(x[spared], y[spared]))
        return not np.isnan(log_p).all()


def _stand_ins(
    x: np.ndarray, y: np.ndarray, log_p: np.ndarray, sets: np.ndarray, log_alpha: float
) -> tuple[np.ndarray, np.ndarray]:
    """Find where X and Z each separate the other from Y, so that Y would lose both.

    That takes columns that (nearly) determine one another. Of the pairs that share Y and the
    same columns in all, only the one with the best evidence is removed. Return the masks of the
    pairs to spare and of the pairs that they stand in for.
    """
    spared, stood_in = np.zeros((2, len(x)), dtype=bool)
    removed = np.flatnonzero(log_p > log_alpha)
    if len(removed) < 2:
        return spared, stood_in
    pair = np.tile(removed, 2)
    end, other = np.append(x[removed], y[removed]), np.append(y[removed], x[removed])
    group = np.sort(np.column_stack([other, sets[pair]]), axis=1)
    strength = np.where(log_p[pair] == UNINFORMATIVE, -np.inf, log_p[pair])
    by_group = np.lexsort((other, strength, *group.T, end))
    keys, pair = np.column_stack([end, group])[by_group], pair[by_group]
    beaten = np.flatnonzero((keys[:-1] == keys[1:]).all(axis=1))
    spared[pair[beaten]] = stood_in[pair[beaten + 1]] = True
    return spared, stood_in
