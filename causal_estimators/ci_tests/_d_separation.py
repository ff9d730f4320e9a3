"""The oracle: answers read from a known graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._runtime import public
from .._table import Table, listed
from ..graph import PDAG
from ._base import BoundTest, CITest


@public("causal_estimators.ci_tests")
class DSeparation(CITest):
    """An oracle that reads independences from a known DAG and ignores the data.

    It shows what a search could find at best. It needs the columns' names, so it works only
    inside an estimator.

    Parameters
    ----------
    edges : list of (str, str)
        The DAG, as ``(cause, effect)`` pairs of column names. A column in no edge is isolated.
    """

    _reads_data = False

    def __init__(self, edges: Any):
        self.edges = edges

    def _bind(self, table: Table, names: Sequence[str]) -> BoundTest:
        edges = list(self.edges)
        if unknown := sorted({node for edge in edges for node in edge} - set(names), key=str):
            raise ValueError(f"The edges of DSeparation name no column: {listed(unknown)}.")
        return _BoundOracle(PDAG(names, edges))


class _BoundOracle(BoundTest):
    seconds_per_test = 2e-5

    def __init__(self, dag: PDAG):
        self.parents, self.children = dag._marks.parents, dag._marks.children

    def log_p(self, x: int, y: int, given: np.ndarray) -> float:
        # Shachter's Bayes ball. networkx would check the graph for cycles in every call.
        observed = set(given.tolist())
        rising, falling = {x}, set[int]()
        stack = [(x, True)]
        while stack:
            node, from_child = stack.pop()
            if node == y:
                return -math.inf
            if from_child != (node in observed):
                stack += [(parent, True) for parent in self.parents[node] - rising]
                rising |= self.parents[node]
            if node not in observed:
                stack += [(child, False) for child in self.children[node] - falling]
                falling |= self.children[node]
        return 0.0
