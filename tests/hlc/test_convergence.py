"""The final EM against published maxima, and what a fit says when it cannot be trusted."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

from causal_estimators import HLCEstimator
from causal_estimators.hlc._fitting import _circuit
from causal_estimators.hlc._model._identification import why_unidentified
from tests.estimators import quick_tree, survey
from tests.hlc.networks import planted
from tests.reference import latent_tree as oracle

# From the manual of the R package poLCA, for two classes and more.
PUBLISHED = {
    "carcinoma": [-317.2568, -293.705, -289.2858],
    "cheating": [-440.0271],
    "values": [-504.4677, -503.3011],
    "gss82": [-2783.268, -2754.545, -2746.621],
}


def classic(n_states, seed=0, **settings):
    return HLCEstimator(
        "latent_class",
        n_states=n_states,
        measurement="table",
        smoothing=0,
        random_state=seed,
        **settings,
    )


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore:.*not identified")
@pytest.mark.parametrize("name", PUBLISHED)
def test_the_published_maxima_are_reached_from_every_seed(real_table, name):
    table = real_table(name).drop(columns="GPA", errors="ignore")
    for n_states, published in enumerate(PUBLISHED[name], start=2):
        for seed in range(5):
            model = classic(n_states, seed).fit(table)
            assert model.converged_
            assert model.log_likelihood_ == pytest.approx(published, abs=1e-3)


@pytest.mark.compiled
def test_carcinoma_has_its_published_statistics(real_table):
    table = real_table("carcinoma")
    model, counts = classic(3).fit(table), table.value_counts()
    expected = np.log(len(table)) + model.score_samples(counts.index.to_frame(index=False))
    assert 2 * counts @ (np.log(counts) - expected) == pytest.approx(15.262, abs=1e-3)
    assert model.bic(table) == pytest.approx(697.136, abs=1e-3)
    np.testing.assert_allclose(model.describe("h0").sizes, [0.4447, 0.3736, 0.1817], atol=1e-4)


@pytest.mark.parametrize("y", [None, survey()["e"]])
def test_running_out_of_iterations_is_said(y):
    X = survey().drop(columns="e")
    with pytest.warns(ConvergenceWarning, match="in 2 iterations"):
        short = quick_tree(max_iter=2).fit(X, y)
    assert (short.n_iter_, short.converged_) == (2, False)
    loose, tight = (quick_tree(tol=tol).fit(X, y) for tol in (1e-3, 1e-12))
    assert loose.converged_ is tight.converged_ is True
    assert loose.n_iter_ < tight.n_iter_


def test_pausing_for_ctrl_c_does_not_change_the_course_of_em(monkeypatch):
    whole = quick_tree().fit(survey())
    monkeypatch.setattr(_circuit, "_WORK_PER_CALL", 1)
    paused = quick_tree().fit(survey())
    assert (paused.n_iter_, paused.bic_score_) == (whole.n_iter_, whole.bic_score_)


@pytest.mark.parametrize(
    ("n_items", "n_states", "reason"),
    [(4, 6, "29 parameters for 15 free cells"), (4, 3, "rank 13 for 14"), (4, 2, ""), (5, 3, "")],
)
def test_a_fixed_model_that_is_not_identified_is_named(n_items, n_states, reason):
    table = np.random.default_rng(0).integers(2, size=(200, n_items))
    with warnings.catch_warnings(record=True, action="always") as caught:
        quick_tree(structure="latent_class", n_states=n_states).fit(table)
    assert len(caught) == bool(reason)
    assert all("'h0'" in str(w.message) and reason in str(w.message) for w in caught)


@pytest.mark.parametrize("seed", range(12))
def test_the_local_check_agrees_with_the_rank_of_the_whole_jacobian(seed):
    rng = np.random.default_rng(seed)
    parents = [[3, 3, 3, -1], [4, 4, 4, 4, -1], [5, 5, 5, 6, 6, -1, 5]][seed % 3]
    sizes = [int(rng.integers(2, 5 if v in parents else 4)) for v in range(len(parents))]
    model = planted(parents, sizes)
    is_identified = oracle.jacobian_rank(rng, parents, sizes) == oracle.dimension(model.tables)
    assert is_identified == all(why_unidentified(model.tree(), h) is None for h in model.latents)


def test_the_classification_table_counts_posteriors_by_assigned_state():
    table, weights = survey(), 1 + np.arange(300) % 3
    model = quick_tree().fit(table, sample_weight=weights)
    posteriors = pd.DataFrame(model.transform(table), columns=model.get_feature_names_out())
    for latent, found in model.describe().items():
        weighted = posteriors.filter(like=f"{latent}=").mul(weights, axis=0)
        counts = weighted.groupby(model.predict_states(table)[latent]).sum().T
        np.testing.assert_allclose(found.classification, counts.div(counts.sum(axis=1), axis=0))
