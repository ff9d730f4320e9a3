"""Ways out of a local optimum: make the tree worse in one place, and climb again from there."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._runtime import Workers
from . import _moves
from ._candidates import ADD_LATENT, ADD_STATE, DELETE_LATENT, DELETE_STATE, REPLACE_STATE, Site
from ._em import Evidence
from ._search import Fitted, Search, Settings
from ._tree import Tree

_CHEAPEN, _SPLIT, _BLUR = "cheapen", "split", "blur"
_KICKS = (_SPLIT, _SPLIT, ADD_LATENT, ADD_LATENT, DELETE_STATE, _CHEAPEN, _CHEAPEN, _BLUR)
_KICKS_IN_GIVEN_TREE = (_BLUR, _BLUR, REPLACE_STATE, ADD_STATE, DELETE_STATE, _CHEAPEN)
_UNDONE_BY = {ADD_LATENT: DELETE_LATENT, ADD_STATE: DELETE_STATE, DELETE_STATE: ADD_STATE}
# What an effort of 1 may spend: a few seconds, or on a large table as much as the first climb.
_WORK = 45 * 10**8
_FAILURES_PER_NODE = 1.5


def overgrow(search: Search, best: Fitted, settings: Settings) -> Fitted:
    """Grow the whole tree too far and shrink it again, to find moves that pay only together."""
    quiet = Search(search.workers, search.rng)
    found = quiet.climb(quiet.climb(best, settings.cheapened(0.5)), settings)
    search.work_done += quiet.work_done
    if settings.score(found) <= settings.score(best) + settings.min_gain:
        return best
    search.report(["kick"], found)
    return found


def kick_repeatedly(
    search: Search, best: Fitted, settings: Settings, effort: float, near: int | None = None
) -> Fitted:
    """Keep each kick that ends higher, until the work runs out or too many fail in a row.

    Kicks fall anywhere, or close to the node ``near``. Workers try the next few at once, and
    those after a success are made again, so that the number of workers changes nothing.
    """
    budget = effort * max(_WORK, search.work_done)
    patience = effort * _FAILURES_PER_NODE * len(best.tree.sizes)
    seed, n_kicks, n_failures = int(search.rng.integers(2**63)), 0, 0
    results: list[tuple[Fitted, int]] = []
    while budget > 0 and n_failures < patience and (results or not settings.out_of_time()):
        if not results:
            numbers = range(n_kicks, n_kicks + search.workers.n_workers)
            results = search.workers.map(
                _kick, [(best, settings, near, (seed, n)) for n in numbers]
            )
        found, work_done = results.pop(0)
        budget, n_kicks, n_failures = budget - work_done, n_kicks + 1, n_failures + 1
        if settings.score(found) > settings.score(best) + settings.min_gain:
            best, n_failures, results = found, 0, []
            search.report(["kick"], best)
    return best


def _kick(
    evidence: Evidence, task: tuple[Fitted, Settings, int | None, tuple[int, int]]
) -> tuple[Fitted, int]:
    """Kick one latent and climb from there; return the result and the work that it took."""
    start, settings, near, seed = task
    rng = np.random.default_rng(seed)
    search, latent = Search(Workers(evidence, 1), rng), _aim(start.tree, near, rng)
    kicks = _KICKS if settings.rules.topology else _KICKS_IN_GIVEN_TREE
    kick = kicks[rng.integers(len(kicks))]
    if kick == _CHEAPEN:
        current = search.climb(start, settings.cheapened(0.4), [latent], max_steps=3)
    elif kick in (_SPLIT, _BLUR):
        tree = start.tree.copy()
        (_split if kick == _SPLIT else _blur)(tree, latent, rng)
        settings.rules.regularise(tree)
        onward = _without(DELETE_LATENT, settings.cheapened(0.6))
        touched = [latent, *_changed(start.tree, tree)]
        current = search.climb(search.full_em(tree, settings), onward, touched, max_steps=4)
    else:
        current = _force(search, start, settings, latent, kick)
        onward = _without(_UNDONE_BY.get(kick), settings)
        current = search.climb(current, onward, _changed(start.tree, current.tree), max_steps=3)
    found = search.climb(current, settings, _changed(start.tree, current.tree), known=start)
    return found, search.work_done


def _aim(tree: Tree, near: int | None, rng: np.random.Generator) -> int:
    """Pick a latent. One with more parameters has more ways to be wrong."""
    odds = np.array([tree.region([latent]).dimension() + 0.1 for latent in tree.latents])
    if near is not None:
        closeness = {near: 1.0}
        for parent, child in tree.walk(near):
            closeness[child] = closeness[parent] / 4
        odds = np.array([closeness[latent] for latent in tree.latents])
    return int(rng.choice(tree.latents, p=odds / odds.sum()))


def _force(search: Search, current: Fitted, settings: Settings, latent: int, move: str) -> Fitted:
    """Make one of the best moves of a kind, once or twice, whatever it costs."""
    rng = search.rng
    for _ in range(rng.integers(1, 3)):
        if latent in current.tree.sizes:
            boundaries, new = search.boundaries(current), max(current.tree.sizes) + 1
            site = Site(boundaries, latent, new, settings.rules, settings.penalty, rng)
            if best := list(site.best(3, [move])):
                current = search.take([best[rng.integers(len(best))]], current, settings)
    return current


def _split(tree: Tree, latent: int, rng: np.random.Generator) -> None:
    """Give some of a latent's neighbours to a copy of it."""
    joints, sizes = tree.joints[latent], tree.marginal(latent)
    if len(joints) >= 4:
        moved = rng.permutation(list(joints))[: rng.integers(2, len(joints) - 1)].tolist()
        copy = 0.8 * np.diag(sizes) + 0.2 * np.outer(sizes, sizes)
        new_joints = {node: joints[node] for node in moved} | {latent: copy}
        _moves.add_latent(tree, latent, max(tree.sizes) + 1, new_joints)


def _blur(tree: Tree, latent: int, rng: np.random.Generator) -> None:
    """Mix a latent's tables with noise, since EM cannot leave a table that has near zeros."""
    for node, joint in list(tree.joints[latent].items()):
        noise = np.outer(joint.sum(axis=1), joint.sum(axis=0)) * rng.lognormal(size=joint.shape)
        blurred = 0.4 * joint + 0.6 * noise
        tree.join(latent, node, blurred / blurred.sum())


def _without(move: str | None, settings: Settings) -> Settings:
    return replace(settings, turns=tuple(turn for turn in settings.turns if turn != move))


def _changed(before: Tree, after: Tree) -> list[int]:
    """Return the latents that are new, or have other neighbours or another number of states."""
    return [
        latent
        for latent in after.latents
        if before.sizes.get(latent) != after.sizes[latent]
        or before.joints[latent].keys() != after.joints[latent].keys()
    ]
