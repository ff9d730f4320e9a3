"""From the best DAG to the best ancestral graph, by simulated annealing.

A DAG can imitate a hidden cause only with extra edges, each in a triangle. So a move changes one
to three edges of a triangle, and may give any of them two heads.
"""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._runtime import bare_jit, inner
from ...graph._marks import ARROW, TAIL, Edge, Marks, edges_of
from ...graph._paths import ancestors, district, separated
from .._knowledge import Knowledge
from ._ancestral_score import (
    REFUSED,
    Ancestral,
    Scratch,
    district_score,
    list_district,
    make_scratch,
    penalised_score,
)
from ._family_cache import TIE
from ._scorer import Scorer

_MOVES_PER_EDGE = 10
# In nats. Each round ends by climbing.
_TEMPERATURES = (*np.geomspace(2.5, 0.6, 10), 0.0)
# The share of the graphs on the way that must have an arrow, for it to be a causal claim.
_STABLE = 0.85
_SPARE_NEIGHBOURS = 8
# The marks at a and at b of each kind of edge. The first is no edge.
_KINDS = np.array([(0, 0), (TAIL, ARROW), (ARROW, TAIL), (ARROW, ARROW)])


class _Chain(NamedTuple):
    """A district's ``score`` is shared among its nodes; ``proposed`` is what a move would make it.

    ``rescored`` lists the nodes that have one, and ends with their number. ``changes`` has the
    old marks of the move's edges, and ``below`` the nodes that it may concern.
    """

    allowed: np.ndarray
    required: np.ndarray
    randomized: np.ndarray
    score: np.ndarray
    proposed: np.ndarray
    is_rescored: np.ndarray
    is_below: np.ndarray
    rescored: np.ndarray
    below: np.ndarray
    changes: np.ndarray


def refine_mag(
    scorer: Scorer, dag: Marks, knowledge: Knowledge, rng: np.random.Generator, n_rounds: int = 6
) -> tuple[Marks, set[Edge]]:
    """Return the best maximal ancestral graph found, and those of its arrows that are unstable."""
    n, edges = len(dag.at), dag.edges()
    near = np.zeros((n, max(map(len, dag.adjacent)) + _SPARE_NEIGHBOURS), dtype=np.int64)
    graph = Ancestral(np.zeros((n, n), dtype=np.int8), near, np.zeros(n, dtype=np.int64))
    for a, others in enumerate(dag.at):
        graph.degree[a], near[a, : len(others)] = len(others), sorted(others)
        graph.at[a, list(others)] = list(others.values())
    score = np.full(n, np.nan)
    allowed, required = map(np.ascontiguousarray, (knowledge.allowed, knowledge.required))
    flags, lists = np.zeros((2, n), dtype=bool), np.zeros((2, n + 6), dtype=np.int64)
    changes = np.zeros((3, 4), dtype=np.int64)
    randomized = np.isin(np.arange(n), knowledge.randomized)
    scratch = flags[0], flags[1], lists[0], lists[1], changes
    chain = _Chain(allowed, required, randomized, score, score.copy(), *scratch)
    room, n_arrows = make_scratch(scorer, n, rng), np.zeros((n, n), dtype=np.uint8)
    _walk(scorer, graph, room, chain, np.empty((0, 6)), 0.0, n_arrows.copy())
    best_score, best = score.sum(), graph.at.copy()
    for temperature in _TEMPERATURES * n_rounds:
        draws = rng.random((_MOVES_PER_EDGE * len(edges), 6))
        _walk(scorer, graph, room, chain, draws, temperature, n_arrows)
        if score.sum() > best_score + TIE:
            best_score, best = score.sum(), graph.at.copy()
    mag, needed = _maximal(best), _STABLE * len(_TEMPERATURES) * n_rounds
    return mag, {edge for edge in mag.directed_edges() if n_arrows[edge] < needed}


def _maximal(at: np.ndarray) -> Marks:
    """Return the graph, made maximal: a pair that no set separates is joined."""
    marks = Marks(len(at))
    for a, b in edges_of(at):
        marks.set(a, b, int(at[b, a]), int(at[a, b]))
    nodes = range(len(marks.at))
    for members in {frozenset(district(marks, node, nodes)) for node in nodes}:
        for a, b in combinations(sorted(members), 2):
            if b not in marks.at[a] and not separated(
                marks, a, b, ancestors(marks, (a, b)) - {a, b}
            ):
                marks.set(a, b, ARROW, ARROW)
    return marks


@inner
def _set(graph: Ancestral, a: int, b: int, at_a: int, at_b: int) -> None:
    for one, other in ((a, b), (b, a)):
        near = graph.near[one]
        if at_a and not graph.at[a, b]:
            near[graph.degree[one]] = other
            graph.degree[one] += 1
        elif graph.at[a, b] and not at_a:
            graph.degree[one] -= 1
            for i in range(graph.degree[one]):
                if near[i] == other:
                    near[i] = near[graph.degree[one]]
    graph.at[b, a], graph.at[a, b] = at_a, at_b


@inner
def _rescore(scorer: Scorer, graph: Ancestral, room: Scratch, chain: _Chain, node: int) -> float:
    """Score the node's district anew, unless this move has; return what it gains."""
    if chain.is_rescored[node]:
        return 0.0
    size = list_district(graph, room, node)
    gain = score = district_score(scorer, graph, room, size)
    for member in room.members[:size]:
        gain -= chain.score[member]
        chain.proposed[member], chain.is_rescored[member] = score / size, True
        chain.rescored[-1] += 1
        chain.rescored[chain.rescored[-1] - 1] = member
    return gain if score > REFUSED / 2 else -np.inf


@inner
def _finish(graph: Ancestral, chain: _Chain, n_changes: int, accepted: bool) -> None:
    """Keep the move's scores, or else put its edges back."""
    for node in chain.rescored[: chain.rescored[-1]]:
        chain.is_rescored[node] = False
        if accepted:
            chain.score[node] = chain.proposed[node]
    chain.rescored[-1] = 0
    for i in range(0 if accepted else n_changes):
        _set(
            graph,
            chain.changes[i, 0],
            chain.changes[i, 1],
            chain.changes[i, 2],
            chain.changes[i, 3],
        )


@inner
def _change(graph: Ancestral, chain: _Chain, n_changes: int, a: int, b: int, kind: int) -> int:
    """Give a pair this kind of edge if it may have it; return the number of changes so far."""
    at_a, at_b = _KINDS[kind]
    forward, backward = chain.allowed[a, b], chain.allowed[b, a]
    may_share_a_cause = (forward or backward) and not (chain.randomized[a] or chain.randomized[b])
    is_full = (
        not graph.at[a, b] and max(graph.degree[a], graph.degree[b]) >= graph.near.shape[1] - 2
    )
    if (
        (graph.at[b, a] == at_a and graph.at[a, b] == at_b)
        or not (True, forward, backward, may_share_a_cause)[kind]
        or chain.required[a, b]
        or chain.required[b, a]
        or is_full
    ):
        return n_changes
    change = chain.changes[n_changes]
    change[0], change[1], change[2], change[3] = a, b, graph.at[b, a], graph.at[a, b]
    _set(graph, a, b, at_a, at_b)
    return n_changes + 1


@inner
def _propose(graph: Ancestral, chain: _Chain, draw: np.ndarray) -> int:
    """Change an edge a - b; or the third side of a - b - c, and perhaps the other two."""
    near, degree = graph.near, graph.degree
    a, n_changes = int(draw[0] * len(degree)), 0
    if degree[a]:
        b = near[a, int(draw[1] * degree[a])]
        c, kinds = near[b, int(draw[2] * degree[b])], int(draw[3] * 36)
        n_sides = 1 + (draw[4] > 0.5) + (draw[4] > 0.8)
        if c == a or draw[4] < 0.25:
            c, n_sides = b, 1
        sides = (a, c, kinds % 4), (a, b, 1 + kinds // 4 % 3), (c, b, 1 + kinds // 12)
        for i in range(n_sides):
            n_changes = _change(graph, chain, n_changes, sides[i][0], sides[i][1], sides[i][2])
    return n_changes


@inner
def _gain(
    scorer: Scorer, graph: Ancestral, room: Scratch, chain: _Chain, n_changes: int, needed: float
) -> float:
    """Return what the move gains; or stop at less than is needed, if its own districts do.

    An arrow can also change who is whose ancestor in any district below it.
    """
    gain, n_ends, below, is_below = 0.0, 2 * n_changes, chain.below, chain.is_below
    for i in range(n_ends):
        below[i] = chain.changes[i // 2, i % 2]
        is_below[below[i]] = True
    done, n_below = 0, n_ends
    while done < n_below and gain > -np.inf and (done != n_ends or gain >= needed):
        a, is_due = below[done], done < n_ends
        done += 1
        for b in graph.near[a, : graph.degree[a]]:
            is_due |= graph.at[a, b] == graph.at[b, a]
            if graph.at[b, a] == TAIL and not is_below[b]:
                below[n_below], is_below[b] = b, True
                n_below += 1
        if is_due:
            gain += _rescore(scorer, graph, room, chain, a)
    for i in range(n_below):
        is_below[below[i]] = False
    return gain


@bare_jit
def _walk(
    scorer: Scorer,
    graph: Ancestral,
    room: Scratch,
    chain: _Chain,
    draws: np.ndarray,
    temperature: float,
    n_arrows: np.ndarray,
) -> None:
    """Make one Metropolis step for each row of uniform draws; then count the graph's arrows."""
    for node in range(len(chain.score)):
        if np.isnan(chain.score[node]):  # At the start, each node is a district of its own.
            n_parents = 0
            for a in graph.near[node, : graph.degree[node]]:
                room.family[n_parents] = a
                n_parents += graph.at[node, a] == TAIL
            chain.score[node] = penalised_score(scorer, node, room.family[:n_parents])
    for step in range(len(draws)):
        draw = draws[step]
        n_changes = _propose(graph, chain, draw)
        if n_changes:
            needed = temperature * np.log(1 - draw[5]) - TIE
            gain = _gain(scorer, graph, room, chain, n_changes, needed)
            _finish(graph, chain, n_changes, gain >= needed)
    for a in range(len(n_arrows)):
        for b in graph.near[a, : graph.degree[a]]:
            n_arrows[a, b] += graph.at[b, a] == TAIL
