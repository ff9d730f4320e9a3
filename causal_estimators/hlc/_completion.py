"""Compiled counting for the start of the search and for the ranking of its candidates."""

from __future__ import annotations

import math

import numpy as np

from .._runtime import jit
from ._lanes import LANES, load, plus, splat, store, times

# States less likely than this in a row are left out of the completed data.
_NEGLIGIBLE = 2e-3


@jit
def count_pair(a: np.ndarray, b: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
    """Add each row's weight to ``counts[a, b]``."""
    for r in range(len(weights)):
        counts[a[r], b[r]] += weights[r]


@jit
def dependence(counts: np.ndarray, rows: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    """Measure the dependence in each block of each of a stack of tables.

    ``rows`` and ``columns`` hold the edges of the blocks. ``out[t, i, b]`` becomes the part that
    row i of table t contributes to the log-likelihood ratio of its block in column block b.
    """
    margin = np.empty(counts.shape[2])
    for t in range(len(counts)):
        for a in range(len(rows) - 1):
            for b in range(len(columns) - 1):
                mass = 0.0
                for j in range(columns[b], columns[b + 1]):
                    margin[j] = 0.0
                    for i in range(rows[a], rows[a + 1]):
                        margin[j] += counts[t, i, j]
                    mass += margin[j]
                for i in range(rows[a], rows[a + 1]):
                    share, ratio = 0.0, 0.0
                    for j in range(columns[b], columns[b + 1]):
                        if counts[t, i, j] > 1e-100:
                            share += counts[t, i, j]
                            ratio += counts[t, i, j] * math.log(counts[t, i, j] / margin[j])
                    out[t, i, b] = ratio - share * math.log(share / mass) if share else 0.0


@jit
def merging_losses(profiles: np.ndarray, out: np.ndarray) -> None:
    """Put in ``out[s, t]``, for s < t, the information that is lost by adding up those rows."""
    for s in range(len(profiles)):
        for t in range(s + 1, len(profiles)):
            loss, of_s, of_t = 0.0, 0.0, 0.0
            for j in range(profiles.shape[1]):
                a, b = profiles[s, j] + 1e-100, profiles[t, j] + 1e-100
                loss += a * math.log(a / (a + b)) + b * math.log(b / (a + b))
                of_s, of_t = of_s + a, of_t + b
            both = of_s + of_t
            out[s, t] = loss - of_s * math.log(of_s / both) - of_t * math.log(of_t / both)


@jit
def complete(
    index: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    sources: np.ndarray,
    edges: np.ndarray,
    joints: np.ndarray,
    posteriors: np.ndarray,
    triples: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Add up expected counts around one latent.

    Its neighbours' states are numbered in one run, cut at ``edges``, and ``joints`` holds their
    joints with it side by side. Each row of ``posteriors`` starts with the latent's own, and goes
    on with those of other latents. ``triples[s, i, j]``, for i <= j, counts state s with neighbour
    states i and j. ``pairs[i]`` counts state i, judged by its own side alone, with the posteriors;
    for the latent itself, that side is left out.
    """
    size, n_states = joints.shape
    prior = np.zeros(n_states)
    for s in range(size):
        for i in range(n_states):
            prior[i] += joints[s, i]
    likely = np.empty(n_states, dtype=np.uint64)
    chance, row = np.empty((size, n_states)), np.empty(posteriors.shape[1])
    own = np.empty(n_states)
    for r in range(len(weights)):
        if weights[r] <= 0:
            continue
        for j in range(len(row)):
            row[j] = posteriors[r, j]
        n_likely = 0
        for c in range(len(sources)):
            start = sources[c, 2] + np.int64(index[sources[c, 0], r]) * LANES
            first, mass, rest = n_likely, 0.0, 0.0
            for state in range(edges[c + 1] - edges[c]):
                message = values[start + state // LANES * LANES * sources[c, 1] + state % LANES]
                if message > 0:
                    likely[n_likely], own[n_likely] = edges[c] + state, message
                    mass += message * prior[edges[c] + state]
                    n_likely += 1
            for s in range(size):
                fit, marginal = 0.0, 0.0
                for a in range(first, n_likely):
                    chance[s, a] = joints[s, likely[a]] * own[a]
                    fit += chance[s, a]
                for i in range(edges[c], edges[c + 1]):
                    marginal += joints[s, i]
                fit = 1 / fit
                for a in range(first, n_likely):
                    chance[s, a] *= fit
                row[s] = posteriors[r, s] * marginal * fit
                rest += row[s]
            for s in range(size):
                row[s] /= rest
            for a in range(first, n_likely):
                share = own[a] * prior[likely[a]] / mass
                if share > _NEGLIGIBLE:
                    counts, factor = pairs[likely[a]], splat(share * weights[r])
                    for j in range(0, len(row), LANES):
                        store(counts, j, plus(load(counts, j), times(factor, load(row, j))))
        for s in range(size):
            for a in range(n_likely):
                share = posteriors[r, s] * chance[s, a]
                if share > _NEGLIGIBLE:
                    counts, share = triples[s, likely[a]], share * weights[r]
                    for b in range(a, n_likely):
                        counts[likely[b]] += share * chance[s, b]
