"""Ways out of a local optimum: make the tree worse in one place, and climb again from there."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._runtime import Workers
from ._candidates import (
    P,
    ADD_LATENT,
    ADD_STATE,
    DELETE_LATENT,
    DELETE_STATE,
    RELOCATE,
    REPLACE_STATE,
    Site,
)
from ._em import Evidence
from ._inference import Boundaries
from ._search import Fitted, Search, Settings
from ._tree import Tree

_CHEAPEN = "cheapen"
_INVERSES = {
    ADD_STATE: DELETE_STATE,
    DELETE_STATE: ADD_STATE,
    ADD_LATENT: DELETE_LATENT,
    DELETE_LATENT: ADD_LATENT,
}
_KINDS = dict(
    P=_CHEAPEN,
    S=ADD_STATE,
    M=DELETE_STATE,
    N=ADD_LATENT,
    D=DELETE_LATENT,
    R=RELOCATE,
    X=REPLACE_STATE,
)
# What an effort of 1 may spend: a few seconds, or on a large table as much as the first climb.
_WORK = 4 * 10**9
STAT = {}


def kick_repeatedly(search: Search, best: Fitted, settings: Settings, effort: float) -> Fitted:
    """Keep each kick that ends higher, until the work runs out or too many fail in a row.

    Workers try the next few kicks at once. Those after a success are made again from the new
    tree, so that the number of workers changes nothing.
    """
    budget = effort * max(P.get("work", _WORK), search.work_done)
    seed, n_kicks, n_failures = int(search.rng.integers(2**63)), 0, 0
    while True:
        batch = range(n_kicks, n_kicks + search.workers.n_workers)
        patience = effort * 2 * len(best.tree.sizes)
        if budget <= 0 or n_failures >= patience or settings.out_of_time():
            return best
        tasks = [(best, settings, (seed, number)) for number in batch]
        for found, work_done in search.workers.map(_kick, tasks):
            budget, n_kicks, n_failures = budget - work_done, n_kicks + 1, n_failures + 1
            if settings.score(found) > settings.score(best) + settings.min_gain:
                best, n_failures = found, 0
                search.report(["kick"], best)
                break
            if budget <= 0 or n_failures >= patience:
                return best


def _kick(evidence: Evidence, task: tuple[Fitted, Settings, tuple[int, int]]) -> tuple[Fitted, int]:
    start, settings, seed = task
    rng = np.random.default_rng(seed)
    search, tree = Search(Workers(evidence, 1), rng), start.tree
    # A latent among many others has more ways to be wrong.
    odds = np.array(
        [len(tree.joints[h].keys() & tree.latents) ** P.get("deg", 2) + 0.1 for h in tree.latents]
    )
    latent = int(rng.choice(tree.latents, p=odds / odds.sum()))
    kind = _KINDS[
        str(rng.choice(list(P.get("kinds", "PPSMNNR") if settings.rules.topology else "PSMXX")))
    ]
    if kind == _CHEAPEN:
        cheap = replace(settings, penalty=P.get("pf", 0.4) * settings.penalty)
        current = search.climb(start, cheap, [latent], max_steps=P.get("ps", 3))
    else:
        current = _force(search, start, settings, latent, kind)
    found = search.climb(current, settings, _changed(tree, current.tree))
    s = STAT.setdefault(kind, np.zeros(4))
    g = settings.score(found) - settings.score(start)
    s += (1, g > 1, max(g, 0), search.work_done / 1e9)
    return found, search.work_done


def _force(search: Search, start: Fitted, settings: Settings, latent: int, move: str) -> Fitted:
    """Make a move or two whatever they cost, and let the tree adapt before they can be undone."""
    current, rng = start, search.rng
    for _ in range(rng.integers(1, P.get("nk", 2) + 1)):
        if latent not in current.tree.sizes:
            break
        boundaries, new = search.position(current).boundaries, max(current.tree.sizes) + 1
        site = Site(boundaries, latent, new, settings.rules, settings.penalty, rng)
        if candidates := list(site.best(3, [move])):
            current = search.take([candidates[rng.integers(len(candidates))]], current, settings)
    if move not in _INVERSES:
        return current
    onward = replace(settings, turns=tuple(t for t in settings.turns if t != _INVERSES[move]))
    return search.climb(
        current, onward, _changed(start.tree, current.tree), max_steps=P.get("ms", 3)
    )


def _changed(before: Tree, after: Tree) -> list[int]:
    """Return the latents that are new, or have other neighbours or another number of states."""
    return [
        latent
        for latent in after.latents
        if before.sizes.get(latent) != after.sizes[latent]
        or before.joints[latent].keys() != after.joints[latent].keys()
    ]
