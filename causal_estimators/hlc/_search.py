"""HSHC: hill climbing over regular latent trees, with several moves at a step."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._runtime import Workers
from ._candidates import P, TURNS, Candidate, Rules, Site
from ._em import Circuit, Evidence
from ._inference import Boundaries
from ._tree import Tree

# Work is counted, never timed, so that a seed fixes the result. A unit is about a nanosecond.
_WORK_PER_CANDIDATE = 300_000
_WORK_PER_ROW_OF_SITE = 500
# A step with less work than this is over before other workers could start on it.
_WORK_WORTH_SHARING = 10**8
_MAX_STEPS = 1000


@dataclass(frozen=True)
class Settings:
    """What a search maximises, what it may change, and when it must stop.

    ``penalty`` is the price of one parameter, and a move must gain ``min_gain`` to be taken.
    """

    rules: Rules
    penalty: float
    smoothing: float
    n_candidates: int
    min_gain: float
    deadline: float = math.inf
    turns: tuple[str, ...] = TURNS

    def cost(self, tree: Tree) -> float:
        # The small charge for each latent settles ties in favour of fewer.
        return self.penalty * tree.dimension() + 2 * self.min_gain * len(tree.latents)

    def score(self, fitted: Fitted) -> float:
        return fitted.log_likelihood - self.cost(fitted.tree)

    def out_of_time(self) -> bool:
        return time.time() >= self.deadline


class Fitted(NamedTuple):
    """A tree after EM."""

    tree: Tree
    log_likelihood: float


class Proposal(NamedTuple):
    """A candidate after local EM, with the BIC that it gains, in all and for each parameter."""

    merit: float
    gain: float
    candidate: Candidate


class _Position:
    """The current model with its boundary messages, which another process works out anew."""

    def __init__(self, fitted: Fitted, boundaries: Boundaries | None = None):
        self.fitted, self.boundaries = fitted, boundaries

    def __reduce__(self) -> tuple:
        return _Position, (self.fitted,)


class Search:
    """Climbs on the evidence that ``workers`` share, and tells ``report`` of each step's moves."""

    def __init__(
        self,
        workers: Workers,
        rng: np.random.Generator,
        report: Callable[[list[str], Fitted], None] = lambda moves, fitted: None,
    ):
        self.workers, self.rng, self.report = workers, rng, report
        self.evidence: Evidence = workers.shared
        self.work_done = 0
        self._position: _Position | None = None

    def climb(
        self,
        current: Fitted,
        settings: Settings,
        latents: Iterable[int] | None = None,
        max_steps: int = _MAX_STEPS,
    ) -> Fitted:
        """Take steps of HSHC at some latents, and wherever they lead, until none helps."""
        active = set(current.tree.latents if latents is None else latents)
        for _ in range(max_steps):
            sites = [latent for latent in current.tree.latents if latent in active]
            if not sites or settings.out_of_time():
                break
            found = self._rank_and_run_local_em(current, sites, settings)
            active = {site for site, proposals in zip(sites, found, strict=True) if proposals}
            winners = _compatible(proposal for proposals in found for proposal in proposals)
            while winners:
                after = self.take([winner.candidate for winner in winners], current, settings)
                if settings.score(after) > settings.score(current) + winners[0].gain / 2:
                    current = after
                    active.update(*(winner.candidate.region.latents for winner in winners))
                    self.report([winner.candidate.move for winner in winners], current)
                    break
                if len(winners) == 1:
                    active.difference_update(winners[0].candidate.replaced)
                # Moves far apart can still explain the same thing twice.
                winners = winners[: len(winners) // 2]
        return current

    def take(self, candidates: Sequence[Candidate], current: Fitted, settings: Settings) -> Fitted:
        """Make some moves that do not overlap, and run full EM."""
        tree = current.tree.copy()
        for candidate in candidates:
            tree.graft(candidate.replaced, candidate.region)
        settings.rules.regularise(tree)
        return self.full_em(tree, settings)

    def full_em(self, tree: Tree, settings: Settings, thoroughness: int = 1) -> Fitted:
        circuit = Circuit(tree, self.evidence, tree.centre())
        max_iter, tol = 60 * thoroughness, settings.min_gain * P.get("ftol", 0.07) / thoroughness
        fit = circuit.run_em(settings.smoothing, max_iter, tol, deadline=settings.deadline)
        self.work_done += circuit.work_done
        return Fitted(circuit.tree(), fit)

    def position(self, current: Fitted) -> _Position:
        if self._position is None or self._position.fitted is not current:
            self._position = None  # Frees the old messages first.
            self._position = _Position(current, Boundaries(current.tree, self.evidence))
            self.work_done += 100 * len(current.tree.latents) * (len(self.evidence.weights) + 1000)
        return self._position

    def _rank_and_run_local_em(
        self, current: Fitted, sites: list[int], settings: Settings
    ) -> list[list[Proposal]]:
        """Return each site's candidates that improve on the current model."""
        first_new = max(current.tree.sizes) + 1
        seeds = self.rng.integers(2**63, size=len(sites)).tolist()
        visits = [(site, first_new + i, seeds[i]) for i, site in enumerate(sites)]
        work = len(sites) * settings.n_candidates * 300 * (len(self.evidence.weights) + 1000)
        n_tasks = 1 if self.workers.n_workers == 1 else 4 * self.workers.n_workers
        n_tasks = min(n_tasks, len(sites), 1 + 2 * (work // _WORK_WORTH_SHARING))
        tasks = [(self.position(current), settings, visits[i::n_tasks]) for i in range(n_tasks)]
        results = self.workers.map(_visit_sites, tasks)
        self.work_done += sum(work_done for _, work_done in results)
        return [results[i % n_tasks][0][i // n_tasks] for i in range(len(sites))]


def _visit_sites(
    evidence: Evidence, task: tuple[_Position, Settings, list[tuple[int, int, int]]]
) -> tuple[list[list[Proposal]], int]:
    """At each site, run local EM on the best K candidates; return the good ones and the work."""
    position, settings, visits = task
    tree, log_likelihood = position.fitted
    boundaries = position.boundaries or Boundaries(tree, evidence)
    found: list[list[Proposal]] = [[] for _ in visits]
    work_done, tol = 0, settings.min_gain * P.get("ltol", 0.1)
    for proposals, (latent, new, seed) in zip(found, visits, strict=True):
        if settings.out_of_time():
            break
        rng = np.random.default_rng(seed)
        site = Site(boundaries, latent, new, settings.rules, settings.penalty, rng)
        work_done += _WORK_PER_ROW_OF_SITE * len(evidence.weights)
        for candidate in site.best(settings.n_candidates, settings.turns):
            region, replaced = candidate.region, candidate.replaced
            extra = settings.cost(region) - settings.cost(tree.region(replaced))
            level = log_likelihood + extra
            circuit = Circuit(region, boundaries.around(replaced), region.centre())
            gain = (
                circuit.run_em(settings.smoothing, P.get("lit", 40), tol, level, settings.deadline)
                - level
            )
            work_done += circuit.work_done + _WORK_PER_CANDIDATE
            if gain > settings.min_gain:
                # By the gain for each added parameter, or new states crowd out new latents.
                merit = gain / max(extra / settings.penalty, 1) ** P.get("ratio", 1)
                proposals.append(Proposal(merit, gain, replace(candidate, region=circuit.tree())))
            if settings.out_of_time():
                break
    return found, work_done


def _compatible(proposals: Iterable[Proposal]) -> list[Proposal]:
    """Pick proposals, best first, so that no two change the same table."""
    winners, near = [], set()
    for proposal in sorted(proposals, key=lambda proposal: -proposal.merit):
        candidate = proposal.candidate
        if near.isdisjoint(candidate.replaced):
            near.update(candidate.replaced, candidate.region.sizes)
            winners.append(proposal)
    return winners
