"""Hierarchical latent class models, also known as latent trees."""

from ._answers._description import LatentDescription
from ._answers._latent_tree import LatentTree
from ._estimator import HLCEstimator

__all__ = ["HLCEstimator", "LatentDescription", "LatentTree"]
