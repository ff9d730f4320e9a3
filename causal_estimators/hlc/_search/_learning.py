"""From encoded columns to a fitted model: start, climb, kick, restart and tune the classifier."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._runtime import Workers
from ..._table import Table
from .._fitting._circuit import Evidence, observe
from .._fitting._convergence import Convergence, Solution, converge
from .._model._tree import Tree, bic
from . import _constants as tuned
from ._classifier import blended_evidence, tune_classifier
from ._climb import Fitted, Search, Settings
from ._kicks import kick_repeatedly, overgrow
from ._site import Rules
from ._start import first_tree

MAX_CELLS = 100_000_000


class Step(NamedTuple):
    """Moves that were taken together, and the BIC after them."""

    moves: list[str]
    bic: float


@dataclass(frozen=True)
class Plan:
    """What to learn, and how hard to try.

    ``edges`` run from the root down and give a first tree; None leaves that to the data. With a
    ``conditional_weight``, the last column is the class.
    """

    edges: Sequence[tuple[int, int]] | None
    rules: Rules
    n_candidates: int
    effort: float
    conditional_weight: float
    until: Convergence


def learn(
    table: Table, plan: Plan, seeds: Sequence[int], n_jobs: int | None, show: Callable[[Step], None]
) -> tuple[Solution, list[Step]]:
    """Return the best tree of one search for each seed, and its steps. Rows must be distinct."""
    if table.codes.size > MAX_CELLS:
        raise ValueError(
            f"X has {table.codes.size:,} cells in its distinct rows; the limit for a latent tree "
            f"is {MAX_CELLS:,}. Fit a sample of the rows."
        )
    evidence = observe(table.take_rows(np.argsort(table.weights, kind="stable")))
    n_rows = float(evidence.weights.sum())
    settings = Settings(
        plan.rules,
        penalty=max(math.log(n_rows), 1) / 2,
        smoothing=plan.until.smoothing,
        n_candidates=plan.n_candidates,
        min_gain=tuned.MIN_GAIN * max(1, n_rows / 10_000),
        deadline=plan.until.deadline,
    )
    if table.codes.size < tuned.WORTH_PROCESSES and len(seeds) == 1:
        n_jobs = 1
    with Workers(evidence, n_jobs, prefer="processes") as workers:
        if len(seeds) == 1:
            runs = [_run(workers, plan, settings, seeds[0], show)]
        else:
            runs = []
            for first in range(0, len(seeds), workers.n_workers):
                batch = seeds[first : first + workers.n_workers]
                runs += workers.map(_restart, [(plan, settings, seed) for seed in batch])
                show(max((steps[-1] for _, steps in runs), key=lambda step: step.bic))
                if settings.out_of_time():
                    break
    runs = [run for run in runs if math.isfinite(run[0].log_likelihood)]
    if not runs:
        raise ValueError("EM found no finite likelihood. Are the sample weights frequencies?")
    best, steps = max(runs, key=lambda run: run[0].log_likelihood - settings.cost(run[0].tree))
    if plan.conditional_weight:
        evidence = blended_evidence(table, plan.conditional_weight)
        with Workers(evidence, n_jobs, prefer="processes") as workers:
            search = Search(workers, np.random.default_rng(seeds[0]))
            blended = converge(tune_classifier(search, best.tree, settings), evidence, plan.until)
        best = blended if math.isfinite(blended.log_likelihood) else best
    return best._replace(tree=_with_constants(best.tree, table)), steps


def _restart(evidence: Evidence, task: tuple[Plan, Settings, int]) -> tuple[Solution, list[Step]]:
    return _run(Workers(evidence, 1), *task, show=lambda step: None)


def _run(
    workers: Workers, plan: Plan, settings: Settings, seed: int, show: Callable[[Step], None]
) -> tuple[Solution, list[Step]]:
    steps, n_rows = [], workers.shared.weights.sum()

    def report(moves: list[str], fitted: Fitted) -> None:
        steps.append(Step(moves, bic(fitted.log_likelihood, fitted.tree.dimension(), n_rows)))
        show(steps[-1])

    search = Search(workers, np.random.default_rng(seed), report)
    tree = first_tree(search.evidence, plan.edges, settings, search.rng)
    smooth = settings.smoothed()
    best = search.full_em(tree, smooth)
    report(["start"], best)
    if not math.isfinite(best.log_likelihood):
        return Solution(*best, 0, False), steps
    best = search.climb(best, smooth)
    # In a latent class model of a given size, a kick could only be a random start.
    is_flat = not plan.rules.topology and len(tree.latents) == 1
    is_settled = is_flat and plan.rules.size_of(tree.latents[0]) is not None
    if plan.effort and not is_settled:
        best = kick_repeatedly(search, overgrow(search, best, smooth), smooth, plan.effort)
    best = search.climb(search.full_em(best.tree, settings), settings)
    n_starts = math.ceil(plan.effort * tuned.RANDOM_STARTS) * is_settled
    work = plan.effort * tuned.KICK_WORK
    return converge(best.tree, search.evidence, plan.until, n_starts, seed, work), steps


def _with_constants(tree: Tree, table: Table) -> Tree:
    """Hang the constant columns, which the search left out, on the centre."""
    tree, centre = tree.copy(), tree.centre()
    for column in range(table.n_columns):
        if column not in tree.sizes:
            tree.join(centre, column, tree.marginal(centre)[:, None])
    return tree
