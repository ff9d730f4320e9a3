"""The questions that a fitted latent tree answers, apart from those about the class."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from ..._base import TableEstimator, check_integer
from ..._table import Table, fill_cells, listed
from ..._table._reading import as_table, read_cells, split_columns
from ...graph._pgmpy import discrete_network
from .._fitting._beliefs import Beliefs
from .._model._bins import Bins
from .._model._tree import bic
from ._description import Descriptions, LatentDescription, describe
from ._latent_tree import LatentTree
from ._model import Model
from ._profile import plot_profile


class FittedTreeQueries(TableEstimator):
    """The part of ``HLCEstimator`` that only reads the model."""

    _parts: ClassVar = {**TableEstimator._parts, "_model": Model, "_bins": Bins}
    _arrays = ("_doubts", "_assignments")

    _model: Model
    _bins: Bins
    _doubts: np.ndarray
    _assignments: Sequence[np.ndarray | None]
    tree_: LatentTree
    n_parameters_: int
    random_state: Any

    def _binned(self, X: Any, y: Any = None, sample_weight: Any = None) -> Table:
        return self._encode(X, y, sample_weight).binned(self._bins.edges)

    def _levels(self, column: int) -> dict[int, Any]:
        """Map a column's codes to the user's labels, in the order of the labels."""
        labels = self._schema.labels[column]
        if labels is None:
            return dict(enumerate(self._bins.labels(column)))
        order = self._schema.order(column)
        return dict(zip(order.tolist(), labels[order].tolist(), strict=True))

    def _values(self, column: int) -> np.ndarray:
        """Return the cell that each code of a column stands for."""
        labels = self._schema.labels[column]
        if labels is None:
            return self._bins.means[column]
        return labels if len(labels) else np.array([np.nan])

    def score_samples(self, X: Any, y: Any = None) -> np.ndarray:
        """Return the log-probability of each row; for a continuous cell, that of its bin.

        Parameters
        ----------
        X : frame, array or list of rows
            The rows. Missing cells and unseen categories are summed out.
        y : array-like of shape (n_rows,), default=None
            The class, if the model has one. Without it, it is summed out.

        Returns
        -------
        ndarray of shape (n_rows,)
            Finite log-probabilities.
        """
        table = self._binned(X, y)
        return self._model.log_probability(table)

    def bic(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return scikit-learn's BIC: -2 times the paper's, so that lower is better.

        Parameters
        ----------
        X, y, sample_weight
            As in :meth:`fit`. Without y, the class is summed out.

        Returns
        -------
        float
            -2 log-likelihood + ``n_parameters_`` log N.
        """
        table = self._binned(X, y, sample_weight).without_empty_rows()
        if not table.n_rows:
            raise ValueError("X has no rows with a usable value.")
        return -2 * bic(self._model.log_likelihood(table), self.n_parameters_, table.weights.sum())

    def aic(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return Akaike's information criterion; lower is better.

        Parameters
        ----------
        X, y, sample_weight
            As in :meth:`fit`. Without y, the class is summed out.

        Returns
        -------
        float
            -2 log-likelihood + 2 ``n_parameters_``.
        """
        table = self._binned(X, y, sample_weight)
        return 2 * (self.n_parameters_ - self._model.log_likelihood(table))

    def predict_states(self, X: Any) -> pd.DataFrame:
        """Return each latent's likeliest state, with the class summed out.

        Parameters
        ----------
        X : frame, array or list of rows
            The rows.

        Returns
        -------
        DataFrame of shape (n_rows, n_latents)
            State numbers, under the latents' names and with the index of X if it has one.
        """
        table, latents = self._binned(X), self._model.latents
        states = self._model.infer(
            table, lambda beliefs: np.array([beliefs.posteriors[h].argmax(axis=0) for h in latents])
        )
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(states, index, list(self.tree_.latents))

    def impute(self, X: Any) -> Any:
        """Fill in missing cells, each from the rest of its row.

        A categorical cell gets its likeliest label, and a continuous one its expected value.
        Unseen categories, and columns that ``fit`` left out or found empty, stay as they are.

        Parameters
        ----------
        X : frame, array or list of rows
            The rows.

        Returns
        -------
        frame, array or list of rows
            A copy of X, of the same kind.
        """
        table, schema, means = self._binned(X), self._schema, self._bins.means
        gaps = {}
        for j, column in enumerate(split_columns(as_table(X))):
            rows = np.flatnonzero(read_cells(schema.names[j], column).index == 0)
            if len(rows) and self._levels(j):
                gaps[j] = rows
        if not gaps:
            return fill_cells(X, {})

        def guess(beliefs: Beliefs) -> np.ndarray:
            chances = ((j, beliefs.predict(j)) for j in gaps)
            return np.array([means[j] @ p if j in means else p.argmax(axis=0) for j, p in chances])

        guesses, fills = self._model.infer(table, guess), {}
        for (j, rows), column in zip(gaps.items(), guesses.T, strict=True):
            cells = column[rows]
            fills[j] = rows, cells if j in means else self._values(j)[cells.astype(np.intp)]
        return fill_cells(X, fills)

    def sample(self, n_samples: int = 1, *, random_state: Any = None) -> pd.DataFrame:
        """Draw new rows from the model.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState or None, default=None
            The seed. None takes the estimator's own.

        Returns
        -------
        DataFrame of shape (n_samples, n_columns)
            Rows with the user's labels; the class, if the model has one, is the last column. A
            continuous cell is the mean of its bin, and a column that was left out is empty.
        """
        check_is_fitted(self)
        check_integer(n_samples, "n_samples", 1)
        rng = check_random_state(self.random_state if random_state is None else random_state)
        codes = self._model.sample(n_samples, rng)
        names = enumerate(self._schema.names)
        return pd.DataFrame({name: self._values(j)[codes[j]] for j, name in names})

    def describe(
        self, latent: str | None = None
    ) -> LatentDescription | dict[str, LatentDescription]:
        """Say what a latent variable stands for.

        Parameters
        ----------
        latent : str, default=None
            One of ``tree_.latents``. None describes them all.

        Returns
        -------
        LatentDescription or dict
            Its states' sizes, the columns that it explains, what sets each state apart and how
            cleanly rows are assigned; or a dict of these by name. Either prints as text.
        """
        check_is_fitted(self)
        if latent is None:
            return Descriptions(self._describe(self.tree_.latents))
        return self._describe([latent])[latent]

    def _describe(self, latents: Any) -> dict[str, LatentDescription]:
        tree, known, columns = self._model.tree(), self.tree_.latents, self._schema.names
        names, levels = [*columns, *known], [self._levels(j) for j in range(len(columns))]
        found = {}
        for latent in latents:
            if latent not in known:
                raise ValueError(f"There is no latent named {latent!r}, only {listed(known)}.")
            i = known.index(latent)
            found[latent] = describe(
                tree, len(columns) + i, names, levels, self._doubts[i], self._assignments[i]
            )
        return found

    def plot_profile(self, latent: str, *, max_columns: int = 6, ax: Any = None) -> Any:
        """Draw how likely each level of some columns is in each state of a latent variable.

        Parameters
        ----------
        latent : str
            One of ``tree_.latents``.
        max_columns : int, default=6
            How many columns to show, by falling mutual information. Each shows up to 12 levels.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure of a fitting size.

        Returns
        -------
        matplotlib Axes
            The axes.
        """
        check_is_fitted(self)
        check_integer(max_columns, "max_columns", 1)
        return plot_profile(self._describe([latent])[latent], max_columns, ax)

    def to_pgmpy(self) -> Any:
        """Return the model as a fitted pgmpy network, with its latents marked.

        Returns
        -------
        DiscreteBayesianNetwork
            The same distribution, with the user's labels; those of a continuous column are its
            intervals. Columns that ``fit`` left out or found empty are absent.
        """
        check_is_fitted(self)
        model, names = self._model, [*self._schema.names, *self.tree_.latents]
        labels, families = {}, {}
        for node in model.downward:
            table, parent = model.tables[node], model.parents[node]
            states = {state: state for state in range(table.shape[1])}
            if levels := states if node in model.latents else self._levels(node):
                labels[names[node]], table = list(levels.values()), table[:, list(levels)]
                families[names[node]] = ([], table[0]) if parent < 0 else ([names[parent]], table)
        return discrete_network(labels, families, self.tree_.latents)
