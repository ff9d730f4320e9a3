"""What every benchmark needs: its options, the data folder, clocks and tables."""

from __future__ import annotations

import argparse
import ctypes
import functools
import importlib.util
import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent


def parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser that has ``--smoke`` already."""
    options = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument("--smoke", action="store_true", help="a tiny run, without peers")
    return options


def data_home() -> Path:
    """Return the folder that holds ``networks/``, ``coil2000/`` and ``latent/``."""
    default = REPOSITORY.parent / "shared" / "data"
    folder = Path(os.environ.get("CAUSAL_ESTIMATORS_DATA") or default).resolve()
    if not folder.is_dir():
        raise SystemExit(f"No data folder at {folder}. Name it in CAUSAL_ESTIMATORS_DATA.")
    return folder


@functools.cache
def yardstick() -> ModuleType:
    """Import the sampler and graph distance that lie beside the data folder."""
    spec = importlib.util.spec_from_file_location("yardstick", data_home().parent / "yardstick.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """Return the result of one call, and its seconds."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return result, time.perf_counter() - start


def peak_memory(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """Return the result of one call, and the megabytes by which it raised resident memory.

    This reads Linux's own high-water mark, so compiled code counts and no peak is missed.
    """
    ctypes.CDLL(None).malloc_trim(0)  # Freed memory that is still resident would hide the rise.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the mark.
    before = resident_megabytes()
    result = function(*args, **kwargs)
    return result, resident_megabytes("VmHWM") - before


def resident_megabytes(field: str = "VmRSS") -> float:
    """Return this process's resident memory now, or with ``"VmHWM"`` at its peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024


def spread(values: Iterable[float], form: str = ",.0f") -> str:
    """Write the median and the range, as ``5 (3 to 9)``."""
    ordered = sorted(values)
    if len(ordered) == 1:
        return f"{ordered[0]:{form}}"
    return f"{statistics.median(ordered):{form}} ({ordered[0]:{form}} to {ordered[-1]:{form}})"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print aligned columns. Floats get three digits, or all their whole ones; None is a dash."""
    lines = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print(f"\n{title}\n")
    for first, *rest in lines:
        cells = [first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]
        print("  ".join(cells), flush=True)


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "-" if value is None else str(value)
