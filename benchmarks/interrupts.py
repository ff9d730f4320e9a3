"""How soon Ctrl-C is heard."""

from __future__ import annotations

import os
import signal
import threading
import time

from sklearn.base import clone

from causal_estimators import CombiningStageEstimator, HLCEstimator
from causal_estimators.ci_tests import KernelTest
from causal_estimators.datasets import make_causal_data, make_latent_tree_data

from ._common import parser, print_table


def wait_for_ctrl_c(model, table, delay):
    """Return the seconds from an interrupt to the end of a fit; None if the fit ended first."""
    timer = threading.Timer(delay, os.kill, [os.getpid(), signal.SIGINT])
    due = time.perf_counter() + delay
    try:
        timer.start()
        model.fit(table)
        timer.cancel()
    except KeyboardInterrupt:
        return time.perf_counter() - due
    return None


def print_interrupts(n_rows, n_columns, delays):
    leaves = make_latent_tree_data(n_rows, n_columns // 4, random_state=0)[0]
    numbers = make_causal_data(n_rows, n_columns, kind="mixed", mean_degree=6, random_state=0)[0]
    cases = {
        "Combining Stage": (CombiningStageEstimator(refine=False, max_tests=20 * n_rows), leaves),
        "Combining Stage, KernelTest": (CombiningStageEstimator(ci_test=KernelTest()), numbers),
        "refinement": (CombiningStageEstimator(max_cond_vars=0), leaves),
        "refinement, mixed": (CombiningStageEstimator(max_cond_vars=0), numbers),
        "HLC": (HLCEstimator(effort=10), leaves),
    }
    rows, handler = [], signal.signal(signal.SIGINT, signal.default_int_handler)
    for name, (model, table) in cases.items():
        clone(model).fit(table.iloc[:100, :6])  # Compiles the kernels.
        rows.append([name])
        for n_jobs in (1, 2):
            waits = [wait_for_ctrl_c(model.set_params(n_jobs=n_jobs), table, d) for d in delays]
            rows[-1].append(max(filter(None, waits), default=None))
    signal.signal(signal.SIGINT, handler)
    title = f"Longest wait for Ctrl-C, on {n_rows:,} rows by {n_columns} columns: seconds"
    print_table(title, ["", "n_jobs=1", "n_jobs=2"], rows)


def main():
    if parser(__doc__).parse_args().smoke:
        print_interrupts(2000, 40, [0.05])
    else:
        print_interrupts(100_000, 40, [0.3, 1.1, 3.7])


if __name__ == "__main__":
    main()
