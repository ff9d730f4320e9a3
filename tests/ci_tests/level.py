"""The default test's rate of false rejections, for a test and for a benchmark."""

import numpy as np
import pandas as pd

from causal_estimators import CombiningStageEstimator
from causal_estimators.ci_tests._base import Batch
from causal_estimators.ci_tests._default import DefaultTest
from tests.reference.real_tables import KINDS

# The kinds of common cause, and the size of their effects.
CAUSES = {"nothing": 0, "number": 1, "rating": 0.7}


def share_rejected(kind, cause, n_rows, seed):
    """Test all 66 pairs of twelve columns of one kind at 0.01, given their common cause."""
    rng = np.random.default_rng(seed)
    z = rng.integers(-2, 3, n_rows) if cause == "rating" else rng.normal(size=n_rows)
    frame = pd.DataFrame({f"c{j}": KINDS[kind](rng, CAUSES[cause] * z) for j in range(12)})
    table = CombiningStageEstimator()._learn_table(frame.assign(z=z), None, None)
    x, y = np.array(np.triu_indices(12, 1))
    batch = Batch(x, y, np.arange(len(x) + 1), np.full((len(x), int(cause != "nothing")), 12))
    return np.mean(DefaultTest()._bind(table, ()).run(batch, np.log(0.01)) <= np.log(0.01))
