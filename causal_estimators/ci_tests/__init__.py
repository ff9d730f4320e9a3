"""Conditional independence tests for :class:`~causal_estimators.CombiningStageEstimator`."""

from ._base import CITest

__all__ = ["CITest"]
