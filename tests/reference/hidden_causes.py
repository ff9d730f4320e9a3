"""Random DAGs with hidden nodes, and plain facts about them. No code is shared with the package."""

from itertools import combinations

import networkx as nx
import numpy as np


def dag_with_hidden_nodes(seed, max_columns=8):
    """Return a boolean matrix and the number of its nodes, the first ones, that are recorded.

    Every other graph holds a pair that no set of its neighbours separates.
    """
    rng = np.random.default_rng(seed)
    n, n_hidden = rng.integers(5, max_columns + 1), rng.integers(1, 5)
    dag = np.zeros((n + n_hidden + 2,) * 2, dtype=bool)
    dag[:n, :n] = np.triu(rng.random((n, n)) < rng.uniform(1.5, 3.5) / n, 1)
    if seed % 2:
        dag[:5, :5], n_hidden = False, n_hidden // 2
        dag[[0, 0, 1, 2, -1, -1, -2, -2], [1, 2, 3, 4, 1, 4, 2, 3]] = True
    for hidden in range(n, n + n_hidden):
        dag[hidden, rng.choice(n, rng.integers(2, 4), replace=False)] = True
    order = [*rng.permutation(n), *range(n, len(dag))]
    return dag[np.ix_(order, order)], int(n)


def named_edges(dag):
    return [(f"v{a}", f"v{b}") for a, b in np.argwhere(dag)]


def subsets(items):
    return (set(each) for size in range(len(items) + 1) for each in combinations(items, size))


def is_valid_adjustment(dag, cause, outcome, chosen):
    """Shpitser's adjustment criterion, in a networkx DAG."""
    on_paths = nx.descendants(dag, cause) & {outcome, *nx.ancestors(dag, outcome)}
    forbidden = on_paths.union(*(nx.descendants(dag, node) for node in on_paths))
    back_doors = nx.restricted_view(dag, [], [(cause, node) for node in on_paths])
    return not forbidden & chosen and nx.is_d_separator(back_doors, cause, outcome, chosen)


def gaussian_log_likelihood(at, table):
    """Fit an ancestral graph, in pcalg's codes, by Drton and Richardson's iterative method."""
    values, n = ((table - table.mean()) / table.std()).to_numpy(), len(at)
    slopes, errors = np.zeros((n, n)), np.eye(n)
    for v in list(range(n)) * 40:
        parents, spouses, rest = at[v] == 3, (at[v] == 2) & (at[:, v] == 2), np.arange(n) != v
        inverse = np.zeros((n, n))
        inverse[np.ix_(rest, rest)] = np.linalg.inv(errors[np.ix_(rest, rest)])
        design = np.hstack([values[:, parents], (values - values @ slopes) @ inverse[:, spouses]])
        fitted = np.linalg.lstsq(design, values[:, v])[0]
        slopes[parents, v], errors[v, spouses] = np.split(fitted, [parents.sum()])
        errors[:, v] = errors[v]
        errors[v, v] = np.var(values[:, v] - design @ fitted) + errors[v] @ inverse @ errors[v]
    return -len(table) / 2 * np.linalg.slogdet(errors)[1]
