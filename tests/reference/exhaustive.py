"""Plain scores of a family, and the best DAG by trying every order and every set of parents."""

import math
from functools import cache
from itertools import combinations

import numpy as np
from scipy import stats


def subsets(nodes):
    return (each for size in range(len(nodes) + 1) for each in combinations(nodes, size))


def best_total(n_nodes, score):
    """Return the highest sum of ``score(child, parents)`` over all DAGs."""
    score = cache(score)

    @cache
    def best(nodes):
        """Some node comes last, and takes its best parents among the others."""
        rests = {last: tuple(j for j in nodes if j != last) for last in nodes}
        totals = (
            best(rest) + max(score(last, parents) for parents in subsets(rest))
            for last, rest in rests.items()
        )
        return max(totals, default=0.0)

    return best(tuple(range(n_nodes)))


def table_evidence(frame, columns):
    """Return the log evidence of a table under a Dirichlet prior of 4 / cells^0.8 a cell."""
    if not columns:
        return 0.0
    n_cells = math.prod(frame[column].nunique() for column in columns)
    counts, seen = np.zeros(n_cells), frame.value_counts(list(columns)).to_numpy()
    counts[: len(seen)] = seen
    sequences = stats.multinomial.logpmf(counts, len(frame), np.full(n_cells, 1 / n_cells))
    sequences += len(frame) * math.log(n_cells)
    prior = np.full(n_cells, 4 * n_cells**-0.8)
    return stats.dirichlet_multinomial.logpmf(counts, prior, len(frame)) - sequences


def regression_bic(y, x):
    """Return what the columns x add to the BIC of the columns y, with the corrected AIC's count."""
    n_rows, design = len(y), np.column_stack([np.ones(len(y)), x])
    residuals = y - design @ np.linalg.lstsq(design, y)[0]
    before, after = (np.linalg.slogdet(np.atleast_2d(np.cov(e.T)))[1] for e in (y, residuals))

    def corrected(k):
        return k * n_rows / (n_rows - k - 2)

    n_slopes = sum(corrected(x.shape[1] + a) - corrected(a) for a in range(y.shape[1]))
    return (n_rows * (before - after) - n_slopes * math.log(n_rows)) / 2
