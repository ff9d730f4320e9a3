"""Ways out of a local optimum: make the tree worse in one place, and climb again from there."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from . import _moves
from ._candidates import (
    ADD_LATENT,
    ADD_STATE,
    DELETE_LATENT,
    DELETE_STATE,
    MAX_STATES,
    RELOCATE,
    Rules,
    Site,
)
from ._em import Evidence
from ._search import Fitted, Search, Settings
from ._tree import Tree

_CHEAPEN, _SPLIT, _RESET = "cheapen", "split", "reset"
_KICKS_IN_GIVEN_TREE = (_RESET, _RESET, _RESET, ADD_STATE, DELETE_STATE, _CHEAPEN)
_KICKS = (*_KICKS_IN_GIVEN_TREE, _SPLIT, _SPLIT, ADD_LATENT, RELOCATE)
_UNDONE_BY = {
    ADD_LATENT: DELETE_LATENT,
    ADD_STATE: DELETE_STATE,
    DELETE_STATE: ADD_STATE,
    RELOCATE: RELOCATE,
}
# What an effort of 1 may spend: a few seconds, or on a large table a quarter of the work so far.
_WORK = 45 * 10**8
_FAILURES_PER_NODE = 1.5
_ROUND = 6


class _Kick(NamedTuple):
    kind: str
    latent: int
    seed: int


def overgrow(search: Search, best: Fitted, settings: Settings) -> Fitted:
    """Grow the whole tree too far and shrink it again, to find moves that pay only together."""
    quiet = Search(search.workers, search.rng)
    found = quiet.climb(quiet.climb(best, settings.cheapened(0.5)), settings)
    search.work_done += quiet.work_done
    if settings.score(found) <= settings.score(best) + settings.min_gain:
        return best
    search.report(["kick"], found)
    return found


def kick_repeatedly(search: Search, best: Fitted, settings: Settings, effort: float) -> Fitted:
    """Kick in rounds, until the work runs out or too many kicks fail in a row.

    The kicks of a round start from the same tree, so that workers can share them and the number
    of workers changes nothing.
    """
    budget = effort * max(_WORK, search.work_done / 4)
    patience = effort * _FAILURES_PER_NODE * len(best.tree.sizes)
    n_failures, kicks, tried = 0, list[_Kick](), Counter[tuple[str, int]]()
    while budget > 0 and n_failures < patience and not settings.out_of_time():
        kicks += [
            _aim(best.tree, settings.rules, tried, search.rng) for _ in range(_ROUND - len(kicks))
        ]
        results = search.workers.map(_kick, [(best, settings, kick) for kick in kicks])
        budget, n_failures = budget - sum(work for _, work in results), n_failures + _ROUND
        gains = np.array([settings.score(found) - settings.score(best) for found, _ in results])
        paid = [i for i in np.argsort(-gains, kind="stable") if gains[i] > settings.min_gain]
        if paid:
            best, n_failures = results[paid[0]][0], 0
            search.report(["kick"], best)
        # The other kicks that paid are made again, on the new tree.
        kicks = [kicks[i] for i in paid[1:] if kicks[i].latent in best.tree.latents]
    return best


def _kick(evidence: Evidence, task: tuple[Fitted, Settings, _Kick]) -> tuple[Fitted, int]:
    """Kick one latent and climb from there; return the result and the work that it took."""
    start, settings, (kick, latent, seed) = task
    search = Search.alone(evidence, seed)
    rng = search.rng
    if kick == _CHEAPEN:
        current = search.climb(start, settings.cheapened(0.4), [latent], max_steps=3)
    elif kick == _SPLIT:
        tree = _split(start.tree, latent, settings.rules, rng)
        onward = _without(DELETE_LATENT, settings.cheapened(0.6))
        touched = [latent, *_changed(start.tree, tree)]
        current = search.climb(search.full_em(tree, settings), onward, touched, max_steps=4)
    elif kick == _RESET:
        current = search.full_em(_reset(start.tree, latent, settings.rules, rng), settings, 3)
        current = search.climb(current, settings, [latent], max_steps=3, known=start)
    else:
        current = _force(search, start, settings, latent, kick)
        onward = _without(_UNDONE_BY[kick], settings)
        current = search.climb(current, onward, _changed(start.tree, current.tree), max_steps=3)
    found = search.climb(current, settings, _changed(start.tree, current.tree), known=start)
    return found, search.work_done


def _aim(
    tree: Tree, rules: Rules, tried: Counter[tuple[str, int]], rng: np.random.Generator
) -> _Kick:
    """Pick a kick, most likely one that has not been tried.

    A latent with more states and neighbours has more ways to be wrong.
    """
    kinds = _KICKS if rules.topology else _KICKS_IN_GIVEN_TREE
    choices = list(product(kinds, tree.latents))
    ways = {h: (tree.sizes[h] - 1) * max(len(tree.joints[h]) - 2, 0) + 0.1 for h in tree.latents}
    odds = np.array([ways[h] / (1 + tried[kind, h]) ** 2 for kind, h in choices])
    choice = choices[rng.choice(len(choices), p=odds / odds.sum())]
    tried[choice] += 1
    return _Kick(*choice, int(rng.integers(2**63)))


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


def _split(tree: Tree, latent: int, rules: Rules, rng: np.random.Generator) -> Tree:
    """Give some of a latent's neighbours, most often its columns, to a copy of it."""
    tree = tree.copy()
    joints, sizes = tree.joints[latent], tree.marginal(latent)
    if len(joints) >= 4:
        moved = rng.permutation(list(joints))[: rng.integers(2, len(joints) - 1)].tolist()
        columns = [node for node in joints if node not in tree.latents]
        if 2 <= len(columns) <= len(joints) - 2 and rng.random() < 0.7:
            moved = columns
        copy = 0.8 * np.diag(sizes) + 0.2 * np.outer(sizes, sizes)
        new_joints = {node: joints[node] for node in moved} | {latent: copy}
        _moves.add_latent(tree, latent, max(tree.sizes) + 1, new_joints)
        rules.regularise(tree)
    return tree


def _reset(tree: Tree, latent: int, rules: Rules, rng: np.random.Generator) -> Tree:
    """Give a latent random tables and about as many states, so that EM starts afresh there."""
    tree, size = tree.copy(), tree.sizes[latent] + int(rng.integers(-1, 3))
    size = rules.size_of(latent) or min(max(size, 2), tree.max_states(latent), MAX_STATES)
    for node, joint in list(tree.joints[latent].items()):
        noise = joint.sum(axis=0) * rng.lognormal(size=(size, joint.shape[1]))
        tree.join(latent, node, noise / noise.sum(axis=1, keepdims=True) / size)
    rules.regularise(tree)
    return tree


def _without(move: str, settings: Settings) -> Settings:
    return replace(settings, turns=tuple(turn for turn in settings.turns if turn != move))


def _changed(before: Tree, after: Tree) -> list[int]:
    """Return the latents that are new, or have other neighbours or another number of states."""
    return [
        latent
        for latent in after.latents
        if before.sizes.get(latent) != after.sizes[latent]
        or before.joints[latent].keys() != after.joints[latent].keys()
    ]
