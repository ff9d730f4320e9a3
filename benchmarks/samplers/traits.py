"""Questionnaires beside that of ``designs.py``, and the scale scores that people make by hand."""

import numpy as np
import pandas as pd

from .designs import questionnaire
from .simulations import simulate


def ask(traits, rng, kind="ratings", n_items=4):
    """Return (table, {trait: its items}) for a frame of traits. The second item is in reverse."""
    columns, items = {}, {}
    for trait, values in traits.items():
        items[trait] = [f"{trait}_{i}" for i in range(n_items)]
        for i, item in enumerate(items[trait]):
            loading = rng.uniform(0.55, 0.85) * (-1 if i == 1 else 1)
            answers = loading * values + np.sqrt(1 - loading**2) * rng.normal(size=len(values))
            if kind == "ratings":
                answers = 1 + np.digitize(answers + rng.normal(0, 0.3), [-1.3, -0.45, 0.45, 1.3])
            elif kind == "yes/no":
                answers = np.where(answers > rng.normal(0, 0.6), "yes", "no")
            columns[item] = answers
    return pd.DataFrame(columns), items


def survey(design, n_rows, seed):
    """Return (table, {trait: its items}, dag, the table of the true traits).

    ratings: ``questionnaire``.  gaps: the same without a tenth of the answers, and with a trait
    that a third of the rows skip.  yes/no: six such items for each trait.  mixed: ten nodes, of
    which the continuous ones are traits, and the others labels, counts and yes/no.
    """
    rng = np.random.default_rng([seed, 8])
    truth, dag = simulate(
        *(("mixed", n_rows, seed, 10) if design == "mixed" else ("linear", n_rows, seed, 8))
    )
    if design in ("ratings", "gaps"):
        table, items, _ = questionnaire(n_rows, seed)
    else:
        traits = truth.select_dtypes(float).iloc[:, :6]
        table, items = ask(traits, rng, *(("yes/no", 6) if design == "yes/no" else ()))
        table = truth.drop(columns=list(items)).join(table)
    if design == "gaps":
        answers = [item for own in items.values() for item in own]
        table[answers] = table[answers].mask(rng.random((n_rows, len(answers))) < 0.1)
        table.loc[rng.random(n_rows) < 1 / 3, items["v0"]] = np.nan
    return table, items, dag, truth


def scale_scores(table, items):
    """Return the table with each trait's standardised mean, keyed like its first item."""
    for trait, own in items.items():
        answers = table[own].replace({"no": 0, "yes": 1}).astype(float)
        answers = (answers - answers.mean()) * np.sign(answers.corr()[own[0]])
        score = answers.mean(axis=1)
        table = table.drop(columns=own).assign(**{trait: score / score.std()})
    return table
