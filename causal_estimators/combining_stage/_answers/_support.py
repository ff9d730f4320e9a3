"""The answers that the resampled graphs lead to, each with its share of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...graph import PAG, PDAG
from ...graph._marks import Marks
from ...graph._resampling import Resampling
from ._adjustment import READ_OFF, Adjustment, Timing, adjust_in_pag, adjust_in_pdag

_SUPPORT_SHOWN = 0.9


@dataclass
class _Answer:
    """Adjustments that one row can stand for. The first of them gives it its extra columns.

    In a DAG, a set is valid if it has the cause's parents and nothing that the cause affects. So
    the union of some sets serves all their graphs, unless one needs a column that another bars.
    """

    first: Adjustment
    needed: set[int] = field(default_factory=set)
    affected: set[int] = field(default_factory=set)
    doubtful: set[int] = field(default_factory=set)
    support: float = 0.0
    without_path: float = 0.0

    def takes(self, other: Adjustment) -> bool:
        if self.first.verdict in READ_OFF or other.verdict in READ_OFF:
            return _kind(self.first) == _kind(other)
        if other.verdict == "identified":
            return self.first.needed == other.needed
        barred = self.affected | self.doubtful
        return barred.isdisjoint(other.needed) and self.needed.isdisjoint(
            other.affected.union(other.doubtful)
        )

    def add(self, other: Adjustment, share: float) -> None:
        self.needed.update(other.needed)
        self.affected.update(other.affected)
        self.doubtful.update(other.doubtful)
        self.support += share
        self.without_path += share * (other.verdict == "no path")

    def merged(self) -> Adjustment:
        first = self.first._replace(support=round(self.support, 12))
        if first.verdict not in ("adjusted", "no path"):
            return first
        share = self.without_path / self.support
        is_split = 1 - _SUPPORT_SHOWN < share < 1 - 1e-9
        return first._replace(
            verdict="unsure path" if is_split else "no path" if share > 0.5 else "adjusted",
            needed=tuple(sorted(self.needed)),
            extra=tuple(sorted(set(first.extra) - self.needed - self.affected)),
        )


def _kind(adjustment: Adjustment) -> str:
    """Tell apart estimates, zeros and effects that are not identified."""
    return str(READ_OFF.get(adjustment.verdict, "estimate"))


def supported_answers(
    graph: PDAG | PAG, cause: int, outcome: int, timing: Timing
) -> list[Adjustment]:
    """Return the answers of the classes behind a graph, whose own open edges may hide colliders."""
    resampling = graph._resampling or Resampling(graph._marks)
    found = _vote(resampling, graph.nodes, cause, outcome, timing, isinstance(graph, PAG))
    # A zero's note speaks of the graph that the user sees.
    shown = {"parent": graph._marks.parents, "possible parent": graph._marks.lines}
    zero = next((name for name, near in shown.items() if outcome in near[cause]), "other parent")
    return [each._replace(verdict=zero) if each.verdict in shown else each for each in found]


def _vote(
    resampling: Resampling,
    names: Sequence[str],
    cause: int,
    outcome: int,
    timing: Timing,
    is_pag: bool,
) -> list[Adjustment]:
    """Return the best supported answers, until they hold most of the support.

    A class that allows several answers divides its share among them.
    """
    answers: list[_Answer] = []

    def adjustments(graph: Marks) -> list[Adjustment]:
        if not is_pag:
            return adjust_in_pdag(graph, cause, outcome, timing)
        known = [each.first.needed for each in answers if each.first.verdict == "identified"]
        return [adjust_in_pag(graph, cause, outcome, timing, known)]

    def by_name(adjustment: Adjustment) -> tuple[bool, list[str]]:
        return adjustment.verdict in READ_OFF, sorted(names[j] for j in adjustment.needed)

    if not resampling.graphs:
        return adjustments(resampling.best)
    if outcome in timing.randomized or cause in timing.around(outcome)[2]:
        return [min(adjustments(resampling.best), key=by_name)._replace(support=1.0)]
    # The best graph has no vote, but it comes first, so that its rows are the ones to be kept.
    votes = [(graph, 1 / len(resampling.graphs)) for graph in resampling.graphs]
    for graph, share in [(resampling.best, 0.0), *votes]:
        found = sorted(adjustments(graph), key=by_name)
        for adjustment in found:
            answer = next((each for each in answers if each.takes(adjustment)), None)
            if answer is None:
                answers.append(answer := _Answer(adjustment))
            answer.add(adjustment, share / len(found))
    merged = [answer.merged() for answer in answers if answer.support]
    merged.sort(key=lambda each: (-each.support, each.verdict in READ_OFF))
    while sum(each.support for each in merged[:-1]) > _SUPPORT_SHOWN - 1e-9:
        merged.pop()
    return merged
