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

from ._common import parser, print_table, timed
from ._data import REPOSITORY

IMPORT = """
import sys, time
import numba, sklearn.base
start = time.perf_counter()
import causal_estimators
print(time.perf_counter() - start)
assert not {"pgmpy", "matplotlib"} & set(sys.modules)
"""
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
    if [*environment.rglob("*.nbc"), *home.iterdir()]:
        raise SystemExit("The folders that were meant to be read-only were written to.")
    return uncached, demo(), demo()


def import_seconds(python, folder):
    return float(run(python, "-c", IMPORT, cwd=folder))


def check(folder, sources):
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
        rows.append([name, seconds, *run_demos(python, home), import_seconds(python, home)])
    header = ["source", "install", "demo, read-only", "demo, first", "demo, again", "own import"]
    print_table("Seconds in a new environment", header, rows)


def main():
    options = parser(__doc__)
    options.add_argument("--sources", nargs="+", choices=["wheel", "git"], default=["wheel", "git"])
    args = options.parse_args()
    if args.smoke:
        rows = [["checkout", import_seconds(sys.executable, REPOSITORY)]]
        print_table("Seconds", ["source", "own import"], rows)
        return
    with tempfile.TemporaryDirectory() as folder:
        check(Path(folder), args.sources)


if __name__ == "__main__":
    main()
