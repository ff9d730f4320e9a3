"""The fitted distribution of one column given its parents, in the form that suits them."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import gammaln, log_softmax, ndtri

from .._table import Table
from ..graph._equivalence import extension_order
from ..graph._marks import Marks
from ._basis import LINE
from ._linear import complete_rows, regress
from ._terms import Terms

_MAX_TABLE_CELLS = 1_000_000
# The weight, in rows, with which a family's estimate is drawn towards the column's own margin.
_SMOOTHING = 1.0
_SOLVER = {"maxiter": 300, "maxls": 50, "gtol": 1e-6, "ftol": 64 * np.finfo(float).eps}

# The cells of some rows, by column: codes, or values if the column is continuous.
Data = dict[int, np.ndarray]


def columns_of(table: Table) -> list[np.ndarray]:
    """Return each column's cells, as families read them."""
    return [table.values.get(j, table.codes[j]) for j in range(table.n_columns)]


class Family:
    """A smoothed model of ``child`` given ``parents``, from the rows that have them all."""

    child: int
    parents: list[int]

    def log_density(self, data: Data) -> np.ndarray:
        """Return the log-probability of the child's value in each row."""
        raise NotImplementedError

    def draw(self, data: Data, uniform: np.ndarray) -> np.ndarray:
        """Return the child's value at these quantiles, given the parents in each row."""
        raise NotImplementedError


class _Categorical(Family):
    def log_probabilities(self, data: Data, n_rows: int) -> np.ndarray:
        raise NotImplementedError

    def log_density(self, data: Data) -> np.ndarray:
        codes = data[self.child]
        return self.log_probabilities(data, len(codes))[np.arange(len(codes)), codes]

    def draw(self, data: Data, uniform: np.ndarray) -> np.ndarray:
        cumulative = np.exp(self.log_probabilities(data, len(uniform))).cumsum(axis=1)
        return (uniform[:, None] > cumulative[:, :-1]).sum(axis=1)


def _margin(table: Table, column: int) -> np.ndarray:
    size = table.n_levels[column] + 1
    counts = np.bincount(table.codes[column] + 1, table.weights, size)[1:] + _SMOOTHING
    return counts / counts.sum()


class ProbabilityTable(_Categorical):
    """A categorical column with categorical parents: ``table[*parents]`` is a distribution.

    The table is free, or that of an additive model if this has the better score.
    """

    def __init__(self, terms: Terms, child: int, parents: list[int], data: Data, w: np.ndarray):
        self.child, self.parents, members = child, parents, [*parents, child]
        shape = tuple(terms.table.n_levels[members])
        cells = np.ravel_multi_index([data[j] for j in members], shape)
        counts = np.bincount(cells, w, math.prod(shape)).reshape(shape)
        prior = _SMOOTHING * _margin(terms.table, child)
        totals = counts.sum(axis=-1, keepdims=True)
        self.table = (counts + prior) / (totals + _SMOOTHING)
        if not terms.plain and parents and (len(parents) > 1 or terms.ranked[members].any()):
            evidence = (gammaln(counts + prior) - gammaln(prior)).sum()
            evidence -= (gammaln(totals + _SMOOTHING) - gammaln(_SMOOTHING)).sum()
            seen = dict(zip(members, counts.nonzero(), strict=True))
            additive = Softmax(terms, child, parents, seen, counts[counts > 0])
            if additive.bic > evidence:
                strata = dict(
                    zip(parents, np.indices(shape[:-1]).reshape(len(parents), -1), strict=True)
                )
                self.table = np.exp(additive.log_probabilities(strata, totals.size)).reshape(shape)
        self._log_table = np.log(np.maximum(self.table, 1e-300))

    def log_probabilities(self, data: Data, n_rows: int) -> np.ndarray:
        rows = self._log_table[tuple(data[j] for j in self.parents)]
        return np.broadcast_to(rows, (n_rows, self.table.shape[-1]))

    def log_density(self, data: Data) -> np.ndarray:
        return self._log_table[tuple(data[j] for j in (*self.parents, self.child))]


class Gaussian(Family):
    """A continuous column: on its own scale, a sum of its parents' terms and normal noise."""

    def __init__(self, terms: Terms, child: int, parents: list[int], data: Data, w: np.ndarray):
        self.child, self.parents, self.terms = child, parents, terms
        self.forms, self.scale = terms.choose_forms(child, parents), terms.scale(child)
        design, target = terms.design(self.forms, data, len(w)), self.scale(data[child])
        both = sparse.hstack([design, target[:, None]], format="csr")
        gram = (both.T @ (both * w[:, None])).toarray() + _SMOOTHING * np.eye(both.shape[1])
        self.coefficients = regress(gram, design.shape[1])[0][:, 0]
        squares = w @ (target - design @ self.coefficients) ** 2
        # The floor of the smoothing keeps densities finite where parents determine the child.
        self.noise = math.sqrt((squares + _SMOOTHING * 1e-2) / (w.sum() + _SMOOTHING * 1e-2))
        self.log_norm = math.log(self.noise * math.sqrt(math.tau))

    @property
    def is_linear(self) -> bool:
        numbers = [j for j in (self.child, *self.parents) if j in self.terms.table.values]
        return all(
            self.terms.scale(j).by_value and self.forms.get(j, LINE) == LINE for j in numbers
        )

    def _mean(self, data: Data, n_rows: int) -> np.ndarray:
        return self.terms.design(self.forms, data, n_rows) @ self.coefficients

    @cached_property
    def slopes(self) -> dict[int, float]:
        """How the residual grows with each number that enters as a line, on that number's scale."""
        slopes, first = {self.child: 1 / self.noise}, 1
        for j, form in self.forms.items():
            if j in self.terms.table.values and form == LINE:
                slopes[j] = -self.coefficients[first] / self.noise
            first += self.terms.design({j: form}, {j: np.empty(0, dtype=int)}, 0).shape[1] - 1
        return slopes

    def residuals(self, data: Data) -> np.ndarray:
        values = data[self.child]
        z = (self.scale(values) - self._mean(data, len(values))) / self.noise
        return z.clip(-1e100, 1e100)

    def log_density(self, data: Data) -> np.ndarray:
        log_slope = self.scale.log_slope(data[self.child])
        return log_slope - self.residuals(data) ** 2 / 2 - self.log_norm

    def draw(self, data: Data, uniform: np.ndarray) -> np.ndarray:
        return self.scale.invert(self._mean(data, len(uniform)) + self.noise * ndtri(uniform))


class Softmax(_Categorical):
    """A categorical column whose log odds are a sum of its parents' terms.

    Each level has slopes of its own, unless the column is ordered: then they are in proportion to
    the level's score, which is the adjacent-category model.
    """

    def __init__(self, terms: Terms, child: int, parents: list[int], data: Data, w: np.ndarray):
        self.child, self.parents, self.terms = child, parents, terms
        self.forms, margin = terms.choose_forms(child, parents), _margin(terms.table, child)
        levels = np.arange(len(margin))
        free = np.eye(len(margin))[1 if len(margin) == 2 else 0 :]
        scores = terms.smooth(child, LINE, levels)
        tied = free if scores is None else scores.T
        design = terms.design(self.forms, data, len(w))
        # One light, average row of each category keeps all of them possible.
        average = sparse.eye_array(1, design.shape[1], format="csr")[[0] * len(margin)]
        design = sparse.vstack([design, average], format="csr")
        observed = np.arange(design.shape[0]), np.append(data[child], levels)
        weights, transposed = np.append(w, _SMOOTHING * margin), design.T

        units, start = np.ones(len(free) + design.shape[1] * len(tied)), np.zeros(len(free))
        if (
            not terms.plain
        ):  # Start at the margin, in units in which all curvatures there are equal.
            spreads = [each**2 @ margin - (each @ margin) ** 2 for each in (free, tied)]
            curvature = np.outer(transposed.power(2) @ weights, spreads[1]).ravel() + _SMOOTHING
            units = np.sqrt(weights.sum() / np.append(weights.sum() * spreads[0], curvature))
            start = free @ np.log(margin / margin[0]) / units[: len(free)]

        def unpack(parameters: np.ndarray) -> np.ndarray:
            coefficients = parameters[len(free) :].reshape(-1, len(tied)) @ tied
            coefficients[0] += parameters[: len(free)] @ free
            return coefficients

        def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            parameters = scaled * units
            slopes, logits = parameters[len(free) :], design @ unpack(parameters)
            logits -= logits.max(axis=1, keepdims=True)
            excess = np.exp(logits)
            sums = excess.sum(axis=1)
            value = weights @ (np.log(sums) - logits[observed]) + _SMOOTHING * slopes @ slopes / 2
            excess *= (weights / sums)[:, None]
            excess[observed] -= weights
            pull = transposed @ excess
            gradient = np.append(free @ pull[0], (pull @ tied.T).ravel() + _SMOOTHING * slopes)
            return value / weights.sum(), gradient * units / weights.sum()

        start = np.append(start, np.zeros(len(units) - len(free)))
        # The loss is a mean, so this stops within a small part of a standard error.
        options = _SOLVER if terms.plain else _SOLVER | {"gtol": 0.1 / math.sqrt(weights.sum())}
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
        self.coefficients = unpack(best.x * units)
        n_labels = sum(terms.smooth(j, form, data[j][:0]) is None for j, form in self.forms.items())
        n_slopes = (design.shape[1] - 1 - n_labels) * min(len(tied), len(margin) - 1)
        self.bic = (
            -best.fun * weights.sum() - (len(margin) - 1 + n_slopes) * math.log(weights.sum()) / 2
        )

    def log_probabilities(self, data: Data, n_rows: int) -> np.ndarray:
        return log_softmax(self.terms.design(self.forms, data, n_rows) @ self.coefficients, axis=1)


def fit_family(terms: Terms, child: int, parents: list[int]) -> Family:
    table = terms.table
    parents = [] if table.n_levels[child] == 1 else parents
    n_cells = math.prod(table.n_levels[[child, *parents]].tolist())
    fits = 0 < n_cells <= _MAX_TABLE_CELLS and len(parents) < 30
    kind = Gaussian if child in table.values else ProbabilityTable if fits else Softmax
    rows, columns = np.flatnonzero(complete_rows(table, [child, *parents])), columns_of(table)
    data = {j: columns[j][rows] for j in (child, *parents)}
    return kind(terms, child, parents, data, table.weights[rows])


def fit_network(table: Table, dag: Marks, plain: bool = False) -> list[Family]:
    """Return the families, parents before children. ``plain`` is as in ``Terms``."""
    terms = Terms(table, plain)
    return [fit_family(terms, node, sorted(dag.parents[node])) for node in extension_order(dag)]
