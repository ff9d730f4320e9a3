"""The saved format, and every migration from an older one.

A saved estimator is a dict of its parameters, its public attributes and the state of each private
part. A part writes its own keys in ``to_state``, so renaming a field changes no file. A change to
the keys or to their meaning raises ``FORMAT_VERSION``, and adds a migration here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, Self

import numpy as np

FORMAT_VERSION = 2

State = dict[str, Any]


class Part(Protocol):
    """Something fitted that is saved as plain values and arrays."""

    def to_state(self) -> Any: ...

    @classmethod
    def from_state(cls, state: Any) -> Self: ...


def _from_format_1(state: State) -> None:
    if "blocker_condition" in state:
        state["hidden_confounders"] = False
    # No column was ordered.
    for part in {"_schema", "_table"} & state.keys():
        state[part] = {**state[part], "scores": {}}
    if "is_categorical_" in state:
        state["is_ordered_"] = np.zeros_like(state["is_categorical_"])
    if "_grounds" in state:
        # The graph's families had fixed forms, and its explanations did not count rows.
        state["_grounds"] = {**state["_grounds"], "short_of_rows": None}
        state["_chooses_forms"] = False
    if "max_bins" in state:
        _tree_from_format_1(state)


def _tree_from_format_1(state: State) -> None:
    state |= {
        "measurement": "table" if "_model" in state else "auto",
        "tol": 1e-10,
        "max_iter": 10_000,
    }
    if "_model" in state:
        # EM was not run to a tolerance, and how rows were assigned was not recorded.
        state |= {"n_iter_": 0, "converged_": False, "_assignments": [None] * len(state["_doubts"])}
        # Every leaf was a table, and a continuous cell was scored by its bin.
        schema, bins, leaves = state["_schema"], state.pop("_bins"), list[tuple]()
        for j, table in enumerate(state["_model"]["tables"][: len(schema["names"])]):
            size, none = table.shape[1], np.empty(0)
            own = (
                bins["edges"].get(j),
                bins["means"].get(j),
                np.zeros(size),
                None,
                0.0,
                none,
                none,
            )
            leaves.append(("bins", size, *own) if j in bins["edges"] else ("table", size))
        state["_model"] = {**state["_model"], "leaves": leaves}
        features = schema["names"][: len(leaves) - schema["has_target"]]
        state["measurement_"] = dict.fromkeys(features, "table")


# ``_MIGRATIONS[n]`` turns a state of format n, fitted or not, into format n + 1, in place.
_MIGRATIONS: dict[int, Callable[[State], None]] = {1: _from_format_1}


def save(attributes: State, parts: dict[str, type[Part]]) -> State:
    """Return an estimator's attributes in the current format."""
    states = {name: attributes[name].to_state() for name in parts if name in attributes}
    return {**attributes, **states, "_format_version": FORMAT_VERSION}


def load(saved: State, parts: dict[str, type[Part]]) -> State:
    """Return the attributes of an estimator that was saved in this format or an older one."""
    state = dict(saved)
    version = state.pop("_format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, but this version of causal_estimators "
            f"reads formats up to {FORMAT_VERSION}. Upgrade the package."
        )
    for older in range(version, FORMAT_VERSION):
        _MIGRATIONS[older](state)
    return state | {name: parts[name].from_state(state[name]) for name in parts if name in state}
