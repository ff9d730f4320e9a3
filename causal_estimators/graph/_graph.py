"""What the graphs that users see have in common: names, equality, text and pictures."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ._dot import NamedEdge, to_dot
from ._equivalence import dag_on_skeleton, extension_order
from ._marks import Edge, Marks

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_MAX_PRINTED_EDGES = 100
_MAX_PICTURED_NODES = 150


def notebook_picture(*graph: Any, **options: Any) -> bytes | None:
    """Return a PNG; or None, for which a notebook shows text, if the plot extra is incomplete."""
    try:
        from ._drawing import to_png
    except ImportError:
        return None
    return to_png(*graph, **options)


class Graph:
    """Marks with names for their nodes. A subclass says how its edges are written."""

    __slots__ = ("_dag", "_index", "_marks", "_nodes")
    _marks: Marks

    def __init__(self, nodes: Iterable[str]):
        self._nodes = tuple(nodes)
        self._index = {node: i for i, node in enumerate(self._nodes)}
        self._dag: Marks | None = None
        if len(self._index) < len(self._nodes):
            raise ValueError("A node is listed twice.")

    @classmethod
    def _from_marks(cls, nodes: Iterable[str], marks: Marks) -> Self:
        graph = cls.__new__(cls)
        Graph.__init__(graph, nodes)
        graph._marks = marks
        return graph

    def _refuse_cycles(self, arrows: set[Edge]) -> None:
        marks = Marks(len(self._nodes), arrows)
        # An edge holds one direction, so arrows both ways are looked for apart.
        both_ways = {edge for edge in arrows if edge[::-1] in arrows}
        if both_ways or len(extension_order(marks)) < len(self._nodes):
            on_cycle = sorted(both_ways | {(a, b) for a, b in arrows if marks.reaches(b, a)})
            names = [self._nodes[a] for a, _ in on_cycle]
            raise ValueError(f"The directed edges form a cycle through {names}.")

    def _one_dag(self) -> Marks:
        """Return a DAG with these adjacencies, the same whatever the order of the nodes."""
        if self._dag is None:
            rank = np.argsort(np.argsort([str(node) for node in self._nodes]))
            self._dag = dag_on_skeleton(self._marks, rank.tolist())
        return self._dag

    def _edges(self) -> tuple[NamedEdge, ...]:
        raise NotImplementedError

    def _position(self, node: str) -> int:
        if node not in self._index:
            raise ValueError(f"The graph has no node named {node!r}.")
        return self._index[node]

    def _named(self, edges: Iterable[tuple[int, int]]) -> tuple[tuple[str, str], ...]:
        return tuple((self._nodes[a], self._nodes[b]) for a, b in edges)

    @property
    def nodes(self) -> tuple[str, ...]:
        """The names of the nodes."""
        return self._nodes

    @property
    def directed_edges(self) -> tuple[tuple[str, str], ...]:
        """The arrows, as ``(cause, effect)``."""
        return self._named(self._marks.directed_edges())

    def to_dot(self) -> str:
        """Write the graph in Graphviz's language.

        Returns
        -------
        str
            The DOT source.
        """
        return to_dot(self._nodes, self._edges())

    def plot(self, ax: Axes | None = None, *, confidence: pd.DataFrame | None = None) -> Axes:
        """Draw the graph in layers, causes first. Needs the ``plot`` extra.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, a new figure of a fitting size.
        confidence : DataFrame, default=None
            The result of :func:`~causal_estimators.inspection.edge_confidence`. It shades each
            line by how often the pair was joined, and each arrowhead by how often the edge
            pointed that way. A head that did so in under half of the resamples is hollow.

        Returns
        -------
        matplotlib Axes
            The axes drawn on.
        """
        from ._drawing import draw

        return draw(self._nodes, self._edges(), confidence=confidence, ax=ax)

    def _repr_png_(self) -> bytes | None:
        too_large = len(self._nodes) > _MAX_PICTURED_NODES
        return None if too_large else notebook_picture(self._nodes, self._edges())

    def _text(self, summary: str) -> str:
        rows = [f"  {a} {kind} {b}" for a, kind, b in self._edges()]
        if len(rows) > _MAX_PRINTED_EDGES:
            rows[_MAX_PRINTED_EDGES:] = [f"  ... and {len(rows) - _MAX_PRINTED_EDGES} more"]
        return "\n".join([f"{type(self).__name__} with {len(self._nodes)} nodes{summary}", *rows])

    def _ends(self) -> dict[tuple[str, str], int]:
        """Map each ``(a, b)`` to the mark at b."""
        nodes, at = self._nodes, self._marks.at
        return {(nodes[a], nodes[b]): m for a, near in enumerate(at) for b, m in near.items()}

    def __eq__(self, other: Any) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        return set(self._nodes) == set(other._nodes) and self._ends() == other._ends()

    def __hash__(self) -> int:
        return hash((frozenset(self._nodes), frozenset(self._ends().items())))
