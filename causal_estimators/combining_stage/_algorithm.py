"""The Combining Stage algorithm (Isozaki, Algorithm 2), from a bound test to a graph."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._table import Table
from ..ci_tests._base import UNINFORMATIVE
from ..graph._marks import Edge, Marks
from ._adjacency import Skeleton
from ._evidence import Evidence
from ._knowledge import Knowledge
from ._orientation import Orientation, Reason, VStructure
from ._preparation import Aside, joinable_copies
from ._refinement import refine_dag
from ._testing import Tester


@dataclass(frozen=True)
class Settings:
    """``k`` is None without the blocker condition; ``seed`` is None without refinement."""

    k: int | None
    max_order: int
    seed: int | None


@dataclass(frozen=True)
class Discovery:
    """A graph and the grounds for it. Node i is the table's column i."""

    marks: Marks
    reasons: dict[Edge, Reason]
    evidence: Evidence
    marginal_log_p: np.ndarray


def combining_stage(
    table: Table,
    tester: Tester,
    knowledge: Knowledge,
    aside: Aside,
    settings: Settings,
) -> Discovery:
    """Run Algorithm 2 on the columns that are not set ``aside``, and refine its graph if asked."""
    active = np.ones(table.n_columns, dtype=bool)
    active[list(aside)] = False
    copies = joinable_copies(aside, knowledge)
    skeleton = Skeleton(tester, knowledge.take(tester.columns), active[tester.columns])
    marginal_log_p = skeleton.remove_marginally_independent()
    for order in range(1, settings.max_order + 1):
        if not skeleton.remove_separated(order, settings.k) or len(tester.unfinished):
            break

    evidence, knowledge, columns = skeleton.evidence, skeleton.knowledge, tester.columns
    node_of = np.argsort(columns)
    copies = node_of[copies]
    graph = Orientation(Marks.from_matrix(skeleton.adjacent), evidence)
    graph.apply_knowledge(knowledge)
    v_structures = graph.find_v_structures()
    accepted = graph.resolve_inconsistency(v_structures)
    graph.disorient_unreliable_directions(accepted)
    graph.attach_copies(copies, knowledge)
    graph.apply_orientation_rules(_unsure(graph, v_structures, copies))

    if settings.seed is not None:
        table, active = table.take_columns(columns), active[columns]
        dag = refine_dag(
            table, graph.marks, skeleton.marginal_log_p, knowledge, active, settings.seed
        )
        graph = _equivalence_class(dag, evidence, knowledge, copies)
    return Discovery(*_renumbered(graph, columns), evidence.relabelled(node_of), marginal_log_p)


def _unsure(graph: Orientation, v_structures: list[VStructure], copies: np.ndarray) -> np.ndarray:
    """Mark the pairs of which it is unknown whether a node between them is a collider."""
    evidence = graph.evidence
    unknown = ~evidence.separated | ((evidence.log_p == UNINFORMATIVE) & (evidence.size == 0))
    # Meek's first rule would reverse the very arrows that were dropped or undone.
    for x, z, y in v_structures:
        if not {x, y} <= graph.marks.parents[z]:
            unknown[x, y] = unknown[y, x] = True
    # Its original separates a copy from everything.
    unknown[copies[:, 0]] = unknown[:, copies[:, 0]] = False
    return unknown


def _equivalence_class(
    dag: Marks, evidence: Evidence, knowledge: Knowledge, copies: np.ndarray
) -> Orientation:
    graph = Orientation(Marks(len(dag.lines), lines=dag.directed_edges()), evidence)
    graph.apply_knowledge(knowledge)
    graph.keep_v_structures(dag)
    graph.attach_copies(copies, knowledge)
    graph.apply_orientation_rules(None)
    return graph


def _renumbered(graph: Orientation, columns: np.ndarray) -> tuple[Marks, dict[Edge, Reason]]:
    column = columns.tolist()
    marks = Marks(
        len(column),
        [(column[a], column[b]) for a, b in graph.marks.directed_edges()],
        [(column[a], column[b]) for a, b in graph.marks.undirected_edges()],
    )
    reasons = {
        (min(column[a], column[b]), max(column[a], column[b])): (
            kind,
            tuple(column[n] for n in nodes),
        )
        for (a, b), (kind, nodes) in graph.reasons.items()
    }
    return marks, reasons
