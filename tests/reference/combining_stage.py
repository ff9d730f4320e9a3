"""Isozaki's Algorithm 2, written from the paper with lists of paths and no thought for speed.

Like the package, it freezes the adjacencies during each order.
"""

from itertools import combinations

import networkx as nx


def v_structures(graph, sepsets, k=None):
    """Lines 24 to 27, from the Sepsets of at most k members."""
    return [
        (x, z, y)
        for z in graph
        for x, y in combinations(sorted(graph[z]), 2)
        if (found := sepsets.get(frozenset((x, y))))
        and z not in found[1]
        and (k is None or len(found[1]) <= k)
    ]


def minimal_blockers(graph, known, x, y):
    """Line 10: the nodes on a path from x to y that holds no known v-structure."""
    closed = {*known, *(v[::-1] for v in known)}
    return {
        node
        for path in nx.all_simple_paths(graph, x, y)
        if closed.isdisjoint(zip(path, path[1:], path[2:], strict=False))
        for node in path[1:-1]
    }


def adjacency_stage(nodes, p_value, level, k):
    """Lines 1 to 29. Return the skeleton, and each separated pair's p-value and Sepset."""
    graph, sepsets = nx.complete_graph(nodes), {}
    for n in range(len(nodes)):
        frozen = graph.copy()
        known = v_structures(frozen, sepsets, k)
        for x in nodes:
            for y in list(graph[x]):
                blockers = minimal_blockers(frozen, known, x, y) if n else None
                for given in combinations(sorted(set(frozen[x]) - {y}), n):
                    if (not n or blockers.intersection(given)) and (
                        p := p_value(x, y, given)
                    ) > level:
                        graph.remove_edge(x, y)
                        sepsets[frozenset((x, y))] = p, set(given)
                        break
    return graph, sepsets


def orientation_stage(graph, sepsets):
    """Lines 30 to 32. Return the arrows, and whether no two findings contradicted each other."""
    found = sorted(v_structures(graph, sepsets), key=lambda v: -sepsets[frozenset(v[::2])][0])
    arrows, kept = nx.DiGraph(), []
    arrows.add_nodes_from(graph)
    for x, z, y in found:  # Algorithm 1.
        if not nx.has_path(arrows, z, x) and not nx.has_path(arrows, z, y):
            arrows.add_edges_from([(x, z), (y, z)])
            kept += [(x, z, y), (y, z, x)]
    unreliable = {
        (x, z)
        for x, z, w in kept
        for y in graph[z]
        if (y, z, w) in kept and z in sepsets.get(frozenset((x, y)), (0, ()))[1]
    }
    arrows.remove_edges_from(unreliable)

    def is_open(a, b):
        return graph.has_edge(a, b) and not arrows.has_edge(a, b) and not arrows.has_edge(b, a)

    def follows(a, b):
        flanks = [c for c in arrows.pred[b] if is_open(a, c)]
        return (
            any(not graph.has_edge(c, b) for c in arrows.pred[a])
            or nx.has_path(arrows, a, b)
            or any(not graph.has_edge(c, d) for c, d in combinations(flanks, 2))
        )

    consistent = len(kept) == 2 * len(found) and not unreliable
    while new := [edge for edge in graph.to_directed().edges if is_open(*edge) and follows(*edge)]:
        consistent &= not any(edge[::-1] in new for edge in new)
        arrows.add_edge(*new[0])
    return set(arrows.edges), consistent
