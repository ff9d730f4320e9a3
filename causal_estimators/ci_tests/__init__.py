"""Conditional independence tests for :class:`~causal_estimators.CombiningStageEstimator`."""

from ._base import CITest
from ._counts import ChiSquare, GSquare
from ._d_separation import DSeparation

__all__ = ["CITest", "ChiSquare", "DSeparation", "GSquare"]
