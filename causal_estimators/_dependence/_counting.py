"""Contingency tables of categorical columns, by whichever of three methods is cheapest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._runtime import bare_jit, inner, popcount
from .._table import Table

# Past about this many cells, a pass over the rows beats one over bit sets for each cell.
_MAX_BIT_CELLS = 3072
_MAX_BIT_LEVELS = 32


class Counter(NamedTuple):
    """A table prepared for counting.

    ``bits[first_bits[j] + code]`` marks the rows with that code, and the last row of ``bits``
    marks them all. ``first_bits[j]`` is -1 where there are no bit sets. ``weights`` is empty if
    every weight is 1.
    """

    codes: np.ndarray
    n_levels: np.ndarray
    weights: np.ndarray
    complete: np.ndarray
    first_bits: np.ndarray
    bits: np.ndarray


class Cells(NamedTuple):
    """The non-zero cells of one table, stratum after stratum, and scratch space to find them.

    ``codes[c]`` is (stratum, code of x, code of y), and ``counts[c]`` its weight. Within a
    stratum, the cells of one code of x are together.
    """

    codes: np.ndarray
    counts: np.ndarray
    masks: np.ndarray
    keys: np.ndarray
    dense: np.ndarray
    places: np.ndarray


def _aligned(n_sets: int, n_words: int) -> np.ndarray:
    """Return room for bit sets that start on cache lines, which doubles their speed."""
    words = np.empty(n_sets * n_words + 8, dtype=np.uint64)
    start = -words.ctypes.data % 64 // 8
    return words[start : start + n_sets * n_words].reshape(n_sets, n_words)


def make_counter(table: Table) -> Counter:
    weighted = bool((table.weights != 1).any())
    n_sets = np.where((table.n_levels <= _MAX_BIT_LEVELS) & (not weighted), table.n_levels, 0)
    first_bits = np.where(n_sets > 0, n_sets.cumsum() - n_sets, -1)
    # Whole vectors of eight words, so that the compiled loops have no remainder.
    bits = _aligned(n_sets.sum() + 1, -(-table.n_rows // 512) * 8).view(np.uint8)
    bits[:] = 0
    n_bytes = -(-table.n_rows // 8)
    for code in range(n_sets.max(initial=0)):
        for columns in np.array_split(np.flatnonzero(n_sets > code), 1 + table.codes.size // 2**19):
            rows = table.codes[columns] == code
            bits[first_bits[columns] + code, :n_bytes] = np.packbits(rows, axis=1)
    bits[-1, :n_bytes] = np.packbits(np.ones(table.n_rows, dtype=bool))
    return Counter(
        np.require(table.codes, requirements=["C", "W"]),
        np.require(table.n_levels, requirements=["C", "W"]),
        np.require(table.weights, requirements=["C", "W"]) if weighted else np.empty(0),
        table.codes.min(axis=1) >= 0,
        first_bits,
        bits.view(np.uint64),
    )


def level_masses(table: Table) -> np.ndarray:
    """Return, for each column, the weight of its gaps and then of each of its codes."""
    masses = np.zeros((table.n_columns, max(table.n_levels.max(), 1) + 1))
    codes, weights = (np.require(a, requirements=["C", "W"]) for a in (table.codes, table.weights))
    _add_masses(codes, weights, np.empty((4, masses.shape[1])), masses)
    return masses


@bare_jit
def _add_masses(
    codes: np.ndarray, weights: np.ndarray, parts: np.ndarray, masses: np.ndarray
) -> None:
    """Count in four parts, so that runs of one code do not wait on each other."""
    for j in range(len(codes)):
        for code in range(masses.shape[1]):
            parts[0, code] = parts[1, code] = parts[2, code] = parts[3, code] = 0.0
        for row in range(len(weights)):
            parts[row & 3, np.uintp(codes[j, row] + 1)] += weights[row]
        for code in range(masses.shape[1]):
            masses[j, code] = parts[0, code] + parts[1, code] + parts[2, code] + parts[3, code]


def make_cells(counter: Counter) -> Cells:
    """Return scratch space for one thread, in proportion to the rows."""
    n_rows = counter.codes.shape[1]
    return Cells(
        np.empty((n_rows + 1, 3), dtype=np.int32),
        np.empty(n_rows + 1),
        _aligned(_MAX_BIT_CELLS + 1, counter.bits.shape[1]),
        np.empty((2, n_rows), dtype=np.int32),
        np.zeros(min(8 * n_rows + 1024, 2**24)),
        np.empty(counter.n_levels.max() + 2, dtype=np.int64),
    )


@inner
def count_cells(counter: Counter, x: int, y: int, given: np.ndarray, found: Cells) -> int:
    """Fill ``found`` with the table of x by y in each stratum, and return its number of cells.

    Rows that lack one of the columns are left out.
    """
    size = float(counter.n_levels[x]) * counter.n_levels[y]
    has_bits = counter.first_bits[x] >= 0 and counter.first_bits[y] >= 0 and size > 1
    for column in given:
        size *= max(counter.n_levels[column], 2)
        has_bits &= counter.first_bits[column] >= 0
    if has_bits and size <= _MAX_BIT_CELLS:
        return _count_by_bits(counter, x, y, given, found)
    if size < len(found.dense):
        return _count_by_scan(counter, x, y, given, found)
    return _count_by_sort(counter, x, y, given, found)


@inner
def _count_by_bits(counter: Counter, x: int, y: int, given: np.ndarray, found: Cells) -> int:
    bits, masks, cells, counts = counter.bits, found.masks, found.codes, found.places
    n_words, everything = bits.shape[1], bits[len(bits) - 1]
    # The strata are the rows begin..end of masks. Each column splits them; empty parts go.
    begin, end = 0, 1
    for column in given:
        stop = end
        for stratum in range(begin, stop):
            mask = masks[stratum] if stratum else everything
            for code in range(counter.n_levels[column]):
                level, part = bits[counter.first_bits[column] + code], masks[end]
                any_row = np.uint64(0)
                for w in range(n_words):
                    part[w] = mask[w] & level[w]
                    any_row |= part[w]
                end += any_row != 0
        begin = stop
    n_cells, n_y, first = 0, counter.n_levels[y], counter.first_bits[y]
    # The commonest level of y has the rest of the rows, unless cells are missing.
    lowest = 1 if counter.complete[y] else 0
    for stratum in range(begin, end):
        mask = masks[stratum] if stratum else everything
        for i in range(counter.n_levels[x]):
            of_x, total = bits[counter.first_bits[x] + i], 0
            if n_y - lowest <= 1:
                of_y, count = bits[first + n_y - 1], 0
                for w in range(n_words):
                    total += popcount(mask[w] & of_x[w])
                    count += popcount(mask[w] & of_x[w] & of_y[w])
                counts[n_y - 1] = count
            else:
                for j in range(lowest, n_y, 3):  # Three levels share the reading of the masks.
                    of_a, of_b = bits[first + j], bits[first + min(j + 1, n_y - 1)]
                    of_c = bits[first + min(j + 2, n_y - 1)]
                    total = a = b = c = 0
                    for w in range(n_words):
                        rows = mask[w] & of_x[w]
                        total += popcount(rows)
                        a += popcount(rows & of_a[w])
                        b += popcount(rows & of_b[w])
                        c += popcount(rows & of_c[w])
                    counts[j], counts[j + 1], counts[j + 2] = a, b, c
            for j in range(n_y - 1, -1, -1):
                count = counts[j] if j >= lowest else total
                total -= count
                cells[n_cells, 0], cells[n_cells, 1], cells[n_cells, 2] = stratum, i, j
                found.counts[n_cells] = count
                n_cells += count > 0
    return n_cells


@inner
def _count_by_scan(counter: Counter, x: int, y: int, given: np.ndarray, found: Cells) -> int:
    keys, gaps, dense, cells = found.keys[0], found.keys[1], found.dense, found.codes
    n_rows, size = len(keys), 1
    for r in range(n_rows):
        keys[r] = gaps[r] = 0
    for i in range(len(given) + 2):
        column = given[i] if i < len(given) else x if i == len(given) else y
        codes, n_levels = counter.codes[column], np.int32(counter.n_levels[column])
        size *= int(n_levels)
        for r in range(n_rows):
            keys[r] = keys[r] * n_levels + codes[r]
            gaps[r] |= codes[r]
    for r in range(n_rows):
        if gaps[r] >= 0:
            dense[np.uint32(keys[r])] += counter.weights[r] if len(counter.weights) else 1.0
    n_x, n_y = counter.n_levels[x], counter.n_levels[y]
    n_cells = 0
    for key in range(size):
        if dense[key] > 0:
            rest = np.uint32(key) // np.uint32(n_y)
            cells[n_cells, 0] = stratum = np.uint32(rest) // np.uint32(n_x)
            cells[n_cells, 1] = int(rest) - int(stratum) * n_x
            cells[n_cells, 2] = key - int(rest) * n_y
            found.counts[n_cells] = dense[key]
            dense[key] = 0.0
            n_cells += 1
    return n_cells


@inner
def _count_by_sort(counter: Counter, x: int, y: int, given: np.ndarray, found: Cells) -> int:
    codes, cells = counter.codes, found.codes
    rows, spare, n_rows = found.keys[0], found.keys[1], codes.shape[1]
    for r in range(n_rows):
        rows[r] = r
    for i in range(-2, len(given)):  # A radix sort that drops gaps.
        column = given[i] if i >= 0 else x if i == -1 else y
        values = codes[column]
        place = found.places[: counter.n_levels[column] + 1]
        for code in range(len(place)):
            place[code] = 0
        for r in range(n_rows):
            place[values[rows[r]] + 1] += 1
        n_kept = n_rows - place[0]
        place[0] = 0
        for code in range(1, len(place)):
            place[code] += place[code - 1]
        for r in range(n_rows):
            code = values[rows[r]]
            if code >= 0:
                spare[place[code]] = rows[r]
                place[code] += 1
        rows, spare, n_rows = spare, rows, n_kept
    n_cells, stratum = 0, 0
    for r in range(n_rows):
        row, fresh = rows[r], r == 0
        for column in given:
            if fresh or codes[column, row] != codes[column, rows[r - 1]]:
                fresh = True
                break
        stratum += fresh
        i, j = codes[x, row], codes[y, row]
        if fresh or i != cells[n_cells - 1, 1] or j != cells[n_cells - 1, 2]:
            cells[n_cells, 0], cells[n_cells, 1], cells[n_cells, 2] = stratum, i, j
            found.counts[n_cells] = 0.0
            n_cells += 1
        found.counts[n_cells - 1] += counter.weights[row] if len(counter.weights) else 1.0
    return n_cells
