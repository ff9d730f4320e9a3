"""Every speed target, as a ratio to bnlearn's MMHC or to the release 51c7950 in the same run.

It takes an hour or two, and needs a quiet machine and a clone with its history.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests import FisherZ
from causal_estimators.datasets import make_causal_data

from ._cluster import cluster_gains
from ._common import coil, parser, peak_memory, print_table, resident_megabytes, skipping, timed
from ._data import REPOSITORY, Unavailable
from .peers import bnlearn, ours, require
from .samplers import yardstick

RELEASE = "51c7950"


def both_versions(folder, *case, cold=False):
    """Return the figures of one of ``_release_cases``, now and in the release."""
    release = folder / RELEASE
    if not release.exists():
        archive = subprocess.run(["git", "archive", RELEASE], cwd=REPOSITORY, capture_output=True)
        if archive.returncode:
            raise Unavailable(f"{RELEASE}: this clone lacks that commit")
        release.mkdir()
        subprocess.run(["tar", "-x", "causal_estimators"], input=archive.stdout, cwd=release)
    for package in (REPOSITORY, release):
        cache = tempfile.mkdtemp(dir=folder) if cold else folder / "cache"
        variables = {"PYTHONPATH": f"{package}{os.pathsep}{REPOSITORY}", "OMP_NUM_THREADS": "1"}
        variables |= {"NUMBA_CACHE_DIR": str(cache), "OPENBLAS_NUM_THREADS": "1"}
        command = [sys.executable, "-m", "benchmarks._release_cases", *map(str, case)]
        out = subprocess.check_output(command, cwd=folder, env=os.environ | variables, text=True)
        yield [float(figure) for figure in out.splitlines()[-1].split()]


def first_fits(folder):
    cases = [(what, "categorical") for what in ("graph", "refined", "tree")]
    for what, kind in [*cases, ("graph", "mixed"), ("refined", "mixed"), ("demo", "its own")]:
        (now,), (then,) = both_versions(folder, "first_fit", what, kind, cold=True)
        figures = f"{now:.1f} s against {then:.1f}"
        yield f"First fit, {what}, {kind} table", figures, now / then, "at most 0.33"


def networks(folder):
    require("bnlearn")
    ratios = {False: [], True: []}
    for name in yardstick.PAPER_NETWORKS:
        runs = []
        for seed in range(5):
            table = yardstick.sample(name, 10_000, seed)[0]
            fits = ours.run(table), bnlearn.run(table), ours.run(table, refine=True)
            runs.append([fit.seconds for fit in fits])
        default, mmhc, refined = np.transpose(runs)
        for refine, seconds in enumerate((default, refined)):
            ratios[refine].append(median(mmhc / seconds))
            figures = f"{1000 * median(seconds):.0f} ms against {1000 * median(mmhc):.0f}"
            label = f"{name}{', refined' * refine}: times faster than MMHC"
            yield label, figures, ratios[refine][-1], None if refine else "at least 12"
    yield "Their geometric mean", None, geometric_mean(ratios[False]), "at least 25"
    yield "The same, refined", None, geometric_mean(ratios[True]), "at least 6"


def in_turns(first, second, n_turns):
    """Return the median seconds of two calls, after one to warm up."""
    runs = [(timed(first)[1], timed(second)[1]) for _ in range(1 + n_turns)][1:]
    return np.median(runs, axis=0)


def reading(folder, n_rows=10_000):
    table = make_causal_data(n_rows, 50, kind="gaussian", random_state=0)[0]
    for name, test in (("default", None), ("FisherZ", FisherZ())):
        model = CombiningStageEstimator(ci_test=test)
        calls = partial(model._prepare, table, None, None), partial(model.fit, table)
        read, fit = in_turns(*calls, 9)
        figures = f"{1000 * read:.0f} ms of {1000 * fit:.0f}"
        yield f"Gaussian, 50 columns, {name}: share for reading", figures, read / fit, "under 0.3"


def within_budget(function, *args):
    """Return the result of a call, and words to add if its search ran out of tests."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*args)
    return result, " (cut short)" * any(each.category is ConvergenceWarning for each in caught)


def wide(folder, level=0.01):
    table, truth = make_causal_data(10_000, 10_000, random_state=0)
    model = CombiningStageEstimator(level)
    model.fit(table.iloc[:, :20])
    ((_, seconds), _), cut_short = within_budget(peak_memory, timed, model.fit, table)
    peak = resident_megabytes("VmHWM") * 2**20 / 1e9
    found, true = (len(g.directed_edges + g.undirected_edges) for g in (model.graph_, truth))
    figures = f"{seconds:.0f} s{cut_short}, {found:,} edges for {true:,}"
    yield f"10,000 by 10,000, level {level}: GB of the process", figures, peak, "under 4"


def wide_strict(folder):
    yield from wide(folder, level=0.0001)


def thousand(folder):
    require("bnlearn")
    table = make_causal_data(10_000, 1000, random_state=0)[0]
    now, mmhc = ours.run(table).seconds, bnlearn.run(table).seconds
    figures = f"{now:.1f} s against {mmhc:.0f}"
    yield "1,000 columns: times faster than MMHC", figures, mmhc / now, "at least 30"


def raw_coil(folder):
    require("bnlearn")
    table = coil(preprocessed=False).frame
    (now, cut_short), mmhc = within_budget(ours.run, table), bnlearn.run(table).seconds
    figures = f"{now.seconds:.1f} s{cut_short} against {mmhc:.1f}"
    ratio = mmhc / now.seconds
    yield "Raw CoIL, graph: times faster than MMHC", figures, ratio, "finished, above 1"


def gaps(folder, shapes=((5000, 100), (20_000, 30))):
    for kind in ("categorical", "gaussian", "mixed"):
        for shape in shapes:
            table = make_causal_data(*shape, kind=kind, random_state=0)[0]
            holed = table.mask(np.random.default_rng(0).random(shape) < 0.1)
            score = CombiningStageEstimator().fit(table).score
            slow, quick = in_turns(partial(score, holed), partial(score, table), 3)
            label = "score, {}, {:,} by {}: with gaps over without".format(kind, *shape)
            figures = f"{1000 * slow:.0f} ms against {1000 * quick:.0f}"
            yield label, figures, slow / quick, "at most 10"


def trees(folder):
    coil()
    for label, table, n_seeds, measurement, target in (
        ("CoIL's 42 columns, free tables", "coil", 5, "table", 0.5),
        ("raw CoIL", "coil-raw", 1, "auto", 0.25),
        ("20,000 by 500", 500, 1, "auto", 0.25),
    ):
        runs = [[*both_versions(folder, "tree", table, s, measurement)] for s in range(n_seeds)]
        (now, bic), (then, old_bic) = np.median(runs, axis=0)
        figures = f"{now:.1f} s against {then:.1f}; BIC {bic:,.0f} against {old_bic:,.0f}"
        yield f"Tree, {label}", figures, now / then, f"at most {target}"


def dask(folder):
    for name, one, two in cluster_gains():
        target = None if name.startswith("(") else "at least 1.6"
        yield f"Two Dask workers, {name}", f"{two:.1f} s against {one:.1f}", one / two, target


PARTS = {
    part.__name__: part
    for part in (
        first_fits,
        networks,
        reading,
        thousand,
        wide,
        wide_strict,
        raw_coil,
        gaps,
        trees,
        dask,
    )
}


def main():
    options = parser(__doc__)
    options.add_argument("--parts", nargs="+", choices=list(PARTS), default=list(PARTS))
    args = options.parse_args()
    parts, rows = [PARTS[name] for name in args.parts], []
    if args.smoke:
        parts = [partial(reading, n_rows=300), partial(gaps, shapes=[(200, 6)])]
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for part in parts:
            with skipping():
                for row in part(Path(folder)):
                    print(*row, sep=" | ", file=sys.stderr, flush=True)
                    rows.append(row)
    print_table("Speed", ["", "measured", "figure", "target"], rows)


if __name__ == "__main__":
    main()
