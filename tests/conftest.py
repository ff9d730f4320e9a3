import importlib.util
import os
from pathlib import Path

import pytest

os.environ.setdefault("MPLBACKEND", "Agg")


@pytest.fixture(scope="session")
def data_home():
    """The folder of real data; tests that need it skip without it, but never in CI."""
    folder = os.environ.get("CAUSAL_ESTIMATORS_DATA")
    if folder and (Path(folder) / "networks").is_dir():
        return Path(folder).resolve()
    reason = "CAUSAL_ESTIMATORS_DATA does not name a folder with the real data"
    if os.environ.get("CAUSAL_ESTIMATORS_REQUIRE_DATA"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def yardstick(data_home):
    """The sampler and graph distance that lie beside the data and share no code with ours."""
    path = data_home.parent / "yardstick.py"
    if not path.exists():
        pytest.skip("yardstick.py is not beside the data folder")
    spec = importlib.util.spec_from_file_location("yardstick", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
