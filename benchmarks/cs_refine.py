"""Where refinement helps and where it harms: simulated networks of several kinds, and CoIL."""

from __future__ import annotations

import itertools
import math
import warnings
from statistics import mean

import numpy as np

from causal_estimators import CombiningStageEstimator
from causal_estimators.datasets import make_causal_data
from causal_estimators.metrics import structural_hamming_distance

from ._common import coil, parser, print_table, skipping, spread

KINDS = {
    "2 to 3 levels": {"n_levels": (2, 3)},
    "4 to 8 levels": {"n_levels": (4, 8)},
    "continuous": {"kind": "gaussian"},
    "mixed": {"kind": "mixed"},
}
PAPER_GES = ["GES, in Zhang's paper", "-51,023", "-34,627"]


def print_simulations(n_columns, sizes, n_seeds):
    rows = []
    for kind, degree, strength in itertools.product(KINDS, (2, 4), (0.3, 1.0)):
        cells = []
        for n_rows in sizes:
            settings = {"mean_degree": degree, "strength": strength, **KINDS[kind]}
            cases = [
                make_causal_data(n_rows, n_columns, random_state=seed, **settings)
                for seed in range(n_seeds)
            ]
            for model in (CombiningStageEstimator(), CombiningStageEstimator(refine=True)):
                errors = [structural_hamming_distance(d, model.fit(t).graph_) for t, d in cases]
                cells.append(f"{mean(errors):.1f}")
        rows.append([kind, degree, strength, *cells])
    header = [f"{n:,}: {name}" for n in sizes for name in ("default", "refined")]
    title = f"Mean SHD over {n_seeds} networks of {n_columns} columns, by rows"
    print_table(title, ["columns", "mean degree", "strength", *header], rows)


def bic(dag, table):
    """Return the paper's BIC of a DAG: the maximised log-likelihood, less its penalty."""
    total, n_levels = 0.0, table.nunique()
    for node in dag.nodes:
        parents = [a for a, b in dag.directed_edges if b == node]
        joint = table.groupby([node, *parents]).transform("size")
        given = table.groupby(parents).transform("size") if parents else len(table)
        n_parameters = (n_levels[node] - 1) * n_levels[parents].prod()
        total += np.log(joint / given).sum() - n_parameters * math.log(len(table)) / 2
    return total


def print_coil(n_seeds):
    warnings.filterwarnings("ignore", "Some columns are copies")
    train, test = (coil(part).frame for part in ("train", "test"))
    rows = [PAPER_GES]
    for name, refine, n_fits in (("default", False, 1), ("refine=True", True, n_seeds)):
        fits = [
            CombiningStageEstimator(refine=refine, random_state=seed).fit(train)
            for seed in range(n_fits)
        ]
        bics = spread(bic(fit.graph_.to_dag(), train) for fit in fits)
        rows.append([name, bics, spread(fit.score_samples(test).sum() for fit in fits)])
    title = "CoIL's 42 columns: median (range) over seeds"
    print_table(title, ["", "BIC", "test log-likelihood"], rows)


def main():
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=10, help="how many, from 0")
    args = options.parse_args()
    if args.smoke:
        print_simulations(5, [200], 1)
    else:
        print_simulations(30, [1000, 10_000], args.seeds)
    with skipping():
        print_coil(1 if args.smoke else args.seeds)


if __name__ == "__main__":
    main()
