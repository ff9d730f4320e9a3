"""What every benchmark needs: its options, clocks and tables."""

from __future__ import annotations

import argparse
import ctypes
import statistics
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from causal_estimators.datasets import fetch_coil2000
from causal_estimators.graph import PDAG

from ._data import Unavailable, data_home


def parser(description: str | None) -> argparse.ArgumentParser:
    """Return a parser that has ``--smoke`` already."""
    options = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    options.add_argument("--smoke", action="store_true", help="a tiny run, without peers")
    return options


@contextmanager
def skipping() -> Iterator[None]:
    """Leave the block, and say what was skipped, if it needs something unavailable."""
    try:
        yield
    except Unavailable as missing:
        print(f"Skipped {missing}.", flush=True)


def available(names: Iterable[str], need: Callable[[str], Any]) -> list[str]:
    """Return the names for which ``need`` finds what it looks for, and name the others."""
    found = []
    for name in names:
        with skipping():
            need(name)
            found.append(name)
    return found


def coil(subset: str = "train", **options: Any) -> Any:
    """Return what ``fetch_coil2000`` does."""
    try:
        return fetch_coil2000(subset, data_home=data_home(), **options)
    except OSError as error:
        raise Unavailable(f"CoIL: it could not be downloaded ({error})") from error


def as_graph(names: Sequence[str], matrix: np.ndarray) -> PDAG:
    """Return the graph of a boolean matrix, in which ``[i, j]`` alone is i -> j."""
    names = np.array(names)
    arrows, lines = np.argwhere(matrix & ~matrix.T), np.argwhere(np.triu(matrix & matrix.T))
    return PDAG(names.tolist(), names[arrows].tolist(), names[lines].tolist())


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
    if len(lines) == 1:  # Every row was skipped.
        return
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
