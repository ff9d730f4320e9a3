"""The fitted network as a pgmpy model."""

from __future__ import annotations

from typing import Any, cast

from ..._dependence._families import Family, Gaussian, ProbabilityTable, fit_family
from ..._dependence._terms import Terms
from ..._table import Schema, listed, warn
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
            "and others continuous. Cut the numbers into bins and fit again, with required_edges "
            "set to this graph's arrows; or export the structure alone, from graph_."
        )
    numbers = [f for f in families if isinstance(f, Gaussian)]
    if curved := [names[f.child] for f in numbers if not f.is_linear]:
        warn(
            f"The model has curves or rank scales for {listed(curved)}, which pgmpy cannot hold. "
            "The export is the linear fit, so its likelihood is not that of score."
        )
        terms = Terms(numbers[0].terms.table, plain=True)
        numbers = [cast(Gaussian, fit_family(terms, f.child, f.parents)) for f in numbers]
    return _gaussian_network(numbers, names)


def _gaussian_network(families: list[Gaussian], names: tuple[str, ...]) -> Any:
    from pgmpy.factors.continuous import LinearGaussianCPD
    from pgmpy.models import LinearGaussianBayesianNetwork

    network = LinearGaussianBayesianNetwork()
    network.add_nodes_from([names[family.child] for family in families])
    for family in families:
        terms, own = family.terms, family.scale
        parents = {p: terms.scale(p) for p in family.parents if p in terms.table.values}
        level, slopes = own.mean + own.spread * family.coefficients[0], []
        for p, coefficient in zip(
            family.parents, own.spread * family.coefficients[1:], strict=True
        ):
            if p in parents:
                slopes.append(coefficient / parents[p].spread)
            level += -slopes[-1] * parents[p].mean if p in parents else coefficient  # A constant.
        child, given = names[family.child], [names[p] for p in parents]
        network.add_edges_from([(parent, child) for parent in given])
        network.add_cpds(
            LinearGaussianCPD(child, [level, *slopes], own.spread * family.noise, given)
        )
    return network
