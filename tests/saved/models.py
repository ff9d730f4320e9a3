"""The models that are kept as pickles, and what is asked of them.

``python -m tests.saved.models FORMAT`` writes the files of the current format, which must be the
one named. It never replaces a file.
"""

import json
import pickle
import sys
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd

from causal_estimators import CombiningStageEstimator, HLCEstimator, ci_tests
from causal_estimators.datasets import make_health_survey

FOLDER = Path(__file__).parent


def mixed():
    """Return a small table of labels, booleans, numbers and gaps, made without a generator."""
    i = np.arange(240)
    a, b = i % 2, i // 2 % 3
    c = np.where(i % 7 == 0, i % 4, a + b)
    X = pd.DataFrame(
        {
            "a": a == 1,
            "b": np.array(["één", "two", "three"])[b],
            "c": np.where(i % 31 == 0, np.nan, c),
            "d": c + np.sin(i * i),
        }
    )
    return X, pd.Series(np.where((c > 1) ^ (i % 11 == 0), "yes", "no"), name="e"), None


def labels():
    """Categories alone, one of them an ordered scale, with weights and no target."""
    X, y, _ = mixed()
    scale = pd.cut(X["d"], [-2, 0.5, 2, 5], labels=["low", "middle", "high"])
    return X.assign(d=scale, e=y), None, 1 + np.arange(len(X)) % 3


def numbers():
    """Continuous columns alone, one of them skewed and one with gaps."""
    i = np.arange(200)
    a, b, *noise = (np.sin(i * i * step) for step in (1.0, 1.3, 1.7, 2.3))
    c = a + b + noise[0] / 2
    d = np.exp(c / 2 + noise[1] / 2)
    return pd.DataFrame({"a": a, "b": np.where(i % 17, b, np.nan), "c": c, "d": d}), None, None


def untidy():
    """A constant column, a copy and an identifier beside the mixed ones."""
    X, y, _ = mixed()
    return X.assign(same=1, b_again=X["b"], key=[f"k{i}" for i in X.index]), y, None


def survey():
    """Ratings, counts, a skewed amount and a curve."""
    return make_health_survey(300, random_state=0)[0], None, None


def array():
    """Codes without names."""
    X, y, _ = mixed()
    return np.column_stack([X["a"], X["c"], X["d"].round(), y == "yes"]), None, None


def measured():
    """A count and an amount that is often zero, beside the mixed columns."""
    X, y, _ = mixed()
    amount = np.exp(X["d"]) * (X.index % 5 > 1)
    return X.assign(n=np.exp(X["d"] / 1.5).astype(int), amount=amount), y, None


def graph(**settings):
    return CombiningStageEstimator(**settings)


def tree(**settings):
    return HLCEstimator(random_state=0, **settings)


def cases():
    """Map each case to its first format, its table and its estimator."""
    tiers = [["a", "b"], ["c"]]
    known = {"required_edges": [("a", "b")], "forbidden_edges": [("a", "c"), ("c", "a")]}
    chain = [("a", "c"), ("b", "c"), ("c", "d")]
    own = {"kind": ["a", "b", "size"], "size": ["c", "d", "e"]}
    return {
        "graph": (1, mixed, graph(ci_test=ci_tests.ConditionalGaussian(), tiers=tiers)),
        "graph_mixed": (1, mixed, graph()),
        "graph_mixed_refined": (1, mixed, graph(refine=True, random_state=1)),
        "graph_labels": (1, labels, graph(k=None)),
        "graph_labels_refined": (1, labels, graph(refine=True)),
        "graph_numbers": (1, numbers, graph(significance_level=0.05)),
        "graph_numbers_refined": (1, numbers, graph(refine=True)),
        "graph_untidy": (1, untidy, graph()),
        "graph_array": (1, array, graph(categorical_features="all", max_cond_vars=1)),
        "graph_knowledge": (1, labels, graph(blocker_condition=False, **known)),
        "graph_pearson": (1, labels, graph(ci_test=ci_tests.ChiSquare("full"), max_tests=5)),
        "graph_kernel": (1, numbers, graph(ci_test=ci_tests.KernelTest(2))),
        "graph_oracle": (1, numbers, graph(ci_test=ci_tests.DSeparation(chain))),
        "graph_pgmpy": (1, numbers, graph(ci_test=ci_tests.PgmpyTest("pearsonr"))),
        "graph_hidden": (2, mixed, graph(hidden_confounders=True, tiers=tiers)),
        "graph_hidden_refined": (2, numbers, graph(hidden_confounders=True, refine=True)),
        "graph_real": (2, survey, graph(refine=True)),
        "tree": (1, mixed, tree()),
        "tree_labels": (1, labels, tree(n_init=2, effort=0.2)),
        "tree_numbers": (1, numbers, tree(max_bins=3)),
        "tree_untidy": (1, untidy, tree(conditional_weight=0, effort=0)),
        "tree_array": (1, array, tree(categorical_features="all", effort=0)),
        "tree_flat": (1, labels, tree(structure="latent_class", n_states=2, smoothing=0)),
        "tree_own": (1, mixed, tree(structure=own, n_states={"kind": 3})),
        "tree_leaves": (2, measured, tree(effort=0, measurement={"c": "ordinal", "n": "count"})),
        "tree_bins": (2, measured, tree(effort=0, measurement="table", tol=1e-6, max_iter=500)),
        "tree_unsupervised": (1, mixed, tree(supervised=False, effort=0)),
    }


def fit(name):
    _, table, model = cases()[name]
    return model.fit(*table())


def answers(name, model):
    """Return what a model says, as text and as arrays of numbers."""
    X, y, _ = cases()[name][1]()
    rows, classes = X[:20], None if y is None else y[:20]
    text = [model.get_feature_names_out().tolist(), [str(each) for each in model.categories_]]
    text += [model.is_categorical_.tolist()]
    numbers = [model.score_samples(rows, classes), model.score_samples(rows), model.score(X, y)]
    if isinstance(model, HLCEstimator):
        described = model.describe(model.tree_.latents[0])
        text += [model.tree_.structure, len(model.history_), model.n_parameters_]
        text += [np.asarray(model.predict_states(rows)).tolist(), str(described.profile.index)]
        numbers += [model.transform(rows), model.bic_score_, model.bic(X, y), described.entropy]
        numbers += [described.profile]
        for frame in (pd.DataFrame(model.impute(X[:40])), pd.DataFrame(model.sample(5))):
            numbers += [frame.select_dtypes("number")]
            text += [frame.select_dtypes(exclude="number").astype(str).to_numpy().tolist()]
        if hasattr(model, "classes_"):
            text += [model.predict(rows).tolist()]
            numbers += [model.predict_proba(rows)]
    else:
        text += [repr(model.graph_), model.adjacency_matrix_.tolist(), model.n_ci_tests_]
        text += [sorted([*sorted(pair), *given] for pair, given in model.separating_sets_.items())]
        text += [model.explain(a, b).text for a, b in combinations(model.graph_.nodes, 2)]
    return {"text": text, "numbers": [np.asarray(each, dtype=float).tolist() for each in numbers]}


if __name__ == "__main__":
    folder = FOLDER / f"format_{sys.argv[1]}"
    folder.mkdir(exist_ok=True)
    for name in cases():
        if not (path := folder / f"{name}.pickle").exists():
            model = fit(name)
            assert model.__getstate__()["_format_version"] == int(sys.argv[1])
            path.write_bytes(pickle.dumps(model, protocol=5))
            path.with_suffix(".json").write_text(json.dumps(answers(name, model)) + "\n")
