"""StepMix's latent class model, whose EM iterations are the unit of time for latent trees."""

from __future__ import annotations

import io
import warnings
from contextlib import redirect_stderr, redirect_stdout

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


def class_table(table: pd.DataFrame, most: int, n_resamples: int) -> pd.DataFrame:
    """Fit one to ``most`` classes and test each step, with its quickest setting: a single start."""
    from stepmix import StepMix
    from stepmix.bootstrap import blrt_sweep

    codes = table.apply(lambda column: column.factorize()[0])
    kind = "binary" if codes.max().max() == 1 else "categorical"
    model = StepMix(measurement=kind, verbose=0, progress_bar=0, random_state=0)
    with warnings.catch_warnings(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")  # Some of its fits end at max_iter.
        sizes = range(1, most + 1)
        fits = [
            len(codes) * model.set_params(n_components=n).fit(codes).score(codes) for n in sizes
        ]
        tests = blrt_sweep(model, codes, high=most, n_repetitions=n_resamples, verbose=False)
    return pd.DataFrame({"log_likelihood": fits, "p_value": [None, *tests["p"]]}, sizes)
