"""Signs that items do not measure their trait as declared. Each is a warning that names both."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..._table import Schema, Table, listed, warn
from ..._table._redundancy import find_copies
from ._correction import MOST_ERROR, Correction
from ._factor import WEAK_LOADING, Fit
from ._items import is_text

# A correlation that one trait cannot explain matters if it is this large, and no chance.
_NOTABLE, _NOTABLE_ELSEWHERE, _STANDARD_ERRORS = 0.12, 0.2, 3.5


def without_copies(trait: str, items: list[int], table: Table, schema: Schema) -> list[int]:
    """Return the items that are no copy of an earlier one. Copies would pass for flawless items."""
    copies: list[int] = []
    for first, *rest in map(sorted, find_copies(table.take_columns(items))):
        copies += [items[i] for i in rest]
        warn(
            f"In the trait '{trait}', {listed(schema.names[items[i]] for i in rest)} is a copy of "
            f"'{schema.names[items[first]]}', but for labels or units, and is not used."
        )
    return [j for j in items if j not in copies]


def check_factor(trait: str, fit: Fit, schema: Schema) -> None:
    loadings, names = fit.factor.loadings, np.array(schema.names, dtype=object)[fit.factor.items]
    is_weak = abs(loadings) < WEAK_LOADING
    if is_weak.any():
        figures = ", ".join(f"{each:.2f}" for each in loadings[is_weak][:10])
        warn(
            f"The trait '{trait}' has items that hardly load on it: {listed(names[is_weak])} "
            f"({figures}). They count for little. Check that they belong to it."
        )
    if (n_items := np.count_nonzero(~is_weak)) < 3:
        assumed = "they are taken to be about equally good"
        if np.count_nonzero(loadings) == 1:
            assumed = "it is taken to have no error"
        warn(
            f"The trait '{trait}' has too few items that load to identify its error, which takes "
            f"three: {listed(names[~is_weak]) if n_items else 'none'}. So {assumed}, and edges "
            "among the trait's neighbours may be false."
        )
    excess = abs(fit.residuals) / np.maximum(_NOTABLE, _STANDARD_ERRORS * fit.errors)
    if excess.max() > 1:
        a, b = np.unravel_index(excess.argmax(), excess.shape)
        expected = loadings[a] * loadings[b]
        warn(
            f"The items of the trait '{trait}' are not one dimension: {listed(names[[a, b]])} "
            f"correlate {expected + fit.residuals[a, b]:.2f}, where one trait would give "
            f"{expected:.2f}. Its error is then misjudged. Split the trait, or drop an item."
        )


def check_strays(
    traits: Sequence[str], fits: Sequence[Fit], table: Table, scores: np.ndarray, schema: Schema
) -> None:
    """Find items that measure another trait too, which three items cannot show among themselves."""
    found, seen = [], ~np.isnan(scores)
    for k, (factor, *_) in enumerate(fits):
        left = factor.cells(table) - np.outer(scores[:, k], factor.slopes)
        n_rows = (~np.isnan(left).T * table.weights @ seen).clip(1)
        left, others = np.nan_to_num(left).T, np.nan_to_num(scores)
        correlations = left * table.weights @ others / n_rows
        errors = np.sqrt(left**2 * table.weights @ others**2) / n_rows
        excess = abs(correlations) / np.maximum(_NOTABLE_ELSEWHERE, _STANDARD_ERRORS * errors)
        excess[:, k] = 0
        if excess.max() > 1:
            i, other = np.unravel_index(excess.argmax(), excess.shape)
            item = schema.names[factor.items[i]]
            found.append(f"'{item}' of '{traits[k]}' with '{traits[other]}'")
    if found:
        warn(
            "Some traits' items are not one dimension, as an item goes with another trait more or "
            f"less than its own explains: {'; '.join(found)}. That may join the two falsely. Move "
            "or drop the item."
        )


def report_orders(traits: Sequence[str], fits: Sequence[Fit], schema: Schema) -> None:
    """Say in which order text was read, since the sign of a trait may rest on it."""
    found = defaultdict(list)
    for trait, fit in zip(traits, fits, strict=True):
        for j, scores in zip(fit.factor.items, fit.factor.scores, strict=True):
            if is_text(schema, j):
                labels = np.asarray(schema.labels[j])[scores.argsort(kind="stable")]
                found[listed(labels)].append(f"'{schema.names[j]}' of '{trait}'")
    if found:
        orders = [f"{', '.join(items)}: {order}" for order, items in found.items()]
        warn(
            "Some items are text, so the order of their answers was learnt, and may be upside "
            "down. To set it, make them ordered Categoricals. From low to high, it is for "
            f"{'; for '.join(orders[:10])}{'; and more' * (len(orders) > 10)}."
        )


def check_distinct(traits: Sequence[str], correction: Correction, schema: Schema) -> None:
    """Find traits of which nothing but error is left, given other nodes."""
    shares, slopes, _ = correction.axes()
    entries = [schema.names[each.column] for each in correction.entries for _ in each.kept]
    owners = np.array([*traits, *entries], dtype=object)
    for axis in slopes.T[shares > MOST_ERROR]:
        parts = {name: axis * (owners == name) for name in dict.fromkeys(owners)}
        sizes = {name: part @ correction.covariance @ part for name, part in parts.items()}
        trait = max(traits, key=sizes.__getitem__)
        others = [name for name in sizes if name != trait and sizes[name] > sizes[trait] / 20]
        given = f" given {listed(others)}" if others else ""
        warn(
            f"Little but error is left of the trait '{trait}'{given}, so its edges and effects are "
            "unsure. Merge traits that are one, drop columns that were made from its items, or "
            "give it better items."
        )
