"""Local search over orders of the nodes, each node taking its best parents among earlier ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._runtime import bare_jit, inner
from ._family_cache import (
    BOUND,
    HAS,
    N_PARENTS,
    PARENTS,
    TIE,
    WANTS,
    Cache,
    Space,
    find_family,
    grow_shrink,
    has_parent,
    toggled,
)
from ._scorer import Scorer

BEST_PLACE = -1


class Order(NamedTuple):
    """The ``nodes`` in order, and each node's ``place`` and ``family``.

    A place is twice the node's index, which leaves room to try a node between two others. A node
    is ``dirty`` if a family that it belongs to has changed since it last moved. If the moving node
    passes the one at index i, ``passed[:, i]`` are the new families of the two.
    """

    nodes: np.ndarray
    place: np.ndarray
    family: np.ndarray
    dirty: np.ndarray
    passed: np.ndarray


@inner
def _respond(
    scorer: Scorer, space: Space, cache: Cache, order: Order, child: int, family: int, node: int
) -> int:
    """Return the child's best family, now that a node has passed it."""
    if order.place[node] > order.place[child]:
        if not has_parent(cache, family, node):
            return family
        family = toggled(scorer, cache, child, family, node)
    return grow_shrink(scorer, space, cache, order.place, child, family)


@inner
def _try_places(
    scorer: Scorer, space: Space, cache: Cache, order: Order, node: int, target: int
) -> int:
    """Slide a node both ways; return the best index, or the allowed one nearest to ``target``."""
    nodes, place, families, scores = order.nodes, order.place, cache.families, cache.scores
    here, links = place[node] // 2, space.links[node]
    best, best_gain = here, 0.0
    tie = TIE + 1e-12 * scorer.regression.n_rows  # Or rounding could lead round in circles.
    for step in (-1, 1):
        own, others_gain = order.family[node], 0.0
        # Going back, the node may lose a parent and the one that it passes may gain one.
        own_field, other_field = (HAS, WANTS) if step < 0 else (WANTS, HAS)
        last = target if target != BEST_PLACE else 0 if step < 0 else len(nodes) - 1
        for index in range(here + step, last + step, step):
            other = nodes[index]
            theirs = order.family[other]
            if links[other] == BOUND:
                break
            if links[other]:
                own_changes = families[own, own_field] >> (other & 63) & 1
                theirs_changes = families[theirs, other_field] >> (node & 63) & 1
                place[node] = 2 * index + step
                if own_changes:
                    own = _respond(scorer, space, cache, order, node, own, other)
                if theirs_changes:
                    theirs = _respond(scorer, space, cache, order, other, theirs, node)
                    others_gain += scores[theirs] - scores[order.family[other]]
            order.passed[0, index], order.passed[1, index] = own, theirs
            gain = others_gain + (scores[own] - scores[order.family[node]])
            if gain > best_gain + tie or (target != BEST_PLACE and gain > -np.inf):
                best, best_gain = index, gain
    place[node] = 2 * here
    return best


@inner
def _adopt(cache: Cache, order: Order, child: int, family: int) -> None:
    if family != order.family[child]:
        order.dirty[child] = True
        for each in (family, order.family[child]):
            start = cache.families[each, PARENTS]
            for parent in cache.nodes[start : start + cache.families[each, N_PARENTS]]:
                order.dirty[parent] = True
        order.family[child] = family


@inner
def _move(scorer: Scorer, space: Space, cache: Cache, order: Order, node: int, target: int) -> None:
    here, best = order.place[node] // 2, _try_places(scorer, space, cache, order, node, target)
    if best != here:
        step = 1 if best > here else -1
        for index in range(here, best, step):
            other = order.nodes[index] = order.nodes[index + step]
            order.place[other] = 2 * index
            _adopt(cache, order, other, order.passed[1, index + step])
        order.nodes[best], order.place[node] = node, 2 * best
        _adopt(cache, order, node, order.passed[0, best])
    order.dirty[node] = False


@bare_jit
def settle(
    scorer: Scorer, space: Space, cache: Cache, order: Order, jumps: np.ndarray, n_moves: int
) -> bool:
    """Move dirty nodes to their best places; say whether none is left after ``n_moves``.

    First, each row of ``jumps`` sends a node to an index. A new cache is filled from the order.
    """
    n_nodes = len(order.nodes)
    for node in range(n_nodes if cache.used[0] == 1 else 0):
        n_parents = 0
        for other in range(n_nodes):
            cache.nodes[cache.used[1] + n_parents] = other
            n_parents += space.required[node, other]
        family = find_family(scorer, cache, node, n_parents)
        order.family[node] = grow_shrink(scorer, space, cache, order.place, node, family)
    n_jumps = n_clean = node = 0
    while n_clean < n_nodes:
        if n_jumps < len(jumps):
            mover, target = jumps[n_jumps, 0], jumps[n_jumps, 1]
            n_jumps += 1
        else:
            node, n_clean = (node + 1) % n_nodes, n_clean + 1
            if not order.dirty[node]:
                continue
            if not n_moves:
                return False
            mover, target, n_moves, n_clean = node, BEST_PLACE, n_moves - 1, 0
        _move(scorer, space, cache, order, mover, target)
    return True
