"""The models that are kept as pickles, and what is asked of them.

``python -m tests.saved.models`` writes the files of a new format. It never replaces old ones.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from causal_estimators import CombiningStageEstimator, HLCEstimator
from causal_estimators._base import FORMAT_VERSION
from causal_estimators.ci_tests import ConditionalGaussian

FOLDER = Path(__file__).parent


def fit_models(X, y):
    graph = CombiningStageEstimator(ci_test=ConditionalGaussian(), tiers=[["a", "b"], ["c"]])
    return {"graph": graph.fit(X, y), "tree": HLCEstimator(random_state=0).fit(X, y)}


def table():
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
    return X, pd.Series(np.where((c > 1) ^ (i % 11 == 0), "yes", "no"), name="e")


def answers(model, X, y):
    """Return what a model says, as text and as arrays of numbers."""
    text = [model.get_feature_names_out().tolist(), [str(each) for each in model.categories_]]
    numbers = [model.score_samples(X[:20], y[:20])]
    if isinstance(model, HLCEstimator):
        text += [model.tree_.structure, model.predict(X[:20]).tolist(), len(model.history_)]
        numbers += [model.predict_proba(X[:20]), model.transform(X[:5]), model.bic_score_]
        numbers += [model.describe("h0").entropy, model.impute(X[:40])["c"], model.sample(5)["d"]]
    else:
        text += [[list(edge) for edge in model.graph_.directed_edges], model.n_ci_tests_]
        text += [sorted([*sorted(pair), *given] for pair, given in model.separating_sets_.items())]
        numbers += [model.explain("a", "d").p_value, model.effect("a", "d")["effect"]]
    return {"text": text, "numbers": [np.asarray(each, dtype=float).tolist() for each in numbers]}


if __name__ == "__main__":
    for name, model in fit_models(*table()).items():
        path = FOLDER / f"{name}_format_{FORMAT_VERSION}.pickle"
        with path.open("xb") as file:
            pickle.dump(model, file, protocol=5)
        path.with_suffix(".json").write_text(json.dumps(answers(model, *table())) + "\n")
