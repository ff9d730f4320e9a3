"""Recover a causal network, a latent tree and a questionnaire's traits, beside the simulated truth.

Run it as ``python -m causal_estimators.demo``. Only ``--coil`` needs the network.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping, Sequence
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from . import CombiningStageEstimator, HLCEstimator
from .datasets import fetch_coil2000, make_health_survey, make_latent_tree_data
from .graph import PDAG
from .metrics import hits_at_k, structural_hamming_distance

__all__: list[str] = []


def _print_beside(true: Mapping[frozenset[str], str], found: Mapping[frozenset[str], str]) -> None:
    """Print a line for each set of columns that either side describes, marking differences."""
    width = max(map(len, ["true", *true.values()])) + 4
    print(f"  {'true':{width}}found")
    for key in sorted(true.keys() | found.keys(), key=sorted):
        left, right = true.get(key, "-"), found.get(key, "-")
        print(f"  {left:{width}}{right}{'' if left == right else '    <- differs'}")


def _edges(graph: PDAG) -> dict[frozenset[str], str]:
    arrows = {frozenset(edge): " -> ".join(edge) for edge in graph.directed_edges}
    return arrows | {frozenset(edge): " -- ".join(edge) for edge in graph.undirected_edges}


def _latents(
    structure: Mapping[str, list[str]], n_states: Mapping[str, int]
) -> dict[frozenset[str], str]:
    """Describe each latent by its own columns and its neighbours', since names are arbitrary."""
    columns = {h: sorted(set(children) - set(structure)) for h, children in structure.items()}
    described = {}
    for h, own in columns.items():
        near = [k for k in structure if k in structure[h] or h in structure[k]]
        links = " and ".join(sorted(columns[k][0] if columns[k] else k for k in near))
        described[frozenset(own or [h])] = (
            f"{n_states[h]} states: {' '.join(own)}; next to {links or 'none'}"
        )
    return described


def _network() -> None:
    table, dag = make_health_survey(random_state=0)
    print(f"Combining Stage on {len(table):,} rows of a simulated survey\n", flush=True)
    model = CombiningStageEstimator().fit(table)
    _print_beside(_edges(dag.to_cpdag()), _edges(model.graph_))
    distance = structural_hamming_distance(dag, model.graph_)
    print(f"\n  Structural Hamming distance: {distance}, after {model.n_ci_tests_} tests.")
    print(f"  {model.explain('smoker', 'exercise')}")


def _latent_tree() -> None:
    table, structure, n_states = make_latent_tree_data(5000, 3, random_state=0)
    print(f"\nHLC on {len(table):,} rows of a planted latent tree\n", flush=True)
    model = HLCEstimator(random_state=0).fit(table)
    tree = model.tree_
    _print_beside(_latents(structure, n_states), _latents(tree.structure, tree.n_states))
    planted = HLCEstimator(structure, n_states=n_states, random_state=0).fit(table)
    print("\n  A line is a latent variable; its neighbours go by their first columns.")
    print(f"  BIC: {planted.bic_score_:,.0f} for the true tree, {model.bic_score_:,.0f} found.")


def _staff_survey(n_rows: int = 2000) -> tuple[pd.DataFrame, PDAG]:
    """Return two numbers and four ratings of each of three traits, one of them in reverse."""
    rng = np.random.default_rng(0)
    hours, support, *noise = rng.normal(size=(5, n_rows))
    strain = 0.5 * hours - 0.5 * support + 0.7 * noise[0]
    sleep = -0.6 * strain + 0.8 * noise[1]
    table = pd.DataFrame({"hours": 40 + 5 * hours, "output": 100 + 6 * sleep + 8 * noise[2]})
    for name, trait in {"support": support, "strain": strain, "sleep": sleep}.items():
        for i, loading in enumerate([0.8, 0.7, -0.7, 0.6], start=1):
            answers = loading * trait + (1 - loading**2) ** 0.5 * rng.normal(size=n_rows)
            table[f"{name}{i}"] = 1 + np.digitize(answers, [-1.3, -0.4, 0.4, 1.3])
    edges = [("hours", "strain"), ("support", "strain"), ("strain", "sleep"), ("sleep", "output")]
    return table, PDAG(["hours", "output", "support", "strain", "sleep"], edges)


def _traits(picture: str | None) -> None:
    survey, dag = _staff_survey()
    print(f"\nBoth on {len(survey):,} rows of a simulated questionnaire\n", flush=True)
    tree = HLCEstimator(random_state=0).fit(survey.drop(columns=["hours", "output"]))
    groups = tree.column_groups()
    model = CombiningStageEstimator(latents=groups).fit(survey)
    print("  HLCEstimator().fit(items).column_groups()")
    for name, items in groups.items():
        print(f"    {name}: {' '.join(items)}")
    print("\n  CombiningStageEstimator(latents=groups).fit(survey).graph_\n")
    found = {items[0].rstrip("1234"): name for name, items in groups.items()}
    arrows = [(found.get(a, a), found.get(b, b)) for a, b in dag.directed_edges]
    _print_beside({frozenset(arrow): " -> ".join(arrow) for arrow in arrows}, _edges(model.graph_))
    if picture:
        model.graph_.plot().figure.savefig(picture)
    print(f"\n  graph_.plot() {f'is in {picture}' if picture else 'draws it: try --picture FILE'}.")


def _coil_study() -> None:
    train, test = fetch_coil2000("train"), fetch_coil2000("test")
    print(f"Zhang's CoIL study: {len(train.data):,} training and {len(test.data):,} test rows")
    rows = {}
    for name, structure in (("latent class", "latent_class"), ("latent tree", "search")):
        model = HLCEstimator(structure, verbose=1, random_state=0).fit(train.data, train.target)
        chances = model.predict_proba(test.data)[:, 1]
        rows[name] = {
            "BIC": f"{model.bic_score_:,.0f}",
            "test log-likelihood": f"{model.score_samples(test.data, test.target).sum():,.0f}",
            "owners in the top fifth": f"{hits_at_k(test.target, chances, 0.2):.0f}",
            "test AUC": f"{roc_auc_score(test.target, chances):.3f}",
        }
    print(f"\n{model.tree_}\n\n{pd.DataFrame(rows).T.to_string()}")


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the demonstration with these command-line arguments, or else the process's own."""
    parser = argparse.ArgumentParser("python -m causal_estimators.demo", description=__doc__)
    parser.add_argument(
        "--coil",
        action="store_true",
        help="do the CoIL 2000 study instead; it downloads the data and takes a minute or two",
    )
    parser.add_argument(
        "--picture", metavar="FILE", help="draw the graph of the traits; it needs matplotlib"
    )
    options = parser.parse_args(arguments)
    if options.picture and not find_spec("matplotlib"):
        parser.error("--picture needs matplotlib: pip install matplotlib")
    if options.coil:
        _coil_study()
    else:
        print("The first run compiles the kernels, which takes about a minute.\n")
        _network()
        _latent_tree()
        _traits(options.picture)


if __name__ == "__main__":
    main()
