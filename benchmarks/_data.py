"""Where the benchmarks and the tests find data that the repository does not hold."""

from __future__ import annotations

import importlib.metadata
import os
from pathlib import Path

import pandas as pd

REPOSITORY = Path(__file__).resolve().parent.parent


class Unavailable(Exception):
    """Data or a peer that this machine lacks. The message names it."""


def data_home() -> Path | None:
    """Return the data folder, if one is named."""
    named = os.environ.get("CAUSAL_ESTIMATORS_DATA")
    return Path(named).expanduser().resolve() if named else None


def data_file(*choices: str) -> Path:
    """Return the first of these paths that exists, counted from the data folder."""
    home = data_home()
    for choice in choices:
        if home and (home / choice).exists():
            return (home / choice).resolve()
    raise Unavailable(f"{choices[0]}: it is not found from CAUSAL_ESTIMATORS_DATA")


def network_file(name: str) -> Path:
    """Return a standard network's BIF file. pgmpy's wheel has all but Carpo."""
    for file in importlib.metadata.files("pgmpy") or ():
        if file.name == f"{name}.bif.gz":
            return Path(file.locate())
    return data_file(f"networks/{name}.bif.gz")


def latent_table(name: str) -> pd.DataFrame:
    """Return a table of ``latent/`` in the data folder."""
    return pd.read_csv(data_file(f"latent/{name}.csv.gz"), keep_default_na=False)


def real_table(name: str) -> pd.DataFrame:
    """Return a table of ``real/`` in the data folder."""
    return pd.read_csv(data_file(f"real/{name}.csv", f"real/{name}.csv.gz"))
