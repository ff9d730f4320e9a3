"""The default test, which asks of each pair the questions that suit its kinds of column."""

from ._bound import DefaultTest

__all__ = ["DefaultTest"]
