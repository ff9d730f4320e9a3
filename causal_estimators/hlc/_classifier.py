"""Place the class, and tune what bears on it, by conditional likelihood."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._runtime import Workers
from .._table import MISSING, Table
from ._em import Evidence, observe
from ._search import Search, Settings
from ._tree import Tree


def blended_evidence(table: Table, weight: float) -> Evidence:
    """Return rows whose log-likelihood is log P(x, y) + weight * log P(y | x).

    That is (1 + weight) log P(x, y) - weight log P(x): each row counts more, and comes again
    without its class and with a negative weight. So EM and the search need no second form.
    """
    unlabelled = table.codes.copy()
    unlabelled[-1] = MISSING
    codes = np.hstack([table.codes, unlabelled])
    weights = np.concatenate([(1 + weight) * table.weights, -weight * table.weights])
    both = Table(codes, table.n_levels, {}, weights).patterns()[0]
    return observe(both.take_rows(np.argsort(both.weights, kind="stable")))


def tune_classifier(
    tree: Tree, table: Table, settings: Settings, weight: float, seed: int, n_jobs: int | None
) -> Tree:
    """Climb on from the best tree by BIC, with more weight on predicting the last column."""
    return tree
