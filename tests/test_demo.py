import functools
import re
import runpy
import sys

import pytest

from causal_estimators import HLCEstimator, demo
from causal_estimators.datasets import _coil

pytestmark = pytest.mark.compiled


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Files that are on disk are read; anything else fails."""
    monkeypatch.setattr(_coil, "fetch_file", lambda url, folder, name: folder / name)


@pytest.mark.filterwarnings("ignore:'causal_estimators.demo' found in sys.modules")
def test_the_demo_recovers_the_network_the_tree_and_the_traits(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["demo", "--picture", str(tmp_path / "traits.png")])
    runpy.run_module("causal_estimators.demo", run_name="__main__")
    network, tree, traits = re.split("HLC on|Both on", capsys.readouterr().out)
    assert len(re.findall(r"^  (\w+ -> \w+) +\1$", network, re.MULTILINE)) == 8
    assert int(re.search(r"distance: (\d+)", network)[1]) == network.count("differs") == 0
    assert len(re.findall(r"^  (2 states: .*\S) +\1$", tree, re.MULTILINE)) == 3
    assert "differs" not in tree + traits
    assert len(re.findall(r"^    ([a-z]+)\d_group:(?: \1\d){4}$", traits, re.MULTILINE)) == 3
    assert len(re.findall(r"^  (\w+ -> \w+) +\1$", traits, re.MULTILINE)) == 4
    assert (tmp_path / "traits.png").read_bytes().startswith(b"\x89PNG")


def test_a_tree_that_differs_from_the_truth_is_marked(capsys):
    chain = {"g": ["a", "h"], "h": ["b", "i"], "i": ["c"]}
    star = {"g": ["a", "h", "i"], "h": ["b"], "i": ["c"]}
    rerooted = {"i": ["c", "h"], "h": ["b", "g"], "g": ["a"]}
    sizes = dict.fromkeys("ghi", 2)
    for found, n_differences in ((rerooted, 0), (star, 3)):
        demo._print_beside(demo._latents(chain, sizes), demo._latents(found, sizes))
        assert capsys.readouterr().out.count("differs") == n_differences


def test_the_coil_study_prefers_the_tree_to_latent_classes(data_home, capsys, monkeypatch):
    def some_columns(subset):
        bunch = _coil.fetch_coil2000(subset, data_home=data_home)
        bunch.data = bunch.data.filter(regex="PERSAUT|BRAND|BROM")
        return bunch

    monkeypatch.setattr(demo, "fetch_coil2000", some_columns)
    monkeypatch.setattr(demo, "HLCEstimator", functools.partial(HLCEstimator, effort=0))
    demo.main(["--coil"])
    out = capsys.readouterr().out.replace(",", "")
    classes, tree = ([float(v) for v in line.split()[2:]] for line in out.splitlines()[-2:])
    assert "5822 training and 4000 test rows" in out
    assert "CARAVAN" in out
    assert tree[0] > classes[0]
    assert tree[2] > 238 / 5 * 1.5
