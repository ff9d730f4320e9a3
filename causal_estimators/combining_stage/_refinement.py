"""Refinement: a score-based search over orders, started from the graph that the tests gave."""

from __future__ import annotations

import numpy as np

from .._table import MISSING, Table
from ..graph._marks import Marks, edges_of, extension, extension_order
from ._imputation import impute
from ._knowledge import Knowledge
from ._order_search import MAX_CANDIDATES, TIE, Space, State, grow_shrink, make_cache, move, settle
from ._scores import make_scorer

_MOST_ASSOCIATED = 30
_MIN_KICKS = 12
_IMPUTATION_ROUNDS = 2


def refine_dag(
    table: Table,
    start: Marks,
    marginal_log_p: np.ndarray,
    knowledge: Knowledge,
    active: np.ndarray,
    seed: int,
) -> Marks:
    """Return the best DAG found among the ``active`` columns that agrees with the knowledge."""
    rng = np.random.default_rng(seed)
    space = _search_space(start, marginal_log_p, knowledge, active)
    dag = extension(start)
    if not (table.codes[active] == MISSING).any():
        return _search_orders(table, space, dag, rng)
    # Scores of different rows cannot be compared, so gaps are drawn from the current network.
    for _ in range(_IMPUTATION_ROUNDS):
        dag = _search_orders(impute(table, dag, rng), space, dag, rng)
    return dag


def _search_space(
    start: Marks, marginal_log_p: np.ndarray, knowledge: Knowledge, active: np.ndarray
) -> Space:
    """Give each node its candidate parents: the nearest in the graph, then the most associated."""
    n_nodes = len(active)
    adjacent = start.to_matrix()
    adjacent |= adjacent.T
    spouses = np.zeros_like(adjacent)
    for node, near in enumerate(start.adjacent):
        spouses[node] = adjacent[list(near)].any(axis=0)
    allowed = np.outer(active, active) & ~knowledge.forbidden.T
    np.fill_diagonal(allowed, False)
    rank = np.argsort(np.argsort(marginal_log_p, kind="stable"))
    priority = np.select(
        [knowledge.required.T, ~allowed, adjacent, spouses, rank < _MOST_ASSOCIATED],
        [0, 9, 1, 2, 3],
        9,
    )
    candidates = np.ascontiguousarray(np.argsort(priority * n_nodes + rank)[:, :MAX_CANDIDATES])
    nodes, slots = np.nonzero(np.take_along_axis(priority, candidates, axis=1) < 9)
    slot = np.full((n_nodes, n_nodes), -1, dtype=np.int8)
    slot[nodes, candidates[nodes, slots]] = slots
    required = np.ascontiguousarray(knowledge.required)
    return Space(candidates, slot, required, _masks(slot, required.T))


def _masks(slot: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return each node's mask of the candidates that ``chosen[node]`` marks."""
    nodes, others = np.nonzero(chosen & (slot >= 0))
    masks = np.zeros(len(slot), dtype=np.int64)
    np.bitwise_or.at(masks, nodes, 1 << slot[nodes, others].astype(np.int64))
    return masks


def _search_orders(table: Table, space: Space, start: Marks, rng: np.random.Generator) -> Marks:
    """Climb to a local optimum, then kick it many times, keeping what is no worse."""
    n_nodes = table.n_columns
    scorer, cache = make_scorer(table), make_cache(n_nodes)
    order = np.array(extension_order(start))
    place = np.argsort(order)
    earlier = _masks(space.slot, place[:, None] > place)
    parents, score = zip(
        *(grow_shrink(scorer, space, cache, v, earlier[v]) for v in range(n_nodes)), strict=True
    )
    state = State(order, earlier, np.array(parents), np.array(score))
    dirty = np.ones(n_nodes, dtype=bool)

    def climb() -> None:
        while not settle(scorer, space, cache, state, dirty, 1 + 10**8 // table.n_rows):
            pass  # Back in Python, Ctrl-C is heard.

    climb()
    for _ in range(max(n_nodes // 2, _MIN_KICKS)):
        before = State(*(array.copy() for array in state))
        node, end = int(rng.integers(n_nodes)), int(rng.integers(2)) * n_nodes
        move(scorer, space, cache, state, dirty, node, end)
        climb()
        if (state.score - before.score).sum() < -TIE:
            state = before
    children, slots = np.nonzero(state.parents[:, None] >> np.arange(MAX_CANDIDATES) & 1)
    edges = zip(space.candidates[children, slots].tolist(), children.tolist(), strict=True)
    return Marks(n_nodes, [*edges, *edges_of(space.required)])
