"""What the analyst already knows, checked and turned into two matrices."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._table import listed
from ..graph import PDAG


@dataclass(frozen=True)
class Knowledge:
    """``required[i, j]`` demands the arrow i -> j, and ``forbidden[i, j]`` rules it out."""

    required: np.ndarray
    forbidden: np.ndarray

    def take(self, columns: np.ndarray) -> Knowledge:
        return Knowledge(self.required[columns][:, columns], self.forbidden[columns][:, columns])

    @property
    def forced(self) -> np.ndarray:
        """Where an edge, if there is one, must be i -> j."""
        return self.required | (self.forbidden.T & ~self.forbidden)


def read_knowledge(
    names: Sequence[str], required_edges: Any, forbidden_edges: Any, tiers: Any
) -> Knowledge:
    position = {name: j for j, name in enumerate(names)}
    required, forbidden = np.zeros((2, len(names), len(names)), dtype=bool)
    for matrix, edges, parameter in (
        (required, required_edges, "required_edges"),
        (forbidden, forbidden_edges, "forbidden_edges"),
    ):
        for edge in _read_lists(edges, parameter, position):
            if len(edge) != 2 or edge[0] == edge[1]:
                raise ValueError(
                    f"{parameter} must hold (cause, effect) pairs of two different names, got "
                    f"({listed(names[j] for j in edge)})."
                )
            matrix[edge[0], edge[1]] = True
    earlier: list[int] = []
    for tier in _read_lists(tiers, "tiers", position):
        if twice := sorted(set(tier) & set(earlier)):
            raise ValueError(f"tiers puts {listed(names[j] for j in twice)} in more than one tier.")
        forbidden[np.ix_(tier, earlier)] = True
        earlier += tier
    if required.any():
        for a, b in np.argwhere(required & forbidden):
            raise ValueError(
                f"The edge '{names[a]}' -> '{names[b]}' is in required_edges, but is forbidden "
                "by forbidden_edges or tiers."
            )
        try:
            PDAG(names, [(names[a], names[b]) for a, b in np.argwhere(required)])
        except ValueError as error:
            raise ValueError(f"required_edges cannot all hold. {error}") from None
    return Knowledge(required, forbidden)


def _read_lists(value: Any, parameter: str, position: dict[str, int]) -> list[list[int]]:
    def as_list(items: Any) -> list:
        if isinstance(items, str) or not isinstance(items, Iterable):
            raise ValueError(f"{parameter} must be a list of lists of names, but has {items!r}.")
        return list(items)

    groups = [] if value is None else [as_list(group) for group in as_list(value)]
    unknown = [n for group in groups for n in group if not isinstance(n, str) or n not in position]
    if unknown:
        raise ValueError(
            f"{parameter} names no column: {listed(unknown)}. The columns are {listed(position)}."
        )
    return [[position[name] for name in group] for group in groups]
