"""One adapter for each rival. Each imports its rival only when it is called."""

from __future__ import annotations

import importlib.util
import shutil
import subprocess

from .._common import available
from .._data import Unavailable
from . import tetrad


def require(peer: str) -> None:
    """Raise ``Unavailable`` unless bnlearn, tetrad or the Python package so named is there."""
    if peer == "tetrad":
        tetrad.start()
    elif peer != "bnlearn":
        if not importlib.util.find_spec(peer):
            raise Unavailable(f"{peer}: it comes with the benchmarks extra")
    elif (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(bnlearn)"], capture_output=True).returncode
    ):
        raise Unavailable("bnlearn: it needs Rscript on the PATH; conda-forge has r-bnlearn")


def installed(peer: str) -> bool:
    """Say whether a peer can be run. One that cannot is named as skipped."""
    return bool(available([peer], require))
