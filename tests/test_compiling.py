"""Kernels, their inner functions and their cache."""

import ast
import importlib
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

import causal_estimators
from causal_estimators._runtime import bare_jit, inner, jit
from causal_estimators._runtime._compiling import _stamp


def test_a_kernel_compiles_where_no_cache_can_be_written(monkeypatch):
    def njit(*function, cache=False, njit=numba.njit, **options):
        if cache:
            raise RuntimeError("cannot cache function: no locator available")
        return njit(*function, **options)

    monkeypatch.setattr(numba, "njit", njit)
    assert jit(lambda x: x + 1)(1) == 2


def test_no_kernel_returns_an_array_in_a_tuple_which_would_make_ctrl_c_a_system_error():
    returns = {
        node.name: ast.unparse(node.returns)
        for path in Path(causal_estimators.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if any("jit" in ast.unparse(each) for each in getattr(node, "decorator_list", []))
    }
    assert len(returns) > 20
    plain = {"None", "bool", "int", "float", "np.ndarray"}
    for name, kind in returns.items():
        parts = set(kind.removeprefix("tuple[").removesuffix("]").split(", "))
        assert kind in plain or parts <= plain - {"np.ndarray"}, name


@inner
def double(x):
    return x + x


@inner
def doubled_ends(values):
    return double(values[0]), double(values[-1])


@pytest.mark.parametrize("values", [np.array([2**60 + 1, 3]), np.array([0.25, 1.5])])
def test_inner_functions_answer_in_a_kernel_as_in_python_for_each_type(values):
    assert bare_jit(lambda v: doubled_ends(v))(values) == tuple(2 * values)


def test_a_kernels_cache_goes_stale_when_a_callee_two_files_away_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(causal_estimators, "__path__", [*causal_estimators.__path__, str(tmp_path)])
    (tmp_path / "_c.py").write_text("def c(): return 1")
    (tmp_path / "_b.py").write_text("from ._c import c\ndef b(): return c()")
    (tmp_path / "_a.py").write_text("from ._b import b\ndef a(): return b()")
    importlib.import_module("causal_estimators._a")
    try:
        before = _stamp("causal_estimators._a")
        (tmp_path / "_c.py").write_text("def c(): return 2")
        _stamp.cache_clear()
        assert _stamp("causal_estimators._a") != before
    finally:
        for name in ("_a", "_b", "_c"):
            del sys.modules[f"causal_estimators.{name}"]
            delattr(causal_estimators, name)
