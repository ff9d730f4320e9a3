"""Time a tree with the kernels' vector type, or with plain tuples of four floats in its place."""

import sys
import time

from numba import njit

LANES = 4
load = njit(lambda a, at: (a.flat[at], a.flat[at + 1], a.flat[at + 2], a.flat[at + 3]))
splat = njit(lambda x: (x, x, x, x))
total = njit(lambda a: (a[0] + a[2]) + (a[1] + a[3]))
plus = njit(lambda a, b: (a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]))
times = njit(lambda a, b: (a[0] * b[0], a[1] * b[1], a[2] * b[2], a[3] * b[3]))
over = njit(lambda a, b: (a[0] / b[0], a[1] / b[1], a[2] / b[2], a[3] / b[3]), error_model="numpy")


@njit
def store(array, at, value):
    array.flat[at], array.flat[at + 1], array.flat[at + 2], array.flat[at + 3] = value


if __name__ == "__main__":
    if sys.argv[1] == "tuples":
        sys.modules["causal_estimators.hlc._fitting._lanes"] = sys.modules[__name__]
    from causal_estimators import HLCEstimator
    from causal_estimators.datasets import make_latent_tree_data

    for n_rows, n_latents in [(200, 2), (10_000, 8)]:
        table = make_latent_tree_data(n_rows, n_latents, n_states=3, random_state=0)[0]
        start = time.process_time()
        HLCEstimator(effort=0, random_state=0).fit(table)
        print(time.process_time() - start)
