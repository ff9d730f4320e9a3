"""Compiled kernels on disk. A file that is damaged, stale or unwritable costs only a recompile."""

from __future__ import annotations

import hashlib
import inspect
import logging
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from numbers import Number
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache, NullCache
from numba.core.serialize import dumps


def cache_for(function: Callable) -> Any:
    try:
        return _Files(function)
    except RuntimeError:  # No cache folder is writable.
        return _Nowhere()


@cache
def _announce(outlook: str) -> None:
    """Say once why a fit is slow. A warning is the least that Python shows unasked."""
    logging.getLogger("causal_estimators").warning(
        "causal_estimators is compiling its kernels. %s", outlook
    )


class _Nowhere(NullCache):
    def load_overload(self, signature: Any, context: Any) -> None:
        _announce("No folder is writable, so name one in NUMBA_CACHE_DIR to have them cached.")


class _Files(FunctionCache):
    """One file for each signature, sealed by a hash of its bytes and of all that went into them.

    numba's own files are trusted as they are found, and its index can outlive a failed write.
    """

    def __init__(self, function: Callable):
        super().__init__(function)
        compiler = numba.__version__, llvmlite.__version__, numba.config.BOUNDSCHECK
        self.origin = stamp(function.__module__) + repr(compiler).encode()

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(OSError):
            seal, _, body = self._file(signature, context.codegen()).read_bytes().partition(b"\n")
            if seal == self._seal(body):
                return self._impl.rebuild(context, pickle.loads(body))
        _announce("They will be cached, so later runs do not wait.")
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._impl.check_cachable(result):
            return
        body, file = dumps(self._impl.reduce(result)), self._file(signature, result.codegen)
        draft = file.with_suffix(f".{uuid.uuid4().hex[:8]}")  # Other processes may be reading.
        with suppress(OSError):
            try:
                file.parent.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(self._seal(body) + b"\n" + body)
                draft.replace(file)
            finally:
                draft.unlink(missing_ok=True)

    def _file(self, signature: Any, codegen: Any) -> Path:
        key = hashlib.sha256(repr(self._index_key(signature, codegen)).encode()).hexdigest()
        return Path(self.cache_path, f"{self._impl.filename_base}.{key[:16]}.nbc")

    def _seal(self, body: bytes) -> bytes:
        return hashlib.sha256(self.origin + body).hexdigest().encode()


@cache
def stamp(module: str) -> bytes:
    """Hash a module, the constants and records that it imports, and the modules that it calls."""
    names = vars(sys.modules[module])
    values = [(name, _written(each)) for name, each in names.items() if not name.startswith("__")]
    homes = set(map(_home, names.values())) - {module}
    ours = sorted(home for home in homes if home.startswith("causal_estimators."))
    parts = [Path(names["__file__"]).read_bytes(), repr(values).encode(), *map(stamp, ours)]
    return hashlib.sha256(b"".join(parts)).digest()


def _home(thing: Any) -> str:
    """Return the name of a module, or of a function's module."""
    if inspect.ismodule(thing):
        return thing.__name__
    is_function = callable(thing) and not isinstance(thing, type)
    return (is_function and getattr(thing, "__module__", None)) or ""


def _written(value: Any) -> Any:
    """Return what a kernel can take from a global, in a form that is the same in every process."""
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, set | frozenset):
        return sorted(repr(_written(each)) for each in value)
    if isinstance(value, tuple | list):
        return [_written(each) for each in value]
    if isinstance(value, np.ndarray):
        return value.tolist()
    return value if isinstance(value, Number | str) else getattr(value, "_fields", None)
