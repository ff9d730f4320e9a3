"""What can be reached from where in a graph, and what a set of nodes separates."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterable
from typing import TypeVar

from ._marks import ARROW, Marks

_State = TypeVar("_State", bound=Hashable)


def reach(starts: Iterable[_State], onward: Callable[[_State], Iterable[_State]]) -> set[_State]:
    """Return the starts, and all that any number of steps leads to from them."""
    seen = set(starts)
    stack = list(seen)
    while stack:
        new = set(onward(stack.pop())) - seen
        seen |= new
        stack.extend(new)
    return seen


def ancestors(marks: Marks, nodes: Iterable[int]) -> set[int]:
    """Return the nodes, and all that arrows lead to them from."""
    return reach(nodes, marks.parents.__getitem__)


def possible_children(marks: Marks, a: int) -> set[int]:
    """Return the neighbours whose edge has no arrowhead at a."""
    return {b for b in marks.at[a] if marks.at[b][a] != ARROW}


def possible_parents(marks: Marks, b: int) -> set[int]:
    """Return the neighbours that have no arrowhead on their edge to b."""
    return {a for a, mark in marks.at[b].items() if mark != ARROW}


def district(marks: Marks, start: int, among: Container[int]) -> set[int]:
    """Return the start, and the nodes that two-headed edges lead to by way of ``among``."""
    at = marks.at
    return reach(
        [start], lambda a: (b for b in at[a] if at[a][b] == at[b][a] == ARROW and b in among)
    )


def separated(marks: Marks, x: int, y: int, given: Container[int]) -> bool:
    """Say whether a set m-separates two nodes of a graph without circles: d-separates, in a DAG.

    This is Shachter's Bayes ball. A state is a node, and whether an arrowhead led into it.
    """
    at = marks.at
    stack = [(node, mark == ARROW) for node, mark in at[x].items()]
    seen = set(stack)
    while stack:
        node, by_head = stack.pop()
        if node == y:
            return False
        for after, mark in at[node].items():
            is_collider = by_head and at[after][node] == ARROW
            if is_collider == (node in given) and (state := (after, mark == ARROW)) not in seen:
                seen.add(state)
                stack.append(state)
    return True
