"""Fits that ``speed.py`` times in a new process, with this checkout's package or the release's.

Each prints its seconds, and its BIC if it has one.
"""

from __future__ import annotations

import runpy
import sys
import warnings

from causal_estimators import CombiningStageEstimator, HLCEstimator
from causal_estimators.datasets import make_causal_data, make_latent_tree_data

from ._common import coil, timed


def first_fit(what, kind):
    if what == "demo":
        sys.argv[1:] = []
        return timed(runpy.run_module, "causal_estimators.demo", run_name="__main__")[1:]
    model = HLCEstimator() if what == "tree" else CombiningStageEstimator(refine=what == "refined")
    return timed(model.fit, make_causal_data(1000, 8, kind=kind, random_state=0)[0])[1:]


def tree(table, seed, measurement):
    model = HLCEstimator(random_state=int(seed))
    if "measurement" in model.get_params():  # The release has free tables alone.
        model.set_params(measurement=measurement)
    if table.startswith("coil"):
        X, y = coil(preprocessed=table == "coil", return_X_y=True)
    else:
        X, y = make_latent_tree_data(20_000, int(table) // 4, random_state=0)[0], None
    model.fit(X.iloc[:300, :8], y if y is None else y[:300])  # Compiles.
    return timed(model.fit, X, y)[1], model.bic_score_


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("\n", *globals()[sys.argv[1]](*sys.argv[2:]))
