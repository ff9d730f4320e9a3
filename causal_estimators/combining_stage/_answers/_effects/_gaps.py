"""Multiple imputation, which takes cells to be missing at random given the rest of their row.

A gap is drawn from a model of its column, weighted by how well the draw predicts the cause, the
outcome and the informing columns (Bartlett and others, 2015). So the draws keep the curves and
interactions on which the estimate relies.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import log_softmax, ndtri

from ...._dependence._scale import Scale
from ...._table import MISSING, Table
from ._contrasts import Contrast
from ._regression import RELATED, TermFit, needed_terms, relation
from ._rows import CAUSE, OUTCOME, Rows, Term, quantiles

_FEWEST_IMPUTATIONS, _MOST_IMPUTATIONS, _MOST_SWEEPS = 5, 20, 12
# The terms are chosen again this many times, each on better draws.
_N_STAGES = 2
_N_OPTIONS = 12
# Logistic fits of longer categories would take minutes. Their chances are linear, in plain terms,
# and at least this part of their shares.
_MOST_LOGITS, _LEAST_CHANCE = 5, 0.02
# The noise follows the residuals' quantiles at these normal scores. Farther ones are unsteady.
_SCORES = np.linspace(-2.75, 2.75, 12)
_MOST_INFORMING, _MOST_INFORMING_LEVELS = 5, 50
_QUARTILES = ndtri([0.25, 0.5, 0.75])
# The weight of the rows with gaps is split into about this many parts at most.
_MOST_PARTS = 10_000


def informing(table: Table, used: Sequence[int], others: Sequence[int]) -> list[int]:
    """Return those of the other columns that tell best where the used ones have gaps."""
    rows = Rows.read(table.take_columns(used))
    gaps = np.isnan(rows.cells)
    rows = replace(rows, cells=[np.nan_to_num(cells) for cells in rows.cells])
    targets = []
    for j in np.flatnonzero(gaps.any(axis=1)).tolist():
        fit = TermFit(rows, rows.plain_terms(k for k in range(len(used)) if k != j))
        targets.append(fit.residuals(1.0 * gaps[j]))
    p_values, residuals = {}, np.array(targets)
    for j in others:
        if table.n_levels[j] <= _MOST_INFORMING_LEVELS:
            seen = table.codes[j] != MISSING
            codes, weights = table.codes[j, seen], table.weights[seen]
            if j in table.values and seen.any():
                values = table.values[j][seen]
                codes = np.searchsorted(quantiles(values, weights, _QUARTILES), values)
            p_values[j] = relation(codes, residuals[:, seen], weights)
    related = [j for j in p_values if p_values[j] < RELATED]
    return sorted(related, key=p_values.__getitem__)[:_MOST_INFORMING]


def split_gappy_rows(table: Table) -> Table:
    """Sort the rows, and split heavy ones with gaps, so that weights act as repeated rows."""
    distinct = table.patterns(by_unit=True)[0]
    gappy = distinct.weights * (distinct.codes == MISSING).any(axis=0)
    n_parts = np.ceil(gappy / max(1, gappy.sum() / _MOST_PARTS)).clip(1).astype(np.intp)
    parts = replace(distinct, weights=distinct.weights / n_parts)
    return parts.take_rows(np.repeat(np.arange(distinct.n_rows), n_parts))


def _is_long(rows: Rows, column: int) -> bool:
    return not rows.is_number(column) and len(rows.columns[column].levels) > _MOST_LOGITS


class _Model:
    """A column given some terms: linear, or logistic for a short category."""

    def __init__(self, rows: Rows, child: int, terms: list[Term]):
        self.child, self.terms, fit = child, terms, TermFit(rows, terms)
        if rows.is_number(child):
            cells = rows.cells[child][None]
            self.slopes, self.residuals = fit.slopes(cells), fit.residuals(cells)[0]
            self.intercepts = rows.mean(cells) - self.slopes @ fit.means
            self.variance = max(float(rows.mean(self.residuals**2)), 1e-12)
        elif _is_long(rows, child):
            indicators = rows.design(rows.indicators(child))
            self.slopes, self.margin = fit.slopes(indicators), rows.mean(indicators)
            self.intercepts = self.margin - self.slopes @ fit.means
        else:
            self.intercepts, self.slopes = fit.logistic(child)

    def predict(self, rows: Rows) -> np.ndarray:
        """Return the mean or the logits, by option and row."""
        pairs = zip(self.slopes.T, self.terms, strict=True)
        parts = [np.multiply.outer(slopes, rows.values(term)) for slopes, term in pairs]
        total = sum(sorted(parts, key=np.size), self.intercepts[:, None, None])
        if _is_long(rows, self.child):
            return np.log(np.maximum(total, _LEAST_CHANCE * self.margin[:, None, None]))
        return total

    def log_density(self, rows: Rows) -> np.ndarray:
        if rows.is_number(self.child):
            return (rows.cells[self.child] - self.predict(rows)[0]) ** 2 / (-2 * self.variance)
        logs = log_softmax(self.predict(rows), axis=0)
        return np.take_along_axis(logs, rows.codes(self.child)[None], axis=0)[0]


def imputations(rows: Rows, adjustment: Sequence[int]) -> Iterator[Rows]:
    """Yield the rows several times, with their gaps drawn anew. The seed is fixed."""
    rng = np.random.default_rng(0)
    gaps = {j: at for j, cells in enumerate(rows.cells) if (at := np.isnan(cells)).any()}
    share = max(float(rows.mean(at)) for at in gaps.values())
    # Each sweep keeps about that share of the last one's error.
    n_sweeps = min(math.ceil(math.log(0.1) / math.log(share)), _MOST_SWEEPS)
    chain = [CAUSE, OUTCOME, *range(2 + len(adjustment), len(rows.cells))]
    parents = {j: [k for k in adjustment if k != j] for j in adjustment if j in gaps}
    parents |= {j: [*adjustment, *chain[:i]] for i, j in enumerate(chain)}
    parents = {j: given for j, given in parents.items() if gaps.keys() & {j, *given}}
    for j, at in gaps.items():
        cells = rows.cells[j].copy()
        cells[at] = rng.choice(cells[~at], np.count_nonzero(at))
        rows = rows.with_cells(j, cells)

    def sweep(rows: Rows, trust: np.ndarray | float = 1.0) -> Rows:
        # The Bayesian bootstrap carries the doubt about the models into the draws.
        reweighted = replace(rows, weights=trust * _bootstrap(rows, rng).clip(1e-12))
        models = {j: _Model(reweighted, j, terms[j]) for j in parents}
        for j, at in gaps.items():
            children = [models[k] for k in chain if j in parents.get(k, ())]
            rows = rows.with_cells(j, _redraw(rows, at, models[j], children, rng))
        return rows

    # The first draws are blind, so the first models all but ignore their rows.
    at_first = np.where(np.any(list(gaps.values()), axis=0), 1e-3, 1.0)
    for trust in (at_first, *[np.ones(1)] * _N_STAGES):
        trusted = replace(rows, weights=trust * rows.weights)
        terms = {
            j: rows.plain_terms(given) if _is_long(rows, j) else needed_terms(trusted, j, given)
            for j, given in parents.items()
        }
        for _ in range(2 * n_sweeps):
            rows = sweep(rows, trust)
    for _ in range(min(max(math.ceil(100 * share), _FEWEST_IMPUTATIONS), _MOST_IMPUTATIONS)):
        for _ in range(n_sweeps):
            rows = sweep(rows)
        yield rows


def _bootstrap(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    if rows.units is None:
        return rng.gamma(rows.weights)
    return rows.weights * rng.exponential(size=rows.units.max() + 1)[rows.units]


def _redraw(
    rows: Rows, at: np.ndarray, own: _Model, children: list[_Model], rng: np.random.Generator
) -> np.ndarray:
    """Return a column with new cells in its gaps."""
    column, shape = own.child, (_N_OPTIONS, np.count_nonzero(at))
    gappy = Rows(rows.columns, [cells[None, at] for cells in rows.cells], rows.weights[at])
    predicted, levels = own.predict(gappy), rows.columns[column].levels

    def choose(options: np.ndarray, log_prior: np.ndarray | float = 0.0) -> np.ndarray:
        tried = gappy.with_cells(column, options)
        scores = sum((each.log_density(tried) for each in children), log_prior)
        chosen = (scores + rng.gumbel(size=options.shape)).argmax(axis=0)
        return np.take_along_axis(options, chosen[None], axis=0)

    cells = rows.cells[column].copy()
    if not rows.is_number(column):
        cells[at] = choose(np.repeat(levels[:, None], shape[1], axis=1), predicted[:, 0])[0]
        return cells
    # The noise keeps the shape of the residuals. The slight slope lets a heap be inverted.
    noise = Scale(_SCORES, quantiles(own.residuals, rows.weights, _SCORES) + 1e-6 * _SCORES)
    fresh = predicted[0] + noise(rng.normal(size=shape))
    drawn = choose(np.vstack([fresh, cells[at]])) if children else fresh[:1]
    if children:
        # Fresh draws seldom reach far into a tail, so small steps follow. The options share a
        # random centre, which makes the present cell one like the others.
        present, steps = noise.inverse(drawn - predicted[0]), 20 ** -rng.random(shape[1])
        scores = np.vstack([rng.normal(rng.normal(present, steps), steps, shape), present])
        drawn = choose(predicted[0] + noise(scores), -(scores**2) / 2)
    cells[at] = drawn[0]
    return levels[np.searchsorted(levels[1:] + levels[:-1], 2 * cells)] if len(levels) else cells


def pool(found: Sequence[Contrast]) -> Contrast:
    """Combine the estimates of several imputations by Rubin's rules."""
    effect, _, dof, noise = np.mean([each[:4] for each in found], axis=0)
    within = np.mean([each.error**2 for each in found], axis=0)
    between = np.var([each.effect for each in found], axis=0, ddof=1) * (1 + 1 / len(found))
    share = between / (within + between).clip(1e-300)
    dof = 1 / (share**2 / (len(found) - 1) + 1 / (dof * (1 - share)).clip(1))
    return found[0]._replace(effect=effect, error=np.sqrt(within + between), dof=dof, noise=noise)
