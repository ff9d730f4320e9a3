"""How many hidden cells ``impute`` gets right, beside the most frequent value and neighbours."""

from __future__ import annotations

import warnings

import numpy as np
from joblib import Parallel, delayed
from sklearn.impute import KNNImputer, SimpleImputer

from causal_estimators import HLCEstimator

from ._common import coil, parser, print_table, skipping, spread
from ._data import latent_table


def by_neighbours(codes, n_neighbours):
    """Run ``KNNImputer`` at its best on labels: on indicator columns, then take the largest."""
    blocks = [
        np.where(np.isnan(column)[:, None], np.nan, column[:, None] == range(int(top) + 1))
        for column, top in zip(codes.T, np.nanmax(codes, axis=0), strict=True)
    ]
    imputer = KNNImputer(n_neighbors=n_neighbours, weights="distance")
    filled = imputer.fit_transform(np.hstack(blocks))
    ends = np.cumsum([block.shape[1] for block in blocks])[:-1]
    return np.column_stack([block.argmax(axis=1) for block in np.split(filled, ends, axis=1)])


def accuracies(truth, seed):
    hidden = np.random.default_rng(seed).random(truth.shape) < 0.1
    codes = np.where(hidden, np.nan, truth)
    with warnings.catch_warnings(action="ignore"):  # About copies.
        ours = HLCEstimator(measurement="table", random_state=seed).fit(codes).impute(codes)
    commonest = SimpleImputer(strategy="most_frequent").fit_transform(codes)
    guesses = [ours, commonest, by_neighbours(codes, 5), by_neighbours(codes, 20)]
    return [100 * (guess == truth)[hidden].mean() for guess in guesses]


def main():
    smoke = parser(__doc__).parse_args().smoke
    tables, rows = {}, []
    with skipping():
        tables["CoIL"] = coil().frame
    with skipping():
        tables["mushroom"] = latent_table("mushroom")
    for name, table in tables.items():
        table = table.iloc[:200, :4] if smoke else table
        truth = table.apply(lambda column: column.factorize()[0]).to_numpy()
        seeds = range(1 if smoke else 2)
        runs = Parallel(len(seeds))(delayed(accuracies)(truth, seed) for seed in seeds)
        rows.append([name, *(spread(values, ".1f") for values in zip(*runs, strict=True))])
    header = ["", "latent tree", "most frequent", "5 neighbours", "20 neighbours"]
    print_table("Per cent right, with a tenth of the cells hidden", header, rows)


if __name__ == "__main__":
    main()
