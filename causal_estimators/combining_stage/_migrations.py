"""How a graph that was saved in an older format is brought up to date."""

from __future__ import annotations

from .._saving import Migrations, State, add_orders
from ._answers._adjustment import Timing


def _from_format_1(state: State) -> None:
    add_orders(state)
    state["hidden_confounders"] = False
    if "_grounds" in state:
        # The graph's families had fixed forms, and its explanations did not count rows.
        state["_grounds"] = {**state["_grounds"], "short_of_rows": None}
        state["_chooses_forms"] = False


def _from_format_2(state: State) -> None:
    if "_schema" in state:
        timing = Timing.read(state["_schema"]["names"], state["tiers"], state["forbidden_edges"])
        state["_timing"] = timing.to_state()


MIGRATIONS: Migrations = {1: _from_format_1, 2: _from_format_2}
