from itertools import permutations

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer

from causal_estimators.datasets import make_causal_data
from causal_estimators.graph import PDAG
from causal_estimators.metrics import hits_at_k, structural_errors, structural_hamming_distance


def test_each_kind_of_error_is_counted_apart():
    true = PDAG("abcdefgh", ["ac", "bc", "cd", "ce"], ["fg", "gh"])
    found = PDAG("hgfedcba", ["ca", "fg", "gh"], ["bc", "ah", "af", "ag", "bh"])
    assert structural_errors(true, found) == {
        "extra_edges": 4,
        "missing_edges": 2,
        "extra_directions": 2,
        "missing_directions": 1,
        "reversed_directions": 1,
    }
    assert structural_errors(found, true)["missing_directions"] == 2
    assert structural_hamming_distance(true, found) == 10


def test_a_dag_stands_for_its_class():
    chain = PDAG("abc", ["ab", "bc"])
    assert structural_hamming_distance(chain, PDAG("abc", ["cb", "ba"])) == 0
    assert structural_hamming_distance(chain, PDAG("abc", [], ["ab", "bc"])) == 0
    assert structural_hamming_distance(chain, PDAG("abc", ["ab", "cb"])) == 2


def test_distance_agrees_with_the_yardstick(yardstick):
    for seed in range(20):
        dags = [make_causal_data(2, 7, mean_degree=3, random_state=seed + s)[1] for s in (0, 99)]
        expected = yardstick.shd(*(yardstick.cpdag(dag.adjacency_matrix()) for dag in dags))
        assert structural_hamming_distance(*dags) == expected


def test_graphs_that_cannot_be_compared_are_refused():
    with pytest.raises(ValueError, match="only one has 'c'"):
        structural_errors(PDAG("ab"), PDAG("abc"))
    with pytest.raises(TypeError, match="found must be"):
        structural_errors(PDAG("ab"), np.zeros((2, 2)))


@pytest.mark.parametrize("k", range(1, 7))
def test_ties_give_the_mean_over_every_way_of_breaking_them(k):
    y, score = np.array([1, 0, 1, 1, 0, 0]), np.array([3, 2, 2, 1, 2, 1])
    hits = [y[sorted(order, key=lambda i: -score[i])[:k]].sum() for order in permutations(range(6))]
    assert hits_at_k(y, score, k) == pytest.approx(np.mean(hits))


def test_k_is_a_count_or_a_fraction():
    y, score = [1, 1, 0, 1], [4, 3, 2, 1]
    assert [hits_at_k(y, score, k) for k in (1, 1.0, 0.5, 0.01)] == [1, 3, 2, 1]


def test_a_single_class_is_not_taken_for_the_positive_one():
    assert hits_at_k([0, 0], [1, 2], 1) == 0
    assert hits_at_k([True, True], [1, 2], 1) == 1
    assert hits_at_k(["no", "no"], [1, 2], 1, pos_label="yes") == 0


@pytest.mark.parametrize(("options", "hits"), [({}, 3), ({"pos_label": "no"}, 5)])
def test_hits_as_a_scorer_with_text_labels(options, hits):
    X, y = np.arange(10.0)[:, None], np.array(["no"] * 7 + ["yes"] * 3)
    scorer = make_scorer(hits_at_k, k=0.5, response_method="predict_proba", **options)
    assert scorer(LogisticRegression().fit(X, y), X, y) == hits


@pytest.mark.parametrize(
    ("change", "message"),
    [
        *[({"k": k}, "k must be") for k in (0, 4, 1.5, True, "2")],
        ({"y_true": [0, 1, 2]}, "two classes"),
        ({"y_true": [0, 1, np.nan]}, "y_true contains NaN"),
        ({"y_true": ["no"] * 3}, "pos_label"),
        ({"y_score": [1, np.nan, 2]}, "y_score contains NaN"),
        ({"y_score": [1, 2]}, "inconsistent"),
        ({"pos_label": 7}, "pos_label=7"),
    ],
)
def test_bad_rankings_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        hits_at_k(**{"y_true": [0, 1, 1], "y_score": [1, 2, 3], "k": 1} | change)
