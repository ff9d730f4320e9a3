"""The fitted network as a pgmpy model."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._dependence._families import Family, LinearGaussian, ProbabilityTable
from ..._table import Schema, listed
from ...graph._pgmpy import discrete_network


def to_pgmpy(families: list[Family], schema: Schema) -> Any:
    """Return the same distribution as a pgmpy network, without columns that were left out."""
    names = schema.names
    labels = {
        n: each.tolist() for n, each in zip(names, schema.labels, strict=True) if each is not None
    }
    families = [f for f in families if labels.get(names[f.child]) != []]
    tables = {
        names[f.child]: ([names[p] for p in f.parents], f.table)
        for f in families
        if isinstance(f, ProbabilityTable)
    }
    if len(tables) == len(families):
        return discrete_network(labels, tables)
    if len(labels) == len(names):
        large = listed(names[f.child] for f in families if names[f.child] not in tables)
        raise ValueError(f"These columns have too many parents for a probability table: {large}.")
    if varying := [name for name, each in labels.items() if len(each) > 1]:
        raise ValueError(
            f"pgmpy has no fitted network for mixed tables: {listed(varying)} are categorical "
            "and others continuous. graph_.to_pgmpy() exports the structure."
        )
    return _gaussian_network([f for f in families if isinstance(f, LinearGaussian)], names)


def _gaussian_network(families: list[LinearGaussian], names: tuple[str, ...]) -> Any:
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    network = LinearGaussianBayesianNetwork()
    network.add_nodes_from([names[family.child] for family in families])
    for family in families:
        child, parents = names[family.child], [p for p in family.parents if p in family.scales]
        network.add_edges_from([(names[p], child) for p in parents])
        origin = {p: np.zeros(1) for p in family.parents}
        slopes = [
            family.coefficients[1 + family.parents.index(p)]
            * family.scales[family.child][1]
            / family.scales[p][1]
            for p in parents
        ]
        beta = [family.mean(origin, 1)[0], *slopes]
        network.add_cpds(LinearGaussianCPD(child, beta, family.noise, [names[p] for p in parents]))
    return network
