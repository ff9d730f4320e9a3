"""Print the processor seconds of a first and a second fit of each estimator, for ``speed.py``."""

import time

from causal_estimators import CombiningStageEstimator, HLCEstimator
from causal_estimators.datasets import make_health_survey

if __name__ == "__main__":
    table = make_health_survey(random_state=0)[0]
    for model in [CombiningStageEstimator(refine=True), HLCEstimator(random_state=0)] * 2:
        start = time.process_time()
        model.fit(table)
        print(time.process_time() - start)
