import numpy as np
import pandas as pd
import pytest

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests import DSeparation
from tests.reference.causal import equivalent_dags, random_dag

CONFOUNDED = [("z", "x"), ("z", "y"), ("x", "y")]


def linear(rng, n):
    z = rng.normal(size=n)
    x = z + rng.normal(size=n)
    return pd.DataFrame({"z": z, "x": x, "y": 0.5 * x + 2 * z + rng.normal(size=n) * (1 + z**2)})


def categorical(rng, n):
    z = rng.integers(3, size=n)
    x = rng.random(n) < 0.2 + 0.3 * z
    y = rng.random(n) < 0.1 + 0.2 * z + (0.15 + 0.1 * z) * x
    return pd.DataFrame({"z": z, "x": np.where(x, "treated", "control"), "y": y})


def mixed(rng, n):
    z = rng.normal(size=n)
    x = rng.random(n) < 1 / (1 + np.exp(-z))
    return pd.DataFrame({"z": z, "x": x, "y": 3 * x + 2 * z + rng.normal(size=n)})


def numeric_outcome(rng, n):
    table = categorical(rng, n)
    return table.assign(y=table["y"] + rng.normal(size=n))


MODELS = [(linear, 0.5), (categorical, 0.25), (mixed, 3), (numeric_outcome, 0.25)]


def given_the_dag(table, edges=CONFOUNDED, **fit):
    model = CombiningStageEstimator(ci_test=DSeparation(edges), required_edges=edges)
    return model.fit(table, **fit)


@pytest.mark.parametrize(("simulate", "truth"), MODELS)
def test_an_identified_effect_is_the_true_one(simulate, truth):
    (row,) = given_the_dag(simulate(np.random.default_rng(0), 40_000)).effect("x", "y").itertuples()
    assert row.adjustment == ("z",)
    assert row.effect == pytest.approx(truth, abs=0.04)


@pytest.mark.compiled
@pytest.mark.parametrize(("simulate", "truth"), MODELS)
def test_intervals_cover_the_truth_without_being_too_wide(simulate, truth):
    rng = np.random.default_rng(1)
    rows = pd.concat(given_the_dag(simulate(rng, 400)).effect("x", "y") for _ in range(150))
    assert ((rows["lower"] < truth) & (truth < rows["upper"])).mean() >= 0.9
    assert (rows["upper"] - rows["lower"]).mean() < 5 * rows["effect"].std()


def test_an_unidentified_effect_is_among_the_rows():
    table = linear(np.random.default_rng(0), 40_000)
    frame = CombiningStageEstimator().fit(table).effect("x", "y")
    effects = dict(zip(frame["adjustment"], frame["effect"], strict=True))
    expected = {(): 1.5, ("z",): 0.5, ("y",): 0, ("z", "y"): 0}
    assert effects == pytest.approx(expected, abs=0.04)
    assert "no common cause" in frame.attrs["assumptions"]


def test_the_adjustments_are_the_parent_sets_of_the_class():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(30, 5))).add_prefix("x")
    for dag in (random_dag(rng, 5, 0.5) for _ in range(25)):
        model = CombiningStageEstimator(ci_test=DSeparation(dag.edges)).fit(table)
        expected = {frozenset(other.predecessors("x0")) for other in equivalent_dags(dag)}
        assert set(map(frozenset, model.effect("x0", "x1")["adjustment"])) == expected


def test_many_categories_get_a_row_for_each_contrast():
    table = pd.DataFrame({"x": list("aaaabbbbcccc"), "y": list("uuvwuvvwwwww")})
    frame = given_the_dag(table, [("x", "y")]).effect("x", "y")
    assert set(frame["reference"]) == {"a"}
    assert frame.pivot(index="cause_level", columns="outcome_level", values="effect").to_dict() == {
        "u": {"b": -0.25, "c": -0.5},
        "v": {"b": 0.25, "c": -0.25},
        "w": {"b": 0.0, "c": 0.75},
    }


@pytest.mark.parametrize("simulate", [model[0] for model in MODELS])
def test_weights_are_repeated_rows(simulate):
    table, weights = simulate(np.random.default_rng(0), 300), np.arange(300) % 3
    weighted = given_the_dag(table, sample_weight=weights).effect("x", "y")
    repeated = given_the_dag(table.loc[table.index.repeat(weights)]).effect("x", "y")
    pd.testing.assert_frame_equal(weighted, repeated)


@pytest.mark.parametrize("simulate", [linear, categorical])
def test_a_cause_that_its_parents_determine_gets_a_warning_and_no_number(simulate):
    table = simulate(np.random.default_rng(0), 300)
    model = given_the_dag(table.assign(x=table["z"] * 2))
    with pytest.warns(UserWarning, match="'x' is poorly identified given 'z'"):
        assert model.effect("x", "y")["effect"].isna().all()


def test_a_constant_cause_and_a_bad_level_are_refused():
    with pytest.warns(UserWarning, match="Constant"):
        model = CombiningStageEstimator().fit(linear(np.random.default_rng(0), 50).assign(c=1))
    with pytest.raises(ValueError, match="'c' is constant"):
        model.effect("c", "y")
    with pytest.raises(ValueError, match="confidence_level"):
        model.effect("x", "y", confidence_level=95)
