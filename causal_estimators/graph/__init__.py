"""Causal graphs, without hidden causes and with them."""

from ._pag import PAG
from ._pdag import PDAG

__all__ = ["PAG", "PDAG"]
