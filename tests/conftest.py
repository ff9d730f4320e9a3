import gc
import os

import pytest
from threadpoolctl import threadpool_limits

from benchmarks import _data
from benchmarks.samplers import simulations as simulations_module
from benchmarks.samplers import yardstick as yardstick_module

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session", autouse=True)
def lean_worker():
    """Keep BLAS to this worker's core, and the collector off the objects that are imported."""
    gc.freeze()
    with threadpool_limits(1):
        yield


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test whose data is missing, but never in CI."""
    try:
        return (yield)
    except _data.Unavailable as missing:
        if os.environ.get("CAUSAL_ESTIMATORS_REQUIRE_DATA"):
            raise
        pytest.skip(str(missing))


pytest_runtest_setup = pytest_runtest_call  # Fixtures read data too.


@pytest.fixture(scope="session")
def data_home():
    """The folder of real data."""
    return _data.data_file("coil2000").parent


@pytest.fixture(scope="session")
def yardstick():
    """Samples of the standard networks, and the distance between graphs."""
    return yardstick_module


@pytest.fixture(scope="session")
def simulations():
    """Seeded tables like real ones, with their true graphs."""
    return simulations_module


@pytest.fixture(scope="session")
def real_table():
    """A function that reads a public table of the data folder by its name."""
    return _data.real_table
