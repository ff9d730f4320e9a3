"""Regressions that take on the curves and interactions for which the rows give evidence.

Arrays have a row for each term or target.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, softmax

from ...._dependence._linear import DETERMINED
from ...._dependence._multinomial import fit_multinomial
from ._rows import Rows, Term

# Each round tries the most promising candidates exactly, and a term needs so many rows.
_N_ROUNDS, _N_TRIED, _MOST_ADDED, ROWS_PER_TERM = 4, 24, 40, 10
# A round that explains less than this share of what was left is the last.
_LEAST_GAIN = 0.02
# It only keeps a logistic fit finite where the terms tell the classes apart.
_RIDGE = 0.1
RELATED = 0.001


class TermFit:
    """Least squares on a constant and some terms, which may be collinear."""

    def __init__(self, rows: Rows, terms: Sequence[Term]):
        self.rows, self.terms, self.root = rows, list(terms), np.sqrt(rows.weights)
        self.design, self.means = _centred_design(rows, terms)
        gram = self.design @ self.design.T
        self._sizes = np.sqrt(gram.diagonal() + self.means**2 * rows.weights.sum()).clip(1e-150)
        shares, directions = np.linalg.eigh(gram / np.outer(self._sizes, self._sizes))
        self._null = directions[:, ~(kept := shares > DETERMINED)]
        # It turns the terms into orthonormal ones.
        self.whiten = (directions[:, kept] / np.sqrt(shares[kept])).T / self._sizes
        self.dof = rows.weights.sum() - len(self.whiten) - 1

    @cached_property
    def basis(self) -> np.ndarray:
        """The orthonormal terms' values."""
        return self.whiten @ self.design / self.root

    def slopes(self, targets: np.ndarray) -> np.ndarray:
        return (targets * self.root) @ self.design.T @ self.whiten.T @ self.whiten

    def residuals(self, targets: np.ndarray) -> np.ndarray:
        fitted = self.slopes(targets) @ self.design / self.root
        return targets - fitted - self.rows.mean(targets)[..., None]

    def identifies(self, contrast: np.ndarray) -> bool:
        """Say whether the rows determine a weighted sum of the slopes."""
        scaled = contrast / self._sizes
        return bool(np.linalg.norm(scaled @ self._null) < 1e-4 * np.linalg.norm(scaled))

    def logistic(self, column: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the intercepts and slopes of a category's logits."""
        rows, classes = self.rows, self.rows.codes(column)
        if not classes.any():
            return np.zeros(1), np.zeros((1, len(self.terms)))
        n = rows.weights.sum()
        design = np.vstack([np.ones(len(classes)), self.basis * math.sqrt(n)])
        margin = np.bincount(classes, rows.weights) / n
        fitted = fit_multinomial(design.T, classes, rows.weights, margin, _RIDGE)[0].T
        slopes = fitted[:, 1:] @ self.whiten * math.sqrt(n)
        return fitted[:, 0] - slopes @ self.means, slopes

    def chances(self, column: int) -> np.ndarray:
        """Return each row's probability of each level of a category."""
        intercepts, slopes = self.logistic(column)
        logits = slopes @ self.design / self.root + (intercepts + slopes @ self.means)[:, None]
        return softmax(logits, axis=0)


def _centred_design(rows: Rows, terms: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
    """Return the terms less their means, times the root of the weights; and the means."""
    design = rows.design(terms)
    design -= (means := rows.mean(design))[:, None]
    design *= np.sqrt(rows.weights)
    return design, means


def needed_terms(
    rows: Rows, column: int, parents: Sequence[int], more: Sequence[Term] = ()
) -> list[Term]:
    """Return the terms that a column needs, in a linear regression or a logistic one."""
    fit = TermFit(rows, list(dict.fromkeys([*rows.plain_terms(parents), *more])))
    if rows.is_number(column):
        return extend(fit, parents, rows.cells[column][None]).terms
    return extend(fit, parents, rows.design(rows.indicators(column)) - fit.chances(column)).terms


def extend(fit: TermFit, parents: Sequence[int], targets: np.ndarray) -> TermFit:
    """Add the curves of the parents, and the products of terms, that help to predict any target.

    A term must gain what BIC asks, and more than the luckiest candidate would by chance.
    """
    rows, n = fit.rows, fit.rows.weights.sum()
    limit = len(fit.terms) + min(_MOST_ADDED, int(fit.dof / ROWS_PER_TERM))
    floor = DETERMINED * (targets - rows.mean(targets)[:, None]) ** 2 @ rows.weights + 1e-300
    residuals = fit.residuals(targets)
    for _ in range(_N_ROUNDS):
        if not parents or len(fit.terms) >= limit:
            break
        candidates, n_seen = _promising(fit, parents, residuals)
        price = max(math.log(n), 2 * math.log(n_seen))
        if not (added := _forward(fit, candidates, residuals, floor, price)):
            break
        fit = TermFit(rows, [*fit.terms, *added][:limit])
        before, residuals = rows.mean(residuals**2), fit.residuals(targets)
        if (rows.mean(residuals**2) >= (1 - _LEAST_GAIN) * before).all():
            break
    # Whole numbers may be codes, which no curve follows.
    for j in parents:
        if rows.is_number(j) and len(rows.columns[j].levels):
            is_codes = relation(rows.codes(j), residuals, rows.weights) < RELATED
            if is_codes and (missing := [t for t in rows.indicators(j) if t not in fit.terms]):
                fit = TermFit(rows, [*fit.terms, *missing])
    return fit


def _promising(
    fit: TermFit, parents: Sequence[int], residuals: np.ndarray
) -> tuple[list[Term], int]:
    """Return the candidates that go most with the residuals, and the number of all."""
    rows, weights = fit.rows, fit.rows.weights
    residuals = residuals / np.sqrt(residuals**2 @ weights).clip(1e-150)[:, None]
    factors = rows.factors(parents, fit.terms)
    values = _centred_design(rows, factors)[0]
    # Two matrix products score the products of all pairs, without making any of them.
    pulls = np.max([((values * each) @ values.T) ** 2 for each in residuals], axis=0)
    values *= values / fit.root
    scores = pulls / (values @ values.T).clip(1e-150)
    scored = {
        tuple(sorted(factors[a] + factors[b])): scores[a, b]
        for a, b in zip(*np.triu_indices(len(factors)), strict=True)
    }
    weighted = (residuals * weights).astype(np.float32)
    for j in parents:
        scored |= zip(rows.curves(j), rows.curve_scores(j, weighted), strict=True)
    best = sorted(scored.keys() - fit.terms, key=lambda term: (-scored[term], term))
    return best[:_N_TRIED], max(len(best), 1)


def _forward(
    fit: TermFit, candidates: list[Term], residuals: np.ndarray, floor: np.ndarray, price: float
) -> list[Term]:
    """Take the candidate with the largest squared t, for as long as that exceeds the price."""
    weights, values = fit.rows.weights, _centred_design(fit.rows, candidates)[0]
    known, gram = fit.whiten @ (fit.design @ values.T), values @ values.T
    least = 1e-6 * gram.diagonal() + DETERMINED * weights.sum()
    gram -= known.T @ known
    residuals = residuals * fit.root
    pulls, mixing = residuals @ values.T, np.eye(len(candidates))
    added: list[Term] = []
    for _ in candidates:
        gains = pulls**2 / np.where(gram.diagonal() > least, gram.diagonal(), np.inf)
        left = np.maximum(np.vecdot(residuals, residuals)[:, None] - gains, floor[:, None])
        squares = gains / left * (fit.dof - len(added) - 1)
        if squares.max() < price:
            break
        # Of candidates that add the same thing, the choice is not left to rounding.
        ties = np.argwhere(squares >= squares.max() * (1 - 1e-6))
        target, best = min(ties, key=lambda tie: candidates[tie[1]])
        new = mixing[best] @ values - (known @ mixing[best]) @ fit.whiten @ fit.design
        after = residuals - np.outer(pulls[:, best] / gram[best, best], new)
        # Noise that is uneven or has long tails mimics a curve, so White's error must agree.
        kept = (1 - new**2 / weights / gram[best, best]).clip(1e-6)
        parts = fit.rows.by_unit(new * after[target] / kept / weights)
        if pulls[target, best] ** 2 < price * (parts @ parts):
            least[best] = np.inf
            continue
        added.append(candidates[best])
        along, residuals = gram[best] / gram[best, best], after
        pulls -= np.outer(pulls[:, best], along)
        gram -= np.outer(along, gram[best])
        mixing -= np.outer(along, mixing[best])
    return added


def relation(codes: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> float:
    """Return the least p-value of the targets' means being the same for all codes."""
    sizes, p_values = np.bincount(codes, weights), [1.0]
    for target in targets if np.count_nonzero(sizes) > 1 else ():
        centred = target - np.average(target, weights=weights)
        between = np.bincount(codes, centred * weights)[sizes > 0] ** 2 @ (1 / sizes[sizes > 0])
        variance = np.average(centred**2, weights=weights) + DETERMINED
        p_values.append(chdtrc(np.count_nonzero(sizes) - 1, between / variance))
    return min(p_values)
