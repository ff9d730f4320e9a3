"""Every benchmark's smoke run, so that none of the scripts goes stale."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SCRIPTS = sorted(path.stem for path in (Path(__file__).parents[1] / "benchmarks").glob("[!_]*.py"))
RIVALS = ("causallearn", "pyagrum", "stepmix")


pytestmark = [
    pytest.mark.compiled,
    pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read memory from /proc"),
    pytest.mark.filterwarnings("ignore:'benchmarks.*found in sys.modules"),
]


@pytest.fixture(autouse=True)
def _without_rivals(monkeypatch, tmp_path):
    for rival in RIVALS:
        monkeypatch.setitem(sys.modules, rival, None)
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys, monkeypatch):
    def run(script, *options):
        monkeypatch.setattr(sys, "argv", [script, *options])
        runpy.run_module(f"benchmarks.{script}", run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def bare_clone(monkeypatch, tmp_path):
    """No data, no R and no network."""

    def offline(*args):
        raise OSError("offline")

    monkeypatch.setenv("CAUSAL_ESTIMATORS_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("causal_estimators.datasets._coil.fetch_file", offline)


def tables(output):
    return re.findall(r"^-[- ]+\n((?:.+\n)*)", output, re.MULTILINE)


@pytest.mark.usefixtures("data_home")
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_smoke_run_prints_a_table_of_figures(script, run):
    bodies = tables(run(script, "--smoke"))
    assert bodies
    for body in bodies:
        assert re.search(r"\d", body)
        assert not re.search(r"\b(nan|inf)\b", body)


@pytest.mark.usefixtures("bare_clone")
def test_a_bare_clone_runs_what_it_can_and_names_the_rest(run):
    options = "--networks carpo asia --peers mmhc miic --rows 300 --seeds 1 --cores 1"
    output = run("cs_peers", *options.split())
    assert "asia" in tables(output)[0]
    output += run("hlc_impute", "--smoke")
    skipped = re.findall(r"^Skipped (\S+):", output, re.MULTILINE)
    assert skipped == [
        *("networks/carpo.bif.gz", "bnlearn", "pyagrum"),
        *("CoIL", "latent/mushroom.csv.gz"),
    ]


def test_tetrads_graphs_come_back_with_their_ends_the_right_way_round(simulations):
    from benchmarks.peers import installed, tetrad

    if not installed("tetrad"):
        pytest.skip("Tetrad is not installed")
    a, b, *noise = np.random.default_rng(0).normal(size=(4, 2000))
    c = a + b + noise[0]
    table = pd.DataFrame({"a": a, "b": b, "c": c, "d": c + noise[1], "constant": 1})
    dag = np.zeros((5, 5), dtype=bool)
    dag[[0, 1, 2], [2, 2, 3]] = True
    for algorithm in tetrad.ALGORITHMS:
        expected = simulations.true_pag(dag, 5) if "fci" in algorithm else dag
        np.testing.assert_array_equal(tetrad.run(table, algorithm, warm=False).graph, expected)
