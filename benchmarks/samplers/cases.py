"""Small tables on which a search is easily wrong. Each docstring gives the right result."""

import numpy as np
import pandas as pd
from numpy.random import default_rng


def rare_label(seed=0, n=8000):
    """c0 to c3 cause the label, which is 1 in about 3% of the rows; c0 -> c4 and c1 -> c5."""
    rng = default_rng(seed)
    values = rng.normal(size=(n, 14))
    values[:, 2:4], values[:, 4:6] = values[:, 2:4] > 0.7, values[:, 4:6] + values[:, :2]
    label = rng.logistic(size=n) < values[:, :4] @ [0.7, 0.7, 1.1, 1.1] - 4.7
    return pd.DataFrame(values).add_prefix("c").assign(label=label)


def product(seed=0, n=1000):
    """cost -> price -> revenue <- units <- ads, and revenue -> bonus."""
    rng = default_rng(seed)
    cost, ads, a, b, c = rng.normal(size=(5, n))
    price, units = np.exp(3 + 0.5 * (cost + a)).round(2), np.exp(5 + 0.5 * (ads + b)).round()
    table = pd.DataFrame(
        {"cost": cost, "ads": ads, "price": price, "units": units, "revenue": price * units}
    )
    return table.assign(bonus=table.revenue / 100 + 10 * c)


def gaps_by_effect(seed=0, n=2000):
    """a -> c <- b, and a is missing wherever c is high. a and b are not joined."""
    a, b, noise = default_rng(seed).normal(size=(3, n))
    c = a + b + noise
    return pd.DataFrame({"a": np.where(c > 0.5, np.nan, a), "b": b, "c": c})
