"""The scales on which a column may be Gaussian. Each is a rising broken line."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import boxcox, ndtri

_POWERS = (0.5, 0.0, -0.5)
_N_CORNERS = 129  # Enough to follow a power closely.
_N_BENDS = (1, 3, 7, 15, 31)


class Scale(NamedTuple):
    """The line through the corners ``(x, z)``. It goes straight on, so it covers all numbers."""

    x: np.ndarray
    z: np.ndarray
    n_parameters: int

    def _piece(self, x: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.x[1:-1], x)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        i = self._piece(x)
        with np.errstate(over="ignore"):
            along = ((x - self.x[i]) / np.diff(self.x)[i]).clip(-1e100, 1e100)
        return self.z[i] + along * np.diff(self.z)[i]

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return Scale(self.z, self.x, 0)(z)

    def log_slope(self, x: np.ndarray) -> np.ndarray:
        return (np.log(np.diff(self.z)) - np.log(np.diff(self.x)))[self._piece(x)]


def scales(x: np.ndarray, weights: np.ndarray, resolution: float) -> list[Scale]:
    """Return the column's own scale, some powers, and if it fits better still, its normal scores.

    ``x`` is sorted. On each scale the column has mean 0 and variance 1.
    """
    shares, n_rows = weights / weights.sum(), weights.sum()

    def standard(corners: np.ndarray, z: np.ndarray, n_parameters: int) -> Scale:
        corners, first = np.unique(corners, return_index=True)
        own = Scale(corners, z[first], 0)(x)
        mean = (shares * own).sum()
        spread = math.sqrt((shares * (own - mean) ** 2).sum())
        return Scale(corners, (z[first] - mean) / spread, n_parameters)

    def merit(scale: Scale) -> float:
        """The BIC of one Gaussian, but for a constant."""
        return (weights * scale.log_slope(x)).sum() - scale.n_parameters * math.log(n_rows + 1) / 2

    found = [standard(x[[0, -1]], np.array([0.0, 1.0]), 0)]
    if len(x) < 5:
        return found
    origin = 0.0 if x[0] > 0 else x[0] - resolution
    unit = x[-1] - origin
    if 1e-30 < (lowest := (x[0] - origin) / unit) < 0.9:  # Else a power is all but straight.
        for power in _POWERS:
            # The corners reach beyond the data, where new rows may fall.
            corners = np.geomspace(lowest / 4, 2, _N_CORNERS)
            found.append(standard(origin + unit * corners, boxcox(corners, power), 1))
    base, scores = (
        max(found, key=merit),
        ndtri((shares.cumsum() - shares / 2).clip(1e-15, 1 - 1e-15)),
    )
    bent = [base]
    for n_bends in (n for n in _N_BENDS if 4 * n < len(x)):
        targets = np.linspace(scores[0], scores[-1], n_bends + 2)[:-1]
        at = np.unique([*np.searchsorted(scores, targets), len(x) - 1])
        bend, corners = Scale(base(x[at]), scores[at], 0), np.union1d(base.x, x[at])
        if (np.diff(bend.x) > 0).all() and (np.diff(z := bend(base(corners))) > 0).all():
            bent.append(standard(corners, z, base.n_parameters + len(at) - 2))
    best = max(bent, key=merit)
    return found if best is base else [*found, best]
