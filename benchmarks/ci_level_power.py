"""How often each independence test rejects at 0.05: its level, and its power.

In every table the conditioning columns are common causes of x and y. For the level nothing else
joins the two; for the power x has a weak effect on y.
"""

from __future__ import annotations

import functools

import numpy as np
import pandas as pd

from causal_estimators.ci_tests import (
    ChiSquare,
    ConditionalGaussian,
    FisherZ,
    GSquare,
    KernelTest,
    PgmpyTest,
)

from ._common import parser, print_table

ORDERS = range(4)


def categorical(rng, n_rows, order, effect, n_levels=2):
    """Each of x and y copies one of its causes now and then, and is uniform otherwise."""
    z = rng.integers(n_levels, size=(n_rows, order))
    x, y = rng.integers(n_levels, size=(2, n_rows))
    for cause in z.T:
        x, y = np.where(rng.random((2, n_rows)) < 0.1, cause, (x, y))
    return x, np.where(rng.random(n_rows) < effect, x, y), z


def linear(rng, n_rows, order, effect):
    z = rng.normal(size=(n_rows, order))
    x = z @ rng.uniform(0.5, 1, order) + rng.normal(size=n_rows)
    return x, z @ rng.uniform(0.5, 1, order) + effect * x + rng.normal(size=n_rows), z


def mixed(rng, n_rows, order, effect, n_categorical):
    """Linear and logistic effects. The second conditioning column has three categories."""
    z = pd.DataFrame(rng.normal(size=(n_rows, order)))
    if order > 1:
        z[1] = rng.integers(-1, 2, n_rows)

    def child(is_categorical, signal):
        signal = signal + z.to_numpy(dtype=float) @ rng.uniform(0.5, 1, order)
        if not is_categorical:
            return signal + rng.normal(size=n_rows)
        return (np.outer(signal, [-1, 0, 1]) + rng.gumbel(size=(n_rows, 3))).argmax(axis=1)

    x = child(n_categorical > 0, np.zeros(n_rows))
    return x, child(n_categorical > 1, 1.5 * effect * x), z


def curved(rng, n_rows, order, effect, additive=True):
    """Each cause acts through a random curve, or their sum does; x acts through its square."""
    z = rng.normal(size=(n_rows, order))
    inputs = z.T if additive else [z.sum(axis=1) / np.sqrt(max(order, 1))]
    curves = [np.tanh, np.square, np.abs, lambda t: np.sin(2 * t), lambda t: t]
    x, y = (
        sum(curves[rng.integers(len(curves))](t) for t in inputs) + rng.normal(size=n_rows)
        for _ in range(2)
    )
    return x, y + 1.5 * effect * ((x - x.mean()) / x.std()) ** 2, z


sparse = functools.partial(categorical, n_levels=4)
CASES = [
    (GSquare(), "2 levels", categorical),
    (ChiSquare(), "2 levels", categorical),
    (GSquare(), "4 levels (sparse)", sparse),
    (ChiSquare(), "4 levels (sparse)", sparse),
    (FisherZ(), "linear", linear),
    *(
        (ConditionalGaussian(), kinds, functools.partial(mixed, n_categorical=n))
        for n, kinds in enumerate(["two numbers", "a category, a number", "two categories"])
    ),
    (KernelTest(), "linear", linear),
    (KernelTest(), "sum of curves", curved),
    (KernelTest(), "curve of a sum", functools.partial(curved, additive=False)),
    (KernelTest(), "a category, a number", functools.partial(mixed, n_categorical=1)),
    (FisherZ(), "sum of curves (misuse)", curved),
    (PgmpyTest("pearsonr"), "linear", linear),
]


def rejection_rate(p_value, simulate, n_rows, order, effect, n_repeats):
    tables = (simulate(np.random.default_rng(s), n_rows, order, effect) for s in range(n_repeats))
    return float(np.mean([p_value(*table) <= 0.05 for table in tables]))


def main():
    options = parser(__doc__)
    options.add_argument("--rows", type=int, default=1000)
    options.add_argument("--repeats", type=int, default=1000, help="a fifth as many for power")
    options.add_argument("--tests", nargs="+", help="class names; by default, all")
    args = options.parse_args()
    n_rows, n_repeats = (200, 5) if args.smoke else (args.rows, args.repeats)
    cases = [case for case in CASES if not args.tests or type(case[0]).__name__ in args.tests]
    for title, effect, n in (("Level", 0.0, n_repeats), ("Power", 0.1, n_repeats // 5)):
        rows = []
        for test, data, simulate in cases:
            rates = [rejection_rate(test.p_value, simulate, n_rows, k, effect, n) for k in ORDERS]
            rows.append([type(test).__name__, data, *(f"{100 * rate:.1f}" for rate in rates)])
        print_table(
            f"{title}: % of {n:,} tables of {n_rows:,} rows rejected, by conditioning columns",
            ["test", "data", *map(str, ORDERS)],
            rows,
        )


if __name__ == "__main__":
    main()
