"""A *site*: one latent, with the data around it as the current model completes them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice, pairwise

import numpy as np

from .._fitting._boundaries import Boundaries
from .._fitting._completion import complete_data, dependence
from .._model import _edits
from .._model._tree import Tree
from . import _constants as tuned


@dataclass(frozen=True)
class Rules:
    """What the search may change. ``sizes`` fixes some latents' states, and ``size`` all."""

    topology: bool = True
    size: int | None = None
    sizes: Mapping[int, int] = field(default_factory=dict)

    def size_of(self, latent: int) -> int | None:
        return self.sizes.get(latent, self.size)

    def regularise(self, tree: Tree) -> None:
        """Make a tree regular, unless its shape is the user's."""
        if self.topology:
            _edits.regularise(tree, keep_sizes=self.size is not None)


class Site:
    """The expected counts among a latent's neighbours, and between them and the latents nearby.

    ``new`` is the number for a latent that a move adds, and ``paths`` lead to the latents nearby.
    """

    def __init__(
        self,
        boundaries: Boundaries,
        latent: int,
        new: int,
        rules: Rules,
        penalty: float,
        rng: np.random.Generator,
    ):
        self.tree = tree = boundaries.tree
        self.latent, self.new, self.rules, self.penalty, self.rng = latent, new, rules, penalty, rng
        self.size = tree.sizes[latent]
        self.neighbours = rng.permutation(list(tree.joints[latent])).tolist()
        n_states = np.cumsum([tree.sizes[node] for node in self.neighbours[: tuned.MAX_NEIGHBOURS]])
        del self.neighbours[max(2, (self.size * n_states**2 <= tuned.MAX_TRIPLES).sum()) :]
        nearby = (edge for edge in tree.walk(latent) if edge[1] in boundaries.posteriors)
        self.paths = {latent: [latent]}
        for parent, child in islice(nearby, tuned.MAX_DESTINATIONS if rules.topology else 0):
            self.paths[child] = [*self.paths[parent], child]
        self.edges = np.cumsum([0] + [tree.sizes[node] for node in self.neighbours])
        self.blocks = [slice(*ends) for ends in pairwise(self.edges)]
        triples, self.pairs = complete_data(
            boundaries, list(self.paths), self.neighbours, tuned.NEGLIGIBLE
        )
        self.triples = triples + triples.transpose(0, 2, 1)
        for block in self.blocks:
            self.triples[:, block, block] = 0.0
        # How far each neighbour's state still bears on each other neighbour, given each state.
        self.residuals = dependence(self.triples, self.edges, self.edges)
