"""A partially directed graph under construction, and Meek's rules on it."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

Edge = tuple[int, int]


def edges_of(matrix: np.ndarray) -> list[Edge]:
    """Return the positions that a boolean matrix marks."""
    rows, columns = np.divmod(np.flatnonzero(matrix), len(matrix))
    return list(zip(rows.tolist(), columns.tolist(), strict=True))


class Marks:
    """Edges between the nodes 0, 1, ..., which can be oriented but never into a cycle.

    As a boolean matrix, ``[i, j]`` alone is i -> j, and with ``[j, i]`` it is i - j.
    """

    def __init__(self, n_nodes: int, directed: Iterable[Edge] = (), lines: Iterable[Edge] = ()):
        self.parents: list[set[int]] = [set() for _ in range(n_nodes)]
        self.children: list[set[int]] = [set() for _ in range(n_nodes)]
        self.lines: list[set[int]] = [set() for _ in range(n_nodes)]
        for a, b in directed:
            self.children[a].add(b)
            self.parents[b].add(a)
        for a, b in lines:
            self.lines[a].add(b)
            self.lines[b].add(a)
        self.adjacent = [
            p | c | u for p, c, u in zip(self.parents, self.children, self.lines, strict=True)
        ]

    @classmethod
    def from_matrix(cls, matrix: np.ndarray) -> Marks:
        return cls(len(matrix), edges_of(matrix & ~matrix.T), edges_of(matrix & matrix.T))

    def to_matrix(self) -> np.ndarray:
        matrix = np.zeros((len(self.lines),) * 2, dtype=bool)
        for a, (children, lines) in enumerate(zip(self.children, self.lines, strict=True)):
            for b in children | lines:
                matrix[a, b] = True
        return matrix

    def directed_edges(self) -> list[Edge]:
        return [(a, b) for a, children in enumerate(self.children) for b in sorted(children)]

    def undirected_edges(self) -> list[Edge]:
        return [(a, b) for a, lines in enumerate(self.lines) for b in sorted(lines) if a < b]

    def reaches(self, start: int, goal: int) -> bool:
        """Say whether a directed path leads from ``start`` to ``goal``."""
        seen, stack = {start}, [start]
        while stack:
            new = self.children[stack.pop()] - seen
            if goal in new:
                return True
            seen |= new
            stack.extend(new)
        return False

    def may_orient(self, a: int, b: int) -> bool:
        """Say whether a -> b holds already, or can be set without closing a cycle."""
        return b in self.children[a] or (b in self.lines[a] and not self.reaches(b, a))

    def orient(self, a: int, b: int) -> None:
        self.lines[a].discard(b)
        self.lines[b].discard(a)
        self.children[a].add(b)
        self.parents[b].add(a)

    def disorient(self, a: int, b: int) -> None:
        self.children[a].discard(b)
        self.parents[b].discard(a)
        self.lines[a].add(b)
        self.lines[b].add(a)

    def join(self, a: int, b: int) -> None:
        for neighbours in (self.lines, self.adjacent):
            neighbours[a].add(b)
            neighbours[b].add(a)

    def remove(self, a: int, b: int) -> None:
        """Remove the undirected edge a - b."""
        for neighbours in (self.lines, self.adjacent):
            neighbours[a].remove(b)
            neighbours[b].remove(a)

    def v_structures(self) -> Iterator[tuple[int, int, int]]:
        """Yield each ``(x, z, y)`` with x -> z <- y and x, y not adjacent."""
        for z, parents in enumerate(self.parents):
            for x, y in combinations(sorted(parents), 2):
                if y not in self.adjacent[x]:
                    yield x, z, y


def apply_meek_rules(
    marks: Marks, unsure: np.ndarray | None = None
) -> dict[Edge, tuple[int, tuple[int, ...]]]:
    """Orient what the arrows imply; return each new arrow's rule and the nodes that it used.

    Rules 1, 3 and 4 rest on a triple being no collider, which is unknown if its ends are
    ``unsure``.
    """
    reasons = {}
    changed = True
    while changed:
        changed = False
        for u, v in marks.undirected_edges():
            for a, b in ((u, v), (v, u)):
                reason = _meek_rule(marks, a, b, unsure)
                if reason and marks.may_orient(a, b):
                    marks.orient(a, b)
                    reasons[a, b] = reason
                    changed = True
                    break
    return reasons


def _meek_rule(
    marks: Marks, a: int, b: int, unsure: np.ndarray | None
) -> tuple[int, tuple[int, ...]] | None:
    """Return the first rule that turns a - b into a -> b."""

    def apart(u: int, v: int) -> bool:
        return v not in marks.adjacent[u] and (unsure is None or not unsure[u, v])

    for c in sorted(marks.parents[a]):
        if apart(c, b):
            return 1, (c,)
    if not marks.parents[b]:
        return None
    if marks.children[a] and marks.reaches(a, b):
        return 2, ()
    for c, d in combinations(sorted(marks.lines[a] & marks.parents[b]), 2):
        if apart(c, d):
            return 3, (c, d)
    # Only background knowledge can call for the fourth rule.
    for d in sorted(marks.adjacent[a] & marks.parents[b]):
        for c in sorted(marks.lines[a] & marks.parents[d]):
            if c != b and apart(c, b):
                return 4, (c, d)
    return None


def equivalence_class(dag: Marks) -> Marks:
    """Return the CPDAG of a DAG: its v-structures, closed under Meek's rules."""
    marks = Marks(len(dag.lines), lines=dag.directed_edges())
    for x, z, y in dag.v_structures():
        marks.orient(x, z)
        marks.orient(y, z)
    apply_meek_rules(marks)
    return marks


def extension_order(marks: Marks, rank: Iterable[int] | None = None) -> list[int]:
    """Return an order of the nodes that every arrow follows (Dor and Tarsi's method).

    Orienting the lines along it adds no v-structure, if any order avoids that. Where there is a
    choice, nodes of higher ``rank`` come later. Nodes on or before a cycle are left out.
    """
    ranks = list(range(len(marks.lines)) if rank is None else rank)
    left = set(range(len(ranks)))

    def new_colliders(node: int) -> int:
        near = marks.adjacent[node] & left
        return sum(len(near - marks.adjacent[other]) - 1 for other in marks.lines[node] & left)

    sinks = [(new_colliders(v), -ranks[v], v) for v in left if not marks.children[v]]
    heapq.heapify(sinks)
    order = []
    while sinks:
        node = heapq.heappop(sinks)[2]
        if node not in left:  # An older entry: counts only ever fall.
            continue
        left.remove(node)
        order.append(node)
        for other in marks.adjacent[node] & left:
            if marks.children[other].isdisjoint(left):
                heapq.heappush(sinks, (new_colliders(other), -ranks[other], other))
    return order[::-1]


def extension(marks: Marks, rank: Iterable[int] | None = None) -> Marks:
    """Return one DAG of the class."""
    place = {node: i for i, node in enumerate(extension_order(marks, rank))}
    oriented = [(a, b) if place[a] < place[b] else (b, a) for a, b in marks.undirected_edges()]
    return Marks(len(place), marks.directed_edges() + oriented)
