"""Fill the gaps of a table with draws from a network, so that it can be scored."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..._dependence._families import columns_of, fit_family
from ..._dependence._network import Family
from ..._dependence._terms import Terms
from ..._table import MISSING, Table
from ...graph._equivalence import extension_order
from ...graph._marks import Marks

_SWEEPS = 12
# A draw is far noisier than a family fitted to this many rows.
_MOST_ROWS = 4000


def impute(table: Table, dag: Marks, rng: np.random.Generator) -> Table:
    """Draw each missing cell given the rest of its row, by Metropolis steps."""
    table = table.unit_rows()
    columns = [column.copy() for column in columns_of(table)]
    gaps = {j: np.flatnonzero(codes == MISSING) for j, codes in enumerate(table.codes)}
    terms = Terms(table.take_rows(np.arange(0, table.n_rows, 1 + table.n_rows // _MOST_ROWS)))
    families = [
        fit_family(terms, node, sorted(dag.parents[node]))
        for node in extension_order(dag)
        if any(len(gaps[j]) for j in (node, *dag.parents[node]))
    ]

    def cells(family: Family, rows: np.ndarray) -> dict[int, np.ndarray]:
        return {j: columns[j][rows] for j in (family.child, *family.parents)}

    def children_log_density(node: int, rows: np.ndarray) -> np.ndarray:
        densities = (f.log_density(cells(f, rows)) for f in families if node in f.parents)
        return sum(densities, np.zeros(len(rows)))

    for sweep in range(_SWEEPS):
        for family in families:
            node, rows = family.child, gaps[family.child]
            if not len(rows):
                continue
            proposal = family.draw(cells(family, rows), rng.uniform(1e-12, 1, len(rows)))
            if sweep == 0:
                columns[node][rows] = proposal
                continue
            current, before = columns[node][rows], children_log_density(node, rows)
            columns[node][rows] = proposal
            rejected = children_log_density(node, rows) - before < -rng.exponential(size=len(rows))
            columns[node][rows[rejected]] = current[rejected]
    codes = np.zeros_like(table.codes)
    for j in np.flatnonzero(table.n_levels):
        codes[j] = columns[j]
    return replace(table, codes=codes, values={j: columns[j] for j in table.values})
