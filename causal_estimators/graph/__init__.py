"""Partially directed acyclic graphs."""

from ._pdag import PDAG

__all__ = ["PDAG"]
