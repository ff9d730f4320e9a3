"""Place the class, and tune what bears on it, by conditional likelihood."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ..._table import MISSING, Table
from .._fitting._evidence import Evidence
from .._model import _edits
from .._model._tree import Tree
from . import _constants as tuned
from ._climb import Fitted, Search, Settings
from ._kicks import kick_repeatedly


def blended_rows(table: Table, weight: float) -> Table:
    """Return rows whose log-likelihood is log P(x, y) + weight * log P(y | x).

    That is (1 + weight) log P(x, y) - weight log P(x): each row counts more, and comes again
    without its class and with a negative weight. So EM and the search need no second form.
    """
    both = table.take_rows(np.tile(np.arange(table.n_rows), 2))
    both.codes[-1, table.n_rows :] = MISSING
    weights = np.concatenate([(1 + weight) * table.weights, -weight * table.weights])
    return replace(both, weights=weights).patterns()[0]


def tune_classifier(search: Search, tree: Tree, settings: Settings, effort: float) -> Tree:
    """Climb on from the best tree by BIC, in a search whose evidence is blended."""
    target, smooth = len(search.evidence.index) - 1, settings.smoothed()
    best = search.full_em(tree, smooth)
    if settings.rules.topology:
        best = _place_class(search, best, smooth, target)
    if not math.isfinite(best.log_likelihood):
        return tree
    best = search.climb(best, smooth)
    # Free tables bend to the class by themselves, and gain nothing from kicks.
    if any(leaf.kind for leaf in tree.leaves.values()):
        best = kick_repeatedly(search, best, smooth, tuned.CLASS_EFFORT * effort, near=target)
    return best.tree


def _place_class(search: Search, best: Fitted, settings: Settings, target: int) -> Fitted:
    """Hang the class on each latent nearby, and climb from the best of these places.

    A place often pays only once its latent has changed to suit the class, so that one step of the
    search would not take it.
    """
    tree = best.tree
    nearby = [node for _, node in tree.walk(target) if node in tree.latents][: tuned.CLASS_PLACES]
    tasks = [(tree, settings, target, latent) for latent in nearby[1:]]
    placed = [best, *search.workers.map(_move_class, tasks)]
    placed = [fitted for fitted in placed if math.isfinite(fitted.log_likelihood)]
    placed = sorted(placed, key=settings.score, reverse=True)[: tuned.CLASS_CLIMBS]
    seeds = search.rng.integers(2**63, size=len(placed)).tolist()
    starts = [(fitted, settings, target, seed) for fitted, seed in zip(placed, seeds, strict=True)]
    return max(search.workers.map(_climb_from_class, starts), key=settings.score, default=best)


def _move_class(evidence: Evidence, task: tuple[Tree, Settings, int, int]) -> Fitted:
    start, settings, target, latent = task
    if settings.out_of_time():
        return Fitted(start, -math.inf)
    tree = start.copy()
    (parent,) = tree.joints[target]
    joint = np.outer(tree.marginal(target), tree.marginal(latent))
    _edits.relocate(tree, target, parent, latent, joint)
    settings.rules.regularise(tree)
    return Search.alone(evidence, 0).full_em(tree, settings, thoroughness=2)


def _climb_from_class(evidence: Evidence, task: tuple[Fitted, Settings, int, int]) -> Fitted:
    start, settings, target, seed = task
    return Search.alone(evidence, seed).climb(start, settings, start.tree.joints[target])
