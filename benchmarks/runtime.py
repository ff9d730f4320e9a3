"""What a second Dask worker gains, and how soon Ctrl-C is heard."""

from __future__ import annotations

import os
import signal
import threading
import time

import joblib
import numpy as np
from distributed import Client, LocalCluster
from scipy import stats
from sklearn.base import clone

from causal_estimators import CombiningStageEstimator, HLCEstimator
from causal_estimators.ci_tests import KernelTest
from causal_estimators.datasets import make_causal_data, make_latent_tree_data
from causal_estimators.inspection import edge_confidence

from ._common import parser, print_table


def spearman(x, y, z):
    """A test as a user might write one: the correlation of the ranks' residuals."""
    ranks = stats.rankdata(np.column_stack([x, y, z]), axis=0)
    design = np.column_stack([np.ones(len(x)), ranks[:, 2:]])
    residuals = ranks[:, :2] - design @ np.linalg.lstsq(design, ranks[:, :2])[0]
    return stats.pearsonr(*residuals.T).pvalue


def cluster_jobs():
    """Return work that could gain from a cluster, each as a function of ``n_jobs``."""
    numbers = make_causal_data(5000, 20, kind="gaussian", mean_degree=3, random_state=0)[0]
    labels = make_causal_data(5000, 40, random_state=0)[0]
    leaves = make_latent_tree_data(5000, 6, random_state=0)[0]

    def graph(test):
        return lambda n_jobs: CombiningStageEstimator(ci_test=test, n_jobs=n_jobs).fit(numbers)

    return {
        "KernelTest": graph(KernelTest()),
        "a user's test": graph(spearman),
        "edge_confidence": lambda n_jobs: edge_confidence(
            CombiningStageEstimator(), labels, n_resamples=500, n_jobs=n_jobs, random_state=0
        ),
        "restarts": lambda n_jobs: HLCEstimator(n_init=4, n_jobs=n_jobs, random_state=0).fit(
            leaves
        ),
    }


def print_cluster(n_repeats):
    """Compare two workers with one, whose work stays in the calling process and costs nothing more.

    Processor time shows what the wall clock would, if the machine had cores to spare.
    """
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    rows = []
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:

        def clocks():
            workers = client.run(time.process_time)
            own = [time.perf_counter(), time.process_time()]
            return np.array(own + [workers[address] for address in sorted(workers)])

        def spent(job, n_jobs):
            before = clocks()
            with joblib.parallel_config("dask" if n_jobs > 1 else "loky"):
                job(n_jobs)
            return clocks() - before

        for name, job in cluster_jobs().items():
            runs = [(spent(job, 1), spent(job, 2)) for _ in range(1 + n_repeats)][1:]
            one, two = np.median(runs, axis=0)
            rows.append([name, one[0], two[0], one[0] / two[0], one[1], two[1], two[2:].max()])
    header = ["", "one", "two", "times faster", "CPU: one", "two, client", "two, busier worker"]
    print_table("Dask worker processes: seconds", header, rows)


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
        "Combining Stage, GSquare": (CombiningStageEstimator(max_tests=20 * n_rows), leaves),
        "Combining Stage, KernelTest": (CombiningStageEstimator(ci_test=KernelTest()), numbers),
        "refinement": (CombiningStageEstimator(max_cond_vars=0, refine=True), leaves),
        "refinement, mixed": (CombiningStageEstimator(max_cond_vars=0, refine=True), numbers),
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
        print_cluster(n_repeats=3)
        print_interrupts(100_000, 40, [0.3, 1.1, 3.7])


if __name__ == "__main__":
    main()
