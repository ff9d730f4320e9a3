"""The score of a family as a sum of lines, curves and steps."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._dependence._additive import Room, make_room
from ..._dependence._basis import CURVE, LINE, Basis
from ..._dependence._forms import additive_bic, simplify_forms
from ..._runtime import bare_jit
from ...graph._marks import Marks

# With skewed noise, a regression against the causal direction bends, so free curves would reverse
# arrows. A parent may curve only if that gives most of what it says about the child; or a little of
# it, in a table where curves add more than noise could to the edges that the tests found.
_MOST, _A_LITTLE, _CURVED_TABLE = 0.75, 0.05, 0.2
_MAX_FAMILY_ENTRIES = 1024


class AdditiveScorer(NamedTuple):
    """``widest[child, parent]`` is the widest form allowed. ``forms`` is scratch space."""

    basis: Basis
    room: Room
    widest: np.ndarray
    forms: np.ndarray
    edge_penalty: float


def make_additive_scorer(
    basis: Basis, start: Marks, candidates: np.ndarray, edge_penalty: float
) -> AdditiveScorer:
    n_nodes = len(candidates)
    room = make_room(basis, candidates.shape[1] + 1, _MAX_FAMILY_ENTRIES)
    widest, forms = np.zeros((n_nodes, n_nodes), dtype=np.int8), np.zeros(len(room.columns), int)
    line, curve = np.zeros((2, *candidates.shape))
    _pair_gains(basis, room, candidates, forms, line, curve)
    line = line.clip(0)
    extra, nodes = (curve - line).clip(0), np.arange(n_nodes)[:, None]
    ends = np.array([edge[:2] for edge in start.edges()], dtype=np.intp).reshape(-1, 2)
    slots = candidates[ends] == ends[:, ::-1, None]  # Each edge, in both of its directions.
    of_lines, of_curves = ((gains[ends] * slots).max(axis=(1, 2)).sum() for gains in (line, extra))
    needed = _A_LITTLE if of_curves > _CURVED_TABLE * of_lines else _MOST
    widest[nodes, candidates] = np.where(extra > needed * (line + extra), CURVE, LINE)
    return AdditiveScorer(basis, room, widest, forms, edge_penalty)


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


@bare_jit
def additive_score(scorer: AdditiveScorer, child: int, parents: np.ndarray) -> float:
    for i in range(len(parents)):
        scorer.forms[i] = scorer.widest[child, parents[i]]
    return simplify_forms(scorer.basis, scorer.room, child, parents, scorer.forms)
