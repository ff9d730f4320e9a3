"""The import path under which a public class is shown and pickled."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)


def public(module: str) -> Callable[[_Class], _Class]:
    """Make a class pickle under its public import path, so that its own module may move."""

    def rename(cls: _Class) -> _Class:
        cls.__module__ = module
        return cls

    return rename
