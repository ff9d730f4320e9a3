"""The search among trees with shared leaves, which chooses between correlations and states.

A move changes the tree's shape and gives a latent new posteriors. Its block is then fitted to
those, and joined into leaves anew; and EM on the whole tree judges the result.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .._fitting._blocks import Group
from .._fitting._evidence import LeafEvidence
from .._fitting._shared_circuit import SharedCircuit
from .._model import _edits
from .._model._leaves import GaussianLeaf
from .._model._tree import MAX_STATES, Tree
from . import _constants as tuned
from ._grouping import Grouping, better_scales
from ._settings import ClimbSettings, Fitted
from ._splits import merges, splits


class Sharing(NamedTuple):
    """The columns that may share leaves, each with its scales; and the user's groups, if any."""

    leaves: Mapping[int, Sequence[GaussianLeaf]]
    groups: Sequence[Sequence[int]] | None


class Point(NamedTuple):
    """A tree after EM, with the circuit that has its expected counts."""

    score: float
    log_likelihood: float
    tree: Tree
    circuit: SharedCircuit

    def posteriors(self, latent: int) -> np.ndarray:
        counts = self.circuit.counts[latent]
        return counts / (counts.sum(axis=0) + 1e-300)


class Change(NamedTuple):
    """A tree to start EM from, with posteriors for one latent.

    ``grouping`` is "keep", "join" (from the present groups), "anew", or one "tied" or "free" leaf.
    """

    move: str
    tree: Tree
    latent: int
    posteriors: np.ndarray
    grouping: str = "keep"


class SharingSearch:
    """Climbs on evidence in which every column that may share a leaf is in its latent's block."""

    def __init__(
        self,
        evidence: LeafEvidence,
        sharing: Sharing,
        settings: ClimbSettings,
    ):
        self.evidence, self.sharing, self.settings = evidence, sharing, settings
        # Among many columns, some pair would pass BIC by chance.
        self.charge = 0.0 if sharing.groups else math.log(len(sharing.leaves))

    def score(self, tree: Tree, log_likelihood: float) -> float:
        n_joins = sum(len(leaf.columns) - 1 for leaf in tree.shared)
        return log_likelihood - self.settings.cost(tree) - self.charge * n_joins

    def fit(
        self, circuit: SharedCircuit, rival: float = -math.inf, max_iter: int = tuned.FULL_EM[0]
    ) -> Point:
        """Run EM, but give up once the score of a rival looks out of reach."""
        settings = self.settings
        goal = rival - self.score(circuit.tree(), 0.0)
        tol = settings.min_gain / tuned.SHARED_FINENESS
        fit = circuit.run_em(settings.smoothing, max_iter, tol, goal, settings.deadline)
        tree = circuit.tree()
        return Point(self.score(tree, fit), fit, tree, circuit)

    def start(self, tree: Tree, posteriors: Mapping[int, np.ndarray], grouping: str) -> Point:
        """Fit every block to its latent's posteriors, and run EM."""
        circuit = SharedCircuit(tree, self.evidence, tree.centre())
        for latent in circuit.blocks:
            self._seat(circuit, latent, posteriors[latent], grouping)
        return self.fit(circuit)

    def _seat(
        self, circuit: SharedCircuit, latent: int, posteriors: np.ndarray, grouping: str
    ) -> None:
        block, settings = circuit.blocks[latent], self.settings
        moments = circuit.moments(
            circuit.complete(latent), posteriors * circuit.weights, settings.smoothing
        )
        judge = Grouping(block, moments, settings.penalty, self.charge)
        present = [group.places for group in circuit.groups[latent]]
        if grouping in ("tied", "free") and len(block.columns) > 1:
            whole = present if self.sharing.groups else [tuple(range(len(block.columns)))]
            circuit.groups[latent] = [Group(places, grouping == "tied") for places in whole]
        elif grouping == "keep" or self.sharing.groups:
            circuit.groups[latent] = judge.typed(present)
        else:
            circuit.groups[latent] = judge.joined(present if grouping == "join" else [])
        circuit.adopt(latent, moments)

    def attempt(self, change: Change, current: Point, rival: float) -> Point:
        tree, latent = change.tree, change.latent
        circuit = SharedCircuit(tree, self.evidence, tree.centre(), current.circuit.blocks)
        self._seat(circuit, latent, change.posteriors, change.grouping)
        posteriors = {
            h: current.posteriors(h)
            if current.tree.sizes[h] == tree.sizes[h] and h in current.circuit.blocks
            else np.ones((tree.sizes[h], len(circuit.weights)))
            for h in circuit.blocks
        }
        circuit.follow(posteriors | {latent: change.posteriors}, self.settings.smoothing)
        return self.fit(circuit, rival)

    def climb(
        self, current: Point, rival: float = -math.inf
    ) -> tuple[Point, list[tuple[str, Fitted]]]:
        """Take the first move that helps at each latent, until none does; return the steps too.

        The climb also ends once new states gain so little that a ``rival`` score is out of reach.
        """
        steps = [("share leaves", Fitted(current.tree, current.log_likelihood))]
        waiting = list(current.circuit.blocks)
        while waiting and math.isfinite(current.score):
            latent, least = waiting.pop(), current.score + self.settings.min_gain
            for change in (
                self._changes(current, latent) if latent in current.circuit.blocks else ()
            ):
                if self.settings.out_of_time():
                    return current, steps
                if (found := self.attempt(change, current, least)).score > least:
                    gain, current = found.score - current.score, found
                    steps.append((change.move, Fitted(found.tree, found.log_likelihood)))
                    if (
                        change.move == "add state"
                        and found.score + tuned.SHARED_REACH * gain < rival
                    ):
                        return current, steps
                    near = [*current.tree.joints[change.latent], latent, change.latent]
                    waiting = [h for h in waiting if h not in near]
                    waiting += dict.fromkeys(h for h in near if h in current.circuit.blocks)
                    break
        return self._pruned(current), steps

    def _changes(self, current: Point, latent: int) -> Iterator[Change]:
        rules, tree = self.settings.rules, current.tree
        if rules.topology:
            yield from self._absorptions(current, latent)
        # Elsewhere, the first search has settled the states.
        if tree.shared_at(latent) and rules.size_of(latent) is None:
            yield from self._merges(current, latent)
            yield from self.splits(current, latent)
        yield from self._regroupings(current, latent)
        if tree.shared_at(latent):
            yield from self._rescalings(current, latent)
        if rules.topology:
            yield from self._relocations(current, latent)

    def _judge(self, current: Point, latent: int) -> Grouping:
        circuit, settings = current.circuit, self.settings
        moments = circuit.moments(
            circuit.complete(latent), circuit.counts[latent], settings.smoothing
        )
        return Grouping(circuit.blocks[latent], moments, settings.penalty, self.charge)

    def _pruned(self, current: Point) -> Point:
        """Split the leaves that pay only by tying variances, and show no correlation."""
        for latent, groups in current.circuit.groups.items() if not self.sharing.groups else ():
            present = [group.places for group in groups]
            if present and self._judge(current, latent).earned(present) != present:
                change = Change("regroup", current.tree, latent, current.posteriors(latent), "anew")
                current = self.attempt(change, current, -math.inf)
        return current

    def _regroupings(self, current: Point, latent: int) -> Iterator[Change]:
        circuit, judge = current.circuit, self._judge(current, latent)
        present = circuit.groups[latent]
        best = judge.typed([g.places for g in present]) if self.sharing.groups else judge.joined([])
        if sorted(best) != sorted(present):
            yield Change("regroup", current.tree, latent, current.posteriors(latent), "anew")

    def _rescalings(self, current: Point, latent: int) -> Iterator[Change]:
        circuit, block = current.circuit, current.circuit.blocks[latent]
        choices = {}
        for j, present in zip(block.columns, block.leaves, strict=True):
            leaves = [
                each
                for each in self.sharing.leaves[j][:-1]
                if len(each.atoms) == len(present.atoms)
            ]
            choices[j] = self.evidence.numbers[j], leaves
        given = circuit.complete(latent), block, circuit.groups[latent], circuit.counts[latent]
        if changed := better_scales(*given, choices, self.settings.penalty):
            posteriors = current.posteriors(latent)
            tree = self.with_leaves(current.tree, changed, {latent: posteriors})
            yield Change("change leaves", tree, latent, posteriors)

    def with_leaves(
        self, tree: Tree, leaves: Mapping[int, GaussianLeaf], posteriors: Mapping[int, np.ndarray]
    ) -> Tree:
        """Return the tree with other leaves for some columns, fitted to these posteriors."""
        tree = tree.copy()
        tree.leaves = {**tree.leaves, **leaves}
        for j, leaf in leaves.items():
            latent, x = tree.parent(j), self.evidence.numbers[j]
            counts = (posteriors[latent] * self.evidence.weights)[:, ~np.isnan(x)]
            table = leaf.estimate(x[~np.isnan(x)], counts, self.settings.smoothing)
            tree.join(latent, j, tree.marginal(latent)[:, None] * table)
        return tree

    def _merges(self, current: Point, latent: int) -> Iterator[Change]:
        for s, t in merges(current.circuit.counts[latent])[: tuned.SHARED_MERGES]:
            tree = current.tree.copy()
            _edits.delete_state(tree, latent, (s, t))
            yield Change(
                "delete state", tree, latent, _edits.merged(current.posteriors(latent), s, t)
            )

    def splits(self, current: Point, latent: int) -> Iterator[Change]:
        if current.tree.sizes[latent] == MAX_STATES:
            return
        for state, taken in splits(
            current.circuit.complete(latent), current.circuit.counts[latent]
        ):
            tree, posteriors = current.tree.copy(), current.posteriors(latent)
            _edits.add_state(
                tree,
                latent,
                state,
                {node: joint[state] / 2 for node, joint in tree.joints[latent].items()},
            )
            posteriors = np.vstack([posteriors, posteriors[state] * taken])
            posteriors[state] *= ~taken
            yield Change("add state", tree, latent, posteriors)

    def _absorptions(self, current: Point, latent: int) -> Iterator[Change]:
        """Let a correlation do the work of a latent, whose neighbours go to an adjacent one."""
        for heir in current.tree.joints[latent]:
            if heir in current.tree.latents:
                tree = current.tree.copy()
                _edits.delete_latent(tree, latent, heir)
                yield Change(
                    "delete latent", tree, heir, self._posteriors(current, heir, latent), "join"
                )

    def _posteriors(self, current: Point, latent: int, neighbour: int) -> np.ndarray:
        """Return a latent's posteriors, or if it has no block, what a neighbour's say of it."""
        if latent in current.circuit.blocks:
            return current.posteriors(latent)
        return current.tree.conditional(neighbour, latent).T @ current.posteriors(neighbour)

    def _relocations(self, current: Point, latent: int) -> Iterator[Change]:
        """Move a leaf to the latent of the column with which it is still most correlated."""
        blocks, tree = current.circuit.blocks, current.tree.copy()
        if not (others := [h for h in blocks if h != latent]):
            return
        own, *theirs = (self._residuals(current, h) for h in (latent, *others))
        ties = abs(own.T @ np.hstack(theirs))
        place, partner = np.unravel_index(ties.argmax(), ties.shape)
        if ties.max() ** 2 * self.evidence.weights.sum() / 2 > self.settings.penalty + self.charge:
            heir = [h for h in others for _ in blocks[h].columns][partner]
            column = blocks[latent].columns[place]
            columns = next(
                (leaf.columns for leaf in tree.shared if column in leaf.columns), [column]
            )
            move_columns(tree, columns, heir)
            if heir in tree.latents and tree.sizes[heir] == current.tree.sizes[heir]:
                yield Change("relocate", tree, heir, current.posteriors(heir), "join")

    def _residuals(self, current: Point, latent: int) -> np.ndarray:
        """Return a block's rows less their expected values, as weighted columns of length 1."""
        rows, means = current.circuit.blocks[latent].rows, current.circuit.tables.normals[latent][0]
        residuals = (rows.numbers - current.posteriors(latent).T @ means) * ~rows.is_gap
        residuals *= np.sqrt(self.evidence.weights)[:, None]
        return residuals / (np.linalg.norm(residuals, axis=0) + 1e-300)


def move_columns(tree: Tree, columns: Sequence[int], latent: int) -> None:
    """Hang columns on a latent, and drop the latents that this leaves without a purpose."""
    for j in columns:
        if (origin := tree.parent(j)) != latent:
            joint = tree.marginal(latent)[:, None] * tree.conditionals(latent)[j]
            _edits.relocate(tree, j, origin, latent, joint.T)
    while idle := [
        h
        for h in tree.latents
        if h != latent and len(tree.joints[h]) <= 2 and not tree.shared_at(h)
    ]:
        heirs = [h for h in tree.joints[idle[0]] if h in tree.latents]
        _edits.delete_latent(tree, idle[0], max(heirs, key=tree.sizes.__getitem__))
