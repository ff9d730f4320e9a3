"""The latent tree as a classifier, cross-validated beside three standard ones.

Only CoIL's training rows are used. Hits are the owners in the top fifth on CoIL, as a share of all
owners, and the accuracy elsewhere.
"""

from __future__ import annotations

import warnings

import numpy as np
from joblib import Parallel, delayed
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.naive_bayes import CategoricalNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, OneHotEncoder, StandardScaler

from causal_estimators import HLCEstimator
from causal_estimators.datasets import sample_network
from causal_estimators.metrics import hits_at_k

from ._common import coil, parser, print_table, skipping, spread
from ._data import network_file


def tables():
    """Yield each table's name, columns and class, and its folds and repeats."""
    with skipping():
        yield "CoIL", *coil(return_X_y=True), 5, 2
    for network, node in (("alarm", "CO"), ("insurance", "PropCost")):
        table = sample_network(network_file(network), 3000, random_state=0)[0]
        yield f"{network}: {node}", table.drop(columns=node), table[node], 3, 1
    yield "breast cancer", *load_breast_cancer(return_X_y=True, as_frame=True), 3, 1
    X, y = load_digits(return_X_y=True, as_frame=True)
    yield "digits, in 3 shades", X // 6, y, 3, 1


def models(n_levels, seed):
    """Return the classifiers for codes with so many levels, or with None for numbers."""
    if n_levels is None:
        bins = KBinsDiscretizer(5, encode="ordinal", quantile_method="averaged_inverted_cdf")
        bayes, prepare = make_pipeline(bins, CategoricalNB()), StandardScaler()
    else:
        bayes = CategoricalNB(min_categories=n_levels)
        prepare = OneHotEncoder(handle_unknown="ignore")
    logistic = LogisticRegressionCV(Cs=np.logspace(-2, 1, 7), cv=3, scoring="neg_log_loss")
    return {
        "latent tree": HLCEstimator(measurement="table", random_state=seed),
        "CategoricalNB": bayes,
        "logistic regression": make_pipeline(prepare, logistic),
        "boosting": HistGradientBoostingClassifier(early_stopping=True, random_state=seed),
    }


def score_fold(model, X, y, train, test):
    with warnings.catch_warnings(action="ignore"):  # About copies and rare categories.
        chances = model.fit(X[train], y[train]).predict_proba(X[test])
    truth, is_binary = y[test], chances.shape[1] == 2
    auc = roc_auc_score(truth, chances[:, 1] if is_binary else chances, multi_class="ovr")
    if is_binary and y.mean() < 0.1:
        hits = hits_at_k(truth, chances[:, 1], 0.2) / truth.sum()
    else:
        hits = accuracy_score(truth, chances.argmax(axis=1))
    return auc, log_loss(truth, chances), hits


def main():
    smoke = parser(__doc__).parse_args().smoke
    for name, frame, target, n_folds, n_repeats in tables():
        is_numbers = frame.nunique().max() > 50
        X = frame if is_numbers else frame.apply(lambda column: column.factorize(sort=True)[0])
        X, y = X.to_numpy(), target.factorize(sort=True)[0]
        if smoke:
            X, y, n_folds, n_repeats = X[:600, :4], y[:600], 2, 1
        n_levels = None if is_numbers else X.max(axis=0) + 1
        folds = RepeatedStratifiedKFold(n_splits=n_folds, n_repeats=n_repeats, random_state=0)
        names = list(models(n_levels, 0))
        scores = Parallel(1 if smoke else 2)(
            delayed(score_fold)(model, X, y, train, test)
            for seed, (train, test) in enumerate(folds.split(X, y))
            for model in models(n_levels, seed).values()
        )
        rows = [
            [model, *(spread(values, ".3f") for values in np.transpose(scores[i :: len(names)]))]
            for i, model in enumerate(names)
        ]
        title = f"{name}: median and range over {n_folds * n_repeats} folds"
        print_table(title, ["", "AUC", "log loss", "hits"], rows)
        if smoke:
            break


if __name__ == "__main__":
    main()
