"""The tables of Isozaki's paper, with this package's figures beside the printed ones.

Tables 1 to 3 are of ``refine=False``, the paper's algorithm. The samples are new ones from the same
five networks. The paper's seconds are from another machine.
"""

from __future__ import annotations

import itertools
import warnings
from contextlib import nullcontext
from statistics import mean, median
from unittest import mock

import numpy as np
import pandas as pd

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests import GSquare
from causal_estimators.metrics import structural_errors

from ._common import as_graph, available, parser, print_table, timed
from ._data import network_file
from .peers import bnlearn, installed
from .samplers import yardstick

SIZES = (1000, 2000, 5000, 10_000)
# Table 1, CS's SHD over MMHC's at each size; Table 2, tests of CS and MMHC; Table 3, seconds.
PAPER = {
    "alarm": ((1.2, 1.2, 0.7, 0.5), 3800, 2900, 2.0),
    "carpo": ((0.9, 0.9, 0.8, 0.8), 5500, 19_500, 3.3),
    "hailfinder": ((1.2, 0.9, 0.9, 1.0), 6200, 61_100, 5.3),
    "insurance": ((1.0, 1.1, 0.9, 1.0), 4900, 5900, 2.4),
    "water": ((1.0, 1.0, 1.2, 0.9), 1300, 1300, 0.7),
}
VARIANTS = {
    "default": {},
    "min_support=None": {"min_support": None},
    "refine=False": {"refine": False},
    "blocker_condition=False": {"refine": False, "blocker_condition": False},
    "screening alone": {"refine": False},
    "k=None": {"refine": False, "k": None},
    "as labels": {"refine": False, "categorical_features": "all"},
    "as labels, refined": {"min_support": None, "categorical_features": "all"},
    "GSquare": {"ci_test": GSquare()},
}
ERRORS = ("EE", "ME", "ED", "MD", "RD")


def without_blockers():
    """Let every set pass the blocker condition, but keep the pruning that this package adds."""
    target = "causal_estimators.combining_stage._skeleton._adjacency.minimal_blockers"
    return mock.patch(target, return_value=np.empty((0, 1), dtype=np.uint64))


def measure(networks, sizes, n_seeds, with_mmhc):
    """Return the mean over seeds of every figure, by method, network and rows."""
    records = []
    for network, n_rows, seed in itertools.product(networks, sizes, range(n_seeds)):
        table, truth = yardstick.sample(network, n_rows, seed)
        key, true_graph = {"network": network, "rows": n_rows}, as_graph(table.columns, truth)
        for name, settings in VARIANTS.items():
            with without_blockers() if name == "screening alone" else nullcontext():
                model, seconds = timed(CombiningStageEstimator(**settings).fit, table)
            errors = structural_errors(true_graph, model.graph_).values()
            shd = yardstick.shd(model.adjacency_matrix_, truth)
            figures = {"SHD": shd, "tests": model.n_ci_tests_, "seconds": seconds}
            records.append(
                {"method": name, **key, **figures, **dict(zip(ERRORS, errors, strict=True))}
            )
        if with_mmhc:
            shd = yardstick.shd(bnlearn.run(table, "mmhc").graph, truth)
            records.append({"method": "MMHC", **key, "SHD": shd})
    groups = pd.DataFrame(records).groupby(["method", "network", "rows"])
    return groups.mean().assign(seconds=groups["seconds"].agg(median))


def print_paper_tables(results, networks, sizes):
    unrefined, rows = results.loc["refine=False"], []
    for network in networks:
        cells = []
        for n_rows, printed in zip(sizes, PAPER[network][0], strict=False):
            shd = unrefined.loc[(network, n_rows), "SHD"]
            theirs = results["SHD"].get(("MMHC", network, n_rows))
            cells.append(f"{shd:.1f}, {f'{shd / theirs:.1f}' if theirs else '-'} ({printed})")
        rows.append([network, *cells])
    title = "Table 1: mean SHD, and its ratio to MMHC's (the paper's ratio)"
    print_table(title, ["", *(f"{n:,} rows" for n in sizes)], rows)

    rows = []
    for network in networks:
        ours, (_, tests, of_mmhc, seconds) = unrefined.loc[network, sizes[-1]], PAPER[network]
        rows.append([network, round(ours["tests"]), tests, of_mmhc, ours["seconds"], seconds])
    rows.append(["sum", *map(sum, list(zip(*rows, strict=True))[1:])])
    header = ["", "tests", "paper's CS", "paper's MMHC", "seconds", "paper's CS"]
    print_table(f"Tables 2 and 3: tests and seconds at {sizes[-1]:,} rows", header, rows)


def print_variants(results, networks, sizes):
    by_network, by_kind = [], []
    for name in VARIANTS:
        own = results.loc[name]
        sums = own["SHD"].groupby("network").sum()
        tests = own["tests"].xs(sizes[-1], level="rows").sum()
        by_network.append([name, *sums[networks], sums.sum(), round(tests)])
        by_kind.append([name, *own[list(ERRORS)].sum()])
    header = ["", *networks, "sum", f"tests at {sizes[-1]:,}"]
    print_table("Mean SHD, summed over sizes", header, by_network)
    title = "The same by kind: extra and missing edges; extra, missing and reversed directions"
    print_table(title, ["", *ERRORS], by_kind)


def print_gaps(networks, n_rows, n_seeds):
    rows = []
    for network in networks:
        errors = []
        for seed in range(n_seeds):
            table, truth = yardstick.sample(network, n_rows, seed)
            holed = table.mask(np.random.default_rng(seed).random(table.shape) < 0.1)
            fits = (CombiningStageEstimator(refine=False).fit(each) for each in (table, holed))
            errors.append([yardstick.shd(fit.adjacency_matrix_, truth) for fit in fits])
        rows.append([network, *(float(mean(each)) for each in zip(*errors, strict=True))])
    header = ["", "complete", "a tenth of the cells missing"]
    print_table(f"Mean SHD at {n_rows:,} rows, with refine=False", header, rows)


def main():
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=10, help="how many, from 0")
    options.add_argument("--no-peers", action="store_true", help="leave out MMHC, which needs R")
    args = options.parse_args()
    networks, sizes, n_seeds = available(PAPER, network_file), SIZES, args.seeds
    if args.smoke:
        networks, sizes, n_seeds = ["insurance"], SIZES[:1], 1
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Constant or empty|Some columns are (copies|derived)")
        with_mmhc = not (args.smoke or args.no_peers) and installed("bnlearn")
        results = measure(networks, sizes, n_seeds, with_mmhc)
        print_paper_tables(results, networks, sizes)
        print_variants(results, networks, sizes)
        print_gaps(networks, sizes[-1], n_seeds)


if __name__ == "__main__":
    main()
