"""Causal claims when columns are hidden, beside Tetrad's.

Each figure is a mean over seeds, summed over three families at two sizes.
"""

from __future__ import annotations

import itertools
import time

import numpy as np

from causal_estimators import CombiningStageEstimator

from ._common import parser, print_table, skipping
from .peers import installed, tetrad
from .samplers import simulations

FAMILIES = ("linear", "additive", "mixed")
OURS = {
    "no hidden causes assumed": {},
    "refine=False": {"hidden_confounders": True, "refine": False},
    "min_support=None": {"hidden_confounders": True, "min_support": None},
    "default": {"hidden_confounders": True},
}


def run_ours(name, table, family):
    start = time.process_time()
    found = CombiningStageEstimator(**OURS[name]).fit(table).adjacency_matrix_
    return found, time.process_time() - start


def run_tetrad(name, table, family):
    model, penalty = ("linear", 2) if family == "linear" else ("degenerate", 1)
    return tetrad.run(table, name, model, penalty=penalty)[:2]


def print_claims(sizes, seeds, with_tetrad):
    methods = dict.fromkeys(OURS, run_ours)
    methods |= dict.fromkeys(("fci-max", "boss-fci") if with_tetrad else (), run_tetrad)
    for name, family in itertools.product(OURS, FAMILIES):  # Compiles.
        run_ours(name, simulations.simulate(family, 1000, 0)[0], family)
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


def main():
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options.add_argument("--no-peers", action="store_true", help="leave out Tetrad")
    args = options.parse_args()
    with skipping():
        if args.smoke:
            print_claims([200], [0], with_tetrad=False)
        else:
            print_claims([1000, 5000], args.seeds, not args.no_peers and installed("tetrad"))


if __name__ == "__main__":
    main()
