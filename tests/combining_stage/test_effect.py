import networkx as nx
import numpy as np
import pandas as pd
import pytest

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests import DSeparation
from tests.reference.causal import equivalent_dags, random_dag
from tests.reference.effects import least_squares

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


def given_the_dag(table, edges=CONFOUNDED, tiers=None, **fit):
    model = CombiningStageEstimator(ci_test=DSeparation(edges), required_edges=edges, tiers=tiers)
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
    model = given_the_dag(simulate(rng, 400))
    rows = pd.concat(model.effect("x", "y", X=simulate(rng, 400)) for _ in range(60))
    assert ((rows["lower"] < truth) & (truth < rows["upper"])).mean() >= 0.9
    assert (rows["upper"] - rows["lower"]).mean() < 5 * rows["effect"].std()


def test_an_unidentified_effect_is_among_the_rows():
    table = linear(np.random.default_rng(0), 40_000)
    frame = CombiningStageEstimator(refine=False).fit(table).effect("x", "y")
    effects = dict(zip(frame["adjustment"], frame["effect"], strict=True))
    expected = {(): 1.5, ("z",): 0.5, ("y",): 0, ("z", "y"): 0}
    assert effects == pytest.approx(expected, abs=0.04)
    assert "no common cause" in frame.attrs["assumptions"]


def test_each_dag_of_the_class_has_a_row_whose_adjustment_is_valid_in_it():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(60, 6))).add_prefix("x")
    for dag in (random_dag(rng, 6, 0.4) for _ in range(40)):
        model = CombiningStageEstimator(ci_test=DSeparation(dag.edges)).fit(table)
        found = [set(each) for each in model.effect("x0", "x1")["adjustment"]]
        members, near = equivalent_dags(dag), set(nx.all_neighbors(dag, "x0"))
        assert len(found) == len({frozenset(other.pred["x0"]) for other in members})
        for other in members:
            (chosen,) = [each for each in found if each & near == set(other.pred["x0"])]
            assert not chosen & nx.descendants(other, "x0")


def weakly_confounded(rng, n, kind):
    """Twelve confounders, each too weak to be found as a parent of x. The effect is 0.5."""
    z = rng.normal(size=(n, 12)) if kind == "numbers" else rng.choice([-1, 1], (n, 12))
    x = 0.06 * z.sum(axis=1) + rng.normal(size=n)
    x = x if kind == "numbers" else x > 0
    y = 0.5 * x + 0.5 * z.sum(axis=1) + rng.normal(size=n)
    return pd.DataFrame(z).add_prefix("z").assign(x=x, y=y)


@pytest.mark.compiled
@pytest.mark.parametrize(("kind", "n_earlier"), [("numbers", 12), ("labels", 12), ("numbers", 0)])
def test_the_outcomes_other_causes_make_up_for_edges_that_were_missed(kind, n_earlier):
    rng, causes = np.random.default_rng(0), [*(f"z{j}" for j in range(12)), "x"]
    tables = [weakly_confounded(rng, 1000, kind) for _ in range(12)]
    edges, tiers = [(cause, "y") for cause in causes], [causes[:n_earlier], causes[n_earlier:]]
    model = given_the_dag(tables[0], edges, tiers)
    for adjust_for, low, high in ((None, 0.9, 1), ([], 0, 0.1)):
        rows = pd.concat(model.effect("x", "y", adjust_for=adjust_for, X=X) for X in tables)
        assert low <= ((rows["lower"] < 0.5) & (rows["upper"] > 0.5)).mean() <= high


def test_faint_links_of_unknown_direction_get_a_warning_when_they_add_up():
    table = weakly_confounded(np.random.default_rng(0), 1000, "numbers")
    model = given_the_dag(table, [(cause, "y") for cause in table.columns[:-1]])
    with pytest.warns(UserWarning, match="Not adjusted for 'z0'.* clearly move"):
        assert model.effect("x", "y")["adjustment"].item() == ()


def faint_mediator(seed, n=600):
    """The total effect of t on y is 0.5, of which 0.3 goes through m."""
    rng = np.random.default_rng(seed)
    age, t = rng.normal(size=n), rng.integers(2, size=n)
    m = 0.15 * t + rng.normal(size=n)
    y = 0.2 * t + 2 * m + age + rng.normal(size=n)
    return pd.DataFrame({"age": age, "t": t, "m": m, "y": y})


@pytest.mark.compiled
@pytest.mark.filterwarnings("ignore:Not adjusted")
@pytest.mark.parametrize("tiers", [[["age", "t"], ["m"], ["y"]], [["age", "t", "m"], ["y"]], None])
def test_a_mediator_too_faint_to_find_is_not_adjusted_for(tiers):
    model = CombiningStageEstimator(tiers=tiers, refine=False)
    models = (model.fit(faint_mediator(seed)) for seed in range(30))
    # An edge between t and m that is found may stay undirected; the first row has t -> m.
    rows = pd.concat(model.effect("t", "y")[:1] for model in models)
    assert not any("m" in each for each in rows["adjustment"])
    rows = rows.dropna(subset="lower")  # Without tiers, a few graphs have y -> t.
    assert len(rows) >= (30 if tiers else 24)
    assert ((rows["lower"] < 0.5) & (rows["upper"] > 0.5)).mean() >= 0.9


@pytest.mark.parametrize(
    ("knowledge", "expected"),
    [
        ({}, ("a", "b")),
        ({"tiers": [["w"], ["x"], ["m"]]}, ("a", "b", "w")),
        ({"forbidden_edges": [("x", "w")]}, ("a", "b", "w")),
    ],
)
@pytest.mark.parametrize("hidden", [False, True])
def test_a_column_is_added_only_if_it_is_known_to_come_first(knowledge, expected, hidden):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 6)), columns=[*"abwxmy"])
    oracle = DSeparation([tuple(edge) for edge in ("ax", "bx", "xy", "wy", "my")])
    model = CombiningStageEstimator(ci_test=oracle, hidden_confounders=hidden, **knowledge)
    model.fit(table).set_params(tiers=[["m"], ["x"]])  # Only what fit was told counts.
    assert model.effect("x", "y")["adjustment"].item() == expected


def test_another_cause_of_the_outcome_leaves_the_average_over_strata_as_it_is():
    rng = np.random.default_rng(0)
    z, w = rng.random(40_000) < 0.5, rng.normal(size=40_000)
    x = rng.random(40_000) < np.where(z, 0.5, 0.05)
    table = pd.DataFrame({"z": z, "w": w, "x": x, "y": 4 * x * z + 9 * w + rng.normal(size=40_000)})
    model = given_the_dag(table, [*CONFOUNDED, ("w", "y")], [["w"], ["x"]])
    for adjust_for in (None, ["w", "z"]):
        (row,) = model.effect("x", "y", adjust_for=adjust_for).itertuples()
        assert row.adjustment == ("z", "w")
        assert (row.lower, row.upper) == pytest.approx((2, 2), abs=0.1)


@pytest.mark.parametrize("causes", [["person"], ["person", "year", "hours"]])
def test_a_set_gives_one_interval_whoever_chose_it(causes):
    rng, person = np.random.default_rng(0), np.arange(900) // 6
    trait, hours, year = rng.normal(size=150)[person], rng.normal(size=900), np.arange(900) % 6
    x = rng.logistic(size=900) < 3 * trait  # Many people never change.
    table = pd.DataFrame({"person": person, "year": year}).map("c{}".format)
    table = table.assign(hours=hours)[causes].assign(x=x, y=0.3 * x + trait + rng.normal(size=900))
    edges = [("person", "x"), *((cause, "y") for cause in (*causes, "x"))]
    model = given_the_dag(table, edges, [causes, ["x"], ["y"]])
    expected = least_squares(pd.get_dummies(table[["x", *causes]]), table["y"])
    for adjust_for in (None, causes):
        with pytest.warns(UserWarning, match="poorly identified"):
            (row,) = model.effect("x", "y", adjust_for=adjust_for).itertuples()
        assert row.among == "overlap"
        np.testing.assert_allclose((row.effect, row.std_error), expected[:2], atol=0.015)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("simulate", [linear, mixed, numeric_outcome])
@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_an_effect_follows_extreme_units(simulate, unit):
    table, figures = simulate(np.random.default_rng(0), 300), ["effect", "lower", "upper"]
    expected = given_the_dag(table).effect("x", "y")[figures]
    for name in table.select_dtypes(float):
        found = given_the_dag(table.assign(**{name: table[name] * unit})).effect("x", "y")
        factor = {"z": 1, "x": 1 / unit, "y": unit}[name]
        np.testing.assert_allclose(found[figures] / factor, expected, rtol=1e-6)


def test_a_column_that_is_not_needed_may_not_cost_many_rows():
    rng = np.random.default_rng(0)
    table = linear(rng, 900).assign(w=np.where(np.arange(900) < 20, rng.normal(size=900), np.nan))
    model = given_the_dag(table, [*CONFOUNDED, ("w", "y")], [["w"], ["x"]])
    (row,) = model.effect("x", "y").itertuples()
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


def test_a_zero_says_what_it_rests_on():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    table = pd.DataFrame({"a": a, "b": b, "c": a + b + noise})
    (row,) = CombiningStageEstimator().fit(table).effect("c", "a").itertuples()
    np.testing.assert_equal((row.effect, row.lower, row.upper), (0, np.nan, np.nan))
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
    found = frame.pivot(index="cause_level", columns="outcome_level", values="effect")
    assert found.round(9).to_dict() == {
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
    for among, message in (("controls", "among must be"), ("treated", "'x' is a number")):
        with pytest.raises(ValueError, match=message):
            model.effect("x", "y", among=among)
    with pytest.raises(ValueError, match="confidence_level"):
        model.effect("x", "y", confidence_level=95)


def test_held_out_rows_give_the_estimate_even_if_they_lack_a_level():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.choice([*"abc"], 600), "y": rng.normal(size=600)})
    held_out = table[300:].query("x != 'b'")
    frame = given_the_dag(table[:300], [("x", "y")]).effect("x", "y", X=held_out)
    means = held_out.groupby("x")["y"].mean()
    np.testing.assert_allclose(frame["effect"], [np.nan, means["c"] - means["a"]])
    assert "not in these rows" in frame["note"][0]
