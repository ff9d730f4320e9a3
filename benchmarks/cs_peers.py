"""Combining Stage beside its rivals, on the same samples: time, peak memory and SHD.

Times are of a whole fit from a frame, after a warm-up. Memory is the rise in resident memory
during a fit. A ratio is the rival's time over ours on the same sample, the rival being at its
best on up to that many cores. The rivals come from the ``benchmarks`` extra, and bnlearn from R.
"""

from __future__ import annotations

import itertools
from functools import partial
from statistics import geometric_mean, mean, median

from ._common import available, parser, print_table, spread
from ._data import network_file
from .peers import bnlearn, causal_learn, ours, pgmpy, pyagrum, require
from .samplers import yardstick

OURS = {
    "default": ours.run,
    "best graph": partial(ours.run, min_support=None),
    "unrefined": partial(ours.run, refine=False),
}
PEERS = {
    "mmhc": partial(bnlearn.run, algorithm="mmhc"),
    "pc": partial(bnlearn.run, algorithm="pc"),
    "tabu": partial(bnlearn.run, algorithm="tabu"),
    "causal-learn": causal_learn.run,
    "pgmpy": pgmpy.run,
    "miic": pyagrum.run,
}
PACKAGES = {"causal-learn": "causallearn", "pgmpy": "pgmpy", "miic": "pyagrum"}
# The others take hours on hundreds of columns.
MAX_COLUMNS = {name: 100 for name in PEERS if name != "mmhc"}
ONE_CORE_ONLY = ("tabu", "causal-learn")


def measure_all(networks, sizes, seeds, peers, cores):
    """Return ``{(network, rows, method, cores): [(run, SHD) for each seed]}``."""
    methods, results = OURS | {name: PEERS[name] for name in peers}, {}
    for network, n_rows, seed in itertools.product(networks, sizes, seeds):
        table, truth = yardstick.sample(network, n_rows, seed)
        for name, method in methods.items():
            if table.shape[1] > MAX_COLUMNS.get(name, table.shape[1]):
                continue
            run = None
            for n_cores in cores:
                if run is None or name not in ONE_CORE_ONLY:
                    run = method(table, cores=n_cores)
                runs = results.setdefault((network, n_rows, name, n_cores), [])
                runs.append((run, yardstick.shd(run.graph, truth)))
    return results


def print_runs(results):
    rows = [
        [
            *key,
            spread((1000 * run.seconds for run, _ in runs), ",.1f"),
            f"{median(run.megabytes for run, _ in runs):.1f}",
            spread(shd for _, shd in runs),
        ]
        for key, runs in results.items()
    ]
    header = ["network", "rows", "method", "cores", "ms", "peak MB", "SHD"]
    print_table("Median (range) over seeds", header, rows)


def print_ratios(results, networks, n_rows, peers, cores, n_cores):
    def ratio(network, peer, own):
        if (network, n_rows, peer, n_cores) not in results:
            return None
        rivals = [results[network, n_rows, peer, n] for n in cores if n <= n_cores]
        return median(
            min(run.seconds for run, _ in theirs) / our_run.seconds
            for (our_run, _), *theirs in zip(
                results[network, n_rows, own, n_cores], *rivals, strict=True
            )
        )

    rows = []
    for own, peer in itertools.product(OURS, peers):
        ratios = [ratio(network, peer, own) for network in networks]
        known = [each for each in ratios if each]
        rows.append([f"{peer} / {own}", *ratios, geometric_mean(known) if known else None])
    title = f"Times faster at {n_rows:,} rows on {n_cores} core(s), median over seeds"
    print_table(title, ["", *networks, "geometric mean"], rows)


def print_errors(results, networks, sizes, methods, n_cores):
    rows = []
    for name in methods:
        sums = [
            sum(mean(shd for _, shd in results[network, n, name, n_cores]) for n in sizes)
            if (network, sizes[0], name, n_cores) in results
            else None
            for network in networks
        ]
        rows.append([name, *sums, None if None in sums else sum(sums)])
    print_table("Mean SHD over seeds, summed over sizes", ["", *networks, "sum"], rows)


def main():
    options = parser(__doc__)
    options.add_argument("--networks", nargs="+", help="by default the paper's five, andes, pigs")
    options.add_argument(
        "--peers",
        nargs="*",
        choices=list(PEERS),
        default=list(PEERS),
        help="past 100 columns only mmhc is run",
    )
    options.add_argument("--rows", nargs="+", type=int, default=[10_000])
    options.add_argument("--seeds", type=int, default=3, help="how many, from 0")
    options.add_argument("--cores", nargs="+", type=int, default=[1, 2])
    args = options.parse_args()
    networks = args.networks or [*yardstick.PAPER_NETWORKS, "andes", "pigs"]
    sizes, n_seeds, peers, cores = args.rows, args.seeds, args.peers, sorted(args.cores)
    if args.smoke:
        networks, sizes, n_seeds, peers = ["insurance"], [500], 1, []
    networks = available(networks, network_file)
    peers = available(peers, lambda peer: require(PACKAGES.get(peer, "bnlearn")))

    results = measure_all(networks, sizes, range(n_seeds), peers, cores)
    print_runs(results)
    print_errors(results, networks, sizes, [*OURS, *peers], cores[0])
    for n_rows, n_cores in itertools.product(sizes, cores if peers else []):
        print_ratios(results, networks, n_rows, peers, cores, n_cores)


if __name__ == "__main__":
    main()
