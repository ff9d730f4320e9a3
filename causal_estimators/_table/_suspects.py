"""Signs that a column is not what its owner thinks: a misread file, a typo, an identifier."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ._messages import listed, warn
from ._reading import MAX_LEVELS
from ._table import MISSING

MAX_WHOLE_LEVELS = 50

_PLAIN_INTEGER = re.compile(r"-?\d+")
_NUMBER = re.compile(
    r"[-+\u2212('=\"]*\s*[$€£¥]?\s*[-\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?\s*[-%$€£¥)\"]*"
)
_DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([T ]\d.*)?")
_NINES = re.compile(r"-9+|99+")
_GAP_MARKS = {"", "?", "-", "--", ".", "\u2013", "\u2014", "n/a", "n.a", "nan", "null", "<na>"}
_SPREADSHEET_ERROR = re.compile(r"#[a-z/0]+[!?]|#n/a")


def check_separator(name: str, labels: np.ndarray) -> None:
    """Refuse a table's only column if it looks like whole lines of a file."""
    texts = [label for label in labels[:100].tolist() if isinstance(label, str)]
    for separator in ";\t|,":
        fewest = min((text.count(separator) for text in texts), default=0)
        in_name = name.count(separator)
        if (in_name and fewest) or fewest > 1 or (in_name > 1 and separator != ","):
            raise ValueError(
                f"X has the single column '{name}', full of {separator!r}. Was the file read "
                f"with the wrong separator? Try pandas.read_csv(..., sep={separator!r})."
            )


def is_identifier(labels: np.ndarray, n_present: float, categorical: bool) -> bool:
    """Say whether the values name rows rather than describe them."""
    n = len(labels)
    if categorical:
        return n > 20 and (n > n_present / 2 or (n > MAX_LEVELS and labels.dtype == object))
    if labels.dtype.kind not in "iu" or n <= 20 or n < 0.98 * n_present:
        return False
    # Measurements in so narrow a range would repeat far more often than these do.
    expected_repeats = n_present**2 / (2 * (float(labels.max()) - float(labels.min()) + 1))
    return expected_repeats > 10 + 5 * (n_present - n)


def warn_about_text(name: str, labels: np.ndarray) -> None:
    """Warn about labels that are probably numbers, dates, gaps or misspellings."""
    spellings = defaultdict(list)
    for label in labels.tolist():
        spellings[_as_it_reads(label)].append(label)

    def report(found: list, cause: str) -> None:
        if found:
            warn(f"Column '{name}' has {cause}: {listed(found, 4)}.")

    dates = [text for text in spellings if _DATE.fullmatch(text)]
    numbers = [text for text in spellings if _NUMBER.fullmatch(text)]
    if 2 * len(dates) > len(spellings):
        report(dates, "dates read as text, which are taken for unordered labels")
    elif 2 * len(numbers) >= len(spellings) and not _are_codes(numbers):
        strays = [spellings[text][0] for text in spellings if not _NUMBER.fullmatch(text)]
        report(
            strays[:2] + [spellings[text][0] for text in numbers],
            "numbers read as text, which are taken for unordered labels (look for stray "
            "text, and check the decimal and thousands marks)",
        )
    report(
        [label for group in spellings.values() if len(group) > 1 for label in group],
        "labels that differ only in case, spaces, a final stop, encoding or type, which are kept "
        "apart",
    )
    report(
        [
            group[0]
            for text, group in spellings.items()
            if text in _GAP_MARKS or _SPREADSHEET_ERROR.fullmatch(text)
        ],
        "labels that look like missing values but count as categories (replace them by NaN)",
    )
    if len(name) > 1 and len(labels) > 2 and name in labels.tolist():
        report([name], "its own name as a label, as if a header row were among the data")


def far_values(distinct: np.ndarray) -> list[float]:
    """Return the ends of a continuous column that lie so far out that they are likely codes."""
    if len(distinct) < 10:
        return []
    low, high = distinct.min(), distinct.max()
    inner = distinct[(distinct > low) & (distinct < high)].astype(float)
    width = inner.max() - inner.min()
    return [
        end.item()
        for end, gap in ((low, inner.min() - low), (high, high - inner.max()))
        if gap > width * (3 if _NINES.fullmatch(f"{end:.15g}") else 1000)
    ]


def warn_about_weights(weights: np.ndarray) -> None:
    """Warn about weights that are shares or survey weights, and so misstate the evidence."""
    used = weights[weights > 0]
    if used.mean() < 0.1 or (used.mean() > 10 and (used != np.round(used)).any()):
        warn(
            f"sample_weight sums to {used.sum():,.6g} over {len(used):,} rows, and is read as "
            "that many observations. Unless the weights are counts, scale them to a mean of 1."
        )


def warn_about_alignment(X: Any, other: Any, name: str) -> None:
    """Warn if a Series has a frame's rows in another order, since rows are paired by position."""
    if isinstance(X, pd.DataFrame) and isinstance(other, pd.Series | pd.DataFrame):
        rows, others = X.index, other.index
        if not rows.equals(others) and rows.is_unique and rows.isin(others).all():
            warn(
                f"{name} has the index of X in another order, but rows are paired by position. "
                f"To pair them by index, pass {name}.loc[X.index]."
            )


def warn_about_header(
    names: Sequence[str], labels: Sequence[np.ndarray | None], codes: np.ndarray
) -> None:
    """Warn if the first row is unlike every other, as the header is under a title line."""
    found = {}
    for name, each, column in zip(names, labels, codes, strict=True):
        if each is not None and (not len(each) or column[0] == MISSING):
            continue
        # A header makes text of any column.
        if each is None or each.dtype != object or np.count_nonzero(column == column[0]) > 1:
            return
        if len(column) > 10 * len(each):
            found[name] = each[column[0]]
    if found:
        warn(
            f"The first row looks like a header: it alone has {listed(found.values(), 4)} in "
            f"{listed(found, 4)}. Does the file begin with other lines? read_csv can skip them."
        )


def _as_it_reads(label: object) -> str:
    words = unicodedata.normalize("NFKC", str(label)).casefold().split()
    text = "".join(filter(str.isprintable, " ".join(words)))
    return text.removesuffix(".") if text[-2:-1].isalpha() else text


def _are_codes(numbers: list[str]) -> bool:
    """Say whether these would be the same categories if they had been read as numbers."""
    return (
        len(numbers) <= MAX_WHOLE_LEVELS
        and all(_PLAIN_INTEGER.fullmatch(text) for text in numbers)
        and len({text.lstrip("0") for text in numbers}) == len(numbers)
    )
