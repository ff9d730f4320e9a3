"""Tables on which a plain fit, or a plain answer, is easy to get wrong."""

import pickle
import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

from causal_estimators import HLCEstimator
from causal_estimators.hlc import _estimator
from causal_estimators.hlc._fitting import _circuit
from causal_estimators.inspection import bivariate_residuals, parameter_intervals
from tests.estimators import quick_tree, survey
from tests.hlc.test_measurement import LEVELS, TABLE, TRUTH


def years_of_service(n_rows=2000):
    rng = np.random.default_rng(0)
    age = rng.uniform(20, 65, n_rows)
    years = np.minimum(rng.exponential((age - 15) / 4), 35).astype(int)
    table = pd.DataFrame({"age": age, "years": years, "pay": rng.normal(age + years, 12)})
    return table.query("years != 17")


def test_a_given_number_of_states_leaves_the_families_to_bic():
    free = quick_tree(structure="latent_class").fit(TABLE)
    fixed = quick_tree(structure="latent_class", n_states=free.tree_.n_states["h0"]).fit(TABLE)
    assert fixed.measurement_ == free.measurement_
    assert fixed.bic_score_ == pytest.approx(free.bic_score_, abs=0.5)


@pytest.mark.parametrize("step", [1, 5])
def test_skewed_whole_numbers_are_imputed_by_their_rounded_mean(step):
    table = years_of_service().eval(f"years = {step} * years")
    model, hidden = quick_tree().fit(table), table.assign(years=np.nan)
    filled, means = (model.impute(hidden, strategy=s)["years"] for s in ("auto", "mean"))
    np.testing.assert_array_equal(filled, step * (means / step).round())
    assert model.impute(hidden)["years"].mean() == pytest.approx(table["years"].mean(), rel=0.05)


def test_a_declared_scale_is_imputed_by_its_median_level():
    codes = np.random.default_rng(0).choice(4, 300, p=[0.4, 0.05, 0.25, 0.3])
    table = pd.DataFrame({"sleep": pd.Categorical.from_codes(codes, LEVELS, ordered=True)})
    table.loc[0] = np.nan
    assert quick_tree().fit(table).impute(table)["sleep"][0] == "often"


def test_a_latent_with_one_state_is_not_shown_as_a_clustering():
    model = quick_tree().fit(np.random.default_rng(0).integers(3, size=(500, 3)))
    assert model.tree_.n_states == {"h0": 1}
    assert "unrelated: x0, x1, x2" in repr(model.tree_)
    assert "no clustering" in repr(model.describe())
    assert "->" not in model.tree_.to_dot()
    assert [text.get_text() for text in model.tree_.plot().texts] == ["x0", "x1", "x2"]
    plt.close("all")


def test_max_time_does_not_count_compiling(monkeypatch):
    expected, clock, find_patterns = quick_tree().fit(survey()), [0.0], _circuit.find_patterns

    def compiling(*arguments):
        clock[0] = 60.0
        return find_patterns(*arguments)

    _estimator._compile.cache_clear()
    monkeypatch.setattr(_circuit, "find_patterns", compiling)
    monkeypatch.setattr(time, "time", lambda: clock[0])
    assert quick_tree(max_time=5).fit(survey()).bic_score_ == expected.bic_score_


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("measurement", ["auto", "table"])
@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_extreme_units_only_scale_the_answers(unit, measurement):
    def answers(unit):
        table = TABLE.assign(dose=unit * TABLE["dose"])
        model = quick_tree(measurement=measurement).fit(table)
        intervals = parameter_intervals(model, table, n_resamples=3, random_state=0)
        return np.concatenate(
            [
                model.score_samples(table) + np.log(unit),
                model.describe("h0").means.loc["dose"].to_numpy().ravel() / unit,
                model.impute(table.assign(dose=np.nan))["dose"] / unit,
                model.sample(5)["dose"] / unit,
                intervals.query("column == 'dose'")["std_error"] / unit,
                bivariate_residuals(model, table)["residual"][:1],
            ]
        )

    np.testing.assert_allclose(answers(unit), answers(1.0), rtol=0.01)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_saved_tree_keeps_nothing_of_a_column_that_was_left_out():
    table = survey().assign(key=[f"secret{i}" for i in range(300)], row=7_654_321 + np.arange(300))
    saved = pickle.dumps(HLCEstimator(effort=0).fit(table))
    assert b"secret" not in saved
    assert not any(n.tobytes()[:4] in saved for n in table["row"].to_numpy())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", ["table", "ordinal"])
def test_an_unseen_whole_number_acts_as_between_its_neighbours(family):
    table = years_of_service()
    model = quick_tree(measurement={"years": family}).fit(table[["years"]], table["pay"] > 50)
    rows = pd.DataFrame({"years": [16, 17, 18]})
    for ask in (model.score_samples, model.transform, model.predict_proba):
        below, between, above = ask(rows)
        np.testing.assert_allclose(between, (below + above) / 2)


DERIVED = {
    "tertiles": lambda x: pd.qcut(x, 3, labels=["low", "middle", "high"]),
    "a logarithm": np.log,
    "other units": lambda x: 2.54 * x,
    "a threshold": lambda x: x > 2,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("structure", ["search", "latent_class"])
@pytest.mark.parametrize("how", DERIVED)
def test_a_function_of_one_column_breeds_no_classes_and_stays_in_the_model(how, structure):
    table = TABLE.assign(dose_again=DERIVED[how](TABLE["dose"]))
    plain, model = (quick_tree(structure=structure).fit(X) for X in (TABLE, table))
    assert model.tree_.n_states == plain.tree_.n_states
    assert abs(model.n_parameters_ - plain.n_parameters_) <= 1  # A logarithm needs no scale.
    np.testing.assert_allclose(model.transform(table), plain.transform(TABLE), atol=0.03)
    # It is described, and it speaks where its source is missing.
    assert model.describe("h0").information["dose_again"] > 0.1
    for name in ("dose", "dose_again"):
        alone = table.assign(**dict.fromkeys(table.columns.drop(name)))
        assert np.corrcoef(model.transform(alone)[:, 1], TRUTH)[0, 1] > 0.5


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_merged_rating_breeds_no_classes_in_a_flat_model():
    model = quick_tree(structure="latent_class").fit(TABLE.assign(hurts=TABLE["pain"] > 3))
    assert model.tree_.n_states == {"h0": 2}
