"""Columns that are worked out from others."""

import warnings

import numpy as np
import pandas as pd
import pytest

from causal_estimators import CombiningStageEstimator
from causal_estimators._table._redundancy import find_functions


def functions(table, weights=None):
    model = CombiningStageEstimator()
    with warnings.catch_warnings(action="ignore"):
        encoded = model._learn_table(table, None, weights)
    return {table.columns[a]: table.columns[b] for a, b in find_functions(encoded).items()}


def people(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(50, 10, n_rows)
    close, group = x + rng.normal(0, 2, n_rows), rng.choice(list("abcdefgh"), n_rows)
    return pd.DataFrame({"x": x, "close": close, "group": group, "other": rng.normal(size=n_rows)})


RECODINGS = {
    "tertiles": lambda x: pd.qcut(x, 3, labels=False),
    "named bins": lambda x: pd.qcut(x, 5, labels=list("dbeac")).astype(str),
    "a flag": lambda x: x > 65,
    "both tails": lambda x: (x - 50).abs() > 12,
    "a logarithm": np.log,
    "a rounded logarithm": lambda x: np.log(x).round(2),
    "a square": lambda x: x**2,
    "a centred square": lambda x: (x - 48) ** 2,
    "rounded": lambda x: x.round(),
    "capped": lambda x: x.clip(upper=55),
}


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("recode", RECODINGS.values(), ids=RECODINGS)
def test_a_recoded_number_is_traced_to_its_source(recode, gaps):
    table, rng = people(), np.random.default_rng(1)
    table["derived"] = recode(table["x"]).mask(rng.random(600) < 2 * gaps)
    table["x"] = table["x"].mask(rng.random(600) < gaps)
    assert functions(table) == {"derived": "x"}
    assert functions(table.iloc[rng.permutation(600), ::-1]) == {"derived": "x"}


def test_bins_are_traced_to_a_source_that_was_rounded_after_they_were_cut():
    table = people()
    table = table.assign(bins=pd.qcut(table["x"], 4, labels=False), x=table["x"].round(1))
    assert functions(table) == {"bins": "x"}


def test_grouped_labels_and_a_number_for_each_label_are_traced():
    table = people()
    table["region"] = table["group"].map(dict(zip("abcdefgh", "NSNWSWNN", strict=True)))
    table["rate"] = table["group"].map(dict(zip("abcdefgh", [0.5, 1.5, 0.5, 2] * 2, strict=True)))
    assert functions(table) == {"region": "group", "rate": "group"}


def test_a_chain_of_recodings_leads_to_the_first_source():
    table = people().round(2)
    table = table.assign(log=np.log(table["x"]), bins=table["x"] // 10, old=table["x"] >= 60)
    assert functions(table) == dict.fromkeys(["log", "bins", "old"], "x")


@pytest.mark.parametrize("n_repeats", [1, 8])
@pytest.mark.parametrize("n_rows", [12, 40, 600])
def test_chance_and_repeated_rows_make_no_function(n_rows, n_repeats):
    rng = np.random.default_rng(n_rows)
    table = people(n_rows).drop(columns=["close", "group"])
    if n_rows > 20:
        table["name"] = np.arange(n_rows).clip(3).astype(str)
    table["common"] = rng.random(n_rows) < 0.5
    for row in range(3):
        table[f"rare{row}"] = np.arange(n_rows) == row
    assert functions(table.loc[table.index.repeat(n_repeats)]) == {}
    assert functions(table, np.full(n_rows, n_repeats)) == {}


def test_nested_answers_and_exclusive_amounts_are_no_functions():
    x = people()["x"]
    steps = pd.DataFrame({"walks": x > 40, "runs": x > 50, "races": x > 60})
    assert functions(steps) == {}
    amounts = pd.DataFrame({"gain": (x - 50).clip(0), "loss": (50 - x).clip(0)})
    assert functions(amounts) == {}


def test_a_label_that_separates_two_columns_is_their_cause_and_no_function():
    table = people().drop(columns="close")
    label = table["group"] < "d"
    assert functions(table.assign(label=label, x=table["x"] + 99 * label)) == {}
