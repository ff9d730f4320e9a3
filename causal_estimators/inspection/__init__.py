"""Question a fitted model: how sure it is, and why."""

from ..combining_stage._answers._explanation import Explanation
from ._edge_confidence import edge_confidence

__all__ = ["Explanation", "edge_confidence"]
