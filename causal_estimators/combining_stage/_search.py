"""What is settled before the algorithm runs: its test, its budget and the columns left out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from tqdm import tqdm

from .._runtime import Workers
from .._table import Table, listed, warn
from .._table._functions import is_function
from .._table._redundancy import find_copies, find_functions
from ..ci_tests._base import bind
from ..ci_tests._default import DefaultTest
from ._algorithm import Discovery, Settings, discover
from ._knowledge import Knowledge, read_knowledge, with_time
from ._nodes import Nodes
from ._refinement._refining import why_too_large
from ._skeleton._adjacency import Pruning
from ._skeleton._testing import Tester, default_budget
from ._traits._testing import MeasuredTest

# An ordered column with more levels is a number, rather than a short scale or a set of codes.
_FEW = 12
# In fewer rows, a strong factor may well split its outcome as cleanly as bands would.
_MANY_ROWS = 100


class Search:
    """An estimator's parameters, read for one table. It can run on any of that table's rows."""

    def __init__(self, model: Any, table: Table, names: Sequence[str], nodes: Nodes):
        self.names, self.nodes = names, nodes
        self.ci_test = DefaultTest() if model.ci_test is None else model.ci_test
        refusal, refines = why_too_large(table), model.refine
        if refines == "auto":
            refines = model.ci_test is None and not refusal
        if refines and refusal:
            raise ValueError(refusal)
        self.level = model.significance_level
        if self.level == "auto":  # Past 100 columns, chance then joins no more pairs than there.
            self.level = min(0.01, 100 / len(names) ** 2)
        self.log_alpha = math.log(self.level)
        given = model.required_edges, model.forbidden_edges, model.tiers, model.randomized
        knowledge = read_knowledge(names, *given)
        knowledge = replace(knowledge, hidden=bool(model.hidden_confounders))
        if nodes.lags:
            knowledge = with_time(knowledge, nodes, names)
        reads_data = getattr(self.ci_test, "_reads_data", True)
        self.knowledge = leave_out(table, names, knowledge) if reads_data else knowledge
        k = len(names) if model.k is None else min(model.k, len(names))
        state = 0 if model.random_state is None else model.random_state
        # The blocker condition follows paths, and those through the past are not in the graph.
        has_all_paths = knowledge.hidden or not nodes.lags
        self.settings = Settings(
            Pruning(k, model.blocker_condition and has_all_paths, model.blocker_condition),
            max_order=len(names) if model.max_cond_vars is None else model.max_cond_vars,
            seed=check_random_state(state).randint(2**31 - 1) if refines else None,
            min_support=model.min_support,
        )
        # Refinement does not need the tests to finish, so only the user's own budget is a fault.
        self.must_finish = model.max_tests is not None or not refines
        self.budget = model.max_tests
        if model.max_tests is None:
            self.budget = default_budget(len(names), reads_data, refines)

    def run(
        self, table: Table, n_jobs: int | None = 1, verbose: int = 0
    ) -> tuple[Discovery, Tester]:
        test = bind(self.ci_test, table, self.names)
        if self.nodes.traits:
            test = MeasuredTest(test, table, self.nodes.traits, list(self.nodes.columns))
        progress = tqdm(desc="Combining Stage", unit=" tests", disable=not verbose)
        with Workers(test, n_jobs) as workers, progress:
            tester = Tester(workers, len(self.names), self.log_alpha, int(self.budget), progress)
            by_name, target = name_order(self.names), self.nodes.n_present - 1
            found = discover(table, tester, self.knowledge, by_name, target, self.settings)
        resampled = [found.resampling.best, *found.resampling.graphs] if found.resampling else []
        for marks in [found.marks, *resampled] if self.nodes.lags else []:
            for a, b, *_ in marks.edges():
                if self.nodes.is_past(a, b):
                    marks.remove(a, b)
        return found, tester


def warn_if_incomplete(search: Search, tester: Tester) -> None:
    names = search.names
    if search.must_finish and len(tester.unfinished):
        warn(
            f"The search used up its budget after {tester.n_tests:,} tests, so the graph may "
            f"have extra edges. The most crowded columns are "
            f"{listed(names[j] for j in tester.crowded_columns())}. Set max_cond_vars, drop "
            "some of them, or raise max_tests.",
            ConvergenceWarning,
        )
    if tester.unanswered:
        a, b = (names[j] for j in tester.unanswered[0])
        warn(
            f"ci_test gave NaN in {len(tester.unanswered):,} tests, the first of '{a}' and '{b}'. "
            "They removed no edge, so the graph may have extra ones. Use a test that is defined "
            "on empty cells, such as the default."
        )


def name_order(names: Sequence[str]) -> np.ndarray:
    """Return an order that does not depend on the columns' positions.

    Short names come first, since a copy usually has its original's name and a suffix.
    """
    return np.array(sorted(range(len(names)), key=lambda j: (len(names[j]), names[j])))


def leave_out(table: Table, names: Sequence[str], knowledge: Knowledge) -> Knowledge:
    """Add the constant columns and the copies to the knowledge, with a warning.

    Two copies would each separate the other from everything, and both would lose their edges.
    """
    left_out: dict[int, int | None] = dict.fromkeys(np.flatnonzero(table.n_levels == 1).tolist())
    described = []
    for group in find_copies(table):
        group = [group[i] for i in name_order([names[j] for j in group])]
        # The one that knowledge says most about, or lets cause the most, does the work.
        n_required = {
            j: knowledge.required[j].sum() + knowledge.required[:, j].sum() for j in group
        }
        original, *copies = sorted(
            group, key=lambda j: (-n_required[j], knowledge.forbidden[j].sum())
        )
        left_out.update(dict.fromkeys(copies, original))
        described.append(f"{listed(names[j] for j in copies)} of '{names[original]}'")
    if described:
        warn(
            f"Some columns are copies, but for labels or units: {'; '.join(described)}. Each is "
            "joined to its original alone; the data cannot say which the other edges belong to."
        )
    return _with_functions(table, names, replace(knowledge, left_out=left_out))


def _with_functions(table: Table, names: Sequence[str], knowledge: Knowledge) -> Knowledge:
    """Add the columns that are functions of another, of which the table's reader has warned.

    A band or a logarithm of a number could only pose as a curve of it, so it is left out as a copy
    is. A grouping of a few levels may be a cause in its own right, so it only loses other causes.
    """
    left_out, sources, required = dict(knowledge.left_out), {}, knowledge.required
    for derived, source in find_functions(table).items():
        if (
            derived in table.values
            and source not in left_out
            and is_function(table, source, derived)
        ):
            # Each determines the other, so as with copies the plainer name stays.
            source, derived = (
                [source, derived][i] for i in name_order([names[source], names[derived]])
            )
        elif (
            table.n_levels[derived] and source in table.values and table.weights.sum() < _MANY_ROWS
        ):
            continue
        original = left_out.get(source, source)
        if (
            derived in left_out
            or original is None
            or (required[derived] | required[:, derived]).any()
        ):
            continue
        if source in table.values or (source in table.scores and table.n_levels[source] > _FEW):
            left_out |= {j: original for j in left_out if left_out[j] == derived}
            left_out[derived] = original
        elif not knowledge.forbidden[original, derived]:
            sources[derived] = original
    functions = sorted(j for j, _ in left_out.items() - knowledge.left_out.items())
    return replace(knowledge, left_out=left_out, sources=sources, functions=functions)
