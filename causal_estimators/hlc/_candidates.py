"""The moves at one latent, ranked cheaply from the data as the current model completes them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice

import numpy as np

from . import _moves
from ._completion import complete, dependence
from ._inference import Boundaries
from ._lanes import LANES
from ._tree import Tree

# These bound the work at one latent, however wide the table.
_MAX_NEIGHBOURS = 16
_MAX_DESTINATIONS = 24
MAX_STATES = 100
_MAX_TRIPLES = 4_000_000
# The spread of the log of a score, so that each visit to a latent tries other candidates.
_NOISE = 0.5

ADD_STATE, DELETE_STATE, REPLACE_STATE = "add state", "delete state", "replace state"
ADD_LATENT, DELETE_LATENT, RELOCATE = "add latent", "delete latent", "relocate"
# The kinds of move take turns, and those with more to choose from take more.
TURNS = (
    *(RELOCATE, ADD_STATE, ADD_LATENT, RELOCATE, DELETE_LATENT),
    *(DELETE_STATE, RELOCATE, ADD_STATE, ADD_LATENT, REPLACE_STATE),
)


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
            _moves.regularise(tree, keep_sizes=self.size is not None)


@dataclass(frozen=True)
class Candidate:
    """A move: ``region`` takes the place of the ``replaced`` latents.

    A relocation that changes nothing else has a ``route``: the node, its origin and destination.
    """

    move: str
    replaced: list[int]
    region: Tree
    route: tuple[int, int, int] | None = None


def block_dependence(counts: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    parts = np.empty((*counts.shape[:2], len(columns) - 1))
    dependence(counts, rows, columns, parts)
    return parts


class Site:
    """One latent, with the expected counts among its neighbours and the latents nearby."""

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
        neighbours = list(tree.joints[latent])
        self.neighbours = [neighbours[i] for i in rng.permutation(len(neighbours))]
        n_states = np.cumsum([tree.sizes[node] for node in self.neighbours[:_MAX_NEIGHBOURS]])
        del self.neighbours[max(2, (self.size * n_states**2 <= _MAX_TRIPLES).sum()) :]
        nearby = (edge for edge in tree.walk(latent) if edge[1] in boundaries.posteriors)
        self.paths = {latent: [latent]}
        for parent, child in islice(nearby, _MAX_DESTINATIONS if rules.topology else 0):
            self.paths[child] = [*self.paths[parent], child]
        self.edges = np.cumsum([0] + [tree.sizes[node] for node in self.neighbours])
        self.places = np.cumsum([0] + [tree.sizes[node] for node in self.paths])
        self.blocks = [slice(*ends) for ends in zip(self.edges, self.edges[1:], strict=False)]
        self._complete_data(boundaries)

    def _complete_data(self, boundaries: Boundaries) -> None:
        evidence, n_states = boundaries.around([self.latent]), self.edges[-1]
        padding = np.zeros((-self.places[-1] % LANES, len(evidence.weights)))
        posteriors = np.concatenate([*map(boundaries.posteriors.get, self.paths), padding])
        joints = [self.tree.joints[self.latent][node] for node in self.neighbours]
        triples = np.zeros((self.size, n_states, n_states))
        self.pairs = np.zeros((n_states, len(posteriors)))
        complete(
            evidence.index,
            evidence.values,
            evidence.weights,
            np.array([evidence.sources[node][:3] for node in self.neighbours]),
            self.edges,
            np.ascontiguousarray(np.concatenate(joints, axis=1)),
            np.ascontiguousarray(posteriors.T),
            triples,
            self.pairs,
        )
        self.triples = triples + triples.transpose(0, 2, 1)
        for block in self.blocks:
            self.triples[:, block, block] = 0.0
        # How far each neighbour's state still bears on each other neighbour, given each state.
        self.residuals = block_dependence(self.triples, self.edges, self.edges)

    def best(self, n_candidates: int, turns: Sequence[str]) -> Iterator[Candidate]:
        """Yield the most promising candidates, taking the kinds of move in turn."""
        free = self.rules.size_of(self.latent) is None
        kinds = {REPLACE_STATE: self._replace_states()}
        if free:
            kinds |= {ADD_STATE: self._add_states(), DELETE_STATE: self._delete_states()}
        if self.rules.topology:
            kinds |= {ADD_LATENT: self._add_latents(), DELETE_LATENT: self._delete_latents()}
            kinds |= {RELOCATE: self._relocate()}
        turns = [move for move in turns if move in kinds]
        first = int(self.rng.integers(len(turns) or 1))
        moves = islice(cycle(turns), first, first + max(n_candidates, len(turns)))
        found = ((move, region) for move in moves for region in islice(kinds[move], 1))
        for move, region in islice(found, n_candidates):
            replaced = [latent for latent in region.latents if latent != self.new]
            if move == DELETE_LATENT:
                replaced.append(self.latent)
            sizes = dict(region.sizes)
            gone = self.tree.joints[self.latent].keys() - region.joints.get(self.latent, {}).keys()
            self.rules.regularise(region)
            route = None
            if move == RELOCATE and region.sizes == sizes:
                route = (gone.pop(), self.latent, replaced[-1])
            yield Candidate(move, replaced, region, route)

    def _ranked(self, scores: np.ndarray) -> Iterator[tuple[int, ...]]:
        """Yield the places of the positive scores, best first; noise varies this between visits."""
        noisy = scores * self.rng.lognormal(0.0, _NOISE, scores.shape)
        for at in np.argsort(-noisy, axis=None, kind="stable")[: (scores > 0).sum()]:
            yield tuple(map(int, np.unravel_index(at, scores.shape)))

    def _split(self, state: int, cell: int) -> Tree:
        """Give a state of their own to most rows that have this state and neighbour's state."""
        region = self.tree.region([self.latent])
        joints = region.joints[self.latent]
        owner = int(np.searchsorted(self.edges, cell, side="right")) - 1
        own = np.zeros(region.sizes[self.neighbours[owner]])
        at = cell - self.edges[owner]
        own[at] = 0.7 * joints[self.neighbours[owner]][state, at]
        parts = {
            node: joint[state] * own[at] / joint[state].sum() for node, joint in joints.items()
        }
        for node, block in zip(self.neighbours, self.blocks, strict=True):
            counts = self.triples[state, cell, block]
            if counts.any():
                parts[node] = counts * own[at] / counts.sum()
        parts[self.neighbours[owner]] = own
        _moves.add_state(region, self.latent, state, parts)
        return region

    def _add_states(self) -> Iterator[Tree]:
        if self.size < min(self.tree.max_states(self.latent), MAX_STATES):
            for state, cell in self._ranked(self.residuals.sum(axis=2)):
                yield self._split(state, cell)

    def _replace_states(self) -> Iterator[Tree]:
        for state, cell in self._ranked(self.residuals.sum(axis=2) * (self.size > 1)):
            region = self._split(state, cell)
            losses = _moves.state_losses(_moves.side_by_side(region, self.latent)[:-1])
            _moves.delete_state(region, self.latent, divmod(int(losses.argmin()), self.size))
            yield region

    def _delete_states(self) -> Iterator[Tree]:
        losses = _moves.state_losses(_moves.side_by_side(self.tree, self.latent))
        for s, t in self._ranked(1 / (abs(losses) + 1e-12) * (self.size > 1)):
            region = self.tree.region([self.latent])
            _moves.delete_state(region, self.latent, (s, t))
            yield region

    def _add_latents(self) -> Iterator[Tree]:
        if len(self.neighbours) < 3:
            return
        gains = np.add.reduceat(self.residuals.sum(axis=0), self.edges[:-1])
        for i, j in self._ranked(np.triu(gains, 1)):
            trio = (self.latent, self.neighbours[i], self.neighbours[j])
            counts = self.triples[:, self.blocks[i], self.blocks[j]] + 1e-6
            counts /= counts.sum()
            # The new latent starts as a coarse copy of one of its three neighbours.
            model = int(self.rng.integers(3)) if self.rules.size is None else 0
            others = [axis for axis in range(3) if axis != model]
            most = min(counts.shape[model], counts.size // max(counts.shape), MAX_STATES)
            size = self.rules.size or int(self.rng.integers(min(2, most), most + 1))
            pairs = [counts.transpose(model, *others).sum(axis=axis) for axis in (2, 1)]
            copy = _moves.blurred_copy(np.concatenate(pairs, axis=1), size)
            joints = {trio[model]: copy.T * pairs[0].sum(axis=1)}
            for axis, pair in zip(others, pairs, strict=True):
                joints[trio[axis]] = np.einsum("iz,ij->zj", copy, pair)
            region = self.tree.region([self.latent])
            _moves.add_latent(region, self.latent, self.new, joints)
            yield region

    def _delete_latents(self) -> Iterator[Tree]:
        heirs = [node for node, path in self.paths.items() if len(path) == 2]
        doubts = np.zeros(len(heirs))
        for i, heir in enumerate(heirs):
            joint = self.tree.joints[heir][self.latent]
            doubts[i] = -(joint * np.log(self.tree.conditional(heir, self.latent))).sum()
        for (i,) in self._ranked(1 / (doubts + 1e-9)):
            region = self.tree.region(self.paths[heirs[i]])
            _moves.delete_latent(region, self.latent, heirs[i])
            yield region

    def _relocate(self) -> Iterator[Tree]:
        parts = block_dependence(self.pairs[None], self.edges, self.places)[0]
        ties = np.add.reduceat(parts, self.edges[:-1])
        costs = self.penalty * np.outer(np.diff(self.edges) - 1, np.diff(self.places) - 1)
        # The tie to each latent nearby against the tie to this one; 3 evens out weak ties.
        scores = (ties + 3 + costs[:, :1] / 2) / (ties[:, :1] + 3 + costs / 2)
        paths = list(self.paths.values())
        ways = np.array([-1] + [path[1] for path in paths[1:]])
        scores[np.equal.outer(self.neighbours, ways)] = scores[:, 0] = 0.0
        for i, j in self._ranked(scores**2):
            counts = self.pairs[self.blocks[i], self.places[j] : self.places[j + 1]] + 1e-6
            region = self.tree.region(paths[j])
            joint = counts / counts.sum()
            _moves.relocate(region, self.neighbours[i], self.latent, paths[j][-1], joint)
            yield region
