"""Causal discovery by the Combining Stage algorithm."""

from ._estimator import CombiningStageEstimator

__all__ = ["CombiningStageEstimator"]
