"""Every benchmark's smoke run, so that none of the scripts goes stale."""

import re
import runpy
import sys
from pathlib import Path

import pytest

SCRIPTS = sorted(path.stem for path in (Path(__file__).parents[1] / "benchmarks").glob("[!_]*.py"))
RIVALS = ("causallearn", "pyagrum", "stepmix")


@pytest.mark.compiled
@pytest.mark.usefixtures("yardstick")
@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read memory from /proc")
@pytest.mark.filterwarnings("ignore:'benchmarks.*found in sys.modules")
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_smoke_run_prints_a_table_of_figures(script, capsys, monkeypatch, tmp_path):
    for rival in RIVALS:
        monkeypatch.setitem(sys.modules, rival, None)
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [script, "--smoke"])
    runpy.run_module(f"benchmarks.{script}", run_name="__main__")
    bodies = re.findall(r"^-[- ]+\n((?:.+\n)*)", capsys.readouterr().out, re.MULTILINE)
    assert bodies
    for body in bodies:
        assert re.search(r"\d", body)
        assert not re.search(r"\b(nan|inf)\b", body)
