"""Contingency tables of categorical columns, by whichever of three methods is cheapest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._runtime import jit, popcount
from ._table import Table

# Past about this many cells, a pass over the rows beats one over bit sets for each cell.
_MAX_BIT_CELLS = 768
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


class Tally(NamedTuple):
    """The non-zero cells of one table, stratum after stratum, and scratch space to find them.

    ``cells[c]`` is (stratum, code of x, code of y), and ``counts[c]`` its weight.
    """

    cells: np.ndarray
    counts: np.ndarray
    masks: np.ndarray
    keys: np.ndarray
    dense: np.ndarray


def make_counter(table: Table) -> Counter:
    weighted = bool((table.weights != 1).any())
    n_sets = np.where((table.n_levels <= _MAX_BIT_LEVELS) & (not weighted), table.n_levels, 0)
    first_bits = np.where(n_sets > 0, n_sets.cumsum() - n_sets, -1)
    # Whole vectors of eight words, so that the compiled loops have no remainder.
    bits = np.zeros((n_sets.sum() + 1, -(-table.n_rows // 512) * 64), dtype=np.uint8)
    n_bytes = -(-table.n_rows // 8)
    for code in range(n_sets.max(initial=0)):
        for columns in np.array_split(np.flatnonzero(n_sets > code), 1 + table.codes.size // 10**7):
            rows = table.codes[columns] == code
            bits[first_bits[columns] + code, :n_bytes] = np.packbits(rows, axis=1)
    bits[-1, :n_bytes] = np.packbits(np.ones(table.n_rows, dtype=bool))
    return Counter(
        np.require(table.codes, requirements="CW"),
        np.require(table.n_levels, requirements="CW"),
        np.require(table.weights, requirements="CW") if weighted else np.empty(0),
        table.codes.min(axis=1) >= 0,
        first_bits,
        bits.view(np.uint64),
    )


def make_tally(counter: Counter) -> Tally:
    """Return scratch space for one thread, in proportion to the rows."""
    n_rows = counter.codes.shape[1]
    return Tally(
        np.empty((n_rows, 3), dtype=np.int32),
        np.empty(n_rows),
        np.empty((_MAX_BIT_CELLS + 1, counter.bits.shape[1]), dtype=np.uint64),
        np.empty((2, n_rows), dtype=np.int32),
        np.zeros(min(8 * n_rows + 1024, 2**24)),
    )


@jit
def count_cells(counter: Counter, x: int, y: int, given: np.ndarray, tally: Tally) -> int:
    """Fill ``tally`` with the table of x by y in each stratum, and return its number of cells.

    Rows that lack one of the columns are left out. With y = -1, x alone is counted.
    """
    size = float(counter.n_levels[x])
    has_bits = counter.first_bits[x] >= 0
    for i in range(-1 if y >= 0 else 0, len(given)):
        column = y if i < 0 else given[i]
        size *= max(counter.n_levels[column], 2)
        has_bits &= counter.first_bits[column] >= 0
    if has_bits and size <= _MAX_BIT_CELLS and counter.n_levels[x] > 1:
        return _count_by_bits(counter, x, y, given, tally)
    if size < len(tally.dense):
        return _count_by_scan(counter, x, y, given, tally)
    return _count_by_sort(counter, x, y, given, tally)


@jit
def _count_by_bits(counter: Counter, x: int, y: int, given: np.ndarray, tally: Tally) -> int:
    bits, masks, cells = counter.bits, tally.masks, tally.cells
    n_words = bits.shape[1]
    # The strata are the rows begin..end of masks. Each column splits them; empty parts go.
    begin, end = 0, 1
    for w in range(n_words):
        masks[0, w] = bits[len(bits) - 1, w]
    for column in given:
        stop = end
        for stratum in range(begin, stop):
            for code in range(counter.n_levels[column]):
                mask, level, part = (
                    masks[stratum],
                    bits[counter.first_bits[column] + code],
                    masks[end],
                )
                size = 0
                for w in range(n_words):
                    part[w] = mask[w] & level[w]
                    size += popcount(part[w])
                end += size > 0
        begin = stop
    n_cells = 0
    for stratum in range(begin, end):
        mask = masks[stratum]
        for i in range(counter.n_levels[x]):
            of_x = bits[counter.first_bits[x] + i]
            left = 0
            for w in range(n_words):
                left += popcount(mask[w] & of_x[w])
            j = counter.n_levels[y] if y >= 0 else 1
            while left > 0 and j > 0:
                j -= 1
                count = left  # The commonest level has the rest, unless cells are missing.
                if y >= 0 and (j > 0 or not counter.complete[y]):
                    of_y = bits[counter.first_bits[y] + j]
                    count = 0
                    for w in range(n_words):
                        count += popcount(mask[w] & of_x[w] & of_y[w])
                if count > 0:
                    cells[n_cells, 0], cells[n_cells, 1], cells[n_cells, 2] = stratum, i, j
                    tally.counts[n_cells] = count
                    n_cells += 1
                    left -= count
    return n_cells


@jit
def _count_by_scan(counter: Counter, x: int, y: int, given: np.ndarray, tally: Tally) -> int:
    keys, gaps, dense, cells = tally.keys[0], tally.keys[1], tally.dense, tally.cells
    n_rows, size = len(keys), 1
    for r in range(n_rows):
        keys[r] = gaps[r] = 0
    for i in range(len(given) + 1 + (y >= 0)):
        column = given[i] if i < len(given) else x if i == len(given) else y
        codes, n_levels = counter.codes[column], np.int32(counter.n_levels[column])
        size *= int(n_levels)
        for r in range(n_rows):
            keys[r] = keys[r] * n_levels + codes[r]
            gaps[r] |= codes[r]
    for r in range(n_rows):
        if gaps[r] >= 0:
            dense[np.uint32(keys[r])] += counter.weights[r] if len(counter.weights) else 1.0
    n_x, n_y = counter.n_levels[x], counter.n_levels[y] if y >= 0 else 1
    n_cells = 0
    for key in range(size):
        if dense[key] > 0:
            rest = np.uint32(key) // np.uint32(n_y)
            cells[n_cells, 0] = stratum = np.uint32(rest) // np.uint32(n_x)
            cells[n_cells, 1] = int(rest) - int(stratum) * n_x
            cells[n_cells, 2] = key - int(rest) * n_y
            tally.counts[n_cells] = dense[key]
            dense[key] = 0.0
            n_cells += 1
    return n_cells


@jit
def _count_by_sort(counter: Counter, x: int, y: int, given: np.ndarray, tally: Tally) -> int:
    codes, cells = counter.codes, tally.cells
    rows, spare, n_rows = tally.keys[0], tally.keys[1], codes.shape[1]
    for r in range(n_rows):
        rows[r] = r
    for i in range(-2 if y >= 0 else -1, len(given)):  # A radix sort that drops gaps.
        column = given[i] if i >= 0 else x if i == -1 else y
        values = codes[column]
        place = np.zeros(counter.n_levels[column] + 1, dtype=np.int64)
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
        i, j = codes[x, row], codes[y, row] if y >= 0 else 0
        if fresh or i != cells[n_cells - 1, 1] or j != cells[n_cells - 1, 2]:
            cells[n_cells, 0], cells[n_cells, 1], cells[n_cells, 2] = stratum, i, j
            tally.counts[n_cells] = 0.0
            n_cells += 1
        tally.counts[n_cells - 1] += counter.weights[row] if len(counter.weights) else 1.0
    return n_cells
