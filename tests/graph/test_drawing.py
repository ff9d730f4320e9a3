import importlib
import io
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.patches import Circle, FancyBboxPatch, PathPatch, Polygon

from causal_estimators.datasets import make_causal_data, make_latent_tree_data
from causal_estimators.graph import PAG, PDAG
from causal_estimators.graph._drawing import draw
from causal_estimators.graph._layout import lay_out
from causal_estimators.hlc import LatentTree


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def artists(ax, kind):
    return [artist for artist in ax.get_children() if type(artist) is kind]


def boxes(ax):
    return dict(zip((t.get_text() for t in ax.texts), artists(ax, FancyBboxPatch), strict=True))


def assert_legible(ax):
    ax.figure.canvas.draw()
    frames = [box.get_window_extent() for box in boxes(ax).values()]
    assert not any(a.overlaps(b) for a, b in combinations(frames, 2))
    for text, frame in zip(ax.texts, frames, strict=True):
        assert frame.count_contains(text.get_window_extent().corners()) == 4
        assert ax.bbox.count_contains(frame.corners()) == 4


@pytest.mark.parametrize("seed", range(30))
def test_layout_keeps_boxes_apart_and_edges_off_them(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 30)
    order = rng.permutation(n).tolist()
    edges = [e for e in combinations(order, 2) if rng.random() < (1 + seed % 5) / n]
    sizes = rng.uniform([10, 15], [150, 30], (n, 2))
    layout = lay_out(sizes, edges)
    centres = np.array([layout.centres[i] for i in range(n)])
    low, high = centres - sizes / 2, centres + sizes / 2
    assert (low >= -1e-9).all()
    assert (high <= layout.size + 1e-9).all()
    assert ((low[:, None] < high) & (low < high[:, None])).all(axis=2).sum() == n
    assert sorted(layout.paths) == sorted(edges)
    for (a, b), path in layout.paths.items():
        assert (path[0, 0], path[-1, 0]) == pytest.approx((high[a, 0], low[b, 0]))
        assert (np.diff(path[:, 0]) > -1e-9).all()
        # A curve stays inside the rectangle that its ends span.
        start, end = np.minimum(path[:-1], path[1:]), np.maximum(path[:-1], path[1:])
        assert not ((start[:, None] < high - 1e-9) & (end[:, None] > low + 1e-9)).all(axis=2).any()


@pytest.mark.parametrize("inches", [None, (4, 3), (20, 20)])
def test_labels_fit_their_boxes_on_axes_of_any_size(inches):
    graph = make_causal_data(2, 14, random_state=0)[1].to_cpdag()
    given = inches and pyplot.subplots(figsize=inches)[1]
    ax = graph.plot(ax=given)
    assert_legible(ax)
    assert max(text.get_fontsize() for text in ax.texts) <= 9.01
    if given:
        assert ax is given
        assert tuple(ax.figure.get_size_inches()) == inches


def test_only_arrows_have_heads_and_only_open_edges_dashes():
    ax = PDAG("abc", [("b", "a")], [("b", "c")]).plot()
    (head,) = artists(ax, Polygon)
    assert head.get_xy()[0] == pytest.approx(boxes(ax)["a"].get_bbox().min + np.array([0, 9.35]))
    assert sorted(edge.get_linestyle() == "solid" for edge in artists(ax, PathPatch)) == [0, 1]


def test_names_are_drawn_as_typed():
    names = ["$\\nonsense{$", 'a "b", c', "#<é>", "two\nlines", "W" * 60, ""]
    ax = PDAG(names, [(names[0], name) for name in names[1:]]).plot()
    assert [text.get_text() for text in ax.texts] == names
    assert_legible(ax)


def test_a_tree_grows_from_its_root_and_marks_its_latents():
    table, structure, sizes = make_latent_tree_data(1, 4, n_leaves=3, n_states=3, random_state=0)
    edges = [(latent, "--", child) for latent, children in structure.items() for child in children]
    ax = draw(
        [*table, *sizes], edges, latents={h: f"{h} ({n})" for h, n in sizes.items()}, root="h2"
    )
    assert_legible(ax)
    drawn = boxes(ax)
    assert min(drawn, key=lambda name: drawn[name].get_x()) == "h2 (3)"
    assert drawn["h0 (3)"].get_facecolor() != drawn["x0"].get_facecolor()
    assert len(artists(ax, PathPatch)) == len(edges)
    assert not artists(ax, Polygon)


def test_surer_edges_are_darker():
    confidence = pd.DataFrame({"a": ["b", "b"], "b": ["a", "c"], "adjacent": [1, 0.2]})
    ax = PDAG("abc", [("a", "b"), ("b", "c")]).plot(confidence=confidence)
    sure, unsure = sorted(artists(ax, PathPatch), key=lambda e: e.get_path().vertices[0, 0])
    assert sum(sure.get_edgecolor()) < sum(unsure.get_edgecolor()) - 1
    assert ax.child_axes[0].get_xlabel() == "confidence"


@pytest.mark.parametrize("nodes", ["", "a"])
def test_graphs_without_edges(nodes):
    assert [text.get_text() for text in PDAG(nodes).plot().texts] == list(nodes)


def test_png_repeats_and_opens_no_figure():
    graph = make_causal_data(2, 8, mean_degree=3, random_state=1)[1]
    png = graph._repr_png_()
    assert png == graph._repr_png_()
    assert pyplot.imread(io.BytesIO(png))[..., :3].min() < 0.3
    assert not pyplot.get_fignums()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    for module in ("_drawing", "_layout"):
        monkeypatch.delitem(sys.modules, f"causal_estimators.graph.{module}")
    with pytest.raises(ImportError, match=r"matplotlib.*causal-estimators\[plot\]"):
        importlib.import_module("causal_estimators.graph._drawing")
    assert PDAG("ab", ["ab"])._repr_png_() is None
    assert PAG("ab")._repr_png_() is None
    assert LatentTree((("h", "a"), ("h", "b")), {"h": 2})._repr_png_() is None


def test_a_head_shows_how_often_the_edge_pointed_that_way():
    shares = {"adjacent": 1, "a_to_b": [0, 0.6, 0.1], "b_to_a": [1, 0, 0.9]}
    confidence = pd.DataFrame({"a": [*"bbc"], "b": [*"acd"], **shares})
    ax = PDAG("abcd", ["ab", "bc", "cd"]).plot(confidence=confidence)
    assert len({edge.get_edgecolor() for edge in artists(ax, PathPatch)}) == 1
    heads = sorted(artists(ax, Polygon), key=lambda head: head.get_xy()[0, 0])
    sure, likely, doubtful = (sum(head.get_facecolor()[:3]) for head in heads)
    assert sure + 0.5 < likely < doubtful == 3
    with pytest.raises(ValueError, match="no row for the edge"):
        PDAG("abcd", ["ad"]).plot(confidence=confidence)


@pytest.mark.parametrize("nodes", ["abcde", "edcba"])
def test_each_mark_of_a_pag_is_drawn_at_its_own_node(nodes):
    edges = [("a", "o-o", "b"), ("c", "o->", "b"), ("c", "<->", "d"), ("e", "-->", "d")]
    ax = PAG(nodes, edges).plot()
    assert_legible(ax)

    def at(points):
        frames = {name: box.get_bbox().padded(4) for name, box in boxes(ax).items()}
        return sorted(name for point in points for name in frames if frames[name].contains(*point))

    assert at(head.get_xy()[0] for head in artists(ax, Polygon)) == [*"bcdd"]
    assert at(circle.center for circle in artists(ax, Circle)) == [*"abc"]
