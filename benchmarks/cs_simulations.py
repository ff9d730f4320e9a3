"""Graphs from tables like real ones, beside Tetrad with its score picked for each family.

families  The seven families of ``simulations.py``: errors, wrong arrows and processor time.
others    Three more families, which played no part in the design.
adult     The time that the census table takes.
level     How often the default test rejects a true independence at 0.01.
"""

from __future__ import annotations

import itertools
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from causal_estimators import CombiningStageEstimator
from tests.ci_tests.level import CAUSES, share_rejected
from tests.reference.real_tables import KINDS

from ._common import parser, print_table, skipping
from ._data import real_table
from .peers import installed, tetrad
from .peers._measure import Run
from .samplers import simulations, yardstick

LINEAR, DEGENERATE = {"model": "linear"}, {"model": "degenerate", "penalty": 1}
BASIS = {"model": "basis"}
EXPERT = {
    **dict.fromkeys(("likert", "linear", "skewed", "heavy tails", "dense"), LINEAR),
    **dict.fromkeys(("additive", "mixed"), DEGENERATE),
    **dict.fromkeys(("curved", "interactions"), BASIS),
    "warped": LINEAR | {"normal_scores": True},
}
OURS = {"tests": {"refine": False}, "best graph": {"min_support": None}, "default": {}}
THEIRS = "boss", "fges", "pc-max"


def other_family(family, n_rows, seed, n_columns=20):
    """Linear models with products of parents, Student's t(3) noise, or three edges a node."""
    rng = np.random.default_rng([seed, len(family)])
    pairs = rng.permutation(np.transpose(np.triu_indices(n_columns, 1)))
    dag = np.zeros((n_columns, n_columns), dtype=bool)
    dag[tuple(pairs[: n_columns * (6 if family == "dense" else 3) // 2].T)] = True
    slopes = dag * rng.choice([-1, 1], dag.shape) * rng.uniform(0.3, 0.9, dag.shape)
    order, values = rng.permutation(n_columns), np.zeros((n_rows, n_columns))
    for j in range(n_columns):
        column = values @ slopes[:, j]
        column += rng.standard_t(3, n_rows) if family == "heavy tails" else rng.normal(size=n_rows)
        if family == "interactions" and dag[:, j].sum() > 1:
            column += 0.5 * values[:, np.flatnonzero(dag[:, j])[:2]].prod(axis=1)
        values[:, j] = (column - column.mean()) / column.std()
    return pd.DataFrame(values[:, order]).add_prefix("v"), dag[np.ix_(order, order)]


def run_ours(table, settings):
    start = time.process_time()
    graph = CombiningStageEstimator(**settings).fit(table).adjacency_matrix_
    return Run(graph, *[time.process_time() - start] * 2, 0.0)


def run_all(table, settings, peers):
    runs = [run_ours(table, each) for each in OURS.values()]
    return runs + [tetrad.run(table, name, warm=name == "boss", **settings) for name in peers]


def compare(title, simulate, families, sizes, seeds, peers):
    rows, claims = [], 0
    for family, n_rows in itertools.product(families, sizes):
        errors, seconds = [], []
        for seed in seeds:
            table, dag = simulate(family, n_rows, seed)
            runs = run_all(table, EXPERT[family], peers)
            errors.append([yardstick.shd(run.graph, yardstick.cpdag(dag)) for run in runs])
            seconds.append([run.cpu_seconds for run in runs[:4]])
            arrows = (run.graph & ~run.graph.T for run in runs)
            claims += np.array([simulations.causal_claims(a, dag) for a in arrows]) / len(seeds)
        means, times = np.mean(errors, axis=0).tolist(), (1000 * np.median(seconds, 0)).tolist()
        rows.append([family, n_rows, *means, *([min(means[3:])] if peers else []), *times])
    names = [*OURS, *peers, *(["best peer"] if peers else [])]
    clocks = [f"{name}, ms" for name in names[:4]]
    wrong = [f"{100 * bad / max(good + bad, 1):.1f}%" for good, bad in claims]
    rows.append(["sum", None, *np.sum([row[2:] for row in rows], axis=0).tolist()])
    rows.append(["wrong arrows", None, *wrong, *[None] * (len(rows[0]) - len(wrong) - 2)])
    title = f"{title}: mean SHD over seeds {seeds[0]} to {seeds[-1]}, and median processor time"
    print_table(title, ["", "rows", *names, *clocks], rows)


def compare_adult(peers):
    run_all(real_table("adult")[:500], DEGENERATE, ())  # Compiles.
    runs = run_all(real_table("adult"), DEGENERATE | {"penalty": 2}, peers[:1])
    rows = [[name, run.cpu_seconds] for name, run in zip((*OURS, *peers), runs, strict=False)]
    print_table("Adult", ["", "processor seconds"], rows)


def print_level(sizes, n_tables):
    cases, rows = list(itertools.product(CAUSES, sizes)), []
    for kind in KINDS:
        shares = ([share_rejected(kind, *case, seed) for seed in range(n_tables)] for case in cases)
        rows.append([kind, *(f"{100 * np.mean(each):.1f}" for each in shares)])
    header = ["", *(f"{cause}, {n_rows:,}" for cause, n_rows in cases)]
    print_table(f"% of {66 * n_tables:,} pairs rejected, by common cause and rows", header, rows)


def main():
    options = parser(__doc__)
    parts = ["families", "others", "adult", "level"]
    options.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options.add_argument("--seeds", nargs="+", type=int, default=range(5))
    options.add_argument("--columns", type=int, default=20)
    options.add_argument("--peers", nargs="*", choices=THEIRS, default=THEIRS)
    args = options.parse_args()
    if args.smoke:
        args.parts, args.seeds, args.columns, args.peers = (
            ["families", "others", "level"],
            [0],
            8,
            (),
        )
    peers = args.peers if args.peers and installed("tetrad") else ()
    settings = [200] if args.smoke else [1000, 5000], args.seeds, peers
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        for part in args.parts:
            with skipping():
                if part == "families":
                    simulate = partial(simulations.simulate, n_columns=args.columns)
                    compare("Seven families", simulate, sorted(simulations.FAMILIES), *settings)
                elif part == "others":
                    simulate = partial(other_family, n_columns=args.columns)
                    compare("Others", simulate, ("interactions", "heavy tails", "dense"), *settings)
                elif part == "adult":
                    compare_adult(peers)
                else:
                    print_level(*(([60], 1) if args.smoke else ([60, 200, 2000], 30)))


if __name__ == "__main__":
    main()
