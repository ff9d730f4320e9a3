"""Choose the score of one family (a column and its parents), which refinement adds up."""

from __future__ import annotations

import math
from functools import cache
from itertools import pairwise

import numpy as np

from ..._dependence._basis import FEW_ENTRIES, LINE, Basis, is_ranked, level_places
from ..._dependence._linear import regress
from ..._dependence._reading import fit_basis
from ..._runtime import stand_for
from ..._table import Table
from ...graph._marks import Marks
from ._additive_score import AdditiveScorer, additive_score, make_additive_scorer
from ._table_score import TableScorer, make_table_scorer, table_score

Scorer = TableScorer | AdditiveScorer
_SCORES = {TableScorer: table_score, AdditiveScorer: additive_score}
# Categorical columns get full tables if interactions make up more than this share of what parents
# explain. An additive model's own link function accounts for a few per cent.
_INTERACTIONS = 0.06
_MAX_CELLS = 100_000
_MAX_MIXED_ENTRIES = 10_000


def family_score(scorer: Scorer, child: int, parents: np.ndarray) -> float:
    """Return the family's log score."""
    return _SCORES[type(scorer)](scorer, child, parents)


# Picked when a search is compiled, so that the other score costs nothing.
stand_for(family_score, lambda scorer, *_: _SCORES[scorer.instance_class])


def check_size(table: Table) -> None:
    """Refuse a table whose products would not fit in memory."""
    categories = table.n_levels[table.n_levels > 1]
    if table.values and (categories - 1).sum() + len(table.values) > _MAX_MIXED_ENTRIES:
        raise ValueError(
            f"refine=True takes at most {_MAX_MIXED_ENTRIES:,} terms if a table has continuous "
            "columns: one for each of those, and one for each category after a column's first. "
            f"This table has {categories.sum():,} categories in {len(categories):,} columns, and "
            f"{len(table.values):,} continuous. Group rare categories, or drop columns."
        )


def make_scorer(table: Table, basis: Basis | None, start: Marks, candidates: np.ndarray) -> Scorer:
    """Take one score for the whole table, as the two are not likelihoods of the same thing."""
    # An edge's prior cost, in nats: among more columns, more of them fit by chance.
    edge_penalty = max(2.0, math.log(table.n_columns))
    if not table.values and table.n_levels.sum() > FEW_ENTRIES:
        return make_table_scorer(table, edge_penalty)
    ranked, make_basis = (
        is_ranked(table),
        cache(lambda: basis or fit_basis(table, most_entries=2**31)),
    )
    if not table.values:
        if ranked.any():
            ranked &= make_basis().width[:, LINE] == 1
        if _parents_interact(table, start, ranked):
            return make_table_scorer(table, edge_penalty)
    return make_additive_scorer(make_basis(), table.n_levels == 0, start, candidates, edge_penalty)


def _parents_interact(table: Table, dag: Marks, ranked: np.ndarray) -> bool:
    """Say whether pairs of parents explain clearly more together than as a sum of the two."""
    joint, excess, dof = 0.0, 0.0, 0
    for child, parents in enumerate(dag.parents):
        for pair in pairwise(sorted(parents)):
            members = [*pair, child]
            r, c, k = table.n_levels[members].tolist()
            if r * c * k > _MAX_CELLS:
                continue
            a, b, y = table.codes[members]
            counts = np.bincount((a * np.int32(c) + b) * k + y, table.weights, r * c * k)
            counts = counts.reshape(r * c, k)
            seen = np.flatnonzero(mass := counts.sum(axis=1))
            margin = np.maximum(counts.sum(axis=0) / mass.sum(), 1e-300)
            # The child's mean in each cell, in units of its spread: of its score, or indicators.
            means, width = counts[seen] / mass[seen, None] - margin, np.sum(margin > 1e-300) - 1
            if ranked[child]:
                scores = level_places(table, child) - margin @ level_places(table, child)
                means, width = means @ scores[:, None] / math.sqrt(margin @ scores**2 or 1), 1
            else:
                means /= np.sqrt(margin)
            design = np.hstack([np.eye(r)[seen // c], np.eye(c)[seen % c], means])
            gram = (design.T * mass[seen]) @ design
            explained = gram.diagonal()[r + c :].sum()
            slopes, rank = regress(gram, r + c)
            joint += explained - (len(seen) - 1) * width
            excess += explained - (slopes * gram[: r + c, r + c :]).sum()
            dof += (len(seen) - rank) * width
    return excess - dof - 2 * math.sqrt(2 * dof) > _INTERACTIONS * max(joint, 0)
