"""Hand a fitted network to pgmpy, which is imported only here and only when asked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np


def discrete_network(
    labels: Mapping[str, Sequence[Any]],
    families: Mapping[str, tuple[Sequence[str], np.ndarray]],
    latents: Iterable[str] = (),
) -> Any:
    """Return a ``DiscreteBayesianNetwork``.

    ``families[child]`` is ``(parents, table)``, and ``table[*parent_states]`` is a distribution
    over ``labels[child]``.
    """
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.models import DiscreteBayesianNetwork

    network = DiscreteBayesianNetwork()
    network.add_nodes_from(list(families))
    network.latents = set(latents)
    for child, (parents, _) in families.items():
        network.add_edges_from([(parent, child) for parent in parents])
    for child, (parents, table) in families.items():
        cpd = TabularCPD(
            child,
            table.shape[-1],
            table.reshape(-1, table.shape[-1]).T,
            evidence=list(parents) or None,
            evidence_card=list(table.shape[:-1]) or None,
            state_names={name: list(labels[name]) for name in (child, *parents)},
        )
        network.add_cpds(cpd)
    return network
