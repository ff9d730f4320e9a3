"""Graphs among traits that are seen through their items, beside scale scores and the true traits.

graphs    The best graph's errors, and the default's arrows.
effects   How often the 95% interval holds one trait's effect on another, given true tiers.
loadings  The distance to a factor analysis of all traits at once.
speed     Twenty traits, against the graph of their hundred items.
"""

from __future__ import annotations

import time
import warnings

import networkx as nx
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from causal_estimators import CombiningStageEstimator
from tests.reference.factors import factor_analysis

from ._common import parser, print_table, skipping, spread
from ._data import real_table
from .samplers import yardstick
from .samplers.simulations import simulate
from .samplers.traits import ask, scale_scores, survey

DESIGNS = ["ratings", "gaps", "yes/no", "mixed"]


def ways(table, items, truth):
    """Yield each way's name, table and ``latents``."""
    yield "latents", table, items
    yield "scale scores", scale_scores(table, items), None
    yield "true traits", truth, None


def graph(table, names, **settings):
    model = CombiningStageEstimator(**settings).fit(table)
    order = [model.graph_.nodes.index(name) for name in names]
    return model.adjacency_matrix_[np.ix_(order, order)]


def print_graphs(designs, sizes, seeds):
    rows = []
    for design, n_rows in ((design, n_rows) for design in designs for n_rows in sizes):
        counts = {}
        for seed in seeds:
            table, items, dag, truth = survey(design, n_rows, seed)
            known = yardstick.cpdag(dag)
            for way, data, latents in ways(table, items, truth):
                best = graph(data, truth.columns, latents=latents, min_support=None)
                shown = graph(data, truth.columns, latents=latents)
                arrows, orientable = shown & ~shown.T, known & ~known.T
                false = np.triu((shown | shown.T) & ~(dag | dag.T))
                masks = false, arrows & orientable, orientable, arrows & ~dag, arrows
                found = [yardstick.shd(best, known), *(int(mask.sum()) for mask in masks)]
                counts.setdefault(way, []).append(found)
        for way, found in counts.items():
            shd, false, right, orientable, wrong, arrows = np.sum(found, axis=0).tolist()
            errors = f"{shd / len(seeds):.1f}", spread(each[0] for each in found)
            shown = false / len(seeds), f"{right} of {orientable}", f"{wrong} of {arrows}"
            rows.append([design, n_rows, way, *errors, *shown])
    header = ["design", "rows", "", "best graph: mean SHD", "median"]
    header += ["default: false edges", "pointed right", "wrong arrows"]
    print_table(f"Graphs over {len(seeds)} seeds", header, rows)


def print_effects(designs, sizes, seeds):
    """Each seed gives one edge between traits, whose effect 200,000 rows of true traits show."""
    rows, true_effects = [], {}
    for design, n_rows in ((design, n_rows) for design in designs for n_rows in sizes):
        results = {}
        for seed in seeds:
            table, items, dag, truth = survey(design, n_rows, seed)
            names, is_trait = truth.columns, truth.columns.isin(items)
            edges = np.argwhere(dag & np.outer(is_trait, is_trait))
            if design == "mixed" or not len(edges):
                continue
            cause, outcome = names[np.random.default_rng(seed).choice(edges)]
            if seed not in true_effects:
                large = simulate("linear", 200_000, seed, len(names))[0]
                given = large[[cause, *names[dag[:, names.get_loc(cause)]]]]
                true_effects[seed] = np.linalg.lstsq(given, large[outcome])[0][0]
            tiers = [[names[j]] for j in nx.topological_sort(nx.DiGraph(dag))]
            for way, data, latents in ways(table, items, truth):
                model = CombiningStageEstimator(latents=latents, tiers=tiers).fit(data)
                row, sign = model.effect(cause, outcome).iloc[0], 1
                for trait in (cause, outcome) if data is not truth else ():
                    first = table[items[trait][0]].replace({"no": 0, "yes": 1}).astype(float)
                    sign *= np.sign(first.corr(truth[trait]))
                true = sign * true_effects[seed]
                found = row.lower <= true <= row.upper, row.upper - row.lower
                results.setdefault(way, []).append([*found, (row.effect - true) * np.sign(true)])
        for way, found in results.items():
            covered, width, bias = np.nanmean(found, axis=0).tolist()
            rows.append([design, n_rows, way, len(found), 100 * covered, width, f"{bias:.3f}"])
    header = ["design", "rows", "", "effects", "% covered", "width", "bias away from 0"]
    print_table("Effects of one trait on another", header, rows)


def distances(table, items):
    """Return the largest differences from the oracle in a loading and in a correlation."""
    loadings, correlations = factor_analysis(table, items)
    model = CombiningStageEstimator(latents=items, min_support=None).fit(table)
    ours = model.loadings_.set_index("column")["loading"]
    pairs = [(a, b) for a in items for b in items if a < b]
    slopes = [model.effect(a, b, adjust_for=[])["effect"][0] - correlations[a][b] for a, b in pairs]
    return (ours - loadings).abs().max(), np.abs(slopes).max()


def print_loadings(sizes, seeds, with_bfi):
    rows = []
    for n_rows in sizes:
        found = np.transpose([distances(*survey("ratings", n_rows, seed)[:2]) for seed in seeds])
        rows.append([f"ratings, {n_rows:,} rows", *(spread(each, ".3f") for each in found)])
    with skipping():
        for table in [real_table("bfi").iloc[:, :25]] if with_bfi else ():
            items = {trait: list(table.filter(like=trait)) for trait in "ACENO"}
            rows.append(["bfi", *distances(table, items)])
    print_table("Largest difference from the oracle", ["", "loading", "correlation"], rows)


def print_speed(n_rows, n_traits, seeds):
    def seconds(table, latents):
        start = time.process_time()
        CombiningStageEstimator(latents=latents).fit(table)
        return time.process_time() - start

    times = []
    for seed in [seeds[0], *seeds]:  # The first loads the kernels.
        traits = simulate("linear", n_rows, seed, n_traits)[0]
        table, items = ask(traits, np.random.default_rng(seed), n_items=5)
        times.append([seconds(table, items), seconds(table, None)])
    times = pd.DataFrame(times[1:], columns=["traits", "items"]).eval("ratio = traits / items")
    rows = [[name, spread(column, ".2f")] for name, column in times.items()]
    print_table(f"CPU seconds for {n_rows:,} rows of {n_traits} traits", ["graph of", ""], rows)


def main():
    options = parser(__doc__)
    parts = ["graphs", "effects", "loadings", "speed"]
    options.add_argument("--parts", nargs="+", choices=parts, default=parts)
    options.add_argument("--designs", nargs="+", choices=DESIGNS, default=DESIGNS[:1])
    options.add_argument("--rows", nargs="+", type=int, default=[1000, 5000])
    options.add_argument("--first-seed", type=int, default=0)
    options.add_argument("--seeds", type=int, help="by default 10, and 150 for effects")
    args = options.parse_args()
    sizes = [300] if args.smoke else args.rows

    def seeds(usual):
        return range(args.first_seed, args.first_seed + (1 if args.smoke else args.seeds or usual))

    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        if "graphs" in args.parts:
            print_graphs(args.designs, sizes, seeds(10))
        if "effects" in args.parts:
            print_effects(args.designs, sizes, seeds(150))
        if "loadings" in args.parts:
            print_loadings(sizes, seeds(10), with_bfi=not args.smoke)
        if "speed" in args.parts:
            print_speed(*((300, 4) if args.smoke else (5000, 20)), seeds(5))


if __name__ == "__main__":
    main()
