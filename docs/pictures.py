"""Redraw the pictures of models in ``images/``. It needs the data folder of the benchmarks."""

import doctest
import os
from pathlib import Path

import pandas as pd

from causal_estimators import CombiningStageEstimator, HLCEstimator
from causal_estimators.datasets import fetch_coil2000, sample_network


def save(ax, name):
    ax.figure.savefig(Path(__file__).parent / "images" / f"{name}.png", dpi=100)


def main():
    network = Path(os.environ["CAUSAL_ESTIMATORS_DATA"]) / "networks" / "alarm.bif.gz"
    table = sample_network(network, 5000, random_state=0)[0]
    model = CombiningStageEstimator().fit(table)
    save(model.graph_.plot(), "alarm")

    table = pd.read_csv(network.parents[1] / "real" / "nhefs.csv")
    model = CombiningStageEstimator(tiers=[table.columns[:9], ["qsmk"], ["wt82_71"]]).fit(table)
    save(model.graph_.plot(around=["qsmk", "wt82_71"]), "nhefs")

    model = HLCEstimator(measurement="table", random_state=0)
    model.fit(*fetch_coil2000("train", return_X_y=True))
    parent = {child: latent for latent, child in model.tree_.edges}
    save(model.tree_.plot(), "coil_tree")
    save(model.plot_profile(parent["CARAVAN"]), "coil_profile")

    page = (Path(__file__).parent / "example_latent_classes.rst").read_text()
    names = {"path": network.parents[1] / "real" / "cheating.csv"}
    exec(doctest.script_from_examples(page), names)
    save(names["ax"], "cheating_profile")


if __name__ == "__main__":
    main()
