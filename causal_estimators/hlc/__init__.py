"""Hierarchical latent class models, also known as latent trees."""

from ._description import LatentDescription
from ._estimator import HLCEstimator
from ._latent_tree import LatentTree

__all__ = ["HLCEstimator", "LatentDescription", "LatentTree"]
