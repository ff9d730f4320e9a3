import networkx as nx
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


def test_each_dag_of_the_class_has_a_row_whose_adjustment_is_valid_in_it():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 6))).add_prefix("x")
    n_widened = 0
    for dag in (random_dag(rng, 6, 0.4) for _ in range(40)):
        model = CombiningStageEstimator(ci_test=DSeparation(dag.edges)).fit(table)
        found = [set(each) for each in model.effect("x0", "x1")["adjustment"]]
        members, near = equivalent_dags(dag), set(nx.all_neighbors(dag, "x0"))
        assert len(found) == len({frozenset(other.pred["x0"]) for other in members})
        for other in members:
            (chosen,) = [each for each in found if each & near == set(other.pred["x0"])]
            assert not chosen & nx.descendants(other, "x0")
            n_widened += chosen > set(other.pred["x0"])
    assert n_widened > 20


def weakly_confounded(rng, n, kind):
    """Twelve confounders, each too weak to be found as a parent of x. The effect is 0.5."""
    z = rng.normal(size=(n, 12)) if kind == "numbers" else rng.choice([-1, 1], (n, 12))
    x = 0.06 * z.sum(axis=1) + rng.normal(size=n)
    x = x if kind == "numbers" else x > 0
    y = 0.5 * x + 0.5 * z.sum(axis=1) + rng.normal(size=n)
    return pd.DataFrame(z).add_prefix("z").assign(x=x, y=y)


@pytest.mark.compiled
@pytest.mark.parametrize("kind", ["numbers", "labels"])
def test_the_outcomes_other_causes_make_up_for_edges_that_were_missed(kind):
    rng, causes = np.random.default_rng(0), [*(f"z{j}" for j in range(12)), "x"]
    tables = [weakly_confounded(rng, 1000, kind) for _ in range(40)]
    models = [given_the_dag(table, [(cause, "y") for cause in causes]) for table in tables]
    for adjust_for, low, high in ((None, 0.9, 1), ([], 0, 0.1)):
        rows = pd.concat(model.effect("x", "y", adjust_for=adjust_for) for model in models)
        assert low <= ((rows["lower"] < 0.5) & (rows["upper"] > 0.5)).mean() <= high


def test_another_cause_of_the_outcome_leaves_the_average_over_strata_as_it_is():
    rng = np.random.default_rng(0)
    z, w = rng.random(40_000) < 0.5, rng.normal(size=40_000)
    x = rng.random(40_000) < np.where(z, 0.5, 0.05)
    table = pd.DataFrame({"z": z, "w": w, "x": x, "y": 4 * x * z + 9 * w + rng.normal(size=40_000)})
    (row,) = given_the_dag(table, [*CONFOUNDED, ("w", "y")]).effect("x", "y").itertuples()
    assert row.adjustment == ("z", "w")
    assert (row.lower, row.upper) == pytest.approx((2, 2), abs=0.1)


def test_a_column_that_is_not_needed_may_not_cost_many_rows():
    rng = np.random.default_rng(0)
    table = linear(rng, 900).assign(w=np.where(np.arange(900) < 20, rng.normal(size=900), np.nan))
    (row,) = given_the_dag(table, [*CONFOUNDED, ("w", "y")]).effect("x", "y").itertuples()
    assert row.adjustment == ("z",)
    assert "Too few rows would be left to adjust for 'w'" in row.note


def test_a_named_set_replaces_the_graphs_choice():
    table = linear(np.random.default_rng(0), 500)
    model = given_the_dag(table, [("y", "x")])
    (row,) = model.effect("x", "y", adjust_for=["z"]).itertuples()
    slopes = np.linalg.lstsq(table[["x", "z"]].assign(one=1), table["y"])[0]
    assert (row.adjustment, row.effect) == (("z",), pytest.approx(slopes[0]))
    for bad, message in (("z", "list of column"), (["y"], "or the outcome"), (["q"], "named 'q'")):
        with pytest.raises(ValueError, match=message):
            model.effect("x", "y", adjust_for=bad)


def test_thin_strata_give_way_to_a_regression_that_is_announced():
    table = weakly_confounded(np.random.default_rng(0), 1000, "labels")
    model = given_the_dag(table.astype(dict.fromkeys(table.columns[:12], "category")), [])
    with pytest.warns(UserWarning, match="poorly identified"):
        frame = model.effect("x", "y", adjust_for=table.columns[:12])
    slopes = np.linalg.lstsq(table.drop(columns="y").assign(one=1).astype(float), table["y"])[0]
    assert frame["effect"].item() == pytest.approx(slopes[12])
    assert "taken to add up" in frame["note"][0]


def test_a_zero_says_what_it_rests_on():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    table = pd.DataFrame({"a": a, "b": b, "c": a + b + noise})
    (row,) = CombiningStageEstimator().fit(table).effect("c", "a").itertuples()
    assert row.effect == 0
    assert "one arrow 'a' -> 'c'" in row.note
    assert "v-structure" in row.note
    notes = CombiningStageEstimator().fit(table[["a", "c"]]).effect("c", "a")["note"]
    assert notes[0] == ""
    assert "undirected edge to be 'a' -> 'c'" in notes[1]


def test_the_reference_of_an_ordered_cause_is_its_first_level():
    dose = pd.Categorical.from_codes(np.arange(60) % 3, ["none", "low", "high"], ordered=True)
    table = pd.DataFrame({"x": dose, "y": dose.codes + np.arange(60) // 3 * 0.01})
    frame = given_the_dag(table, [("x", "y")]).effect("x", "y")
    assert set(frame["reference"]) == {"none"}
    assert frame.set_index("cause_level")["effect"].to_dict() == pytest.approx(
        {"low": 1, "high": 2}
    )


@pytest.mark.compiled
@pytest.mark.filterwarnings("error:The effect of")
@pytest.mark.parametrize("refine", [False, True])
def test_quitting_smoking_gains_the_weight_that_the_textbook_finds(real_table, refine):
    table = real_table("nhefs")
    tiers = [list(table.columns[:9]), ["qsmk"], ["wt82_71"]]
    frame = CombiningStageEstimator(tiers=tiers, refine=refine).fit(table).effect("qsmk", "wt82_71")
    assert 3.2 < frame["effect"].item() < 3.7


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
