"""Local search over orders of the nodes, each node taking its best parents among earlier ones.

A set of a node's parents is a 64-bit mask over its list of candidates.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._runtime import bare_jit, inner, popcount
from ._scores import Scorer, family_score

MAX_CANDIDATES = 62
# Differences below this are rounding: Markov equivalent orders score the same.
TIE = 1e-6
UNCHOSEN = NO_JUMP = -1
# The fields of a cached family.
_NODE, _PARENTS, _TRIED, _BETTER, _SHRUNK = range(5)
_MOST_NEW_FAMILIES = 2 * MAX_CANDIDATES**2


class Space(NamedTuple):
    """What may be chosen. ``slot[v, u]`` is u's place among v's candidates, or -1."""

    candidates: np.ndarray
    slot: np.ndarray
    required: np.ndarray
    required_mask: np.ndarray


class State(NamedTuple):
    """An order and, for each node, its earlier candidates, its parents and their score."""

    order: np.ndarray
    earlier: np.ndarray
    parents: np.ndarray
    score: np.ndarray


class Cache(NamedTuple):
    """A hash table of the families scored so far; ``used`` counts those held, and all ever."""

    buckets: np.ndarray
    families: np.ndarray
    scores: np.ndarray
    used: np.ndarray
    members: np.ndarray


def make_cache(n_nodes: int) -> Cache:
    size = 1 << min(max(n_nodes * 4096, 4 * _MOST_NEW_FAMILIES).bit_length(), 23)
    return Cache(
        np.zeros(size, dtype=np.int32),
        np.empty((size // 2, 5), dtype=np.int64),
        np.empty(size // 2),
        np.zeros(2, dtype=np.int64),
        np.empty(MAX_CANDIDATES, dtype=np.int64),
    )


@inner
def _bucket(buckets: np.ndarray, families: np.ndarray, node: int, parents: int) -> int:
    """Return the bucket that holds this family, or the empty one where it belongs."""
    key = (
        (int(parents) & 0x7FFFFFFF) * 0x2545F491
        ^ (int(parents) >> 31) * 0x61C88647
        ^ int(node) * 0x9E3779B1
    )
    key = ((key ^ key >> 31) & 0x7FFFFFFF) * 0x85EBCA6B
    bucket = (key >> 24) & (len(buckets) - 1)
    while buckets[bucket] and (
        families[buckets[bucket] - 1, _PARENTS] != parents
        or families[buckets[bucket] - 1, _NODE] != node
    ):
        bucket = (bucket + 1) & (len(buckets) - 1)
    return bucket


@inner
def _family(scorer: Scorer, space: Space, cache: Cache, node: int, parents: int) -> int:
    """Return the family's row in the cache, scoring it if it is new."""
    bucket = _bucket(cache.buckets, cache.families, node, parents)
    if not cache.buckets[bucket]:
        n_parents, rest = 0, parents
        while rest:
            slot = popcount(np.uint64((rest & -rest) - 1))
            rest &= rest - 1
            cache.members[n_parents] = space.candidates[node, slot]
            n_parents += 1
        row = cache.used[0]
        score = family_score(scorer, node, cache.members[:n_parents])
        cache.scores[row] = score - scorer.edge_penalty * n_parents
        family = cache.families[row]
        family[_NODE], family[_PARENTS], family[_TRIED] = node, parents, parents
        family[_BETTER], family[_SHRUNK] = 0, -1
        cache.buckets[bucket] = cache.used[0] = row + 1
        cache.used[1] += 1
    return int(cache.buckets[bucket]) - 1


@inner
def grow_shrink(
    scorer: Scorer, space: Space, cache: Cache, node: int, allowed: int
) -> tuple[int, float]:
    """Add the best allowed parent while that helps, then drop likewise; return set and score."""
    buckets, families, scores = cache.buckets, cache.families, cache.scores
    if cache.used[0] > len(scores) - _MOST_NEW_FAMILIES:
        for bucket in range(len(buckets)):
            buckets[bucket] = 0
        cache.used[0] = 0
    row, best = -1, _family(scorer, space, cache, node, space.required_mask[node])
    while best != row:
        row = best
        parents, rest = families[row, _PARENTS], allowed & ~families[row, _TRIED]
        families[row, _TRIED] |= rest
        while rest:
            bit = rest & -rest
            rest ^= bit
            if scores[_family(scorer, space, cache, node, parents | bit)] > scores[row] + TIE:
                families[row, _BETTER] |= bit
        rest = allowed & families[row, _BETTER]
        while rest:
            other = int(buckets[_bucket(buckets, families, node, parents | rest & -rest)]) - 1
            rest &= rest - 1
            if scores[other] > scores[best] + TIE:
                best = other
    grown, row = best, -1
    while families[grown, _SHRUNK] < 0:
        row, parents = best, families[best, _PARENTS]
        rest = parents & ~space.required_mask[node]
        while rest:
            other = _family(scorer, space, cache, node, parents ^ rest & -rest)
            rest &= rest - 1
            if scores[other] > scores[best] + TIE:
                best = other
        if best == row:
            families[grown, _SHRUNK] = best
    best = families[grown, _SHRUNK]
    return families[best, _PARENTS], scores[best]


@inner
def _best_place(
    scorer: Scorer, space: Space, cache: Cache, state: State, here: int, target: int
) -> int:
    """Return the allowed place nearest ``target``, or the best one if that is negative."""
    order, earlier, slot = state.order, state.earlier, space.slot
    node, best, best_gain = order[here], here, 0.0
    for step in (-1, 1):
        place, others_gain, own = here + step, 0.0, state.score[node]
        allowed = earlier[node]
        while 0 <= place < len(order):
            other = order[place]
            if space.required[node, other] or space.required[other, node]:
                break
            if target >= 0:
                if abs(place - target) < abs(best - target):
                    best = place
            else:  # Passing a node changes only whether each of the two may be the other's parent.
                if slot[node, other] >= 0:
                    allowed ^= 1 << int(slot[node, other])
                    own = grow_shrink(scorer, space, cache, node, allowed)[1]
                if slot[other, node] >= 0:
                    toggled = earlier[other] ^ 1 << int(slot[other, node])
                    others_gain += grow_shrink(scorer, space, cache, other, toggled)[1]
                    others_gain -= state.score[other]
                if others_gain + own - state.score[node] > best_gain + TIE:
                    best, best_gain = place, others_gain + own - state.score[node]
            place += step
    return best


@inner
def move(
    scorer: Scorer,
    space: Space,
    cache: Cache,
    state: State,
    dirty: np.ndarray,
    node: int,
    target: int,
) -> None:
    """Move a node to its ``_best_place``. Changed families, parents too, become ``dirty``."""
    order, earlier, slot = state.order, state.earlier, space.slot
    here = 0
    while order[here] != node:
        here += 1
    best = _best_place(scorer, space, cache, state, here, target)
    step = 1 if best > here else -1
    for place in range(here, best + step, step):
        other = order[place] = order[place + step] if place != best else node
        if slot[node, other] >= 0:
            earlier[node] ^= 1 << int(slot[node, other])
        if slot[other, node] >= 0:
            earlier[other] ^= 1 << int(slot[other, node])
        elif other != node:
            continue
        parents, state.score[other] = grow_shrink(scorer, space, cache, other, earlier[other])
        if parents != state.parents[other]:
            dirty[other] = True
            rest = parents | state.parents[other]
            while rest:
                dirty[space.candidates[other, popcount(np.uint64((rest & -rest) - 1))]] = True
                rest &= rest - 1
        state.parents[other] = parents
    dirty[node] = False


@bare_jit
def settle(
    scorer: Scorer,
    space: Space,
    cache: Cache,
    state: State,
    dirty: np.ndarray,
    jump: int,
    max_new: int,
) -> bool:
    """Move dirty nodes until none is left (True) or ``max_new`` families have been scored.

    A ``jump`` of 2 v or 2 v + 1 first sends node v to the front or the back.
    """
    stop, again = cache.used[1] + max_new, True
    for node in range(len(dirty)):
        if state.parents[node] == UNCHOSEN:
            chosen = grow_shrink(scorer, space, cache, node, state.earlier[node])
            state.parents[node], state.score[node] = chosen
    if jump != NO_JUMP:
        move(scorer, space, cache, state, dirty, jump // 2, jump % 2 * len(dirty))
    while again:
        again = False
        for node in range(len(dirty)):
            if dirty[node]:
                if cache.used[1] > stop:
                    return False
                move(scorer, space, cache, state, dirty, node, -1)
                again = True
    return True
