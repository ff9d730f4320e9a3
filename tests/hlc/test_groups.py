"""Groups of columns, scores on a latent's axis, and a tree that can be read."""

import pickle
import re
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.patches import PathPatch
from pgmpy.inference import VariableElimination
from scipy.stats import entropy

from benchmarks.samplers.designs import questionnaire
from causal_estimators import HLCEstimator
from causal_estimators.datasets import make_latent_tree_data
from causal_estimators.inspection import group_confidence
from tests.estimators import quick_tree

TRUE = [set("abcde"), set("fgh")]
SPLIT = {"A": ["a", "b", "c", "A2", "B"], "A2": ["d", "e"], "B": ["f", "g", "h", "noise"]}


def ratings(n_rows=1200, seed=0):
    """Two traits that correlate at 0.4. Item b is worded in reverse, and d and e are alike."""
    rng = np.random.default_rng(seed)
    one, other, wording = rng.normal(size=(3, n_rows))
    two = 0.4 * one + 0.917 * other
    signals = [2 * one, -one, one, one + wording, one + wording, two, 2 * two, two, 0 * one]
    cells = [np.digitize(s + rng.normal(size=n_rows), [-2, -0.7, 0.7, 2]) for s in signals]
    return pd.DataFrame(dict(zip([*"abcdefgh", "noise"], cells, strict=True))), one, two


X, ONE, TWO = ratings()


@pytest.fixture(scope="module")
def model():
    return quick_tree(structure=SPLIT, n_states=4).fit(X)


def sets(groups):
    return sorted(map(set, groups.values()), key=min)


def test_a_trait_on_two_latents_is_one_group_and_noise_is_in_none(model):
    groups = model.column_groups()
    assert sets(groups) == TRUE
    assert list(groups) == [f"{columns[0]}_group" for columns in groups.values()]
    assert groups["g_group"][0] == "g"


def test_the_groups_of_a_searched_tree_are_the_traits():
    table, items, _ = questionnaire(1000, 20, n_traits=4, n_plain=0)
    assert sets(quick_tree().fit(table).column_groups()) == sets(items)


def test_labels_are_grouped_and_scored_however_they_are_spelt():
    codes, structure, _ = make_latent_tree_data(1500, 2, n_states=3, random_state=1)
    spelt = [codes.map(labels.__getitem__) for labels in (["x", "y", "z"], ["y", "z", "x"])]
    models = [quick_tree(structure=structure, n_states=3).fit(table) for table in spelt]
    true = {h: [c for c in children if c in codes] for h, children in structure.items()}
    assert sets(models[0].column_groups()) == sets(models[1].column_groups()) == sets(true)
    np.testing.assert_allclose(*map(HLCEstimator.latent_scores, models, spelt), atol=1e-6)


def test_numbers_that_share_a_leaf_are_one_group_even_without_classes():
    z = np.random.default_rng(0).normal(size=(300, 7))
    fitted = quick_tree().fit(z[:, :5] + 2 * z[:, [5, 5, 6, 6, 4]])
    assert sets(fitted.column_groups()) == [{"x0", "x1"}, {"x2", "x3"}]
    assert not fitted.latent_scores(z[:, :5]).to_numpy().any()


def test_a_latent_with_only_the_class_is_led_by_it():
    structure = {"B": [*"fgh", "C"], "C": ["y", "A"], "A": [*"abc"]}
    fitted = quick_tree(structure=structure, n_states=2, measurement="ordinal")
    fitted.fit(X[[*"abcfgh"]], pd.Series(ONE + TWO > 0, name="y"))
    assert fitted.tree_.leading["C"][0] == "y"
    assert sets(fitted.column_groups()) == [set("abc"), set("fgh")]


@pytest.mark.filterwarnings("ignore:Constant")
def test_no_group_is_named_as_a_column_or_holds_the_class():
    table = X[[*"fgh"]].assign(g_group=X["noise"], constant=1)
    groups = quick_tree().fit(table, TWO > 0).column_groups()
    assert list(groups) == ["g_group_"]
    assert sets(groups) == [set("fgh")]


def test_a_score_of_ratings_follows_the_trait_and_its_leading_column(model):
    scores = model.latent_scores(X.set_axis(X.index + 7))
    assert list(scores) == list(model.tree_.latents)
    assert scores.index[0] == 7
    keyed = X["f"] + X["g"] + X["h"]
    assert np.corrcoef(scores["B"], TWO)[0, 1] > np.corrcoef(keyed, TWO)[0, 1]
    assert np.corrcoef(scores["A"], ONE)[0, 1] > 0.88
    turned = X.assign(g=4 - X["g"])
    again = quick_tree(structure=SPLIT, n_states=4).fit(turned).latent_scores(turned)
    assert np.corrcoef(again["B"], scores["B"])[0, 1] < -0.99


def test_gaps_shrink_a_score_towards_the_mean(model):
    top = pd.DataFrame(4.0, range(4), X.columns)
    top.loc[1:, "f"] = top.loc[2:, "g"] = top.loc[3:, "h"] = np.nan
    scores = model.latent_scores(top)["B"]
    assert (np.diff(scores) < 0).all()
    assert scores[3] == 0


def test_with_two_classes_a_score_is_the_standardised_posterior():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(300, 3)) + np.outer(rng.random(300) < 0.3, [-3, 1, 1])
    fitted = quick_tree(structure="latent_class", n_states=2, correlated=None).fit(table)
    share = fitted.describe("h0").sizes[1]
    expected = (share - fitted.transform(table)[:, 1]) / np.sqrt(share * (1 - share))
    np.testing.assert_allclose(fitted.latent_scores(table)["h0"], expected, atol=1e-9)


def test_links_and_strengths_are_those_of_the_exported_network(model):
    inference = VariableElimination(model.to_pgmpy())
    assert list(model.describe("A").links) == ["A2", "B"]
    for a, b in [("A", "B"), ("B", "A"), ("A2", "A"), ("B", "g")]:
        found = inference.query([a, b], show_progress=False)
        joint = found.values if found.variables[0] == a else found.values.T
        if b in SPLIT:
            np.testing.assert_allclose(model.describe(a).links[b], joint / joint.sum(1)[:, None])
        if b in SPLIT[a]:
            own = entropy(joint.sum(0)), entropy(joint.sum(1))
            share = (sum(own) - entropy(joint.ravel())) / min(own)
            assert model.tree_.strengths[a, b] == pytest.approx(share)


def test_a_latent_is_described_by_its_own_columns_with_its_states_in_order(model):
    found = model.describe("A2")
    assert set(found.traits["column"]) == set(found.leading) == {"d", "e"}
    assert f"led by {', '.join(found.leading)}" in repr(found)
    printed = [int(state) for state in re.findall(r"^  state (\d)", repr(found), re.MULTILINE)]
    assert printed == found.means.loc[found.leading[0], "mean"].sort_values().index.tolist()
    assert printed != sorted(printed)


def test_pictures_show_leading_columns_and_strengths(model):
    ax = model.tree_.plot()
    assert any(text.get_text().startswith("B (4)\ng, ") for text in ax.texts)
    drawn = sorted(each.get_linewidth() for each in ax.patches if isinstance(each, PathPatch))
    plt.close("all")
    widths = dict(re.findall(r'-> "(\w+)" .*penwidth=([\d.]+)', model.tree_.to_dot()))
    assert float(widths["g"]) > float(widths["f"]) > float(widths["noise"])
    np.testing.assert_allclose(drawn, sorted(map(float, widths.values())), atol=0.051)


def test_a_loaded_model_needs_no_rows(model):
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.column_groups() == model.column_groups()
    assert loaded.tree_.to_dot() == model.tree_.to_dot()
    pd.testing.assert_frame_equal(loaded.latent_scores(X), model.latent_scores(X))


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_file_has_groups_and_labels(version):
    path = Path(__file__).parents[1] / "saved" / f"format_{version}" / "tree_labels.pickle"
    with warnings.catch_warnings(action="ignore"):
        loaded = pickle.loads(path.read_bytes())
    assert loaded.column_groups()
    assert list(loaded.tree_.strengths) == list(loaded.tree_.edges)
    assert all(loaded.tree_.leading[h] for h in loaded.tree_.latents)


def test_confidence_is_high_within_traits_and_split_for_an_item_of_both():
    rng = np.random.default_rng(1)
    both = np.digitize(1.05 * ONE + TWO + rng.normal(size=len(X)), [-2, -0.7, 0.7, 2])
    table = X[[*"abcfgh", "noise"]].assign(both=both)
    found = group_confidence(quick_tree(), table, n_resamples=8, fraction=0.25)
    together = found.set_index(["a", "b"])["together"]
    assert len(together) == 28
    assert together.is_monotonic_decreasing
    assert together["a", "b"] == together["f", "g"] == 1
    assert together["b", "f"] == together["a", "noise"] == 0
    assert 0 < together["a", "both"] < 1


def test_confidence_takes_counts_as_rows_in_any_order():
    table, counts = X.iloc[:60, [0, 1, 5, 6]], np.arange(60) % 3
    repeated = table.loc[table.index.repeat(counts)[::-1]]
    pd.testing.assert_frame_equal(
        group_confidence(quick_tree(), table, n_resamples=3, sample_weight=counts),
        group_confidence(quick_tree(), repeated, n_resamples=3),
    )


def test_confidence_copes_with_columns_that_a_subsample_lacks():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 3)), columns=[*"abc"]).assign(rare=["x"] * 39 + ["y"])
    table.loc[2:, "c"] = np.nan
    found = group_confidence(quick_tree(), table, table["a"].to_numpy() > 0, 4, fraction=0.2)
    assert len(found) == 6


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"n_resamples": 0}, ValueError),
        ({"fraction": 1}, ValueError),
        ({"estimator": 1}, TypeError),
    ],
)
def test_confidence_refuses_bad_settings(settings, error):
    with pytest.raises(error, match=next(iter(settings))):
        group_confidence(**{"estimator": quick_tree(), "X": X, **settings})
