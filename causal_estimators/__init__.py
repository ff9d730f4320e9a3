"""Causal discovery and latent trees as scikit-learn estimators."""

from .combining_stage import CombiningStageEstimator
from .hlc import HLCEstimator

__all__ = ["CombiningStageEstimator", "HLCEstimator"]
__version__ = "0.2.0"
