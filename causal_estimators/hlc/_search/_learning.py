"""From encoded columns to a fitted model: start, climb, kick, restart and tune the classifier."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._runtime import Workers
from ..._table import Table
from .._fitting._beliefs import Beliefs
from .._fitting._convergence import Convergence, Solution, converge
from .._fitting._evidence import observe
from .._model._leaves import FreeTable, Leaf, blanked
from .._model._tree import Tree, bic
from . import _constants as tuned
from ._classifier import blended_rows, tune_classifier
from ._climb import Climber
from ._families import Choice, choose_leaves, first_leaves, leaf_given
from ._kicks import kick_repeatedly
from ._settings import ClimbSettings, Fitted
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

    ``edges`` run from the root down and give a first tree; None leaves that to the data.
    ``choices`` has the leaves that each column may have. With a
    ``conditional_weight``, the last column is the class. The ``derived`` columns are functions of
    these sources, and the search takes them for constants.
    """

    edges: Sequence[tuple[int, int]] | None
    rules: Rules
    choices: Sequence[Choice]
    n_candidates: int
    effort: float
    conditional_weight: float
    until: Convergence
    derived: dict[int, int]


def learn(
    table: Table, plan: Plan, seeds: Sequence[int], n_jobs: int | None, show: Callable[[Step], None]
) -> tuple[Solution, list[Step]]:
    """Return the best tree of one search for each seed, and its steps. Rows must be distinct."""
    settings = _settings(table, plan)
    table, plan = _without_derived(table, plan)
    if len(seeds) == 1:
        n_jobs = n_jobs if table.codes.size >= tuned.WORTH_PROCESSES else 1
        runs = [_Run(table, plan, settings, seeds[0], n_jobs, show).solve()]
    else:
        runs = []
        with Workers((table, plan, settings), n_jobs, prefer="processes") as workers:
            for first in range(0, len(seeds), workers.n_workers):
                runs += workers.map(_restart, seeds[first : first + workers.n_workers])
                show(max((steps[-1] for _, steps in runs), key=lambda step: step.bic))
                if settings.out_of_time():
                    break
    runs = [run for run in runs if math.isfinite(run[0].log_likelihood)]
    if not runs:
        raise ValueError("EM found no finite likelihood. Are the sample weights frequencies?")
    best, steps = max(runs, key=lambda run: run[0].log_likelihood - settings.cost(run[0].tree))
    if plan.conditional_weight:
        rows, leaves = blended_rows(table, plan.conditional_weight), best.tree.leaves
        with Workers(observe(rows, leaves, pool=True), n_jobs, prefer="processes") as workers:
            search = Climber(workers, np.random.default_rng(seeds[0]))
            tree = tune_classifier(search, best.tree, settings, plan.effort)
        blended = converge(tree, observe(rows, leaves), plan.until)
        best = blended if math.isfinite(blended.log_likelihood) else best
    return best._replace(tree=_with_constants(best.tree, table)), steps


def _settings(table: Table, plan: Plan) -> ClimbSettings:
    n_rows = float(table.weights.sum())
    return ClimbSettings(
        plan.rules,
        penalty=max(math.log(n_rows), 1) / 2,
        smoothing=plan.until.smoothing,
        n_candidates=plan.n_candidates,
        min_gain=tuned.MIN_GAIN * max(1, n_rows / 10_000),
        deadline=plan.until.deadline,
    )


def _without_derived(table: Table, plan: Plan) -> tuple[Table, Plan]:
    table, choices = blanked(table, list(plan.derived)), list(plan.choices)
    n_levels = table.n_levels.copy()
    for j in plan.derived:
        n_levels[j], choices[j] = 1, choices[j]._replace(leaves=[FreeTable(1)])
        table.values.pop(j, None)
    return replace(table, n_levels=n_levels), replace(plan, choices=choices)


def with_derived(tree: Tree, table: Table, plan: Plan) -> Tree:
    """Give each derived column its leaf, beside its source if the shape is not the user's."""
    if not plan.derived:
        return tree
    posteriors = Beliefs.about(tree, _without_derived(table, plan)[0]).posteriors
    tree, settings = tree.copy(), _settings(table, plan)
    tree.leaves = leaves = dict(tree.leaves)
    for j, source in plan.derived.items():
        (present,), (latent,) = tree.joints[j], tree.joints[source if plan.rules.topology else j]
        leaves[j], conditional = leaf_given(posteriors[latent], table, plan.choices[j], settings)
        joint = tree.marginal(latent)[:, None] * conditional
        tree.cut(present, j)
        tree.join(latent, j, joint)
    return tree


def _restart(shared: tuple[Table, Plan, ClimbSettings], seed: int) -> tuple[Solution, list[Step]]:
    return _Run(*shared, seed, 1, lambda step: None).solve()


@dataclass
class _Run:
    """One search. Its evidence, and so what its workers share, changes with the leaves."""

    table: Table
    plan: Plan
    settings: ClimbSettings
    seed: int
    n_jobs: int | None
    show: Callable[[Step], None]

    def solve(self) -> tuple[Solution, list[Step]]:
        self.steps, self.rng = list[Step](), np.random.default_rng(self.seed)
        self.choices = {j: each for j, each in enumerate(self.plan.choices) if len(each.leaves) > 1}
        with ExitStack() as self._pool:
            return self._solve(), self.steps

    def _solve(self) -> Solution:
        plan, settings, smooth = self.plan, self.settings, self.settings.smoothed()
        leaves = {j: each.leaves[0] for j, each in enumerate(plan.choices)}
        leaves |= first_leaves(self.choices, smooth)
        self.search = self._search_with(leaves)
        tree = first_tree(self.search.evidence, plan.edges, settings, self.rng)
        tree.leaves = leaves
        best = self.search.full_em(tree, smooth)
        self._report(["start"], best)
        if not math.isfinite(best.log_likelihood):
            return Solution(*best, 0, False)
        best = self._change_leaves(self.search.climb(best, smooth), smooth)
        is_flat = not plan.rules.topology and len(tree.latents) == 1
        if plan.effort and is_flat and plan.rules.size_of(tree.latents[0]):
            best, settings = self._start_at_random(best), replace(settings, turns=())
        elif plan.effort:
            best = kick_repeatedly(self.search, best, smooth, plan.effort)
        best = self.search.climb(self.search.full_em(best.tree, settings), settings)
        tree = self._change_leaves(best, settings).tree
        return converge(tree, observe(self.table, tree.leaves), plan.until)

    def _search_with(self, leaves: Mapping[int, Leaf]) -> Climber:
        self._pool.close()
        workers = Workers(observe(self.table, leaves, pool=True), self.n_jobs, prefer="processes")
        return Climber(self._pool.enter_context(workers), self.rng, self._report)

    def _change_leaves(self, best: Fitted, settings: ClimbSettings) -> Fitted:
        """Change leaves and climb from there, in turn, for as long as that helps."""
        while self.choices and not settings.out_of_time():
            if not (tree := choose_leaves(best.tree, self.table, self.choices, settings)):
                break
            before, search = best.tree.leaves, self._search_with(tree.leaves)
            search.work_done = self.search.work_done
            found = search.full_em(tree, settings)
            if not settings.score(found) > settings.score(best) + settings.min_gain:
                self.search = self._search_with(before)
                self.search.work_done = search.work_done
                break
            self.search = search
            self._report(["change leaves"], found)
            changed = (j for j in self.choices if tree.leaves[j] is not before[j])
            best = search.climb(found, settings, {h for j in changed for h in tree.joints[j]})
        return best

    def _start_at_random(self, best: Fitted) -> Fitted:
        """In a latent class model of a given size, a kick could be nothing but a random start."""
        effort, evidence = self.plan.effort, self.search.evidence
        n_starts, work = math.ceil(effort * tuned.RANDOM_STARTS), effort * tuned.KICK_WORK
        return Fitted(
            *converge(best.tree, evidence, self.plan.until, n_starts, self.seed, work)[:2]
        )

    def _report(self, moves: list[str], fitted: Fitted) -> None:
        score = bic(fitted.log_likelihood, fitted.tree.dimension(), self.table.weights.sum())
        self.steps.append(Step(moves, score))
        self.show(self.steps[-1])


def _with_constants(tree: Tree, table: Table) -> Tree:
    """Hang the constant columns, which the search left out, on the centre."""
    tree, centre = tree.copy(), tree.centre()
    for column in range(table.n_columns):
        if column not in tree.sizes:
            tree.join(centre, column, tree.marginal(centre)[:, None])
    return tree
