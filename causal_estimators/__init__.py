"""Causal discovery and latent trees as scikit-learn estimators."""

from .combining_stage import CombiningStageEstimator

__all__ = ["CombiningStageEstimator"]
__version__ = "0.1.0"
