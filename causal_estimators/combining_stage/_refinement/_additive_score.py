"""The score of a family as a sum of lines, curves and steps."""

from __future__ import annotations

from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ..._dependence._additive import Room, make_room
from ..._dependence._basis import CURVE, LINE, Basis
from ..._dependence._forms import additive_bic, negentropy, simplify_forms
from ..._runtime import bare_jit, inner
from ...graph._marks import Marks

# With skewed noise, a regression against the causal direction bends, so free curves would reverse
# arrows. A parent may curve if the tests joined it to the child and a curve gives most of what it
# says. If curves add to the tests' edges as a whole, a little is enough, and any parent may.
_MOST, _A_LITTLE = 0.75, 0.05
_MAX_FAMILY_ENTRIES = 1024


class AdditiveScorer(NamedTuple):
    """``widest[child, parent]`` is the widest form allowed. ``forms`` is scratch space."""

    basis: Basis
    room: Room
    widest: np.ndarray
    forms: np.ndarray
    edge_penalty: float


def make_additive_scorer(
    basis: Basis, continuous: np.ndarray, start: Marks, candidates: np.ndarray, edge_penalty: float
) -> AdditiveScorer:
    n_nodes = len(candidates)
    room = make_room(basis, candidates.shape[1] + 1, _MAX_FAMILY_ENTRIES)
    widest, forms = np.zeros((n_nodes, n_nodes), dtype=np.int8), np.zeros(len(room.columns), int)
    line, curve = np.zeros((2, *candidates.shape))
    _pair_gains(basis, room, candidates, forms, line, curve)
    line = line.clip(0)
    extra, nodes = (curve - line).clip(0), np.arange(n_nodes)[:, None]
    joined = start.to_matrix()
    needed = np.where((joined | joined.T)[nodes, candidates], _MOST, 1.0)
    # Where an end is categorical, a slight curve is only that of its link function.
    numbers = continuous[nodes] & continuous[candidates]
    if _has_curves(basis, start, candidates, line, extra * numbers):
        needed[numbers] = _A_LITTLE
    widest[nodes, candidates] = np.where(extra > needed * (line + extra), CURVE, LINE)
    return AdditiveScorer(basis, room, widest, forms, edge_penalty)


def _has_curves(
    basis: Basis, graph: Marks, candidates: np.ndarray, line: np.ndarray, extra: np.ndarray
) -> bool:
    """Say whether curves explain the graph's edges better than lines with any kind of noise."""
    ends = np.array([edge[:2] for edge in graph.edges()], dtype=np.intp).reshape(-1, 2)
    slots = candidates[ends] == ends[:, ::-1, None]  # Each end as the child of the other.
    of_line, of_curve = ((gains[ends] * slots).max(axis=2) for gains in (line, extra))
    needed, gains = _A_LITTLE * of_line.max(axis=1).sum(), of_curve.max(axis=1)
    if gains.sum() <= needed:
        return False
    shape = cache(partial(negentropy, basis))
    for i in np.flatnonzero(gains):
        a, b = ends[i].tolist()
        straight = max(shape(b) + shape(a, b, LINE), shape(a) + shape(b, a, LINE))
        child, parent = (a, b) if of_curve[i, 0] > of_curve[i, 1] else (b, a)
        gains[i] = max(gains[i] + shape(parent) + shape(child, parent, CURVE) - straight, 0)
    return gains.sum() > needed


@bare_jit
def _pair_gains(
    basis: Basis,
    room: Room,
    candidates: np.ndarray,
    forms: np.ndarray,
    line: np.ndarray,
    curve: np.ndarray,
) -> None:
    """Fill in the BIC that each candidate adds as a node's only parent."""
    for child in range(len(candidates)):
        alone = additive_bic(basis, room, child, candidates[child, :0], forms)
        for slot in range(candidates.shape[1]):
            parent = candidates[child, slot : slot + 1]
            may_curve = basis.width[parent[0], CURVE] > basis.width[parent[0], LINE]
            for form in range((1 + may_curve) * (parent[0] != child)):
                forms[0] = form
                gains = line if form == LINE else curve
                gains[child, slot] = additive_bic(basis, room, child, parent, forms) - alone


@inner
def additive_score(scorer: AdditiveScorer, child: int, parents: np.ndarray) -> float:
    for i in range(len(parents)):
        scorer.forms[i] = scorer.widest[child, parents[i]]
    return simplify_forms(scorer.basis, scorer.room, child, parents, scorer.forms)
