"""Kernels, which Python calls, and their inner functions, which only kernels call."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, type_callable

from ._cache import cache_for

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def jit(function: Callable | None = None, **options: Any) -> Any:
    """Compile a kernel that releases the GIL, caching it on disk where that is possible."""
    if function is None:
        return partial(jit, **options)
    kernel = numba.njit(**{"nogil": True, **_OPTIONS, **options})(function)
    kernel._cache = cache_for(function)
    return kernel


def bare_jit(function: Callable) -> Any:
    """Compile a kernel that allocates nothing, and so need not count references to arrays."""
    return jit(function, _nrt=False)


class _Unoptimised(JITCodeLibrary):
    """LLVM code that is only ever linked into a kernel, and optimised there."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def inner(function: Callable | None = None, **options: Any) -> Any:
    """Let kernels call a function. To Python it stays a plain, slow one.

    A jitted callee would get machine code of its own, and be optimised again at each level above
    it, which adds half to a first fit's wait. It may allocate only with ``_nrt=True``.
    """
    if function is None:
        return partial(inner, **options)
    stand_for(function, lambda *_: function, **options)
    return function


def stand_for(name: Callable, choose: Callable[..., Callable], **options: Any) -> None:
    """In kernels, let ``name`` mean the inner function that is chosen for the arguments' types."""

    @cache
    def compiled(arguments: tuple) -> Any:
        function = choose(*arguments)
        flags: Any = compiler.Flags()
        settings = {"nopython": True, "_nrt": False, **_OPTIONS, **options}
        cpu_target.options.parse_as_flags(flags, settings)
        flags.no_compile = flags.no_cpython_wrapper = True
        contexts = cpu_target.typing_context, cpu_target.target_context
        library = _Unoptimised(contexts[1].codegen(), function.__qualname__)
        return compiler.compile_extra(*contexts, function, arguments, None, flags, {}, library)

    class Typing(AbstractTemplate):
        key = name

        def generic(self, arguments: tuple, keywords: dict) -> Any:
            return compiled(tuple(map(types.unliteral, arguments))).signature

    infer_global(name, types.Function(Typing))

    @lower_builtin(name, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = compiled(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)


def popcount(word: Any) -> int:
    """Return the number of set bits of a uint64. Inside kernels it is one instruction."""
    return int(word).bit_count()


type_callable(popcount)(lambda context: lambda word: types.int64)
lower_builtin(popcount, types.uint64)(lambda context, builder, _, args: builder.ctpop(args[0]))
