"""Slow, plain versions of the causal methods, which share no code with the package."""

from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
from scipy import stats


def count_test(frame, x, y, given=(), pearson=False):
    """Return the p-value, adding SciPy's statistics and degrees of freedom over the strata."""
    frame = frame[[x, y, *given]].dropna()
    statistic = dof = 0
    for _, stratum in frame.groupby(list(given)) if given else [(None, frame)]:
        table = stats.contingency.crosstab(stratum[x], stratum[y]).count
        result = stats.chi2_contingency(table, False, "pearson" if pearson else "log-likelihood")
        statistic, dof = statistic + result.statistic, dof + result.dof
    return stats.chi2.sf(statistic, dof) if dof else 1.0


def g_square(x, y, z):
    """The same test in the form that the search takes from a user."""
    frame = pd.DataFrame(np.column_stack([x, y, z]))
    return count_test(frame, 0, 1, list(frame.columns[2:]))


def pc_stable_skeleton(nodes, independent):
    edges = set(map(frozenset, combinations(nodes, 2)))
    for order in range(len(nodes)):
        near = {a: {b for b in nodes if frozenset((a, b)) in edges} for a in nodes}
        for x, y in product(nodes, nodes):
            if y in near[x] and any(
                independent(x, y, given) for given in combinations(sorted(near[x] - {y}), order)
            ):
                edges.discard(frozenset((x, y)))
    return edges


def random_dag(rng, n_nodes, density):
    order = [f"x{j}" for j in rng.permutation(n_nodes)]
    dag = nx.DiGraph()
    dag.add_nodes_from(f"x{j}" for j in range(n_nodes))
    dag.add_edges_from(pair for pair in combinations(order, 2) if rng.random() < density)
    return dag


def colliders(dag):
    return {
        (frozenset((x, y)), z)
        for z in dag
        for x, y in combinations(dag.predecessors(z), 2)
        if not dag.has_edge(x, y) and not dag.has_edge(y, x)
    }


def equivalent_dags(dag):
    """Try every orientation of the skeleton; keep the acyclic ones with the same colliders."""
    found, wanted = [], colliders(dag)
    for flips in product((1, -1), repeat=len(dag.edges)):
        other = nx.DiGraph()
        other.add_nodes_from(dag)
        other.add_edges_from(edge[::flip] for edge, flip in zip(dag.edges, flips, strict=True))
        if colliders(other) == wanted and nx.is_directed_acyclic_graph(other):
            found.append(other)
    return found


def common_marks(dags):
    """Return the arrows that all these DAGs share, and the other edges."""
    arrows = set.intersection(*(set(dag.edges) for dag in dags))
    return arrows, {frozenset(edge) for edge in dags[0].edges if edge not in arrows}


def blank_table(nodes):
    """A table for an oracle, which reads only the names."""
    return pd.DataFrame([[0] * len(nodes), [1] * len(nodes)], columns=list(nodes))
