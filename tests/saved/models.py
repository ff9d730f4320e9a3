"""The models that are kept as pickles, and what is asked of them.

``python -m tests.saved.models FORMAT`` writes the files of the current format, which must be the
one named. It never replaces a file.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np

from tests.saved import graphs, trees

FOLDER = Path(__file__).parent


def cases():
    """Map each case to its first format, its table and its estimator."""
    return graphs.cases() | trees.cases()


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
    (trees if name in trees.cases() else graphs).add_answers(model, X, y, text, numbers)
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
