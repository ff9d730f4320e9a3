import pickle

import networkx as nx
import numpy as np
import pytest

from causal_estimators.graph import PDAG
from tests.reference.causal import colliders, common_marks, equivalent_dags, random_dag


def small_dags(n):
    rng = np.random.default_rng(0)
    dags = (random_dag(rng, 6, 0.45) for _ in range(2 * n))
    return [dag for dag in dags if len(dag.edges) <= 8][:n]


def test_the_class_has_the_arrows_that_all_equivalent_dags_share():
    for dag in small_dags(50):
        arrows, lines = common_marks(equivalent_dags(dag))
        assert PDAG(dag, dag.edges).to_cpdag() == PDAG(dag, arrows, map(tuple, lines))


def test_the_blanket_is_the_union_over_the_class():
    for dag in small_dags(25):
        graph, members = PDAG(dag, dag.edges).to_cpdag(), equivalent_dags(dag)
        for node in dag:
            expected = set().union(*(nx.moral_graph(member)[node] for member in members))
            assert set(graph.markov_blanket(node)) == expected


def test_to_dag_stays_in_the_class_whatever_the_order_of_the_nodes():
    for dag in small_dags(50):
        graph = PDAG(dag, dag.edges).to_cpdag()
        assert colliders(graph.to_dag().to_networkx()) == colliders(dag)
        reverse = PDAG(graph.nodes[::-1], graph.directed_edges, graph.undirected_edges)
        assert reverse.to_dag() == graph.to_dag()


def test_to_dag_is_acyclic_where_no_extension_is_consistent():
    dag = PDAG("abcd", undirected_edges=["ab", "bc", "cd", "da"]).to_dag().to_networkx()
    assert len(dag.edges) == 4
    assert nx.is_directed_acyclic_graph(dag)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("aab",), "listed twice"),
        (("ab", ["az"]), "no node named 'z'"),
        (("abc", ["ab", "bc", "ca"]), "cycle"),
        (("ab", ["aa"]), "cycle"),
        (("ab", ["ab"], ["ba"]), "also directed"),
    ],
)
def test_what_is_no_pdag_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        PDAG(*arguments)


def test_views_and_exports_agree():
    graph = PDAG("abcd", ["ab"], ["cb"])
    assert np.argwhere(graph.adjacency_matrix()).tolist() == [[0, 1], [1, 2], [2, 1]]
    assert dict(graph.to_networkx().edges) == {
        ("a", "b"): {"directed": True},
        ("b", "c"): {"directed": False},
        ("c", "b"): {"directed": False},
    }
    exported = graph.to_pgmpy()
    assert set(exported.nodes) == set("abcd")
    assert set(exported.directed_edges) == {("a", "b")}
    assert set(map(frozenset, exported.undirected_edges)) == {frozenset("bc")}
    assert repr(graph).splitlines()[1:] == ["  a -> b", "  b -- c"]


def test_a_graph_is_a_value():
    graph = PDAG("abc", ["ab"], ["cb"])
    assert {graph, PDAG("cba", ["ab"], ["bc"]), pickle.loads(pickle.dumps(graph))} == {graph}
    assert graph != PDAG("abc", ["ba"], ["cb"])
    with pytest.raises(AttributeError):
        graph.nodes = ()


def test_a_large_graph_prints_briefly():
    names = [f"n{j}" for j in range(301)]
    assert repr(PDAG(names, [("n0", n) for n in names[1:]])).endswith("and 200 more")


def test_the_blanket_holds_that_of_to_dag_where_no_extension_is_consistent():
    rng = np.random.default_rng(0)
    for dag in (random_dag(rng, 7, 0.4) for _ in range(40)):
        lines = {edge for edge in dag.edges if rng.random() < 0.6}
        graph = PDAG(dag, set(dag.edges) - lines, lines)
        moral = nx.moral_graph(graph.to_dag().to_networkx())
        assert all(set(graph.markov_blanket(node)) == set(moral[node]) for node in dag)
