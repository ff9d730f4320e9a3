"""The distribution of one column given its parents, for each kind of column."""

from __future__ import annotations

import math
import warnings

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, ndtri

from .._table import Table
from ..graph._equivalence import extension_order
from ..graph._marks import Marks
from ._linear import complete_rows, mean_and_spread, regress

_MAX_TABLE_CELLS = 1_000_000
# The weight, in rows, with which a family's estimate is drawn towards the column's own margin.
_SMOOTHING = 1.0


def columns_of(table: Table) -> list[np.ndarray]:
    """Return each column's codes, or values if it is continuous, as families read them."""
    return [table.values.get(j, table.codes[j]) for j in range(table.n_columns)]


class Family:
    """A smoothed model of ``child`` given ``parents``, from the rows that have them all."""

    def __init__(self, table: Table, child: int, parents: list[int]):
        self.child, self.parents = child, parents
        self.n_levels = table.n_levels
        complete = np.flatnonzero(complete_rows(table, [child, *parents]))
        columns = columns_of(table)
        self._fit(
            table, {j: columns[j][complete] for j in (child, *parents)}, table.weights[complete]
        )

    def _fit(self, table: Table, data: dict[int, np.ndarray], weights: np.ndarray) -> None:
        raise NotImplementedError

    def log_density(self, data: dict[int, np.ndarray]) -> np.ndarray:
        """Return the log-probability of the child's value in each row."""
        raise NotImplementedError

    def draw(self, data: dict[int, np.ndarray], uniform: np.ndarray) -> np.ndarray:
        """Return the child's value at these quantiles, given the parents in each row."""
        raise NotImplementedError


class _Categorical(Family):
    def log_probabilities(self, data: dict[int, np.ndarray], n_rows: int) -> np.ndarray:
        raise NotImplementedError

    def log_density(self, data: dict[int, np.ndarray]) -> np.ndarray:
        codes = data[self.child]
        return self.log_probabilities(data, len(codes))[np.arange(len(codes)), codes]

    def draw(self, data: dict[int, np.ndarray], uniform: np.ndarray) -> np.ndarray:
        cumulative = np.exp(self.log_probabilities(data, len(uniform))).cumsum(axis=1)
        return (uniform[:, None] > cumulative[:, :-1]).sum(axis=1)

    def _margin(self, table: Table) -> np.ndarray:
        size = self.n_levels[self.child] + 1
        counts = np.bincount(table.codes[self.child] + 1, table.weights, size)[1:] + _SMOOTHING
        return counts / counts.sum()


class ProbabilityTable(_Categorical):
    """A categorical column with categorical parents: ``table[*parents]`` is a distribution."""

    def _fit(self, table: Table, data: dict[int, np.ndarray], weights: np.ndarray) -> None:
        members = [*self.parents, self.child]
        shape = tuple(self.n_levels[members])
        cells = np.ravel_multi_index([data[j] for j in members], shape)
        counts = np.bincount(cells, weights, math.prod(shape)).reshape(shape)
        counts = counts + _SMOOTHING * self._margin(table)
        self.table = counts / counts.sum(axis=-1, keepdims=True)
        self._log_table = np.log(self.table)

    def log_probabilities(self, data: dict[int, np.ndarray], n_rows: int) -> np.ndarray:
        rows = self._log_table[tuple(data[j] for j in self.parents)]
        return np.broadcast_to(rows, (n_rows, self.table.shape[-1]))

    def log_density(self, data: dict[int, np.ndarray]) -> np.ndarray:
        return self._log_table[tuple(data[j] for j in (*self.parents, self.child))]


class _Regression(Family):
    """A family that is additive in standardised continuous parents and in indicators."""

    def _learn_scales(self, table: Table) -> None:
        members = (self.child, *self.parents)
        self.scales = {j: mean_and_spread(table, j) for j in members if j in table.values}

    def _design(self, data: dict[int, np.ndarray], n_rows: int) -> sparse.csr_array:
        index = np.zeros((n_rows, len(self.parents) + 1), dtype=np.int32)
        values, width = np.ones(index.shape), 1
        for i, j in enumerate(self.parents, start=1):
            if j in self.scales:
                index[:, i], values[:, i] = width, (data[j] - self.scales[j][0]) / self.scales[j][1]
            else:
                index[:, i] = data[j].astype(np.int32) + width
            width += max(self.n_levels[j], 1)
        starts = np.arange(0, index.size + 1, index.shape[1], dtype=np.int32)
        return sparse.csr_array((values.ravel(), index.ravel(), starts), shape=(n_rows, width))


class LinearGaussian(_Regression):
    """A continuous column: linear in its parents, with normal noise."""

    def _fit(self, table: Table, data: dict[int, np.ndarray], weights: np.ndarray) -> None:
        self._learn_scales(table)
        mean, spread = self.scales[self.child]
        design, target = self._design(data, len(weights)), (data[self.child] - mean) / spread
        both = sparse.hstack([design, target[:, None]], format="csr")
        gram = (both.T @ (both * weights[:, None])).toarray() + _SMOOTHING * np.eye(both.shape[1])
        self.coefficients = regress(gram, design.shape[1])[0][:, 0]
        squares = weights @ (target - design @ self.coefficients) ** 2
        # The floor of the smoothing keeps densities finite where parents determine the child.
        self.noise = spread * math.sqrt(
            (squares + _SMOOTHING * 1e-2) / (weights.sum() + _SMOOTHING * 1e-2)
        )

    def mean(self, data: dict[int, np.ndarray], n_rows: int) -> np.ndarray:
        mean, spread = self.scales[self.child]
        return mean + spread * (self._design(data, n_rows) @ self.coefficients)

    def log_density(self, data: dict[int, np.ndarray]) -> np.ndarray:
        values = data[self.child]
        z = np.clip((values - self.mean(data, len(values))) / self.noise, -1e100, 1e100)
        return -(z**2) / 2 - math.log(self.noise * math.sqrt(2 * math.pi))

    def draw(self, data: dict[int, np.ndarray], uniform: np.ndarray) -> np.ndarray:
        return self.mean(data, len(uniform)) + self.noise * ndtri(uniform)


class Softmax(_Categorical, _Regression):
    """A categorical column with a continuous parent, or with too many parents for a table."""

    def _fit(self, table: Table, data: dict[int, np.ndarray], weights: np.ndarray) -> None:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        self._learn_scales(table)
        margin = self._margin(table)
        design = self._design(data, len(weights))
        # One light, average row of each category keeps all of them possible.
        average = sparse.eye_array(1, design.shape[1], format="csr")[[0] * len(margin)]
        model = LogisticRegression(C=1 / _SMOOTHING, max_iter=300, tol=1e-6)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model.fit(
                sparse.vstack([design, average]),
                np.append(data[self.child], np.arange(len(margin))),
                np.append(weights, _SMOOTHING * margin),
            )
        self.coefficients = np.zeros((design.shape[1], len(margin)))
        self.coefficients[:, -len(model.coef_) :] = model.coef_.T
        self.coefficients[0, -len(model.coef_) :] += model.intercept_

    def log_probabilities(self, data: dict[int, np.ndarray], n_rows: int) -> np.ndarray:
        return log_softmax(self._design(data, n_rows) @ self.coefficients, axis=1)


def fit_family(table: Table, child: int, parents: list[int]) -> Family:
    if child in table.values:
        return LinearGaussian(table, child, parents)
    if table.n_levels[child] == 1:
        parents = []
    n_cells = math.prod(table.n_levels[[child, *parents]].tolist())
    fits = 0 < n_cells <= _MAX_TABLE_CELLS and len(parents) < 30
    return (ProbabilityTable if fits else Softmax)(table, child, parents)


def fit_network(table: Table, dag: Marks) -> list[Family]:
    """Return the families, parents before children."""
    return [fit_family(table, node, sorted(dag.parents[node])) for node in extension_order(dag)]
