"""Rows of numbers with gaps, under one multivariate Gaussian for each state."""

from __future__ import annotations

import math
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

_CELLS_IN_CACHE = 2**15


class Moments(NamedTuple):
    """Each state's number of rows, means and covariance."""

    counts: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


class _Gaps(NamedTuple):
    """The rows that have some number of gaps: their distinct sets of places, and each row's."""

    rows: np.ndarray
    places: np.ndarray
    which: np.ndarray


class Measurements:
    """Numbers of shape (rows, columns), with NaN for a gap. ``runs`` of rows fit in the cache."""

    def __init__(self, numbers: np.ndarray):
        self.is_gap = np.isnan(numbers)
        self.numbers, self.n_gaps = np.where(self.is_gap, 0.0, numbers), self.is_gap.sum(axis=1)
        if not self.n_gaps.any():  # NumPy is slow along a short last axis.
            self.numbers = np.asfortranarray(self.numbers)
        self.cells, self.gaps = np.flatnonzero(self.is_gap), []
        step = max(_CELLS_IN_CACHE // numbers.shape[1], 256)
        self.runs = [slice(start, start + step) for start in range(0, len(numbers), step)]
        for n in np.unique(self.n_gaps[self.n_gaps > 0]):
            rows = np.flatnonzero(self.n_gaps == n)
            places = self.is_gap[rows].nonzero()[1].reshape(-1, n)
            places, which = np.unique(places, axis=0, return_inverse=True)
            self.gaps.append(_Gaps(rows, places, which.ravel()))


class Completion:
    """What each state's Gaussian says of the rows, with their gaps summed out exactly.

    With the precision P, the gaps M of a row have the covariance inverse(P[M, M]), and their mean
    is the point that brings the row closest to the state's. So only small matrices are inverted.
    """

    def __init__(self, rows: Measurements, means: np.ndarray, covariances: np.ndarray):
        self.rows, self.means = rows, means
        if (covariances == covariances[0]).all():
            covariances = covariances[:1]
        roots = np.linalg.cholesky(covariances)
        self.log_determinants = 2 * np.log(np.einsum("sii->si", roots)).sum(axis=1)
        self._whiteners = np.linalg.inv(roots).transpose(0, 2, 1)
        self.precisions = self._whiteners @ self._whiteners.transpose(0, 2, 1)
        self._gap_covariances = [
            np.linalg.inv(self.precisions[:, gaps.places[:, :, None], gaps.places[:, None]])
            for gaps in rows.gaps
        ]

    def _own(self, state: int) -> int:
        """Return the place of a state's covariance among the distinct ones."""
        return state % len(self.precisions)

    @cached_property
    def _fills(self) -> np.ndarray:
        """How far the mean of each gap lies from each state's own, of shape (states, gaps)."""
        fills = np.empty((len(self.means), self.rows.n_gaps.sum()))
        firsts = self.rows.n_gaps.cumsum() - self.rows.n_gaps
        for gaps, covariances in zip(self.rows.gaps, self._gap_covariances, strict=True):
            present, places = ~self.rows.is_gap[gaps.rows], gaps.places[gaps.which]
            pulls = (self.rows.numbers[gaps.rows] - self.means[:, None]) * present @ self.precisions
            pulls = pulls[:, np.arange(len(places))[:, None], places]
            cells = firsts[gaps.rows, None] + np.arange(places.shape[1])
            fills[:, cells] = -(covariances[:, gaps.which] @ pulls[..., None])[..., 0]
        return fills

    def distances(self, state: int, run: slice = slice(0, None)) -> np.ndarray:
        """Return some rows less a state's means, with the gaps at their expected values."""
        distances, cells = self.rows.numbers[run] - self.means[state], self.rows.cells
        if self.rows.gaps:
            first = run.start * distances.shape[1]
            own = slice(*cells.searchsorted([first, first + distances.size]))
            distances.put(cells[own] - first, self._fills[state, own])
        return distances

    def log_density(self) -> np.ndarray:
        """Return that of the cells that are present, of shape (states, rows)."""
        found = np.empty((len(self.means), len(self.rows.numbers)))
        for run, state in product(self.rows.runs, range(len(found))):
            white = self._whiteners[self._own(state)].T @ self.distances(state, run).T
            found[state, run] = np.einsum("ir,ir->r", white, white)
        found += self.log_determinants[:, None]
        found += (self.means.shape[1] - self.rows.n_gaps) * math.log(2 * math.pi)
        for gaps, covariances in zip(self.rows.gaps, self._gap_covariances, strict=True):
            found[:, gaps.rows] -= np.linalg.slogdet(covariances)[1][:, gaps.which]
        return -found / 2

    def gap_variances(self, state: int) -> np.ndarray:
        """Return the variance of each cell, given its row and a state."""
        variances = np.zeros(self.rows.numbers.shape)
        for gaps, covariances in zip(self.rows.gaps, self._gap_covariances, strict=True):
            own = np.einsum("pii->pi", covariances[self._own(state)])
            variances[gaps.rows[:, None], gaps.places[gaps.which]] = own[gaps.which]
        return variances

    def draw(self, states: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Return the rows with their gaps drawn jointly, from standard normal noise."""
        drawn = self.means[states]
        for state in np.unique(states):
            drawn[states == state] += self.distances(state)[states == state]
        for gaps, covariances in zip(self.rows.gaps, self._gap_covariances, strict=True):
            roots = np.linalg.cholesky(covariances)[
                states[gaps.rows] % len(covariances), gaps.which
            ]
            cells = gaps.rows[:, None], gaps.places[gaps.which]
            drawn[cells] += np.einsum("rij,rj->ri", roots, noise[cells])
        return drawn

    def moments(self, weights: np.ndarray, prior: float) -> Moments:
        """Return the expected moments of rows with a weight in each state.

        Each state also gets ``prior`` imaginary rows of independent standard normal numbers.
        """
        counts, size = np.maximum(weights.sum(axis=1) + prior, 1e-10), self.means.shape[1]
        shifts, squares = -prior * self.means, np.zeros((len(counts), size, size))
        for run, state in product(self.rows.runs, range(len(counts))):
            distances, own = self.distances(state, run), weights[state, run]
            shifts[state] += own @ distances
            squares[state] += (distances.T * own) @ distances
        squares += prior * (np.eye(size) + self.means[:, :, None] * self.means[:, None])
        for gaps, covariances in zip(self.rows.gaps, self._gap_covariances, strict=True):
            cells = (size * gaps.places[:, :, None] + gaps.places[:, None])[gaps.which].ravel()
            parts = weights[:, gaps.rows, None, None] * covariances[:, gaps.which]
            for square, own in zip(squares, parts, strict=True):
                square += np.bincount(cells, own.ravel(), size**2).reshape(size, size)
        shifts /= counts[:, None]
        covariances = squares / counts[:, None, None] - shifts[:, :, None] * shifts[:, None]
        return Moments(counts, self.means + shifts, covariances)
