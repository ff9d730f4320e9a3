"""The shape of a fitted latent tree, with the user's names."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count, pairwise
from typing import Any

from ..._runtime import public
from ...graph._dot import label, to_dot
from ...graph._graph import notebook_picture


@public("causal_estimators.hlc")
@dataclass(frozen=True, repr=False)
class LatentTree:
    """A tree with columns as leaves and latent variables inside.

    The data cannot say which way an edge points, so the root is only where reading starts.

    Attributes
    ----------
    edges : tuple of (str, str)
        Pairs ``(parent, child)``, from the root down.
    n_states : dict
        Each latent's number of states, the root's first.
    correlated : tuple of tuples
        The columns that share each leaf.
    """

    edges: tuple[tuple[str, str], ...]
    n_states: dict[str, int]
    correlated: tuple[tuple[str, ...], ...] = ()

    @property
    def latents(self) -> tuple[str, ...]:
        """The names of the latent variables, each after its parent."""
        return tuple(dict.fromkeys(parent for parent, _ in self.edges))

    @property
    def structure(self) -> dict[str, list[str]]:
        """A new dict of each latent's children, to edit and give to ``HLCEstimator``."""
        children: dict[str, list[str]] = {latent: [] for latent in self.latents}
        for parent, child in self.edges:
            children[parent].append(child)
        return children

    def _graph(self) -> tuple[list[str], list[tuple[str, str, str]]]:
        """Return what pictures show. A latent with one state relates nothing, and is left out."""
        taken, leaf_of = {node for edge in self.edges for node in edge}, dict[str, str]()
        labels = (name for n in count(1) if (name := f"correlated {n}") not in taken)
        for columns in self.correlated:
            leaf_of |= dict.fromkeys(columns, next(labels))
        paths = ([a, leaf_of[b], b] if b in leaf_of else [a, b] for a, b in self.edges)
        edges = dict.fromkeys(edge for path in paths for edge in pairwise(path))
        idle = {latent for latent, size in self.n_states.items() if size == 1}
        nodes = [node for node in (self.latents[0], *(b for _, b in edges)) if node not in idle]
        return nodes, [(a, "--", b) for a, b in edges if idle.isdisjoint((a, b))]

    def to_dot(self) -> str:
        """Write the tree in Graphviz's language.

        Returns
        -------
        str
            DOT source, in which latents are ellipses marked with their numbers of states.
        """
        return to_dot(*self._graph(), latent_sizes=self.n_states)

    def plot(self, ax: Any = None) -> Any:
        """Draw the tree with matplotlib, from its root on the left.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure of a fitting size.

        Returns
        -------
        matplotlib Axes
            The axes.
        """
        from ...graph._drawing import draw

        nodes, edges = self._graph()
        return draw(nodes, edges, latent_sizes=self.n_states, root=nodes[0], ax=ax)

    def _repr_png_(self) -> bytes | None:
        nodes, edges = self._graph()
        return notebook_picture(nodes, edges, latent_sizes=self.n_states, root=nodes[0])

    def __repr__(self) -> str:
        n_latents, depths = len(self.latents), {self.latents[0]: 1}
        lines = [
            f"LatentTree with {len(self.edges) + 1 - n_latents} columns and {n_latents} "
            f"latent{'s' * (n_latents > 1)} (states in brackets)"
        ]
        leaf_of = {c: f"[{' ~ '.join(columns)}]" for columns in self.correlated for c in columns}
        for latent, children in self.structure.items():
            depths |= dict.fromkeys(children, depths[latent] + 1)
            leaves = dict.fromkeys(leaf_of.get(c, c) for c in children if c not in self.n_states)
            columns = ", ".join(leaves)
            line = "  " * depths[latent] + label(latent, self.n_states)
            line += ", no clustering; unrelated" * (self.n_states.get(latent) == 1)
            lines.append(f"{line}: {columns}" if columns else line)
        return "\n".join(lines)
