import importlib.util
import os
from pathlib import Path

import pandas as pd
import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


def shared(*choices):
    """Return the first path that exists, counted from the data folder. Skip, but never in CI."""
    folder = os.environ.get("CAUSAL_ESTIMATORS_DATA")
    for choice in choices:
        if folder and (Path(folder) / choice).exists():
            return (Path(folder) / choice).resolve()
    stop = pytest.fail if os.environ.get("CAUSAL_ESTIMATORS_REQUIRE_DATA") else pytest.skip
    stop(f"{choices[0]} is not found from CAUSAL_ESTIMATORS_DATA")


def shared_module(name):
    spec = importlib.util.spec_from_file_location(name, shared(f"../{name}.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="session")
def data_home():
    """The folder of real data."""
    return shared("networks").parent


@pytest.fixture(scope="session")
def yardstick():
    """The sampler and graph distance that lie beside the data and share no code with ours."""
    return shared_module("yardstick")


@pytest.fixture(scope="session")
def simulations():
    """Seeded tables like real ones, with their true graphs. They too share no code with ours."""
    return shared_module("simulations")


@pytest.fixture(scope="session")
def real_table():
    """A function that reads a public table of the data folder by its name."""
    return lambda name: pd.read_csv(shared(f"real/{name}.csv", f"real/{name}.csv.gz"))
