"""A graph that is being oriented, which every step reads and changes."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from ...graph._marks import Edge, Marks
from .._evidence import Evidence
from .._knowledge import Knowledge

# Why an edge is marked as it is: a kind, and the nodes that the reason involves.
Reason = tuple[str, tuple[int, ...]]
# (x, z, y) is x -> z <- y.
VStructure = tuple[int, int, int]


@dataclass
class Orientation:
    """A skeleton whose edges get their marks, each with its reason.

    ``dag`` is what refinement found. ``v_structures`` are those that the tests propose, and
    ``accepted`` the ones among them that fit together.
    """

    marks: Marks
    evidence: Evidence
    knowledge: Knowledge
    dag: Marks | None = None
    reasons: dict[Edge, Reason] = field(default_factory=dict)
    v_structures: list[VStructure] = field(default_factory=list)
    accepted: list[VStructure] = field(default_factory=list)

    def run(self, steps: Iterable[Callable[[Orientation], None]]) -> Orientation:
        for step in steps:
            step(self)
        return self

    def note(self, a: int, b: int, kind: str, *nodes: int) -> None:
        self.reasons[min(a, b), max(a, b)] = (kind, nodes)

    def relabelled(self, number: list[int]) -> tuple[Marks, dict[Edge, Reason]]:
        """Return the marks and the reasons, with node i renumbered as ``number[i]``."""
        other = Orientation(Marks(len(number)), self.evidence, self.knowledge)
        for a, b, *ends in self.marks.edges():
            other.marks.set(number[a], number[b], *ends)
        for (a, b), (kind, nodes) in self.reasons.items():
            other.note(number[a], number[b], kind, *(number[node] for node in nodes))
        return other.marks, other.reasons
