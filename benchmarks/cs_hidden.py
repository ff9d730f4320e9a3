"""Causal claims when columns are hidden, beside Tetrad's, and the coverage of effects.

Each figure of the first table is a mean over seeds, summed over three families at two sizes.
"""

from __future__ import annotations

import itertools
import time
from statistics import median

import networkx as nx
import numpy as np
import pandas as pd

from causal_estimators import CombiningStageEstimator

from ._common import parser, print_table, skipping
from ._data import real_table
from .peers import installed, tetrad
from .samplers import simulations

FAMILIES = ("linear", "additive", "mixed")
OURS = {
    "ours, no hidden causes assumed": {"refine": True},
    "ours": {"hidden_confounders": True},
    "ours, refined": {"hidden_confounders": True, "refine": True},
}


def run_ours(name, table, family):
    model, seconds = CombiningStageEstimator(**OURS[name]), []
    for _ in range(3):
        start = time.perf_counter()
        model.fit(table)
        seconds.append(time.perf_counter() - start)
    return model.adjacency_matrix_, median(seconds)


def run_tetrad(name, table, family):
    model, penalty = ("linear", 2) if family == "linear" else ("degenerate", 1)
    return tetrad.run(table, name, model, penalty=penalty)[:2]


def print_claims(sizes, seeds, with_tetrad):
    methods = dict.fromkeys(OURS, run_ours)
    methods |= dict.fromkeys(("fci-max", "boss-fci") if with_tetrad else (), run_tetrad)
    totals = {name: np.zeros(4) for name in methods}
    for family, n_rows, seed in itertools.product(FAMILIES, sizes, seeds):
        table, dag = simulations.simulate(family, n_rows, seed, n_hidden=4)
        truth = simulations.true_pag(dag, table.shape[1])
        for name, run in methods.items():
            found, seconds = run(name, table, family)
            is_pag = found.dtype != bool
            claims = found.T == simulations.TAIL if is_pag else found & ~found.T
            distance = simulations.pag_shd(found, truth) if is_pag else 0
            totals[name] += np.array([distance, *simulations.causal_claims(claims, dag), seconds])
    rows = []
    for name, total in totals.items():
        distance, right, wrong, seconds = (total / len(seeds)).tolist()
        share = 100 * wrong / max(right + wrong, 1e-9)
        rows.append([name, f"{distance:.1f}" if distance else None, right, wrong, share, seconds])
    header = ["", "PAG distance", "right claims", "wrong", "% wrong", "seconds"]
    print_table(f"Four hidden columns, seeds {seeds[0]} to {seeds[-1]}", header, rows)


def linear_effects(seed, n_truth_rows):
    """Return a table, tiers from a true order, and each effect that is not zero."""
    table, dag = simulations.simulate("linear", 1000, seed)
    moments = np.cov(simulations.simulate("linear", n_truth_rows, seed)[0].T)
    names, truths = list(table), {}
    for i, j in np.argwhere(simulations.ancestors(dag) & ~np.eye(len(dag), dtype=bool)):
        given = [i, *np.flatnonzero(dag[:, i])]
        slopes = np.linalg.solve(moments[np.ix_(given, given)], moments[given, j])
        truths[names[i], names[j]] = slopes[0]
    return table, [[names[j]] for j in nx.topological_sort(nx.DiGraph(dag))], truths


def weak_confounders(seed):
    """The same for twelve confounders, each too weak to be found as a parent of the cause."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(1000, 12))).add_prefix("z")
    tiers, total = [list(table), ["x"], ["y"]], table.sum(axis=1)
    table["x"] = 0.06 * total + rng.normal(size=1000)
    table["y"] = 0.5 * table["x"] + 0.5 * total + rng.normal(size=1000)
    return table, tiers, {("x", "y"): 0.5}


def print_coverage(seeds, n_truth_rows, n_weak):
    studies = {
        "linear": [linear_effects(seed, n_truth_rows) for seed in seeds],
        "a dozen weak confounders": [weak_confounders(seed) for seed in range(n_weak)],
    }
    rows = []
    for (name, cases), refine in itertools.product(studies.items(), (False, True)):
        covered = []
        for table, tiers, truths in cases:
            model = CombiningStageEstimator(tiers=tiers, refine=refine).fit(table)
            for pair, truth in truths.items():
                (row,) = model.effect(*pair).itertuples()
                covered.append(row.lower <= truth <= row.upper)
        rows.append([name, str(refine), len(covered), 100 * np.mean(covered).item()])
    title = "Effects at 1,000 rows, with tiers and the graph learnt from the same rows"
    print_table(title, ["", "refine", "effects", "% of 95% intervals that cover"], rows)


def print_nhefs():
    table, rows = real_table("nhefs"), []
    tiers = [list(table.columns[:9]), ["qsmk"], ["wt82_71"]]
    for name, refine, adjust_for in (
        ("the graph's choice", False, None),
        ("the refined graph's", True, None),
        ("all nine", False, tiers[0]),
        ("nothing", False, []),
    ):
        model = CombiningStageEstimator(tiers=tiers, refine=refine).fit(table)
        (row,) = model.effect("qsmk", "wt82_71", adjust_for=adjust_for).itertuples()
        rows.append([name, row.effect, row.lower, row.upper])
    print_table("NHEFS: kg gained by quitting", ["adjusted for", "effect", "lower", "upper"], rows)


def main():
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options.add_argument("--no-peers", action="store_true", help="leave out Tetrad")
    args = options.parse_args()
    with skipping():
        if args.smoke:
            print_claims([200], [0], with_tetrad=False)
            print_coverage([0], 2000, 2)
        else:
            print_claims([1000, 5000], args.seeds, not args.no_peers and installed("tetrad"))
            print_coverage(args.seeds, 500_000, 200)
    with skipping():
        print_nhefs()


if __name__ == "__main__":
    main()
