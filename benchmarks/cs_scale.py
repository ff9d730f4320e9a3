"""Combining Stage on a very large table, on two cores, and on tables that hang other searches."""

from __future__ import annotations

import warnings
from statistics import median

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from causal_estimators import CombiningStageEstimator
from causal_estimators.datasets import make_causal_data

from ._common import coil, parser, peak_memory, print_table, skipping, spread, timed
from .samplers import yardstick


def noisy_copies(n_rows, n_copies, noise):
    """Return a column of three levels, and copies of it with a share of cells drawn anew."""
    rng = np.random.default_rng(0)
    source, fresh = rng.integers(3, size=(n_rows, 1)), rng.integers(3, size=(n_rows, n_copies))
    copies = np.where(rng.random(fresh.shape) < noise, fresh, source)
    return pd.DataFrame(np.hstack([source, copies])).add_prefix("x")


def print_cores(tables):
    rows = []
    for name, (table, n_repeats) in tables.items():
        one, two = (CombiningStageEstimator(refine=False, n_jobs=n_jobs).fit for n_jobs in (1, 2))
        two(table)
        model, megabytes = peak_memory(one, table)
        seconds = [(timed(one, table)[1], timed(two, table)[1]) for _ in range(n_repeats)]
        medians = map(median, zip(*seconds, strict=True))
        gains = spread((a / b for a, b in seconds), ".2f")
        rows.append([name, *table.shape, model.n_ci_tests_, megabytes, *medians, gains])
    header = ["", "rows", "columns", "tests", "peak MB", "seconds", "n_jobs=2", "times faster"]
    print_table("One core and two, in turns: median (range)", header, rows)


def print_hard_tables(tables):
    rows = []
    for name, table in tables.items():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model, seconds = timed(CombiningStageEstimator(refine=False).fit, table)
        cut_short = any(each.category is ConvergenceWarning for each in caught)
        rows.append([name, *table.shape, model.n_ci_tests_, "yes" if cut_short else "no", seconds])
    header = ["", "rows", "columns", "tests", "budget reached", "seconds"]
    print_table("Hard tables, with defaults", header, rows)


def main():
    smoke = parser(__doc__).parse_args().smoke
    n_rows, n_columns, n_copies = (1000, 20, 5) if smoke else (100_000, 1000, 100)
    alarm = yardstick.sample("alarm", n_rows // 10, 0)[0]
    sparse = make_causal_data(n_rows, n_columns, random_state=0)[0]
    print_cores({"sparse": (sparse, 2 if smoke else 7), "alarm": (alarm, 2 if smoke else 51)})
    hard = {}
    with skipping():
        hard["CoIL, raw"] = coil(preprocessed=False).frame.iloc[:n_rows, :n_columns]
    hard["one column drives the rest"] = noisy_copies(n_rows // 10, 2 * n_copies, 0.5)
    hard["near-copies"] = noisy_copies(n_rows // 10, n_copies, 0.02).iloc[:, 1:]
    print_hard_tables(hard)


if __name__ == "__main__":
    main()
