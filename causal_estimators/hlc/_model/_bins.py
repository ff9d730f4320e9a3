"""How continuous columns are cut into levels, and what each level stands for."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..._saving import State
from ..._table import Table


@dataclass(frozen=True)
class Bins:
    """The cut points of each continuous column, and the mean value in each of its bins."""

    edges: dict[int, np.ndarray]
    means: dict[int, np.ndarray]

    @classmethod
    def learn(cls, table: Table, max_bins: int) -> Bins:
        edges, means = table.bin_edges(max_bins), {}
        codes = table.binned(edges).codes
        for j, values in table.values.items():
            rows = codes[j] >= 0
            bins, weights = codes[j, rows], table.weights[rows]
            mass = np.bincount(bins, weights, len(edges[j]) + 1)
            means[j] = np.bincount(bins, weights / mass[bins] * values[rows], len(mass))
        return cls(edges, means)

    def to_state(self) -> State:
        return {"edges": self.edges, "means": self.means}

    @classmethod
    def from_state(cls, state: State) -> Bins:
        return cls(state["edges"], state["means"])

    def labels(self, column: int) -> list[str]:
        """Name the bins as intervals, with as few digits as tell their ends apart."""
        edges = [-np.inf, *self.edges[column], np.inf]
        for digits in range(4, 18):
            ends = [f"{edge:.{digits}g}" for edge in edges]
            if len(set(ends)) == len(ends):
                break
        return [f"({low}, {high}]" for low, high in pairwise(ends)]
