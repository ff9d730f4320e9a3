"""The one graph type that users see."""

from __future__ import annotations

from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from .._runtime import public
from ._equivalence import equivalence_class, extension, extension_order
from ._marks import Marks

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd
    from matplotlib.axes import Axes

_MAX_PRINTED_EDGES = 100
_MAX_PICTURED_NODES = 150


@public("causal_estimators.graph")
class PDAG:
    """An immutable partially directed acyclic graph.

    Two graphs are equal if they have the same nodes and edges, in any order.

    Parameters
    ----------
    nodes : iterable of str
        The names of the nodes.
    directed_edges : iterable of (str, str), default=()
        Arrows, as ``(cause, effect)``. They may not form a cycle.
    undirected_edges : iterable of (str, str), default=()
        Edges whose direction is open.

    Examples
    --------
    >>> from causal_estimators.graph import PDAG
    >>> PDAG("abc", [("a", "b"), ("b", "c")]).to_cpdag().undirected_edges
    (('a', 'b'), ('b', 'c'))
    """

    __slots__ = ("_index", "_marks", "_nodes")

    def __init__(
        self,
        nodes: Iterable[str],
        directed_edges: Iterable[tuple[str, str]] = (),
        undirected_edges: Iterable[tuple[str, str]] = (),
    ):
        self._nodes = tuple(nodes)
        self._index = {node: i for i, node in enumerate(self._nodes)}
        if len(self._index) < len(self._nodes):
            raise ValueError("A node is listed twice.")
        arrows = {(self._position(a), self._position(b)) for a, b in directed_edges}
        lines = {(self._position(a), self._position(b)) for a, b in undirected_edges}
        for a, b in lines:
            if a == b or (a, b) in arrows or (b, a) in arrows:
                pair = f"{self._nodes[a]!r} - {self._nodes[b]!r}"
                raise ValueError(f"The undirected edge {pair} is a loop, or is also directed.")
        self._marks = marks = Marks(len(self._nodes), arrows, lines)
        # An edge holds one direction, so arrows both ways are looked for apart.
        both_ways = {edge for edge in arrows if edge[::-1] in arrows}
        if both_ways or len(extension_order(Marks(len(self._nodes), arrows))) < len(self._nodes):
            on_cycle = sorted(both_ways | {(a, b) for a, b in arrows if marks.reaches(b, a)})
            names = [self._nodes[a] for a, _ in on_cycle]
            raise ValueError(f"The directed edges form a cycle through {names}.")

    @classmethod
    def _from_marks(cls, nodes: Iterable[str], marks: Marks) -> PDAG:
        graph = cls.__new__(cls)
        graph._nodes, graph._marks = tuple(nodes), marks
        graph._index = {node: i for i, node in enumerate(graph._nodes)}
        return graph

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

    @property
    def undirected_edges(self) -> tuple[tuple[str, str], ...]:
        """The edges whose direction is open, each once, in the order of the nodes."""
        return self._named(self._marks.undirected_edges())

    def adjacency_matrix(self) -> np.ndarray:
        """Return the graph as a matrix, in the order of the nodes.

        Returns
        -------
        ndarray of bool
            ``[i, j]`` alone is i -> j; with ``[j, i]`` the edge is undirected.
        """
        return self._marks.to_matrix()

    def markov_blanket(self, node: str) -> tuple[str, ...]:
        """Return every node that is in a node's Markov blanket in some DAG of the class.

        Parameters
        ----------
        node : str
            The node whose blanket is wanted.

        Returns
        -------
        tuple of str
            Its neighbours and the other parents of its children, in the order of the nodes.
        """
        i, marks = self._position(node), self._marks
        blanket = set(marks.adjacent[i])
        for child in marks.children[i]:
            blanket |= marks.parents[child]
        return tuple(self._nodes[j] for j in sorted(blanket - {i}))

    def to_dag(self) -> PDAG:
        """Orient every undirected edge, adding no v-structure if that is possible.

        Returns
        -------
        PDAG
            One DAG of the class, the same whatever the order of the nodes.
        """
        rank = np.argsort(np.argsort([str(node) for node in self._nodes]))
        return PDAG._from_marks(self._nodes, extension(self._marks, rank.tolist()))

    def to_cpdag(self) -> PDAG:
        """Keep only the directions that independences alone could reveal.

        Returns
        -------
        PDAG
            The Markov equivalence class of :meth:`to_dag`.
        """
        return PDAG._from_marks(self._nodes, equivalence_class(self.to_dag()._marks))

    def to_networkx(self) -> nx.DiGraph:
        """Convert to networkx.

        Returns
        -------
        networkx.DiGraph
            An undirected edge is a pair of opposite arcs whose attribute ``directed`` is False.
        """
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from(self._nodes)
        graph.add_edges_from(self.directed_edges, directed=True)
        for a, b in self.undirected_edges:
            graph.add_edges_from([(a, b), (b, a)], directed=False)
        return graph

    def to_pgmpy(self) -> Any:
        """Convert to pgmpy.

        Returns
        -------
        pgmpy.base.PDAG
            The same nodes and edges.
        """
        from pgmpy.base import PDAG as PgmpyPDAG

        graph = PgmpyPDAG(list(self.directed_edges), list(self.undirected_edges))
        graph.add_nodes_from(self._nodes)
        return graph

    def to_dot(self) -> str:
        """Write the graph in Graphviz's language.

        Returns
        -------
        str
            The DOT source.
        """
        from ._dot import to_dot

        return to_dot(self._nodes, self.directed_edges, self.undirected_edges)

    def plot(self, ax: Axes | None = None, *, confidence: pd.DataFrame | None = None) -> Axes:
        """Draw the graph in layers, causes first. Needs the ``plot`` extra.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw; by default, a new figure of a fitting size.
        confidence : DataFrame, default=None
            The result of :func:`~causal_estimators.inspection.edge_confidence`, to shade edges.

        Returns
        -------
        matplotlib Axes
            The axes drawn on.
        """
        from ._drawing import draw

        edges, shades = (self.directed_edges, self.undirected_edges), None
        if confidence is not None:
            pairs = map(frozenset, zip(confidence["a"], confidence["b"], strict=True))
            shades = dict(zip(pairs, confidence["adjacent"], strict=True))
            if absent := [e for e in edges[0] + edges[1] if frozenset(e) not in shades]:
                raise ValueError(f"confidence has no row for the edge {absent[0]}.")
        return draw(self._nodes, *edges, confidence=shades, ax=ax)

    def _repr_png_(self) -> bytes | None:
        if len(self._nodes) > _MAX_PICTURED_NODES or not find_spec("matplotlib"):
            return None
        from ._drawing import to_png

        return to_png(self._nodes, self.directed_edges, self.undirected_edges)

    def __repr__(self) -> str:
        arrows, lines = self.directed_edges, self.undirected_edges
        rows = [f"  {a} -> {b}" for a, b in arrows] + [f"  {a} -- {b}" for a, b in lines]
        if len(rows) > _MAX_PRINTED_EDGES:
            rows[_MAX_PRINTED_EDGES:] = [f"  ... and {len(rows) - _MAX_PRINTED_EDGES} more"]
        head = f"{len(self._nodes)} nodes, {len(arrows)} directed and {len(lines)} undirected edges"
        return "\n".join([f"PDAG with {head}", *rows])

    def _key(self) -> tuple[frozenset, ...]:
        lines = frozenset(map(frozenset, self.undirected_edges))
        return frozenset(self._nodes), frozenset(self.directed_edges), lines

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, PDAG) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple:
        return PDAG, (self._nodes, self.directed_edges, self.undirected_edges)
