"""A pickle from any release opens, whole, in this one."""

import io
import json
import pickle

import numpy as np
import pytest

from causal_estimators import HLCEstimator, _base
from tests.estimators import both, quick_tree, survey
from tests.saved.models import FOLDER, answers, fit_models, table


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        is_ours = module.startswith("causal_estimators") and "._" not in f"{module}.{name}"
        assert is_ours or module.split(".")[0] in ("numpy", "builtins"), (module, name)
        return super().find_class(module, name)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("version", range(1, _base.FORMAT_VERSION + 1))
@pytest.mark.parametrize("name", ["graph", "tree"])
def test_a_kept_pickle_gives_the_answers_that_it_gave(name, version):
    path = FOLDER / f"{name}_format_{version}.pickle"
    model = pickle.loads(path.read_bytes())
    found, expected = answers(model, *table()), json.loads(path.with_suffix(".json").read_text())
    assert found["text"] == expected["text"]
    for ours, kept in zip(found["numbers"], expected["numbers"], strict=True):
        np.testing.assert_allclose(ours, kept, rtol=1e-6, atol=1e-9)
    state = set(model.__getstate__())
    assert state == set(model.set_params(n_jobs=1).fit(*table()).__getstate__())


@pytest.mark.parametrize("name", ["graph", "tree"])
def test_a_pickle_names_only_public_classes_and_holds_no_cache(name):
    model = fit_models(*table())[name]
    state = set(model.__getstate__())
    expected = answers(model, *table())
    assert set(model.__getstate__()) == state
    assert answers(PublicOnly(io.BytesIO(pickle.dumps(model))).load(), *table()) == expected


def test_a_saved_tree_holds_no_rows():
    settings = {"structure": "latent_class", "n_states": 2}
    small, large = (pickle.dumps(quick_tree(**settings).fit(survey(n))) for n in (300, 30_000))
    assert len(large) < 1.1 * len(small)


@both
def test_a_newer_format_gets_a_clear_error(make, monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(_base, "FORMAT_VERSION", _base.FORMAT_VERSION + 1)
        saved = pickle.dumps(make().fit(survey()))
    with pytest.raises(ValueError, match=r"saved in format \d+.*Upgrade"):
        pickle.loads(saved)


def test_an_unfitted_estimator_pickles_too():
    assert pickle.loads(pickle.dumps(HLCEstimator(n_init=2))).n_init == 2
