"""A graph of series, repeated into the past so that a lagged cause has its own causes too."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from ...graph import PAG, PDAG
from ...graph._marks import Marks
from ...graph._resampling import Resampling
from .._nodes import Nodes
from ._adjustment import Timing


def deepened(nodes: Nodes, cause: int) -> Nodes:
    """Return the nodes as far back as the cause's parents may lie."""
    return replace(nodes, lags=nodes.lags + cause // nodes.n_present)


def unrolled(graph: PDAG | PAG, nodes: Nodes, names: Sequence[str]) -> PDAG | PAG:
    """Return the graph over the deeper ``nodes``, as every step has the edges of the present."""
    shifts = range(1 + (len(names) - len(graph.nodes)) // nodes.n_present)

    def unroll(marks: Marks) -> Marks:
        edges = product(marks.edges(), shifts)
        moved = ((nodes.node(a, s), nodes.node(b, s), *ends) for (a, b, *ends), s in edges)
        return Marks.from_edges(len(names), moved)

    resampling = graph._resampling
    if resampling:
        resampling = Resampling(unroll(resampling.best), list(map(unroll, resampling.graphs)))
    return type(graph)._from_marks(names, unroll(graph._marks), resampling)


def in_time(timing: Timing, nodes: Nodes) -> Timing:
    """Make the lags the tiers. Within each step, the user's own tiers forbid arrows."""
    lags, tier = range(nodes.lags + 1), timing.tier
    forbidden = timing.forbidden | {(a, b) for a, b in product(tier, tier) if tier[a] > tier[b]}
    return Timing(
        {nodes.node(i, lag): -lag for lag in lags for i in range(nodes.n_present)},
        {(nodes.node(a, lag), nodes.node(b, lag)) for a, b in forbidden for lag in lags},
        {nodes.node(i, lag) for i in timing.randomized for lag in lags},
    )
