"""What a second Dask worker process gains."""

from __future__ import annotations

import dask
import joblib
import numpy as np
from distributed import Client, LocalCluster
from scipy import stats

from causal_estimators import CombiningStageEstimator, HLCEstimator
from causal_estimators.ci_tests import KernelTest
from causal_estimators.datasets import make_causal_data, make_latent_tree_data
from causal_estimators.inspection import compare_states, edge_confidence, parameter_intervals

from ._common import timed


def spearman(x, y, z):
    """A test as a user might write one: the correlation of the ranks' residuals."""
    ranks = stats.rankdata(np.column_stack([x, y, z]), axis=0)
    design = np.column_stack([np.ones(len(x)), ranks[:, 2:]])
    residuals = ranks[:, :2] - design @ np.linalg.lstsq(design, ranks[:, :2])[0]
    return stats.pearsonr(*residuals.T).pvalue


def _sort_sines(seed):
    for _ in range(100):
        np.sort(np.sin(np.random.default_rng(seed).random(400_000)))


def arithmetic(n_jobs):
    joblib.Parallel(n_jobs)(map(joblib.delayed(_sort_sines), range(2)))


def cluster_jobs():
    """Return work that could gain from a cluster, each as a function of ``n_jobs``."""
    numbers = make_causal_data(3000, 20, kind="gaussian", mean_degree=3, random_state=0)[0]
    labels = make_causal_data(5000, 40, random_state=0)[0]
    leaves = make_latent_tree_data(5000, 8, random_state=0)[0]
    items = make_latent_tree_data(2000, 1, n_leaves=8, n_states=3, random_state=0)[0]
    classes = HLCEstimator(structure="latent_class", random_state=0)

    def graph(test, table):
        return lambda n_jobs: CombiningStageEstimator(ci_test=test, n_jobs=n_jobs).fit(table)

    def seeded(function, *args, **options):
        return lambda n_jobs: function(*args, **options, n_jobs=n_jobs, random_state=0)

    return {
        "(plain arithmetic, the machine's limit)": arithmetic,
        "KernelTest": graph(KernelTest(), numbers),
        "a user's test": graph(spearman, numbers),
        "edge_confidence": seeded(
            edge_confidence, CombiningStageEstimator(refine=False), labels, None, 300
        ),
        "restarts": seeded(lambda **options: HLCEstimator(n_init=4, **options).fit(leaves)),
        "compare_states": seeded(compare_states, classes, items, range(1, 4), n_resamples=60),
        "parameter_intervals": seeded(
            parameter_intervals, classes.fit(items), items, n_resamples=1000
        ),
    }


def cluster_gains(n_repeats=3):
    """Yield each job's median seconds in the calling process, and on two workers."""
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster):

        def seconds(job, n_jobs):
            with joblib.parallel_config("dask" if n_jobs > 1 else "loky"):
                return timed(job, n_jobs)[1]

        for name, job in cluster_jobs().items():
            runs = [(seconds(job, 1), seconds(job, 2)) for _ in range(1 + n_repeats)][1:]
            yield name, *np.median(runs, axis=0)
