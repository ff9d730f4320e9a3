import pickle

import pytest

from causal_estimators.graph import PAG, PDAG
from causal_estimators.metrics import structural_errors, structural_hamming_distance

EDGES = (("a", "o-o", "b"), ("c", "<->", "d"), ("c", "-->", "e"), ("e", "o->", "b"))


def test_views_and_exports_agree():
    graph = PAG("abcde", EDGES[::-1])
    assert graph.edges == EDGES
    assert (graph.directed_edges, graph.bidirected_edges) == ((("c", "e"),), (("c", "d"),))
    assert graph.adjacency_matrix().tolist() == [
        [0, 1, 0, 0, 0],
        [1, 0, 0, 0, 1],
        [0, 0, 0, 2, 2],
        [0, 0, 2, 0, 0],
        [0, 2, 3, 0, 0],
    ]
    arcs = {a + b: kind for a, b, kind in graph.to_networkx().edges(data="kind")}
    assert arcs == {"ab": "o-o", "ba": "o-o", "cd": "<->", "dc": "<->", "ce": "-->", "eb": "o->"}
    assert graph.to_dot().splitlines()[-5:-1] == [
        '  "a" -> "b" [dir=both, arrowtail=odot, arrowhead=odot];',
        '  "c" -> "d" [dir=both];',
        '  "c" -> "e";',
        '  "e" -> "b" [dir=both, arrowtail=odot];',
    ]
    assert repr(graph).splitlines()[:2] == ["PAG with 5 nodes and 4 edges", "  a o-o b"]


def test_a_graph_is_a_value():
    graph = PAG("abcde", EDGES)
    turned = PAG("edcba", [("b", "o-o", "a"), ("d", "<->", "c"), *EDGES[2:]])
    assert {graph, turned, pickle.loads(pickle.dumps(graph))} == {graph}
    assert graph != PAG("abcde", [*EDGES[:3], ("b", "o->", "e")])
    assert PAG("ab", [("a", "-->", "b")]) != PDAG("ab", ["ab"])
    with pytest.raises(AttributeError):
        graph.edges = ()


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([("a", "b")], "kind"),
        ([("a", "->", "b")], "kind"),
        ([("a", "o-o", "z")], "no node named 'z'"),
        ([("a", "<->", "a")], "loop"),
        ([("a", "<->", "b"), ("b", "-->", "a")], "twice"),
        ([("a", "-->", "b"), ("b", "-->", "c"), ("c", "-->", "a")], "cycle"),
    ],
)
def test_what_is_no_pag_is_refused(edges, message):
    with pytest.raises(ValueError, match=message):
        PAG("abc", edges)


def test_each_kind_of_error_is_counted():
    true = PAG("abcde", [*EDGES, ("a", "o-o", "c"), ("a", "-->", "d")])
    edges = [("a", "o->", "b"), ("d", "o->", "c"), ("c", "<->", "e"), ("b", "o->", "e")]
    found = PAG("edcba", [*edges, ("b", "o-o", "c"), ("a", "-->", "d")])
    assert list(structural_errors(true, found).values()) == [1, 1, 1, 1, 2]
    assert structural_hamming_distance(true, found) == 6
    with pytest.raises(TypeError, match="only with a PAG"):
        structural_errors(true, PDAG("abcde"))
