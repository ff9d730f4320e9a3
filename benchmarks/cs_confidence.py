"""How far edge confidence can be trusted, and what it costs."""

from __future__ import annotations

import itertools
import warnings
from statistics import median

import numpy as np
import pandas as pd

from causal_estimators import CombiningStageEstimator
from causal_estimators.inspection import edge_confidence

from ._common import available, parser, print_table, timed
from ._data import network_file
from .peers import bnlearn, installed
from .samplers import yardstick

BANDS = [0, 0.1, 0.3, 0.5, 0.7, 0.9, np.inf]


def print_reliability(networks, n_rows, n_seeds, n_resamples):
    frames = []
    for network, seed in itertools.product(networks, range(n_seeds)):
        table, truth = yardstick.sample(network, n_rows, seed)
        frame = edge_confidence(
            CombiningStageEstimator(refine=False), table, n_resamples=n_resamples, random_state=seed
        )
        a, b = (table.columns.get_indexer(frame[end]) for end in "ab")
        frames.append(frame.assign(true=(truth | truth.T)[a, b]))
    pairs = pd.concat(frames)
    bands = pairs.groupby(pd.cut(pairs["adjacent"], BANDS, right=False), observed=True)["true"]
    rows = [
        [f"{band.left:g} to {min(band.right, 1):g}", len(true), f"{100 * true.mean():.1f}"]
        for band, true in bands
    ]
    title = f"Reliability at {n_rows:,} rows, over {n_seeds} samples of each network"
    print_table(title, ["confidence", "pairs", "% truly adjacent"], rows)


def print_cost(n_rows, n_resamples, with_mmhc):
    table, rows = yardstick.sample("alarm", n_rows, 0)[0], []
    mmhc = bnlearn.run(table, "mmhc").seconds if with_mmhc else None
    for n_jobs in (1, 2) if with_mmhc else (1,):
        arguments = CombiningStageEstimator(refine=False), table, None, n_resamples
        runs = [timed(edge_confidence, *arguments, n_jobs=n_jobs)[1] for _ in range(4)]
        rows.append([n_jobs, runs[0], median(runs[1:]), mmhc and median(runs[1:]) / mmhc])
    header = ["n_jobs", "seconds, first call", "later calls", "in fits of MMHC"]
    print_table(f"{n_resamples} resamples of Alarm at {n_rows:,} rows", header, rows)


def main():
    options = parser(__doc__)
    options.add_argument("--seeds", type=int, default=3, help="how many, from 0")
    options.add_argument("--no-peers", action="store_true", help="leave out MMHC, which needs R")
    args = options.parse_args()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Constant or empty|Some columns are")
        if args.smoke:
            print_reliability(["insurance"], 500, 1, 5)
            print_cost(500, 2, with_mmhc=False)
        else:
            print_cost(5000, 200, not args.no_peers and installed("bnlearn"))
            networks = available(yardstick.PAPER_NETWORKS, network_file)
            print_reliability(networks, 5000, args.seeds, 200)


if __name__ == "__main__":
    main()
