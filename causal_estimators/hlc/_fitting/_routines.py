"""Call a family's own compiled routine from the kernels, by its address.

The kernels then hold no family's code: a routine is compiled only when a fit first needs it.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numba
from numba.extending import intrinsic

_ARGUMENTS = (*[numba.float64[::1]] * 3, numba.int64, numba.int64)
_NO_JIT = getattr(numba.config, "DISABLE_JIT", False)
_interpreted: dict[int, Any] = {}


@cache
def address(family: Any) -> int:
    """Return where a ``Leaf`` class's routine is in this process."""
    if _NO_JIT:
        _interpreted[id(family)] = family.routine
        return id(family)
    family.routine.compile(_ARGUMENTS)
    compiled = family.routine.overloads[_ARGUMENTS]
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _call(typing_context: Any, at: Any, a: Any, b: Any, c: Any, m: Any, n: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = context.call_conv.get_function_type(numba.none, _ARGUMENTS)
        routine = builder.inttoptr(args[0], kind.as_pointer())
        status, _ = context.call_conv.call_function(
            builder, routine, numba.none, _ARGUMENTS, args[1:]
        )
        with builder.if_then(status.is_error, likely=False):
            context.call_conv.return_status_propagate(builder, status)

    return numba.void(numba.int64, *_ARGUMENTS), generate


call: Any = (lambda at, *args: _interpreted[at](*args)) if _NO_JIT else intrinsic(_call)
