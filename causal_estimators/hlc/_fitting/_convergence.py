"""Fit a tree whose shape and sizes are settled: to convergence, and from random starts too."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._model._tree import Tree
from ._circuit import Circuit
from ._evidence import LeafEvidence
from ._shared_circuit import SharedCircuit

# A random start gets this many iterations, and stops at this gain for each row. The best share
# of the starts then go on to convergence.
_SHORT_ITERATIONS, _SHORT_TOL, _FINALISTS = 100, 1e-5, 0.1
# Once starts are no longer cheap, they end when most of them, and at least a few, reach the best
# objective to within this much for each row.
_CHEAP, _N_AGREEING, _SAME = 2 * 10**7, 3, 1e-4


class Convergence(NamedTuple):
    """EM's objective, and when it ends: on a gain below ``tol`` for each row, or at a limit."""

    smoothing: float
    tol: float
    max_iter: int
    deadline: float = math.inf


class Solution(NamedTuple):
    tree: Tree
    log_likelihood: float
    n_iter: int
    converged: bool


def converge(
    tree: Tree,
    evidence: LeafEvidence,
    until: Convergence,
    n_starts: int = 0,
    seed: int = 0,
    max_work: float = math.inf,
    surcharge: Callable[[Tree], float] | None = None,
) -> Solution:
    """Run EM from the tree's own tables and from random ones, and return the best result.

    Nodes keep their numbers. The rows' patterns are found once, so a start costs only its EM.
    """
    circuit: Any = (SharedCircuit if evidence.numbers else Circuit)(tree, evidence, tree.centre())
    n_rows = evidence.weights.sum()

    def merit() -> float:
        return circuit.objective - (surcharge(circuit.tree()) if surcharge else 0)

    own, rng = circuit.tables, np.random.default_rng(seed)
    starts: list[tuple[float, Any]] = []
    while len(starts) < n_starts and circuit.work_done < max_work and time.time() < until.deadline:
        circuit.randomise(rng)
        circuit.run_em(until.smoothing, _SHORT_ITERATIONS, _SHORT_TOL * n_rows)
        starts.append((merit(), circuit.tables))
        best_so_far = max(objective for objective, _ in starts) - _SAME * n_rows
        n_agreeing = sum(objective > best_so_far for objective, _ in starts)
        if circuit.work_done > _CHEAP and n_agreeing >= max(_N_AGREEING, len(starts) / 2):
            break
    starts.sort(key=lambda start: -start[0])
    best, tol = None, until.tol * n_rows
    for circuit.tables in [own, *(t for _, t in starts[: math.ceil(_FINALISTS * len(starts))])]:
        fit = circuit.run_em(until.smoothing, until.max_iter + 1, tol, deadline=until.deadline)
        reached = merit()
        if best is None or reached > best[0]:
            solution = Solution(circuit.tree(), fit, circuit.n_iter - 1, circuit.converged)
            best = reached, solution
    assert best is not None
    return best[1]
