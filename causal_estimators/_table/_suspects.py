"""Signs that a column is not what its owner thinks: a misread file, a typo, an identifier."""

from __future__ import annotations

import re
from collections import defaultdict

import numpy as np

from ._messages import listed, warn
from ._reading import MAX_LEVELS

MAX_WHOLE_LEVELS = 50

_PLAIN_INTEGER = re.compile(r"-?\d+")
_NUMBER = re.compile(
    r"[-+\u2212('=\"]*\s*[$€£¥]?\s*[-\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?\s*[-%$€£¥)\"]*"
)
_DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4})([T ]\d.*)?")
_GAP_MARKS = {"", "?", "-", "--", ".", "\u2013", "\u2014", "n/a", "n.a.", "nan", "null", "<na>"}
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
        spellings[" ".join(str(label).split()).casefold()].append(label)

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
        "labels that differ only in case, spaces or type, which are kept apart",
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


def _are_codes(numbers: list[str]) -> bool:
    """Say whether these would be the same categories if they had been read as numbers."""
    return (
        len(numbers) <= MAX_WHOLE_LEVELS
        and all(_PLAIN_INTEGER.fullmatch(text) for text in numbers)
        and len({text.lstrip("0") for text in numbers}) == len(numbers)
    )
