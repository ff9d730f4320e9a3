"""Weights for the rows that have every covariate, where one covariate's gaps depend on another.

The table of errors allows for gaps that depend on the model's columns alone. Weighting by the
inverse chance of being complete takes out what depends on the covariates as well.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from ._assignment import Assignment
from ._external import External


def completeness_weights(assignment: Assignment, columns: list[External]) -> np.ndarray:
    """Return how many rows each one stands for: none if it has a gap.

    Each covariate's gaps are regressed on the model's columns and the covariates that have fewer.
    """
    latent, table = assignment.latent, assignment.table
    columns = sorted(columns, key=lambda c: (table.weights @ np.isnan(c.values), c.name))
    uses = 1.0 - np.isnan(columns[0].values)
    for i, column in enumerate(columns[1:], start=1):
        rows, is_known = np.flatnonzero(uses * table.weights), ~np.isnan(column.values)
        if is_known[rows].any() and not is_known[rows].all():
            labels = [latent.shown_codes(table, j) for j in latent.columns]
            labels += [each.values for each in columns[:i] if each.levels]
            weights = table.weights[rows]
            numbers = [
                _standard(each.values[rows], weights) for each in columns[:i] if not each.levels
            ]
            indicators = OneHotEncoder().fit_transform(np.transpose(labels)[rows])
            terms = sparse.hstack([indicators, *numbers], format="csr")
            regression = LogisticRegression(tol=1e-8, max_iter=1000)
            regression.fit(terms, is_known[rows], sample_weight=weights)
            uses[rows] /= regression.predict_proba(terms)[:, 1]
        uses *= is_known
    return uses


def _standard(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    shares = weights / weights.sum()
    distances = values - shares @ values
    return distances[:, None] / (np.hypot.reduce(distances * np.sqrt(shares)) or 1.0)
