"""Climb over orders of the nodes from a given graph, with random jumps out of local optima."""

from __future__ import annotations

from itertools import cycle, islice

import numpy as np

from ..._dependence._basis import Basis
from ..._table import MISSING, Table
from ...graph._equivalence import extension, extension_order
from ...graph._marks import Marks, edges_of
from .._evidence import blocks
from .._knowledge import Knowledge
from ._imputation import impute
from ._order_search import MAX_CANDIDATES, NO_JUMP, TIE, UNCHOSEN, Space, State, make_cache, settle
from ._scores import AdditiveScorer, Scorer, TableScorer, make_scorer

_MOST_ASSOCIATED = 30
# An additive family is far quicker to score than a table.
_MIN_JUMPS = {TableScorer: 24, AdditiveScorer: 100}
_IMPUTATION_ROUNDS = 2


def refine_dag(
    table: Table,
    basis: Basis | None,
    start: Marks,
    marginal_log_p: np.ndarray,
    knowledge: Knowledge,
    seed: int,
) -> tuple[Marks, Scorer]:
    """Return the best DAG found that agrees with the knowledge, and what scored it."""
    rng = np.random.default_rng(seed)
    space = _search_space(start, marginal_log_p, knowledge)
    dag = extension(start)
    if not (np.delete(table.codes, list(knowledge.left_out), axis=0) == MISSING).any():
        return _search_orders(table, basis, space, dag, rng)
    # Scores of different rows cannot be compared, so gaps are drawn from the current network.
    for _ in range(_IMPUTATION_ROUNDS):
        dag, scorer = _search_orders(impute(table, dag, rng), None, space, dag, rng)
    return dag, scorer


def _search_space(start: Marks, marginal_log_p: np.ndarray, knowledge: Knowledge) -> Space:
    """Give each node its candidate parents: the nearest in the graph, then the most associated."""
    n_nodes = len(marginal_log_p)
    adjacent = start.to_matrix()
    adjacent |= adjacent.T
    allowed, slot = knowledge.allowed, np.full((n_nodes, n_nodes), -1, dtype=np.int8)
    candidates = np.empty((n_nodes, min(n_nodes, MAX_CANDIDATES)), dtype=np.int64)
    for rows in blocks(n_nodes):
        spouses = np.array([adjacent[list(near)].any(axis=0) for near in start.adjacent[rows]])
        rank = np.argsort(np.argsort(marginal_log_p[rows], kind="stable"))
        kinds = [knowledge.required.T[rows], ~allowed.T[rows], adjacent[rows], spouses]
        priority = np.select([*kinds, rank < _MOST_ASSOCIATED], [0, 9, 1, 2, 3], 9)
        best = candidates[rows] = np.argsort(priority * n_nodes + rank)[:, :MAX_CANDIDATES]
        nodes, slots = np.nonzero(np.take_along_axis(priority, best, axis=1) < 9)
        slot[rows][nodes, best[nodes, slots]] = slots
    required = np.ascontiguousarray(knowledge.required)
    return Space(candidates, slot, required, _masks(slot, required.T))


def _masks(slot: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return each node's mask of the candidates that ``chosen[node]`` marks."""
    nodes, others = np.nonzero(chosen & (slot >= 0))
    masks = np.zeros(len(slot), dtype=np.int64)
    np.bitwise_or.at(masks, nodes, 1 << slot[nodes, others].astype(np.int64))
    return masks


def _search_orders(
    table: Table, basis: Basis | None, space: Space, start: Marks, rng: np.random.Generator
) -> tuple[Marks, Scorer]:
    """Climb to a local optimum, then send a random node to an end and climb again, many times."""
    n_nodes = table.n_columns
    scorer, cache = make_scorer(table, basis, start, space.candidates), make_cache(n_nodes)
    order = np.array(extension_order(start))
    place = np.argsort(order)
    earlier = _masks(space.slot, place[:, None] > place)
    state = State(order, earlier, np.full(n_nodes, UNCHOSEN), np.zeros(n_nodes))
    dirty = np.ones(n_nodes, dtype=bool)

    def climb(jump: int) -> None:
        while not settle(scorer, space, cache, state, dirty, jump, 1 + 10**8 // table.n_rows):
            jump = NO_JUMP  # Back in Python, Ctrl-C is heard.

    climb(NO_JUMP)
    jumps, n_fruitless = rng.permutation(2 * n_nodes).tolist(), 0
    for jump in islice(cycle(jumps), max(n_nodes // 2, _MIN_JUMPS[type(scorer)])):
        before = State(*(array.copy() for array in state))
        climb(jump)
        gain = (state.score - before.score).sum()
        state, n_fruitless = before if gain < -TIE else state, 0 if gain > TIE else n_fruitless + 1
        if n_fruitless == len(jumps):
            break
    children, slots = np.nonzero(state.parents[:, None] >> np.arange(MAX_CANDIDATES) & 1)
    edges = zip(space.candidates[children, slots].tolist(), children.tolist(), strict=True)
    return Marks(n_nodes, [*edges, *edges_of(space.required)]), scorer
