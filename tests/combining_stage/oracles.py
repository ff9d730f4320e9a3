"""Fits whose tests are answered by a known graph or by a script."""

import math
import warnings

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests import CITest, DSeparation
from causal_estimators.ci_tests._base import BoundTest
from tests.reference.causal import blank_table


class Scripted(CITest):
    """Answers ``{"xy|z": p}`` for one-letter columns, 1e-5 to anything else, and keeps a log."""

    _reads_data = False

    def __init__(self, answers, otherwise=lambda question: 1e-5):
        self.answers, self.otherwise, self.asked = answers, otherwise, []

    def _bind(self, table, names):
        def log_p(x, y, given):
            parts = (sorted(names[j] for j in part) for part in ((x, y), given))
            question = "|".join(map("".join, parts))
            self.asked.append(question)
            return math.log(self.answers.get(question) or self.otherwise(question))

        bound = BoundTest()
        bound.log_p = log_p
        return bound


def fit_blank(nodes, test, **settings):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return CombiningStageEstimator(ci_test=test, **settings).fit(blank_table(nodes))


def fit_oracle(nodes, edges, **settings):
    return fit_blank(nodes, DSeparation([tuple(edge) for edge in edges]), **settings)
