"""One trait's measurement: a single factor behind the polychoric correlations of its own items."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from ..._saving import Part
from ..._table import Schema, Table
from ._items import N_STEPS, fit_steps, is_text, learn_orders, level_masses, polychoric, score_cells
from ._moments import moments

_MOST_LOADING = 0.99
# Squared loadings are expected within about this of each other. That decides only what the rows
# leave open, as with two items.
_LOADING_SPREAD = 0.3
# An item with a smaller loading shares less than a tenth of its variance with the trait.
WEAK_LOADING = 0.3
# A row has no score if its answers hold less than this share of what all items would tell.
_LEAST_INFORMATION = 0.1


@dataclass(frozen=True)
class Factor(Part):
    """How the ``items``, which are columns of the table, give a score.

    Numbers are cut at ``edges``, by place in ``items``. Item i then has ``scores[i][code]``, whose
    slope in the trait is ``slopes[i]``. The ``loadings`` are those of the normal variables.
    """

    items: list[int]
    edges: dict[int, np.ndarray]
    scores: list[np.ndarray]
    slopes: np.ndarray
    loadings: np.ndarray

    def cells(self, table: Table) -> np.ndarray:
        return score_cells(table.take_columns(self.items).binned(self.edges), self.scores)

    @property
    def weights(self) -> np.ndarray:
        return self.slopes / (1 - np.minimum(self.slopes**2, _MOST_LOADING**2))

    def score(self, table: Table) -> np.ndarray:
        """Return Bartlett's score: the trait plus an error, whichever items a row has."""
        cells, information = self.cells(table), self.weights * self.slopes
        known = ~np.isnan(cells) @ information
        known[known <= _LEAST_INFORMATION * information.sum()] = np.nan
        return np.nan_to_num(cells) @ self.weights / known


class Fit(NamedTuple):
    """A factor, and what its checks and its sampling error need. Matrices go by pairs of items.

    ``observed`` has the scores' correlations, and ``residuals`` what the factor leaves of the
    polychoric ones, with the standard ``errors`` of those. ``pull`` is the change in the score's
    slope in the trait for one in an observed correlation.
    """

    factor: Factor
    observed: np.ndarray
    residuals: np.ndarray
    errors: np.ndarray
    pull: np.ndarray

    def influence(self, table: Table) -> np.ndarray:
        """Return each row's influence on the score's slope in the trait, which is taken to be 1."""
        factor, cells = self.factor, self.factor.cells(table)
        present, cells = 1.0 * ~np.isnan(cells), np.nan_to_num(cells)
        shares = ((present.T * table.weights) @ present / table.weights.sum()).clip(1e-12)
        information = factor.weights * factor.slopes
        by_variance = information / information.sum() - (self.pull * self.observed).sum(axis=1)
        form = (self.pull + np.diag(by_variance)) / shares / 2
        expected = np.vecdot(present @ (form * self.observed), present)
        return np.vecdot(cells @ form, cells) - expected


def fit_factor(table: Table, schema: Schema, items: list[int], like: Factor | None = None) -> Fit:
    """Fit a trait that rises with its first item that loads, or else as another one does."""
    own = table.take_columns(items)
    edges = own.bin_edges(N_STEPS)
    own = own.binned(edges)
    learnt = learn_orders(own) if not like and any(is_text(schema, j) for j in items) else []
    steps = []
    for i, j in enumerate(items):
        if i in edges or own.n_levels[i] == 1:
            order = np.arange(own.n_levels[i])
        elif is_text(schema, j):
            order = (
                like.scores[i].argsort(kind="stable") if like else _upright(learnt[i], schema, j)
            )
        else:
            order = schema.order(j)
        steps.append(fit_steps(level_masses(own, i), order))

    cells = score_cells(own, [each.scores for each in steps])
    mean, covariance = moments(cells, own.weights)
    spreads = np.sqrt(covariance.diagonal().clip(1e-6))
    observed, present = covariance / np.outer(spreads, spreads), ~np.isnan(cells)
    clarity = np.array([each.series[0] for each in steps])
    # What each pair's correlation is worth, in rows.
    n_rows = (present.T * own.weights) @ present * np.outer(clarity, clarity) ** 2
    correlations, gradients = np.zeros((2, len(items), len(items)))
    pairs = np.triu(n_rows, 1).nonzero()
    for a, b in zip(*pairs, strict=True):
        correlations[a, b], gradients[a, b] = polychoric(observed[a, b], steps[a], steps[b])
    loadings, response = _fit_loadings(correlations, n_rows)
    loadings[clarity == 0] = 0

    first = np.argmax(abs(loadings) >= min(WEAK_LOADING, abs(loadings).max()))
    sign = -1 if (loadings @ like.loadings if like else loadings[first]) < 0 else 1
    scores = [(each.scores - m) / s for each, m, s in zip(steps, mean, spreads, strict=True)]
    factor = Factor(items, edges, scores, sign * loadings * clarity, sign * loadings + 0.0)
    residuals, pull = np.zeros((2, len(items), len(items)))
    residuals[pairs] = (correlations - np.outer(loadings, loadings))[pairs]
    change = sign * factor.weights * clarity / max(factor.weights @ factor.slopes, 1e-12)
    pull[pairs] = change @ response / gradients[pairs].clip(0.05)
    # Rare answers that seldom meet say less than that.
    worth = (
        n_rows * ((gradients + gradients.T) / np.outer(clarity, clarity).clip(1e-6)).clip(0, 1) ** 2
    )
    return Fit(factor, observed, residuals + residuals.T, worth.clip(1e-12) ** -0.5, pull + pull.T)


def _upright(order: np.ndarray, schema: Schema, column: int) -> np.ndarray:
    """Turn a learnt order so that items with the same answers point the same way."""
    low, high = schema.order(column).argsort()[order[[0, -1]]]
    return order if low < high else order[::-1]


def _fit_loadings(correlations: np.ndarray, n_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the least-squares loadings, and their derivatives in the pairs that have rows."""
    (a, b), size = np.triu(n_rows, 1).nonzero(), len(n_rows)
    if not len(a):  # One item is all that is known of its trait.
        return 1.0 * (np.arange(size) == n_rows.diagonal().argmax()), np.zeros((size, 0))
    roots, unit = np.sqrt(n_rows[a, b]), np.eye(size)
    spread = (unit - 1 / size) / _LOADING_SPREAD

    def misfit(loadings: np.ndarray) -> np.ndarray:
        products = loadings[a] * loadings[b]
        return np.append(roots * (products - correlations[a, b]), spread @ loadings**2)

    def jacobian(loadings: np.ndarray) -> np.ndarray:
        of_products = unit[a] * loadings[b, None] + unit[b] * loadings[a, None]
        return np.vstack([roots[:, None] * of_products, 2 * spread * loadings])

    sizes, axes = np.linalg.eigh(correlations, "U")
    start = (axes[:, -1] * np.sqrt(max(sizes[-1], 0.01))).clip(-0.9, 0.9)
    bounds = -_MOST_LOADING, _MOST_LOADING
    found = least_squares(misfit, start, jacobian, bounds, ftol=1e-12, xtol=1e-12)
    return found.x, np.linalg.pinv(found.jac)[:, : len(a)] * roots
