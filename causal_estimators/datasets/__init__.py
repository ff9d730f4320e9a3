"""The CoIL Challenge 2000 data, and simulated tables that come with their true structure."""

from ._causal import make_causal_data
from ._coil import fetch_coil2000
from ._latent_tree import make_latent_tree_data
from ._network import sample_network
from ._survey import make_health_survey

__all__ = [
    "fetch_coil2000",
    "make_causal_data",
    "make_health_survey",
    "make_latent_tree_data",
    "sample_network",
]
