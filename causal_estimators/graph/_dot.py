"""Graphs in Graphviz's language."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

# Two names around a kind of edge, which is a key of ``_STYLES``.
NamedEdge = tuple[str, str, str]
_STYLES = {
    "->": "",
    "--": " [dir=none]",
    "-->": "",
    "o->": " [dir=both, arrowtail=odot]",
    "<->": " [dir=both]",
    "o-o": " [dir=both, arrowtail=odot, arrowhead=odot]",
}
# Graphviz reads backslash sequences and HTML entities in a label.
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
_ENTITY = re.compile(r"&(?=#?\w+;)")


def label(node: str, latent_sizes: Mapping[str, int]) -> str:
    """Return what a picture shows of a node: its name, and a latent's number of states."""
    return f"{node} ({latent_sizes[node]})" if node in latent_sizes else str(node)


def to_dot(
    nodes: Iterable[str],
    edges: Iterable[NamedEdge],
    *,
    latent_sizes: Mapping[str, int] | None = None,
) -> str:
    """Write a digraph in which undirected edges have no head and latents are filled ellipses."""
    lines = ["digraph {", "  rankdir=LR;", "  node [shape=box];"]
    for node in nodes:
        style = ""
        if latent_sizes and node in latent_sizes:
            style = f" [label={_label(label(node, latent_sizes))}, shape=ellipse, style=filled]"
        elif _ENTITY.search(str(node)) or str(node).startswith("%"):  # Graphviz renames those.
            style = f" [label={_label(node)}]"
        lines.append(f"  {_quoted(node)}{style};")
    lines += [f"  {_quoted(a)} -> {_quoted(b)}{_STYLES[kind]};" for a, kind, b in edges]
    return "\n".join([*lines, "}", ""])


def _quoted(name: str) -> str:
    return f'"{str(name).translate(_ESCAPES)}"'


def _label(text: str) -> str:
    return _quoted(_ENTITY.sub("&amp;", text))
