"""How a fitted tree answers to other rows: those of a resample, or a little more of one row."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._table import Table
from .._model import _edits
from .._model._leaves import GIVEN, HEADER, Numeric, distinct, numbers_of
from .._model._leaves._numeric import place_splines
from .._model._tree import Tree
from ._beliefs import Beliefs
from ._convergence import Convergence, converge
from ._evidence import observe
from ._layout import to_planes

# EM cannot leave a probability of zero, so a start is moved this far towards independence.
_LOOSEN = 0.02
# The step of a central difference, and the gain for each row at which EM has resolved it.
_TILT, _TILT_TOL = 0.01, 1e-12


def loosened(tree: Tree) -> Tree:
    """Return a start for EM on other rows, which may show what the tree takes to be impossible."""
    start = tree.copy()
    for a, b in tree.walk(tree.latents[0]):
        apart = np.outer(tree.marginal(a), tree.marginal(b))
        start.join(a, b, (1 - _LOOSEN) * tree.joints[a][b] + _LOOSEN * apart)
    return start


def with_split_state(tree: Tree, latent: int, state: int, rng: np.random.Generator) -> Tree:
    """Return a start for EM with one more state: a random part of this one."""
    start, parts = loosened(tree), {}
    for node, joint in start.joints[latent].items():
        part = joint[state] * rng.uniform(0.05, 0.95, joint.shape[1])
        parts[node] = part * (joint[state].sum() / part.sum() / 2)
    _edits.add_state(start, latent, state, parts)
    return start


def covering(tree: Tree, table: Table) -> Tree:
    """Return the tree with numeric leaves fitted to these rows, whatever their range."""
    numeric = {j: leaf for j, leaf in tree.leaves.items() if isinstance(leaf, Numeric)}
    if not numeric:
        return tree
    posteriors, wider = Beliefs.about(tree, table).posteriors, tree.copy()
    wider.leaves = leaves = dict(tree.leaves)
    for j, leaf in numeric.items():
        (latent,), (x, index) = tree.joints[j], distinct(numbers_of(table, j))
        by_state = posteriors[latent] * table.weights
        counts = np.array([np.bincount(index, row, len(x) + 1)[1:] for row in by_state])
        rest = ~np.isin(x, leaf.atoms)
        positions = np.append(leaf.position(x[rest]), leaf.knots[[leaf.degree, -leaf.degree - 1]])
        weights, order = np.append(counts.sum(axis=0)[rest], [1, 1]), positions.argsort()
        knots, overall = place_splines(positions[order], weights[order], leaf.degree)
        leaves[j] = replace(leaf, knots=knots, overall=overall)
        wider.join(latent, j, tree.marginal(latent)[:, None] * leaves[j].estimate(x, counts, 0.0))
    return wider


def influence_through_fit(
    tree: Tree, table: Table, latent: int, groups: np.ndarray, until: Convergence
) -> np.ndarray:
    """Return how each row, by moving the parameters, moves each state's count in each group.

    ``groups`` numbers the rows from 0 to the number of states, or is -1, and a count is a sum of
    posteriors. The result, of shape (states, groups, rows), is the derivative by the row's weight.

    That is ``gradient(count) @ inverse(information) @ score(row)``. To add a little of the count to
    the log-likelihood moves its maximum along the product of the first two, and the row's
    log-probability then changes by the whole. So EM finds it for every family of leaf, with no
    matrix of parameters. The count is added by one more leaf, whose log-densities are given.
    """
    size, tilt = tree.sizes[latent], max(tree.sizes) + 1
    codes, n_levels = np.vstack([table.codes, groups]), np.append(table.n_levels, size)
    evidence = observe(replace(table, codes=codes, n_levels=n_levels), tree.leaves)
    sources, end = dict(evidence.sources), len(evidence.values)
    no_prior = np.zeros(HEADER + size)
    source = sources.pop(table.n_columns)
    sources[tilt] = source._replace(kind=GIVEN, constants=end, start=end + len(no_prior))
    start, until = tree.copy(), until._replace(tol=_TILT_TOL)
    start.join(latent, tilt, np.diag(tree.marginal(latent)))

    def log_probability(state: int, group: int, step: float) -> np.ndarray:
        log_densities = np.ones((size, size + 1))
        log_densities[state, group + 1] += step
        values = np.concatenate([evidence.values, no_prior, to_planes(log_densities)])
        moved = converge(start, replace(evidence, values=values, sources=sources), until).tree
        del moved.joints[latent][tilt], moved.joints[tilt], moved.sizes[tilt]
        return Beliefs.about(moved, table).log_probability

    influence = np.zeros((size, size, table.n_rows))
    for state, group in np.ndindex(size - 1, size):
        up, down = (log_probability(state, group, step) for step in (_TILT, -_TILT))
        influence[state, group] = (up - down) / (2 * _TILT)
    influence[-1] = -influence.sum(axis=0)  # A group's counts add up to its size.
    return influence
