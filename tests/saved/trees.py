"""The trees that are kept as pickles, and what is asked of them alone."""

import numpy as np
import pandas as pd

from causal_estimators import HLCEstimator
from tests.saved.tables import array, labels, measured, mixed, numbers, untidy


def tree(**settings):
    return HLCEstimator(random_state=0, **settings)


def cases():
    own = {"kind": ["a", "b", "size"], "size": ["c", "d", "e"]}
    return {
        "tree": (1, mixed, tree()),
        "tree_labels": (1, labels, tree(n_init=2, effort=0.2)),
        "tree_numbers": (1, numbers, tree(max_bins=3)),
        "tree_untidy": (1, untidy, tree(conditional_weight=0, effort=0)),
        "tree_array": (1, array, tree(categorical_features="all", effort=0)),
        "tree_flat": (
            1,
            labels,
            tree(structure="latent_class", n_states=2, smoothing=0, measurement="table"),
        ),
        "tree_own": (1, mixed, tree(structure=own, n_states={"kind": 3})),
        "tree_leaves": (2, measured, tree(effort=0, measurement={"c": "ordinal", "n": "count"})),
        "tree_bins": (2, measured, tree(effort=0, measurement="table", tol=1e-6, max_iter=500)),
        "tree_shared": (3, numbers, tree(effort=0, correlated=[["a", "b", "c"]])),
        "tree_unsupervised": (1, mixed, tree(supervised=False, effort=0)),
    }


def add_answers(model, X, y, text, numbers):
    rows = X[:20]
    described = model.describe(model.tree_.latents[0])
    text += [model.tree_.structure, len(model.history_), model.n_parameters_]
    text += [np.asarray(model.predict_states(rows)).tolist(), str(described.profile.index)]
    numbers += [model.transform(rows), model.bic_score_, model.bic(X, y), described.entropy]
    numbers += [described.profile]
    filled = model.impute(X[:40], strategy="most_frequent")
    for frame in (pd.DataFrame(filled), pd.DataFrame(model.sample(5))):
        numbers += [frame.select_dtypes("number")]
        text += [frame.select_dtypes(exclude="number").astype(str).to_numpy().tolist()]
    if hasattr(model, "classes_"):
        text += [model.predict(rows).tolist()]
        numbers += [model.predict_proba(rows)]


def without_densities(numbers):
    """Format 1 scored the bin of a continuous cell. Keep the answers that are the same for both."""
    with_class, without_class, _, transformed, bic_score, _, *rest = numbers
    return [np.subtract(with_class, without_class), transformed, bic_score, *rest]
