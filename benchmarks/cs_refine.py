"""The single best graph where it is hardest to find.

crowded     Linear tables with six to eight edges at a node, beside FLOP.
exhaustive  How often the search finds the best of all DAGs, for each form of score.
product     How often a table with an exact product gets exactly its edges.
"""

from __future__ import annotations

import time
import warnings

import numpy as np
import pandas as pd
from sklearn.impute import KNNImputer
from threadpoolctl import threadpool_limits

from causal_estimators import CombiningStageEstimator
from tests.combining_stage.small_tables import FORMS, finds_the_optimum

from ._common import parser, print_table
from .peers import flop, installed
from .samplers import cases, designs, yardstick

# Rows, columns and degree.
SHAPES = (1000, 50, 8), (10_000, 50, 8), (1000, 200, 6)
VIEWS = {
    "numbers": lambda table, rng: table,
    "ratings": lambda table, rng: table.apply(np.digitize, bins=[-1.3, -0.45, 0.45, 1.3]),
    "gaps": lambda table, rng: table.mask(rng.random(table.shape) < 0.1),
}


def best_graph(table):
    start = time.process_time()
    found = CombiningStageEstimator(min_support=None).fit(table).adjacency_matrix_
    return found, time.process_time() - start


def print_crowded(shapes, views, seeds, with_flop):
    best_graph(designs.crowded(200, 0, 8, 3)[0])  # Compiles.
    rows = []
    for n_rows, *shape in shapes:
        for view in views:
            figures = []
            for seed in seeds:
                table, dag = designs.crowded(n_rows, seed, *shape)
                table = VIEWS[view](table, np.random.default_rng(seed))
                runs = [best_graph(table)]
                if with_flop:
                    run = flop.run(pd.DataFrame(KNNImputer().fit_transform(table)))
                    runs.append((run.graph, run.cpu_seconds))
                figures.append([(yardstick.shd(g, yardstick.cpdag(dag)), s) for g, s in runs])
            label = f"{n_rows:,} by {shape[0]}, {view}"
            rows.append([label, *np.mean(figures, axis=0).ravel().tolist()])
    header = ["", "errors", "seconds", *["FLOP's errors", "its seconds"] * with_flop]
    print_table(f"Crowded graphs: means of {len(seeds)} seeds", header, rows)


def print_exhaustive(n_tables):
    rows = [[form, sum(finds_the_optimum(form, s) for s in range(n_tables))] for form in FORMS]
    print_table(f"Of {n_tables} tables of three to six columns", ["", "optimum found"], rows)


def print_product(n_tables):
    dag = np.zeros((6, 6), dtype=bool)
    dag[range(5), [2, 3, 4, 4, 5]] = True
    errors = [
        yardstick.shd(best_graph(cases.product(seed))[0], yardstick.cpdag(dag))
        for seed in range(n_tables)
    ]
    print_table(f"Of {n_tables} tables", ["", "exact"], [["product", errors.count(0)]])


def main():
    options = parser(__doc__)
    parts = ["crowded", "exhaustive", "product"]
    options.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options.add_argument("--views", nargs="+", choices=list(VIEWS), default=list(VIEWS))
    options.add_argument("--shapes", nargs="+", type=int, default=range(len(SHAPES)))
    options.add_argument("--seeds", nargs="+", type=int, default=range(5))
    args = options.parse_args()
    shapes = [(300, 10, 3)] if args.smoke else [SHAPES[i] for i in args.shapes]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=UserWarning):
        if "crowded" in args.parts:
            print_crowded(
                shapes, args.views, args.seeds, not args.smoke and installed("flopsearch")
            )
        if "exhaustive" in args.parts:
            print_exhaustive(2 if args.smoke else 100)
        if "product" in args.parts:
            print_product(2 if args.smoke else 30)


if __name__ == "__main__":
    main()
