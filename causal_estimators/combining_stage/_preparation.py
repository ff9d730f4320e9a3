"""What is settled before the search: the test, and the columns that stay out of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .. import ci_tests
from .._table import Table, listed, warn
from .._table._redundancy import find_collinear, find_copies
from ._knowledge import Knowledge

# The columns that the search leaves out: a copy maps to its original, a constant one to None.
Aside = dict[int, int | None]


def default_test(table: Table) -> ci_tests.CITest:
    if not table.values:
        return ci_tests.GSquare()
    return ci_tests.ConditionalGaussian() if (table.n_levels > 1).any() else ci_tests.FisherZ()


def name_order(names: Sequence[str]) -> np.ndarray:
    """Return an order that does not depend on the columns' positions.

    Short names come first, since a copy usually has its original's name and a suffix.
    """
    return np.array(sorted(range(len(names)), key=lambda j: (len(names[j]), names[j])))


def set_aside(table: Table, names: Sequence[str], knowledge: Knowledge) -> Aside:
    """Map each constant column to None and each copy to its original, with a warning.

    Two copies would each separate the other from everything, and both would lose their edges.
    """
    aside: Aside = dict.fromkeys(np.flatnonzero(table.n_levels == 1).tolist())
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
        aside.update(dict.fromkeys(copies, original))
        described.append(f"{listed(names[j] for j in copies)} of '{names[original]}'")
    if described:
        warn(
            f"Some columns are copies, but for labels or units: {'; '.join(described)}. Each is "
            "joined to its original alone; the data cannot say which the other edges belong to."
        )
    if collinear := find_collinear(table, [j for j in table.values if j not in aside]):
        warn(
            f"Exactly collinear columns: {listed((names[j] for j in collinear), 50)}. The data "
            "cannot say which of them their edges belong to; drop any that is derived."
        )
    return aside


def joinable_copies(aside: Aside, knowledge: Knowledge) -> np.ndarray:
    """Return a row (copy, original) for each copy that knowledge lets be joined."""
    forbidden = knowledge.forbidden
    pairs = [
        (a, b)
        for a, b in aside.items()
        if b is not None and not (forbidden[a, b] and forbidden[b, a])
    ]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)
