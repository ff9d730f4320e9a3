"""The means and covariances of numbers with gaps, which may depend on the rest of their row."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

# Added to variances of about 1, since some of the numbers may determine others.
RIDGE = 1e-6
_MOST_STEPS, _TOLERANCE = 40, 1e-4
_BLOCK_CELLS = 4_000_000


class Gaps:
    """The gaps of a matrix with a row for each person, in blocks of rows that have equally many."""

    def __init__(self, cells: np.ndarray):
        self.missing = np.isnan(cells)
        self.blocks = list(self._blocks())

    def _blocks(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Yield some rows, the columns that each pattern among them lacks, and their patterns."""
        counts = self.missing.sum(axis=1)
        for count in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == count)
            for rows in np.array_split(alike, 1 + len(alike) * count**2 // _BLOCK_CELLS):
                bits = np.ascontiguousarray(np.packbits(self.missing[rows], axis=1))
                keys = bits.view(np.dtype((np.void, bits.shape[1]))).ravel()
                _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
                yield rows, self.missing[rows[first]].nonzero()[1].reshape(-1, count), pattern

    def fill(
        self, centred: np.ndarray, covariance: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows with each gap at its regression, and the sum of what that leaves open."""
        filled, size = np.where(self.missing, 0.0, centred), len(covariance)
        precision, left = np.linalg.inv(covariance + RIDGE * np.eye(size)), np.zeros(size**2)
        for rows, lacking, pattern in self.blocks:
            a, b, columns = lacking[:, :, None], lacking[:, None], lacking[pattern]
            doubt = np.linalg.inv(precision[a, b])
            pulls = np.take_along_axis(filled[rows] @ precision, columns, axis=1)
            filled[rows[:, None], columns] = -np.einsum("rab,rb->ra", doubt[pattern], pulls)
            doubt *= np.bincount(pattern, weights[rows])[:, None, None]
            left += np.bincount((a * size + b).ravel(), doubt.ravel(), size**2)
        return filled, left.reshape(size, size)


def moments(cells: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the likeliest mean and covariance of numbers in about standard units, by EM."""
    gaps, shares = Gaps(cells), weights / weights.sum()
    mean, covariance = np.zeros(cells.shape[1]), np.eye(cells.shape[1])
    for _ in range(_MOST_STEPS if gaps.blocks else 1):
        filled, left = gaps.fill(cells - mean, covariance, shares)
        shift, before = shares @ filled, covariance
        filled *= np.sqrt(shares)[:, None]
        mean, covariance = mean + shift, filled.T @ filled + left - np.outer(shift, shift)
        if abs(covariance - before).max() < _TOLERANCE:
            break
    return mean, covariance
