"""StepMix's latent class model, whose EM iterations are the unit of time for latent trees."""

from __future__ import annotations

import warnings

import pandas as pd

from .._common import timed


def unit_seconds(table: pd.DataFrame) -> float:
    """Time 100 EM iterations of a ten-class model, at the best of three tries."""
    from stepmix import StepMix

    codes = table.apply(lambda column: column.factorize()[0])
    settings = {"max_iter": 100, "abs_tol": 0, "rel_tol": 0, "progress_bar": 0, "random_state": 0}
    model = StepMix(10, measurement="categorical", **settings)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It is not meant to converge.
        seconds = min(timed(model.fit, codes)[1] for _ in range(3))
    return 100 * seconds / model.n_iter_


def gaussian(n_classes: int, n_init: int, seed: int = 0):
    """Return StepMix's latent profile model, with a variance for each class and column."""
    from stepmix import StepMix

    quiet = {"verbose": 0, "progress_bar": 0}
    return StepMix(
        n_classes, measurement="gaussian_diag", n_init=n_init, random_state=seed, **quiet
    )
