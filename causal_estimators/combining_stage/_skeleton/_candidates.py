"""The conditioning sets of one order, handed out a few at a time in the paper's order of trial."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._runtime import bare_jit, inner
from ...ci_tests._base import Batch
from .._evidence import in_set

DONE = 2


class Neighbourhood(NamedTuple):
    """The graph as it was when the order began. The last three are ``Evidence.sets``."""

    first: np.ndarray
    neighbours: np.ndarray
    forbidden: np.ndarray
    blockers: np.ndarray
    screened: np.ndarray
    size: np.ndarray
    start: np.ndarray
    members: np.ndarray


def neighbour_lists(
    adjacent: np.ndarray, marginal_log_p: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return ``first`` and ``neighbours``: X's are ``neighbours[first[X]:first[X + 1]]``.

    They come most strongly associated first, which is heuristic 3 of the PC algorithm.
    """
    nodes, others = np.divmod(np.flatnonzero(adjacent), len(adjacent))
    neighbours = others[np.lexsort((marginal_log_p[nodes, others], nodes))]
    return np.searchsorted(nodes, np.arange(len(adjacent) + 1)), neighbours


class Candidates:
    """Where each pair has got to among the subsets of its two endpoints' neighbours.

    ``cursor[pair]`` is the side (0 for x, 1 for y, then ``DONE``) and the positions of the next
    subset.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, order: int, near: Neighbourhood):
        self.x, self.y, self.order, self.near = x, y, order, near
        self.cursor = np.tile(np.append(0, np.arange(order)), (len(x), 1))

    def unfinished(self, pairs: np.ndarray) -> np.ndarray:
        return pairs[self.cursor[pairs, 0] != DONE]

    def next_batch(self, pairs: np.ndarray, quota: int) -> tuple[Batch, np.ndarray]:
        """Return up to ``quota`` more sets for each of the pairs.

        Also return how many sets the blocker condition has ruled out on each side.
        """
        sets = np.empty((len(pairs) * quota, self.order), dtype=np.int64)
        starts, skipped = np.zeros(len(pairs) + 1, dtype=np.int64), np.zeros((len(pairs), 2))
        x, y, cursor = self.x[pairs], self.y[pairs], self.cursor[pairs]
        scratch = np.zeros((3, len(self.near.first)), dtype=np.int64)
        _fill(x, y, cursor, quota, self.near, scratch, starts, sets, skipped)
        self.cursor[pairs] = cursor
        return Batch(x, y, starts, sets[: starts[-1]]), skipped


@inner
def _pool(near: Neighbourhood, x: int, y: int, pool: np.ndarray, rest: np.ndarray) -> tuple:
    """List the neighbours of x that might separate it from y; return how many pass, and in all.

    Those that pass the blocker condition go first, so a subset is wanted exactly if its first
    member passes.
    """
    n_passing, n_others, sets = 0, 0, (near.size, near.start, near.members)
    for entry in range(near.first[x], near.first[x + 1]):
        z = near.neighbours[entry]
        if z == y or near.forbidden[z, x]:  # The parents of x or those of y separate them.
            continue
        if (near.screened[y, z] and in_set(x, y, z, sets[0], sets[1], sets[2])) or (
            near.screened[x, z] and in_set(y, x, z, sets[0], sets[1], sets[2])
        ):
            continue
        passes = len(near.blockers) == 0 or (
            near.blockers[entry, y >> 6] >> np.uint64(y & 63) & np.uint64(1) != 0
        )
        pool[n_passing] = rest[n_others] = z
        n_passing += passes
        n_others += not passes
    for i in range(n_others):
        pool[n_passing + i] = rest[i]
    return n_passing, n_passing + n_others


@bare_jit
def _fill(
    xs: np.ndarray,
    ys: np.ndarray,
    cursor: np.ndarray,
    quota: int,
    near: Neighbourhood,
    scratch: np.ndarray,
    starts: np.ndarray,
    sets: np.ndarray,
    skipped: np.ndarray,
) -> None:
    order, n_sets = sets.shape[1], 0
    # ``of_x[z]`` is 2 * (pair + 1) if z is in the pool of that pair's x, and 1 more if it passes.
    pool, of_x = scratch[0], scratch[1]
    for pair in range(len(xs)):
        at, stop = cursor[pair], n_sets + quota
        for side in range(2):
            if side > at[0]:
                break
            x, y = (xs[pair], ys[pair]) if side == 0 else (ys[pair], xs[pair])
            n_passing, n_pool = _pool(near, x, y, pool, scratch[2])
            for i in range(n_pool if side == 0 else 0):
                of_x[pool[i]] = 2 * (pair + 1) + (i < n_passing)
            skipped[pair, side] = 1.0
            for i in range(order):
                skipped[pair, side] *= max(n_pool - n_passing - i, 0) / (i + 1)
            while side == at[0]:
                if at[1] >= n_passing or at[order] >= n_pool:  # This side is used up.
                    at[0] += 1
                    for i in range(order):
                        at[i + 1] = i
                    break
                if n_sets == stop:
                    break
                shared, tried = side == 1, False  # A set that x has tried is not tried again.
                for i in range(order):
                    z = sets[n_sets, i] = pool[at[i + 1]]
                    shared &= of_x[z] >> 1 == pair + 1
                    tried |= of_x[z] & 1 == 1
                n_sets += not (shared and tried)
                i = order  # On to the next subset, in lexicographic order.
                while i > 1 and at[i] == n_pool - 1 - order + i:
                    i -= 1
                at[i] += 1
                for j in range(i + 1, order + 1):
                    at[j] = at[j - 1] + 1
        starts[pair + 1] = n_sets
