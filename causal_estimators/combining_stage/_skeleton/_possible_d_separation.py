"""The tests that hidden causes call for: of sets that reach beyond a pair's neighbours.

If X and Y can be separated and one is an ancestor of the other, the parents of that other one
do it, and the adjacency stage has tried them. Otherwise D-SEP(X, Y) does: the ancestors of X or Y
that a path of colliders, all such ancestors too, leads to from X (Spirtes et al. 2000, 6.7). So
does D-SEP(Y, X). Possible-D-SEP holds whatever the tests so far allow to be in it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import combinations

import numpy as np

from ...ci_tests._base import UNINFORMATIVE, Batch
from ...graph._marks import Edge, Marks
from ...graph._paths import reach
from ._adjacency import Skeleton

# Whether z is in a set that separates x from y, asked as (x, z, y); None if no set is known.
Blocks = Callable[[int, int, int], bool | None]
# The sets of a given size that are to be tried for a pair.
Sets = Callable[[int], Iterator[tuple[int, ...]]]


class _Listed:
    """Sets of one size for each of some pairs, handed out as ``Candidates`` are."""

    def __init__(self, sets: dict[Edge, Sets], order: int):
        self.x, self.y = np.array(list(sets), dtype=np.int64).T.copy()
        self.order, self.rest = order, [each(order) for each in sets.values()]
        self.ahead = [next(rest, None) for rest in self.rest]

    def unfinished(self, pairs: np.ndarray) -> np.ndarray:
        return pairs[[self.ahead[pair] is not None for pair in pairs]]

    def next_batch(self, pairs: np.ndarray, quota: int) -> tuple[Batch, np.ndarray]:
        sets: list[tuple[int, ...]] = []
        starts = [0]
        for pair in pairs:
            while len(sets) < starts[-1] + quota and (ahead := self.ahead[pair]) is not None:
                sets.append(ahead)
                self.ahead[pair] = next(self.rest[pair], None)
            starts.append(len(sets))
        rows = np.array(sets, dtype=np.int64).reshape(len(sets), self.order)
        return Batch(self.x[pairs], self.y[pairs], np.array(starts), rows), np.zeros(
            (len(pairs), 2)
        )


def _subsets(new: list[int], old: list[int]) -> Sets:
    """Return the subsets of both lists together that have a member of the first."""
    pool = new + old
    return lambda size: (
        (first, *rest)
        for i, first in enumerate(new)
        for rest in combinations(pool[i + 1 :], size - 1)
    )


def _remove_separated(
    skeleton: Skeleton, marks: Marks, sets: dict[Edge, Sets], max_order: int
) -> None:
    """Try each pair's sets, the small ones first, and remove its edge if one separates it."""
    tester = skeleton.tester
    for order in range(1, max_order + 1):
        if not sets or len(tester.unfinished):
            return
        listed = _Listed(sets, order)
        log_p, best = tester.find_separators(listed)  # type: ignore[arg-type]
        # With many columns to condition on, a test often has nothing left to see.
        log_p[log_p == UNINFORMATIVE] = np.nan
        skeleton.evidence.record(listed.x, listed.y, log_p, best, tester.log_alpha)
        for pair, each in zip(list(sets), log_p, strict=True):
            if each > tester.log_alpha:
                marks.remove(*pair)
            if not each <= tester.log_alpha:
                del sets[pair]


def remove_by_possible_d_separation(
    skeleton: Skeleton,
    marks: Marks,
    blocks: Blocks,
    colliders: Iterable[tuple[int, int, int]],
    max_order: int,
) -> None:
    """Remove from ``marks`` the edges that a subset of Possible-D-SEP separates.

    The middle of each of the ``colliders`` makes its ends dependent when it is added to their
    Sepset. So it is an ancestor of neither, even if one of its edges is false.
    """
    import networkx as nx

    if len(skeleton.tester.unfinished):
        return
    pools, sets = _Pools(skeleton, marks, blocks, colliders), {}
    forbidden, required = skeleton.knowledge.forbidden, skeleton.knowledge.required
    # The blocker condition: each member of a minimal set lies on a path between the pair.
    for on_paths in nx.biconnected_components(nx.Graph(marks.undirected_edges())):
        for x, y in [(a, b) for a in on_paths for b in marks.adjacent[a] & on_paths if a < b]:
            if required[x, y] or required[y, x]:
                continue
            sides = []
            for a, b in ((x, y), (y, x)):
                pool = pools.possible_d_sep(a, b, on_paths)
                pool.sort(key=lambda z: skeleton.marginal_log_p[[x, y], z].max())
                old = [z for z in pool if z in marks.adjacent[a] and not forbidden[z, a]]
                if len(old) == len(pool):  # The adjacency stage has tried all of it.
                    break
                sides.append(([z for z in pool if z not in old], old))
            else:
                sets[x, y] = _subsets(*min(sides, key=lambda side: sum(map(len, side))))
    _remove_separated(skeleton, marks, dict(sorted(sets.items())), max_order)


class _Pools:
    """Finds Possible-D-SEP. It relies only on what holds of true edges, as some may be false."""

    def __init__(
        self,
        skeleton: Skeleton,
        marks: Marks,
        blocks: Blocks,
        colliders: Iterable[tuple[int, int, int]],
    ):
        self.adjacent, self.forbidden = marks.adjacent, skeleton.knowledge.forbidden
        self.no_ancestor = skeleton.evidence.separated & (skeleton.evidence.size == 0)
        for x, z, y in colliders:
            self.no_ancestor[z, x] = self.no_ancestor[z, y] = True
        self.blocks = cache(lambda x, z, y: None if y in marks.adjacent[x] else blocks(x, z, y))
        self.k, self.size = skeleton.pruning.k, skeleton.evidence.size
        self.steps_to = cache(self._steps_to)

    def _steps_to(self, y: int) -> dict[int, set[int]]:
        """Map each possible ancestor of y to the nodes by which its way to y may start."""

        def into(b: int) -> Iterator[Edge]:
            near = (a for a in self.adjacent[b] - {y} if not self.forbidden[a, b])
            return ((a, b) for a in near if not (self.no_ancestor[a, b] or self.no_ancestor[a, y]))

        def before(step: Edge) -> Iterator[Edge]:
            b, c = step
            return ((a, b) for a, _ in into(b) if a != c and self.blocks(a, b, c) is not False)

        steps: dict[int, set[int]] = {}
        for a, b in reach(into(y), before):
            steps.setdefault(a, set()).add(b)
        return steps

    def is_ancestor_of_either(self, a: int, z: int, b: int) -> bool:
        """Say whether z is in a minimal set for a and b. Pruning may skip a larger one's subset."""
        return bool(self.blocks(a, z, b)) and (self.k == 0 or self.size[a, b] <= 2)

    def possible_d_sep(self, x: int, y: int, within: set[int]) -> list[int]:
        to_x, to_y = self.steps_to(x), self.steps_to(y)
        above = (to_x.keys() | to_y.keys()) & within - {x, y}
        near = self.adjacent[x] & above
        # The first collider leads to y, but not by way of x, and x leads to neither.
        first = [
            (x, z)
            for z in near
            if not self.is_ancestor_of_either(z, x, y)
            and any(b != x and self.blocks(x, z, b) is not False for b in to_y.get(z, ()))
        ]

        def onward(step: Edge) -> Iterator[Edge]:
            a, b = step
            return ((b, c) for c in self.adjacent[b] & above - {a} if not self.blocks(a, b, c))

        parents = {z for z in near if x in to_x.get(z, ())}
        return sorted(parents.union(b for _, b in reach(first, onward)))
