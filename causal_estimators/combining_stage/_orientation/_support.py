"""Take from the best graph what the table does not bear out.

Resamples share the table's own quirks, so their agreement is needed but is not enough. An arrow
also needs witnesses, and in a table that does not behave like a DAG, associations that grow along
it. These only ever take an arrow away.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...graph._marks import ARROW, CIRCLE, TAIL, Edge, Marks
from ...graph._resampling import Resampling
from ._state import Orientation

# A test that looks at one edge alone, and has less power than the score, gets this much more level.
_LENIENCE = 5
# Two causes count as unrelated above this p-value.
_UNRELATED = 1e-6
# A DAG describes the table if the tests agree on this share of the arrows that both methods have,
# or else if the resamples repeat this share of all arrows.
_AGREEMENT, _REPETITION = 0.8, 0.88
# In logs: how far an arrow's head must outweigh its tail, and what each witness takes off that.
# ``benchmarks.cs_support`` judges them on tables that played no part in the choice.
_RISE, _PER_WITNESS = 1.45, 0.35
# In deviance for each row, which is about a squared correlation: a trace, and a strong dependence.
_TRACE, _STRONG = 0.01, 0.09


def keep_supported_edges(
    graph: Orientation,
    resampling: Resampling,
    min_support: float,
    test: Callable[[list], np.ndarray],
    log_alpha: float,
) -> None:
    """Remove each edge that the resamples doubt, unless a test bears it out.

    A small experiment's weaker factor fails the search's tests, but passes one that holds the
    child's other parents fixed.
    """
    dag, separated = graph.dag, graph.evidence.separated
    assert dag is not None
    doubted = [
        (a, b)
        for a, b, *_ in dag.edges()
        if separated[a, b]
        and resampling.votes(a, b).adjacent / len(resampling.graphs) < min_support
    ]
    questions = []
    for a, b in doubted:
        children = [end for end, other in ((a, b), (b, a)) if dag.at[other][end] == ARROW]
        questions.append((a, b, frozenset().union(*(dag.parents[c] for c in children)) - {a, b}))
    for (a, b), log_p in zip(doubted, test(questions).tolist(), strict=True):
        if log_p > log_alpha + math.log(_LENIENCE):
            graph.marks.remove(a, b)


def keep_supported_arrows(
    graph: Orientation, witnesses: Witnesses, min_support: float, log_alpha: float
) -> None:
    """Leave open each direction that was not given, and that lacks support or witnesses."""
    for a, b in graph.marks.directed_edges():
        if graph.reasons[min(a, b), max(a, b)][0] == "knowledge":
            continue
        votes = witnesses.resampling.votes(a, b)
        if votes.a_to_b / max(votes.adjacent, 1) < min_support:
            graph.marks.join(a, b)
            graph.note(a, b, "unsupported")
        elif not witnesses.confirm_arrow(a, b, min_support) or witnesses.is_moot(a, b, log_alpha):
            graph.marks.join(a, b)
            graph.note(a, b, "unconfirmed")


def keep_supported_marks(graph: Orientation, witnesses: Witnesses, min_support: float) -> None:
    """Make a circle of each mark of a PAG that was not given, and that lacks support."""
    marks = graph.marks

    def doubt(other: int, end: int) -> str | None:
        mark, counts = marks.at[other][end], witnesses.resampling.marks_at(other, end)
        if mark == CIRCLE or graph.end_reasons[other, end][0] == "knowledge":
            return None
        if counts[mark] / max(counts.total(), 1) < min_support:
            return "unsupported"
        if mark == TAIL and not witnesses.confirm_cause(end, other, min_support):
            return "unconfirmed"
        return None

    for a, b, at_a, at_b in marks.edges():
        doubts = {(b, a): doubt(b, a), (a, b): doubt(a, b)}
        ends = [CIRCLE if doubts[b, a] else at_a, CIRCLE if doubts[a, b] else at_b]
        if TAIL in ends and ARROW not in ends:  # A tail always faces an arrowhead.
            ends, doubts = [CIRCLE, CIRCLE], dict.fromkeys(doubts, "unsupported")
        marks.set(a, b, *ends)
        graph.end_reasons |= {end: (kind, ()) for end, kind in doubts.items() if kind}


def _methods_agree(arrows: list[Edge], tested: Marks) -> bool:
    """Say whether the tests have most of the arrows, or have many and seldom the opposite."""
    n_same = sum(b in tested.children[a] for a, b in arrows)
    n_opposed = sum(a in tested.children[b] for a, b in arrows)
    if not n_opposed and n_same >= 0.75 * len(arrows):
        return True
    return (n_same + 0.5) / (n_same + n_opposed + 2) > _AGREEMENT


@dataclass
class Witnesses:
    """What speaks for an arrow of the best class, besides the resamples' share.

    ``dag`` is in that class, and ``widths`` has the slopes that each column takes in a regression.
    ``forced`` marks the directions that were given.
    """

    resampling: Resampling
    dag: Marks
    tested: Marks
    finished: bool
    marginal_log_p: np.ndarray
    n_rows: float
    widths: np.ndarray
    forced: np.ndarray

    def __post_init__(self) -> None:
        self.best = self.resampling.best
        pointed = self.best.directed_edges()
        # All methods and halves repeat the arrows that were given, which proves nothing.
        arrows = [arrow for arrow in pointed if not self.forced[arrow]]
        # They also bend the score's choice of the rest, alike in every half.
        self.leans_on_knowledge = len(arrows) < len(pointed)
        n_repeated = sum(self._share_of_all(*arrow) for arrow in arrows)
        self.is_like_a_dag = _methods_agree(arrows, self.tested)
        self.is_like_a_dag |= n_repeated / (len(arrows) + 2) > _REPETITION

    def confirm_arrow(self, a: int, b: int, min_support: float) -> bool:
        # Causes that are related may have lost their own edge to effects that cancel.
        other_causes = self._log_ps(a, self.best.parents[b])
        has_unrelated_partner = max(other_causes, default=-math.inf) > math.log(_UNRELATED)
        # An arrow out of another's head inherits that one's errors.
        rests_on_no_arrow = not self.best.parents[a]
        tests_agree, is_steady = b in self.tested.children[a], self._is_steady(a, b, min_support)
        n_witnesses = has_unrelated_partner + rests_on_no_arrow + tests_agree + is_steady
        if self.is_like_a_dag and n_witnesses:
            return True
        if self.leans_on_knowledge and not tests_agree:
            return False
        return self._rise(a, b) + _PER_WITNESS * n_witnesses >= _RISE

    def _rise(self, a: int, b: int) -> float:
        """Return the log of how much more b than a has to do with the other columns, per child.

        An effect inherits its causes' associations and adds its own; a cause has only those that
        it brings about. So a tail with many associations and few children is likely an effect.
        """
        deviances = -2 * np.delete(self.marginal_log_p[[a, b]], [a, b], axis=1).sum(1, dtype=float)
        of_a, of_b = deviances / (self.n_rows * self.widths[[a, b]].clip(1)) + _TRACE
        children = self.dag.children  # Those of a include b.
        return math.log(of_b / (len(children[b]) + 1) / (of_a / max(len(children[a]), 1)))

    def is_moot(self, a: int, b: int, log_alpha: float) -> bool:
        """Say whether a -> b rests on chains c -> a -> b, of which none shows in the rows."""
        chains = self._log_ps(b, self.best.parents[a])
        is_collider = bool(self._log_ps(a, self.best.parents[b]))
        return not is_collider and min(chains, default=-math.inf) > log_alpha

    def confirm_cause(self, a: int, b: int, min_support: float) -> bool:
        """Say whether a is a cause of b even if causes may be hidden.

        It needs a witness, and one more for each triangle that the edge is in, since a hidden cause
        shows as triangles.
        """
        is_strong = bool(-2 * self.marginal_log_p[a, b] > _STRONG * self.n_rows)
        tests_agree, is_steady = b in self.tested.children[a], self._is_steady(a, b, min_support)
        n_witnesses = is_strong + tests_agree + is_steady + (self._share_of_all(a, b) == 1)
        return self.finished and n_witnesses > len(self.best.adjacent[a] & self.best.adjacent[b])

    def _is_steady(self, a: int, b: int, min_support: float) -> bool:
        share = self._share_of_all(a, b)
        return share > min_support or share == 1

    def _share_of_all(self, a: int, b: int) -> float:
        graphs = self.resampling.graphs
        return sum(b in graph.children[a] for graph in graphs) / len(graphs)

    def _log_ps(self, node: int, others: set[int]) -> list[float]:
        """Return the marginal log p-values of a node with those others that it is not joined to."""
        return self.marginal_log_p[node, list(others - self.best.adjacent[node] - {node})].tolist()
