"""Judge each unshielded triple on the best evidence, and not on the first Sepset found.

The first set to pass a test may only just pass it. So the sets near it are tested too, each with
and without the middle node, and the p-values on the two sides are added up. Under an oracle one
side is all zeros, and the verdict is that of line 25.
"""

from __future__ import annotations

import math
from collections import defaultdict
from itertools import combinations

import numpy as np

from ...ci_tests._base import NO_ANSWER, TOO_FEW_ROWS, UNINFORMATIVE
from ._state import Orientation

# One side must outweigh the other twofold.
_DECISIVE = math.log(2)
# The most nodes that are put in or taken out of one Sepset, one at a time.
_MAX_CHANGES = 6
# A Sepset that passed this narrowly may lack a member, so the ends' other neighbours are tried too.
_NARROW = math.log(0.1)

_Tests = dict[frozenset[int], float]


def find_v_structures(graph: Orientation) -> None:
    """Lines 24 to 27: sort the unshielded triples into v-structures, others and ambiguous ones."""
    evidence, middles = graph.evidence, defaultdict(list)
    for z, near in enumerate(graph.marks.adjacent):
        for x, y in combinations(sorted(near), 2):
            if evidence.separated[x, y] and evidence.log_p[x, y] != UNINFORMATIVE:
                middles[x, y].append(z)
    better = defaultdict(list)
    for (x, y), tests in _test_nearby_sets(graph, middles).items():
        best = max(tests, key=tests.__getitem__)
        if tests[best] > evidence.log_p[x, y]:
            better[len(best)].append((x, y, tests[best], *best))
        for z in middles[x, y]:
            sums = [1e-300, 1e-300]
            for given, log_p in tests.items():
                sums[z in given] += math.exp(log_p)
            odds = graph.collider_odds[x, z, y] = math.log(sums[False] / sums[True])
            if abs(odds) < _DECISIVE or (odds > 0) == (z in best):
                graph.ambiguous.add((x, z, y))
            elif odds > 0:
                graph.v_structures.append((x, z, y))
    graph.v_structures.sort(key=lambda v: (-graph.collider_odds[v], v))
    for found in map(np.array, better.values()):  # The best set becomes the pair's Sepset.
        nodes = np.delete(found, 2, axis=1).astype(np.int64)
        evidence.record(nodes[:, 0], nodes[:, 1], found[:, 2], nodes[:, 2:], -math.inf)


def _test_nearby_sets(
    graph: Orientation, middles: dict[tuple[int, int], list[int]]
) -> dict[tuple[int, int], _Tests]:
    """Return, for each pair, the log p-values of its Sepset and of those that differ a little."""
    tests: dict[tuple[int, int], _Tests] = {}
    questions = []
    for (x, y), between in middles.items():
        first = frozenset(graph.evidence.given(x, y))
        tests[x, y] = {first: float(graph.evidence.log_p[x, y])}
        changes = [*between, *first]
        if tests[x, y][first] < _NARROW:
            changes += sorted(graph.marks.adjacent[x] | graph.marks.adjacent[y], reverse=True)
        changes = list(dict.fromkeys(changes))[:_MAX_CHANGES]
        near = [first, *(first ^ {node} for node in changes)]
        sets = dict.fromkeys([*near, *(given ^ {z} for given in near for z in between)])
        questions += [(x, y, s) for s in sets if s != first and len(s) <= graph.max_order]
    for (x, y, given), log_p in zip(questions, graph.ask(questions).tolist(), strict=True):
        if log_p not in (UNINFORMATIVE, TOO_FEW_ROWS, NO_ANSWER) and not math.isnan(log_p):
            tests[x, y][given] = log_p
    return tests
