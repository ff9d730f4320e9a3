"""How both estimators' time and memory grow with rows and columns, and over many fits."""

from __future__ import annotations

import gc
from pathlib import Path

import matplotlib.pyplot as plt

from causal_estimators import CombiningStageEstimator, HLCEstimator
from causal_estimators.datasets import make_causal_data, make_latent_tree_data

from ._common import parser, peak_memory, print_table, resident_megabytes, timed


def fit_graph(n_rows, n_columns):
    table = make_causal_data(n_rows, n_columns, random_state=0)[0]
    return lambda: CombiningStageEstimator(refine=False).fit(table)


def fit_tree(n_rows, n_columns):
    table = make_latent_tree_data(n_rows, n_columns // 4, random_state=0)[0]
    return lambda: HLCEstimator(random_state=0).fit(table)


# The smallest rows and columns of each estimator; one of the two grows at a time.
CASES = {"Combining Stage": (fit_graph, 20_000, 100), "HLC": (fit_tree, 5000, 16)}
FACTORS = (1, 2, 5, 10)


def measure(fit):
    (_, seconds), megabytes = peak_memory(timed, fit)
    if seconds < 2:
        seconds = min(seconds, timed(fit)[1], timed(fit)[1])
    return seconds, max(megabytes, 0.1)


def grow(cases, factors):
    """Return the seconds and megabytes at each factor, by estimator and by what grows."""
    curves = {}
    for name, (prepare, n_rows, n_columns) in cases.items():
        prepare(n_rows, n_columns)()
        curves[name, "rows"] = [measure(prepare(f * n_rows, n_columns)) for f in factors]
        curves[name, "columns"] = [measure(prepare(n_rows, f * n_columns)) for f in factors]
    return curves


def plot(curves, factors, path):
    figure, axes = plt.subplots(1, 2, figsize=(8, 3.4), layout="constrained", sharey=True)
    for ax, axis, power, bound in zip(
        axes, ("rows", "columns"), (1, 2), ("the rows", "the pairs"), strict=True
    ):
        ax.plot(factors, [f**power for f in factors], ":", color="0.4", label=f"as {bound}")
        for name, colour in zip(CASES, ("#0072B2", "#D55E00"), strict=True):
            seconds, megabytes = zip(*curves[name, axis], strict=True)
            for values, style, what in ((seconds, "o-", "time"), (megabytes, "s--", "memory")):
                ratios = [value / values[0] for value in values]
                ax.plot(factors, ratios, style, color=colour, label=f"{name}, {what}")
        ax.set(xscale="log", yscale="log", xlabel=f"times the {axis}")
        ax.set_xticks(factors, map(str, factors))
        ax.minorticks_off()
        ax.legend(fontsize=8, frameon=False, loc="upper left")
    axes[0].set_ylabel("times the cost")
    figure.savefig(path, dpi=110)
    plt.close(figure)


def print_loop(n_fits):
    rows = []
    for name, (prepare, *_) in CASES.items():
        fit, resident = prepare(500, 8), []
        for n in (5, n_fits):
            for _ in range(n):
                fit()
            gc.collect()
            resident.append(resident_megabytes())
        rows.append([name, *(f"{megabytes:.1f}" for megabytes in resident)])
    print_table("Resident MB", ["", "after 5 fits", f"after {n_fits} more"], rows)


def main():
    options = parser(__doc__)
    options.add_argument("--picture", type=Path, default=Path("growth.png"))
    args = options.parse_args()
    cases, factors = CASES, FACTORS
    if args.smoke:
        cases, factors = {name: (case[0], 200, 4) for name, case in CASES.items()}, (1, 2)
    curves, rows = grow(cases, factors), []
    for (name, axis), (first, *_, last) in curves.items():
        start = "{1:,} by {2:,}".format(*cases[name])
        rows.append([name, axis, start, *first, last[0] / first[0], last[1] / first[1]])
    header = ["", "more", "from", "seconds", "MB", "times the seconds", "times the MB"]
    print_table(f"At {factors[-1]} times the size", header, rows)
    plot(curves, factors, args.picture)
    print_loop(2 if args.smoke else 200)


if __name__ == "__main__":
    main()
