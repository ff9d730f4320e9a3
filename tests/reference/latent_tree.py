"""Latent trees by enumeration of every joint state, sharing no code with the package.

A network is ``(parents, tables)``: ``tables[node][i, j]`` is P(node = j | parent = i), and the
root, whose parent is -1, has one row. Columns come first. In rows of data, -1 is a missing cell.
"""

from itertools import product

import networkx as nx
import numpy as np


def random_network(rng, n_columns, n_latents, most_states=3):
    """Return a network in which every latent has a column; it need not be regular."""
    latents = list(range(n_columns, n_columns + n_latents))
    parents = [*latents, *rng.choice(latents, n_columns - n_latents).tolist(), -1]
    parents += [int(rng.integers(n_columns, latent)) for latent in latents[1:]]
    sizes = [*rng.integers(2, most_states + 1, len(parents)), 1]
    tables = [rng.dirichlet(np.ones(sizes[v]), sizes[parent]) for v, parent in enumerate(parents)]
    return parents, tables


def joint(parents, tables):
    """Return the probability of every joint state, with an axis for each node."""
    chances = np.ones([table.shape[1] for table in tables])
    for states in product(*map(range, chances.shape)):
        for node, parent in enumerate(parents):
            chances[states] *= tables[node][0 if parent < 0 else states[parent], states[node]]
    return chances


def restricted(chances, row):
    """Zero the joint states that disagree with a row."""
    chances = chances.copy()
    for column, code in enumerate(row):
        if code >= 0:
            np.moveaxis(chances, column, 0)[np.arange(chances.shape[column]) != code] = 0
    return chances


def margin(chances, *nodes):
    return np.einsum(chances, range(chances.ndim), nodes)


def log_probabilities(chances, rows):
    return np.log([restricted(chances, row).sum() for row in rows])


def posteriors(chances, rows, node):
    found = np.array([margin(restricted(chances, row), node) for row in rows])
    return found / found.sum(axis=1, keepdims=True)


def expected_counts(parents, tables, rows, weights):
    """Return the counts of every table, as the E step completes them."""
    chances, completed = joint(parents, tables), 0
    for row, weight in zip(rows, weights, strict=True):
        possible = restricted(chances, row)
        completed = completed + weight * possible / possible.sum()
    return [
        margin(completed, node)[None] if parent < 0 else margin(completed, parent, node)
        for node, parent in enumerate(parents)
    ]


def draw(rng, parents, tables, n_rows, missing=0.0):
    """Return rows of the columns, with a share of the cells missing."""
    n_columns, states = parents.index(-1), {-1: np.zeros(n_rows, dtype=int)}
    for node in [*range(n_columns, len(parents)), *range(n_columns)]:
        limits = tables[node][states[parents[node]]].cumsum(axis=1)[:, :-1]
        states[node] = (rng.random((n_rows, 1)) > limits).sum(axis=1)
    rows = np.column_stack([states[column] for column in range(n_columns)])
    return np.where(rng.random(rows.shape) < missing, -1, rows)


def dimension(tables):
    return sum(len(table) * (table.shape[1] - 1) for table in tables)


def jacobian_rank(rng, parents, sizes):
    """Return the rank of the map from random tables to the columns' joint, by complex steps."""
    logits = [rng.normal(size=(1 if p < 0 else sizes[p], sizes[v])) for v, p in enumerate(parents)]
    columns = []
    for node, own in enumerate(logits):
        for cell in np.ndindex(own.shape):
            odds = [np.exp(each + 0j) for each in logits]
            odds[node][cell] *= np.exp(1e-20j)
            factors = []
            for v, (parent, each) in enumerate(zip(parents, odds, strict=True)):
                factors += [each / each.sum(axis=1)[:, None], [parent % (len(parents) + 1), v]]
            columns.append(np.einsum(*factors, range(parents.index(-1))).imag.ravel() * 1e20)
    return np.linalg.matrix_rank(np.array(columns), tol=1e-12)


def splits(structure):
    """Return how each edge divides the columns, which fixes an unrooted tree but for names."""
    tree, found = nx.Graph(structure), []
    for edge in tree.edges:
        sides = nx.connected_components(nx.restricted_view(tree, [], [edge]))
        found.append(sorted(sorted(side - set(structure)) for side in sides))
    return sorted(found)


def is_regular(structure, sizes):
    """Apply Zhang's definition; ``sizes`` covers columns and latents."""
    tree = nx.Graph(structure)
    for latent in structure:
        around = [sizes[node] for node in tree[latent]]
        most = np.prod(around, dtype=float) / max(around)
        if sizes[latent] > most:
            return False
        if len(around) == 2 and (sizes[latent] == most or not set(tree[latent]) & set(structure)):
            return False
    return True
