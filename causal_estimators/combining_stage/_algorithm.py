"""The Combining Stage algorithm (Isozaki, Algorithm 2), from a bound test to a graph."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .._dependence._basis import reordered
from .._table import Table
from ..graph._marks import Edge, Marks
from ._evidence import Evidence, blocks
from ._knowledge import Knowledge
from ._orientation import _pag_steps as pag_steps
from ._orientation import _steps as steps
from ._orientation._colliders import find_v_structures
from ._orientation._state import Orientation, Reason
from ._refinement._annealing import refine_mag
from ._refinement._climbing import refine_dag
from ._skeleton._adjacency import Pruning, Skeleton, test_marginally
from ._skeleton._possible_d_separation import remove_by_possible_d_separation
from ._skeleton._testing import Tester

# Lines 24 to 32 of Algorithm 2.
FROM_TESTS = (
    steps.apply_knowledge,
    find_v_structures,
    steps.resolve_inconsistency,
    steps.disorient_unreliable_directions,
    steps.attach_copies,
    steps.apply_orientation_rules,
)
# The equivalence class of the DAG that refinement found.
FROM_DAG = (
    steps.apply_knowledge,
    steps.keep_v_structures,
    steps.attach_copies,
    steps.apply_orientation_rules,
)
# The same two with hidden causes. The first starts once the triples have been judged.
FCI = (
    pag_steps.doubt_weak_triples,
    pag_steps.attach_copies,
    pag_steps.apply_knowledge,
    pag_steps.orient_colliders,
    pag_steps.apply_fci_rules,
)
FROM_MAG = (pag_steps.keep_colliders, *FCI[1:], pag_steps.reopen_unstable_tails)


@dataclass(frozen=True)
class Settings:
    """``seed`` is None without refinement."""

    pruning: Pruning
    max_order: int
    seed: int | None


@dataclass(frozen=True)
class Discovery:
    """A graph and the grounds for it. Node i is the table's column i."""

    marks: Marks
    reasons: dict[Edge, Reason]
    evidence: Evidence
    log_p_with_last: np.ndarray


def combining_stage(table: Table, skeleton: Skeleton, settings: Settings) -> Orientation:
    """Run Algorithm 2 from order 1 on, and refine its graph if asked."""
    for order in range(1, settings.max_order + 1):
        if not skeleton.remove_separated(order):
            break
    evidence, knowledge = skeleton.evidence, skeleton.knowledge
    marks, ask = Marks.from_matrix(skeleton.adjacent), skeleton.tester.ask
    graph = Orientation(marks, evidence, knowledge, None, ask, settings.max_order)
    if settings.seed is None and knowledge.hidden:
        return fci(skeleton, graph)
    graph.run(FROM_TESTS)
    if settings.seed is None:
        return graph
    columns, basis = skeleton.tester.columns, skeleton.tester.workers.shared.known_basis()
    basis = reordered(basis, columns) if basis and basis.gram.size and not basis.gaps.size else None
    known = marks, skeleton.marginal_log_p, knowledge
    dag, scorer = refine_dag(table.take_columns(columns), basis, *known, settings.seed)
    if not knowledge.hidden:
        return Orientation(dag.skeleton(), evidence, knowledge, dag).run(FROM_DAG)
    mag, unstable = refine_mag(scorer, dag, knowledge, settings.seed)
    return Orientation(mag.skeleton(), evidence, knowledge, mag, unstable=unstable).run(FROM_MAG)


def fci(skeleton: Skeleton, graph: Orientation) -> Orientation:
    """Go on from the adjacency stage to a PAG. Colliders are judged again if an edge goes."""
    find_v_structures(graph)
    marks, n_edges, max_order = graph.marks, len(graph.marks.edges()), graph.max_order
    remove_by_possible_d_separation(skeleton, marks, graph.blocks, graph.v_structures, max_order)
    if len(marks.edges()) < n_edges:
        graph = Orientation(marks, graph.evidence, graph.knowledge, None, graph.ask, max_order)
        find_v_structures(graph)
    return graph.run(FCI)


def discover(
    table: Table, tester: Tester, knowledge: Knowledge, by_name: np.ndarray, settings: Settings
) -> Discovery:
    """Run order 0 on the columns, and the rest of the algorithm on renumbered nodes.

    Nodes go by their total association, so that ties are broken by the data rather than by
    names or positions.
    """
    evidence = test_marginally(tester, knowledge, by_name)
    with_last = evidence.association(slice(-1, None))[0]
    totals = [np.sort(evidence.association(rows)).sum(axis=1) for rows in blocks(len(by_name))]
    tester.columns = columns = by_name[np.argsort(-np.concatenate(totals)[by_name], kind="stable")]
    evidence.relabel(columns)
    skeleton = Skeleton(tester, evidence, knowledge.take(columns), settings.pruning)
    graph = combining_stage(table, skeleton, settings)
    evidence.relabel(np.argsort(columns))
    return Discovery(*graph.relabelled(columns.tolist()), evidence, with_last)
