"""Install the committed code as a new user would, and time its first use.

A wheel and a local git URL are each installed in a new environment, and run the demo from
outside the checkout: first with the installed files and the home folder read-only, then
writable. pip must be able to reach an index.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from ._common import REPOSITORY, parser, print_table, timed

FIRST_FIT = """
import sys, time
import numba, sklearn.base
start = time.perf_counter()
import causal_estimators
imported = time.perf_counter() - start
assert not {"pgmpy", "matplotlib"} & set(sys.modules)
from causal_estimators.datasets import make_causal_data
table, _ = make_causal_data(1000, 8, kind=sys.argv[2], random_state=0)
start = time.perf_counter()
getattr(causal_estimators, sys.argv[1])(random_state=0, **eval(sys.argv[3])).fit(table)
print(imported, time.perf_counter() - start)
"""
CASES = [
    ("CombiningStageEstimator", "categorical", {}),
    ("CombiningStageEstimator", "gaussian", {}),
    ("CombiningStageEstimator", "mixed", {}),
    ("CombiningStageEstimator", "categorical", {"refine": True}),
    ("HLCEstimator", "categorical", {}),
]
# Root ignores permission bits unless it gives that right up.
AS_ORDINARY_USER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]


def run(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


@contextmanager
def read_only(*folders):
    run("chmod", "-R", "a-w", *folders)
    try:
        yield AS_ORDINARY_USER if os.geteuid() == 0 else []
    finally:
        run("chmod", "-R", "u+w", *folders)


def run_demos(python, home):
    """Return the seconds of the demo where nothing can be cached, cold, and warm."""

    def demo(*prefix):
        command = [*prefix, python, "-m", "causal_estimators.demo"]
        out, seconds = timed(run, *command, cwd=home, env=bare)
        if "Structural Hamming distance" not in out or "for the true tree" not in out:
            raise SystemExit(f"The demo printed:\n{out}")
        return seconds

    bare, environment = {"HOME": str(home), "PATH": os.defpath}, python.parents[1]
    with read_only(environment, home) as prefix:
        uncached = demo(*prefix)
    if [*environment.rglob("*.nbi"), *home.iterdir()]:
        raise SystemExit("The folders that were meant to be read-only were written to.")
    return uncached, demo(), demo()


def first_fit(python, case, folder, **variables):
    """Return the seconds of the package's own import and of a fit, in a new process."""
    out = run(python, "-c", FIRST_FIT, *case, cwd=folder, env=os.environ | variables)
    return [float(seconds) for seconds in out.split()]


def print_first_fits(rows):
    header = ["estimator", "table", "parameters", "new install", "later process", "own import"]
    print_table("Seconds of a first fit of 1,000 rows by 8 columns", header, rows)


def check(folder, sources, cases):
    run("git", "clone", "--quiet", REPOSITORY, folder / "clone")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    run(*pip, "wheel", "--no-deps", "--wheel-dir", folder, folder / "clone")
    requirements = {"wheel": next(folder.glob("*.whl")), "git": f"git+{REPOSITORY.as_uri()}"}
    rows = []
    for name in sources:
        python, home = folder / name / "bin" / "python", folder / f"{name}-home"
        home.mkdir()
        run(sys.executable, "-m", "venv", folder / name)
        _, seconds = timed(run, python, *pip[1:], "install", requirements[name])
        rows.append([name, seconds, *run_demos(python, home)])
    header = ["source", "install", "demo, read-only", "demo, first", "demo, again"]
    print_table("Seconds in a new environment", header, rows)

    rows = []
    for i, case in enumerate(cases):
        cache = str(folder / f"cache-{i}")
        cold, warm = (first_fit(python, case, home, NUMBA_CACHE_DIR=cache) for _ in range(2))
        rows.append([*case, cold[1], warm[1], warm[0]])
    if rows:
        print_first_fits(rows)


def main():
    options = parser(__doc__)
    options.add_argument("--sources", nargs="+", choices=["wheel", "git"], default=["wheel", "git"])
    options.add_argument("--no-fits", action="store_true", help="only install and run the demo")
    args = options.parse_args()
    if args.smoke:
        imported, fitted = first_fit(sys.executable, CASES[0], REPOSITORY)
        print_first_fits([[*CASES[0], None, fitted, imported]])
        return
    with tempfile.TemporaryDirectory() as folder:
        check(Path(folder), args.sources, [] if args.no_fits else CASES)


if __name__ == "__main__":
    main()
