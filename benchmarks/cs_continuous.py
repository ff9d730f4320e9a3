"""Continuous and mixed tables beside causal-learn and pgmpy, on one core.

linear  Linear Gaussian networks: FisherZ against causal-learn's PC.
kernel  KernelTest against causal-learn's KCI, on the same tables: time, level and power.
mixed   Half of the columns categorical: ConditionalGaussian against pgmpy's PC.
"""

from __future__ import annotations

from functools import partial
from statistics import mean, median

import numpy as np
from threadpoolctl import threadpool_limits

from causal_estimators.ci_tests import KernelTest
from causal_estimators.datasets import make_causal_data

from ._common import parser, print_table, spread, timed
from .ci_level_power import curved, linear
from .peers import causal_learn, installed, ours, pgmpy
from .samplers import yardstick


def compare_searches(title, kind, shapes, n_seeds, peer):
    rows, unrefined = [], partial(ours.run, refine=False)  # The peers do not refine either.
    for n_rows, n_columns in shapes:
        runs, errors = [], []
        for seed in range(n_seeds):
            table, dag = make_causal_data(n_rows, n_columns, kind=kind, random_state=seed)
            truth = yardstick.cpdag(dag.adjacency_matrix())
            runs.append([method(table) for method in (unrefined, peer) if method])
            errors.append([yardstick.shd(run.graph, truth) for run in runs[-1]])
        for i, name in enumerate(["ours", "peer"][: len(runs[0])]):
            shd = [each[i] for each in errors]
            seconds = median(each[i].seconds for each in runs)
            ratios = spread(each[i].seconds / each[0].seconds for each in runs)
            rows.append([name, n_rows, n_columns, spread(shd), float(mean(shd)), seconds, ratios])
    header = ["", "rows", "columns", "SHD", "mean SHD", "seconds", "time over ours"]
    print_table(f"{title}: median (range) over {n_seeds} seeds", header, rows)


def wave(rng, n_rows, order, effect):
    x, y, z = curved(rng, n_rows, order, 0)
    return x, y + 2 * effect * np.sin(2 * (x - x.mean()) / x.std()), z


def funnel(rng, n_rows, order, effect):
    """x moves the spread of y, not its mean."""
    z = rng.normal(size=(n_rows, order))
    x, y = rng.normal(size=(2, n_rows))
    return x + z.sum(axis=1), y * np.exp(effect * x) + z.sum(axis=1), z


def compare_kernels(n_rows, orders, n_repeats, peer):
    """The effects shrink with the rows, so that power stays between the level and certainty."""
    tests, rows, effect = [KernelTest().p_value, *([peer] if peer else [])], [], 3 / n_rows**0.5
    cases = {"none": (curved, 0), "line": (linear, effect), "square": (curved, effect / 2)}
    cases |= {"wave": (wave, effect), "spread": (funnel, effect)}
    for test in tests:
        test(*curved(np.random.default_rng(0), 100, 1, 0))
    for order in orders:
        for name, (simulate, size) in cases.items():
            tables = (
                simulate(np.random.default_rng(s), n_rows, order, size) for s in range(n_repeats)
            )
            p, seconds = np.array([[timed(test, *t) for test in tests] for t in tables]).T
            rates = [f"{100 * rate:.0f}" for rate in (p <= 0.05).mean(axis=1)]
            ours_ms = 1000 * median(seconds[0])
            versus = [rates[1], spread(seconds[1] / seconds[0])] if peer else [None, None]
            rows.append([name, order, rates[0], ours_ms, *versus])
    header = ["effect", "given", "ours, %", "ours, ms", "KCI, %", "KCI's time over ours"]
    print_table(f"Kernel tests: {n_repeats} tables of {n_rows:,} rows, at 0.05", header, rows)


def main():
    options = parser(__doc__)
    parts = ["linear", "kernel", "mixed"]
    options.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options.add_argument("--seeds", type=int, default=5)
    options.add_argument("--columns", nargs="+", type=int, default=[50, 200], help="for linear")
    options.add_argument("--kernel-rows", type=int, default=2000)
    options.add_argument("--given", nargs="+", type=int, default=[0, 2], help="for kernel")
    options.add_argument("--repeats", type=int, default=10, help="for kernel")
    args = options.parse_args()
    with threadpool_limits(1):
        if args.smoke:
            compare_searches("Linear Gaussian", "gaussian", [(500, 10)], 2, None)
            compare_kernels(200, [0, 1], 2, None)
            compare_searches("Mixed", "mixed", [(500, 10)], 2, None)
            return
        with_peer = installed("causallearn")
        if "linear" in args.parts:
            shapes = [(5000, n) for n in args.columns]
            peer = partial(causal_learn.run, test="fisherz") if with_peer else None
            compare_searches("Linear Gaussian", "gaussian", shapes, args.seeds, peer)
        if "kernel" in args.parts:
            peer = causal_learn.kci_p_value if with_peer else None
            compare_kernels(args.kernel_rows, args.given, args.repeats, peer)
        if "mixed" in args.parts:
            peer = partial(pgmpy.run, test="pillai")
            compare_searches("Mixed", "mixed", [(1000, 10)], args.seeds, peer)


if __name__ == "__main__":
    main()
