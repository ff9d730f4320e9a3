"""The import path under which a public class is shown and pickled."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)


class _PublicPath(str):
    """A ``__module__`` that reads as a public path, yet finds the real module in ``sys.modules``.

    Pickle writes a class's ``__module__`` down, and ``inspect`` looks it up to find the source.
    """

    home: str

    def __hash__(self) -> int:
        return hash(self.home)

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self.home)

    def __reduce__(self) -> tuple:
        return str, (str(self),)


def public(module: str) -> Callable[[_Class], _Class]:
    """Make a class pickle under its public import path, so that its own module may move."""

    def rename(cls: _Class) -> _Class:
        path, line = _PublicPath(module), vars(cls).get("__firstlineno__")
        path.home, cls.__module__ = cls.__module__, path
        if line:  # Python 3.13 needs it to find the source, and forgets it on renaming.
            cls.__firstlineno__ = line  # type: ignore[attr-defined]
        return cls

    return rename
