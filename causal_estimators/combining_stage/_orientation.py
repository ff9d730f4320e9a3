"""The orientation stage: lines 24 to 32 of the paper's Algorithm 2."""

from __future__ import annotations

from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..ci_tests._base import UNINFORMATIVE
from ..graph._marks import Edge, Marks, apply_meek_rules
from ._evidence import Evidence
from ._knowledge import Knowledge

# Why an edge is marked as it is: a kind, and the nodes that the reason involves.
Reason = tuple[str, tuple[int, ...]]


class VStructure(NamedTuple):
    """x -> z <- y."""

    x: int
    z: int
    y: int


class Orientation:
    """A skeleton whose edges get their directions, each with its reason."""

    def __init__(self, marks: Marks, evidence: Evidence):
        self.marks, self.evidence = marks, evidence
        self.reasons: dict[Edge, Reason] = {}

    def _note(self, a: int, b: int, kind: str, *nodes: int) -> None:
        self.reasons[min(a, b), max(a, b)] = (kind, nodes)

    def apply_knowledge(self, knowledge: Knowledge) -> None:
        """Set the directions that are required or that alone are allowed."""
        forced = knowledge.forced
        if not forced.any():
            return
        edges = [(a, b) for a, lines in enumerate(self.marks.lines) for b in lines if forced[a, b]]
        # Bans can force a cycle, and then its weakest edge has to go.
        log_p = np.nan_to_num(self.evidence.log_p)
        for a, b in sorted(
            edges, key=lambda edge: (not knowledge.required[edge], log_p[edge], edge)
        ):
            if self.marks.may_orient(a, b):
                self.marks.orient(a, b)
                self._note(a, b, "knowledge")
            else:
                self.marks.remove(a, b)
                self._note(a, b, "cycle")

    def find_v_structures(self) -> list[VStructure]:
        """Lines 24 to 27: the unshielded triples whose middle is not in the ends' Sepset."""
        evidence, found = self.evidence, []
        for z, near in enumerate(self.marks.adjacent):
            for x, y in combinations(sorted(near), 2):
                informative = evidence.separated[x, y] and evidence.log_p[x, y] != UNINFORMATIVE
                if informative and z not in evidence.given(x, y):
                    found.append(VStructure(x, z, y))
        return found

    def resolve_inconsistency(self, v_structures: list[VStructure]) -> list[VStructure]:
        """Algorithm 1: orient v-structures by falling p-value; return those that fit."""
        marks, accepted = self.marks, []
        for v in sorted(v_structures, key=lambda v: -self.evidence.log_p[v.x, v.y]):
            fits = marks.may_orient(v.x, v.z) and marks.may_orient(v.y, v.z)
            for end in marks.lines[v.z] & {v.x, v.y}:
                self._note(end, v.z, "v-structure" if fits else "conflict", *v)
                if fits:
                    marks.orient(end, v.z)
            if fits:
                accepted.append(v)
        return accepted

    def keep_v_structures(self, dag: Marks) -> None:
        """Orient the v-structures of a DAG with this skeleton that refinement found."""
        for x, z, y in dag.v_structures():
            for end in self.marks.lines[z] & {x, y}:
                self.marks.orient(end, z)
                self._note(end, z, "refinement", x, z, y)

    def disorient_unreliable_directions(self, accepted: list[VStructure]) -> None:
        """Section 3.4: undo X -> Z <- Y where each has a v-structure with W, but not together."""
        partners: dict[Edge, list[int]] = {}
        for x, z, y in accepted:
            partners.setdefault((z, x), []).append(y)
            partners.setdefault((z, y), []).append(x)
        for (z, w), ends in partners.items():
            for x, y in combinations(ends, 2):
                if self.evidence.separated[x, y] and z in self.evidence.given(x, y):
                    for end in (x, y):
                        if self.reasons[min(end, z), max(end, z)][0] == "v-structure":
                            self.marks.disorient(end, z)
                            self._note(end, z, "unreliable", x, z, y, w)

    def attach_copies(self, copies: np.ndarray, knowledge: Knowledge) -> None:
        """Join each copy, which the search left aside, to its original."""
        for copy, original in copies.tolist():
            if original not in self.marks.adjacent[copy]:
                self.marks.join(copy, original)
        if len(copies):
            self.apply_knowledge(knowledge)

    def apply_orientation_rules(self, unsure: np.ndarray | None) -> None:
        """Line 32: Meek's rules."""
        for (a, b), (rule, nodes) in apply_meek_rules(self.marks, unsure).items():
            self._note(a, b, f"meek {rule}", *nodes)
