"""The distributions of some rows, and every figure that a user asks of them."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from tailsvm._errors import InputError
from tailsvm._preparation.response import checked_weights
from tailsvm._runtime.arrays import Array
from tailsvm.tails import _measures
from tailsvm.tails._checks import (
    by_row,
    check_confidence,
    checked_amounts,
    checked_layer,
    checked_levels,
    like_levels,
)
from tailsvm.tails._measures import PredictedRows
from tailsvm.tails._result import warn_of_no_mean
from tailsvm.tails._splice import covariates_of

Interval = tuple[Array, Array]


class Distribution:
    """One distribution for each row, as `DistributionRegressor.predict_distribution` returns it.

    Every figure has an entry for each row. An amount may be one number, a vector with an entry for
    each row, or `[[a, b, ...]]` for a column of each; with only one row, any vector will do.
    Intervals allow for error in the curves, the residuals' quantiles, the tail and the atom at 0.
    """

    def __init__(self, rows: PredictedRows) -> None:
        self._rows, self._origin = rows, rows.model.origin

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        if self._rows.weights is None:
            return f"<Distribution for each of {len(self):,} rows>"
        return f"<Distribution pooled over {len(self._rows.X):,} rows>"

    def quantile(self, levels: ArrayLike) -> Array:
        """Compute the value at risk: the least y whose `cdf` reaches the level.

        Parameters
        ----------
        levels : float or list of floats
            Strictly between 0 and 1.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_levels) for a list
        """
        found = self._rows.estimate(_measures.quantiles, checked_levels(levels)[None])
        return like_levels(levels, self._origin + found)

    def expected_shortfall(self, levels: ArrayLike) -> Array:
        """Compute the mean of the quantiles above each level.

        Parameters
        ----------
        levels : float or list of floats

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_levels) for a list
            Infinite, with a `TailWarning`, where the tail's shape is 1 or more.
        """
        found = self._rows.estimate(_measures.shortfalls, checked_levels(levels)[None])
        if np.isinf(found).any():
            warn_of_no_mean("expected shortfall", self.tail_shape().max())
        return like_levels(levels, self._origin + found)

    def cdf(self, value: ArrayLike) -> Array:
        """Compute P(Y ≤ value).

        Parameters
        ----------
        value : float or array

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_values) for a matrix
        """
        return 1 - self.exceedance_probability(value)

    def exceedance_probability(self, value: ArrayLike) -> Array:
        """Compute P(Y > value), which stays accurate however small it is.

        Parameters
        ----------
        value : float or array

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_values) for a matrix
        """
        values = checked_amounts(value, "value")
        columns = by_row(values - self._origin, "value", len(self))
        return _like(self._rows.estimate(_measures.survival, columns), values)

    def mean(self) -> Array:
        """Compute the expected value.

        Returns
        -------
        ndarray of shape (n_rows,)
            Infinite, with a `TailWarning`, where the tail's shape is 1 or more.
        """
        found = self._rows.estimate(_measures.means)
        if np.isinf(found).any():
            warn_of_no_mean("mean", self.tail_shape().max())
        return self._origin + found[:, 0]

    def layer(self, limit: ArrayLike, attachment: ArrayLike = 0) -> Array:
        """Compute a layer's expected cost, E min(max(Y − attachment, 0), limit).

        Parameters
        ----------
        limit : float or array
            The layer's width. It may be infinite.
        attachment : float or array
            Where the layer starts.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_layers) for a matrix
            Finite for any finite limit.
        """
        found = self._rows.estimate(_measures.layers, *self._layer(limit, attachment))
        if np.isinf(found).any():
            warn_of_no_mean("unlimited layer", self.tail_shape().max())
        return _like(found, limit, attachment)

    def tail_shape(self) -> Array:
        """Give the shape ξ of each row's Pareto tail; for pooled rows, the largest.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        rows = self._rows
        shapes = np.ravel(rows.model.splice.tail.parameters(covariates_of(rows.parameters))[0])
        return np.full(len(self), shapes if rows.weights is None else shapes.max())

    def sample(self, n: int, random_state: Any = None) -> Array:
        """Draw values from each row's distribution.

        Parameters
        ----------
        n : int
        random_state : int, Generator, RandomState or None

        Returns
        -------
        ndarray of shape (n_rows, n)
        """
        if not isinstance(n, Integral) or n < 1:
            raise InputError(f"n must be a whole number from 1 up; got {n!r}.")
        is_generator = isinstance(random_state, np.random.Generator)
        rng = random_state if is_generator else check_random_state(random_state)
        rows, levels = self._rows, rng.random((len(self), n))
        if rows.weights is not None:
            rows, levels = rows.take(rng.choice(len(rows.X), n, p=rows.weights)), levels.T
        return self._origin + rows.estimate(_measures.quantiles, levels).reshape(len(self), n)

    def pooled(self, weights: ArrayLike | None = None) -> "Distribution":
        """Pool the rows into the distribution of one claim drawn from them.

        Parameters
        ----------
        weights : array of shape (n_rows,), optional
            In proportion to each row's chance of being drawn, such as its expected claim count.

        Returns
        -------
        Distribution
            With one row.
        """
        shares = checked_weights(weights, len(self))
        if self._rows.weights is not None:
            return self
        used = np.flatnonzero(shares)
        return Distribution(self._rows.take(used, shares[used] / shares.sum()))

    def take(self, rows: ArrayLike) -> "Distribution":
        """Select some rows.

        Parameters
        ----------
        rows : array of int or bool

        Returns
        -------
        Distribution
        """
        return Distribution(self._rows.take(np.asarray(rows)))

    def atoms(self) -> Array:
        """List the amounts that have a positive probability in some row.

        Returns
        -------
        ndarray
        """
        return np.full(int(self._rows.model.atom is not None), self._origin)

    def draws(self, n: int, random_state: Any = None) -> list["Distribution"]:
        """Draw distributions like this one, which differ by the error of the fit.

        Parameters
        ----------
        n : int
        random_state : int, Generator or None

        Returns
        -------
        list of Distribution
        """
        rows = self._rows
        drawn = list(rows.model.redrawn(rows.X, rows.parameters, rows.resources))
        order = np.resize(np.random.default_rng(random_state).permutation(len(drawn)), n)
        return [
            Distribution(replace(rows, model=replace(rows.model, splice=splice), parameters=moved))
            for splice, moved in (drawn[k] for k in order)
        ]

    def quantile_interval(self, levels: ArrayLike, confidence: float = 0.95) -> Interval:
        """Compute the confidence interval of `quantile`.

        Parameters
        ----------
        levels : float or list of floats
        confidence : float

        Returns
        -------
        lower, upper : ndarray
        """
        return self._level_interval(_measures.quantiles, levels, confidence)

    def expected_shortfall_interval(self, levels: ArrayLike, confidence: float = 0.95) -> Interval:
        """Compute the confidence interval of `expected_shortfall`.

        Parameters
        ----------
        levels : float or list of floats
        confidence : float

        Returns
        -------
        lower, upper : ndarray
            The upper end is infinite where the data allow a shape of 1.
        """
        return self._level_interval(_measures.shortfalls, levels, confidence)

    def mean_interval(self, confidence: float = 0.95) -> Interval:
        """Compute the confidence interval of `mean`.

        Parameters
        ----------
        confidence : float

        Returns
        -------
        lower, upper : ndarray
            The upper end is infinite where the data allow a shape of 1.
        """
        check_confidence(confidence)
        lower, upper = self._origin + self._rows.interval(_measures.means, confidence)[..., 0]
        return lower, upper

    def layer_interval(
        self, limit: ArrayLike, attachment: ArrayLike = 0, confidence: float = 0.95
    ) -> Interval:
        """Compute the confidence interval of `layer`.

        Parameters
        ----------
        limit, attachment : float or array
        confidence : float

        Returns
        -------
        lower, upper : ndarray
        """
        check_confidence(confidence)
        limits, starts = self._layer(limit, attachment)
        ends = np.minimum(self._rows.interval(_measures.layers, confidence, limits, starts), limits)
        return _like(ends[0], limit, attachment), _like(ends[1], limit, attachment)

    def _level_interval(self, measure: Any, levels: ArrayLike, confidence: float) -> Interval:
        check_confidence(confidence)
        ends = self._rows.interval(measure, confidence, checked_levels(levels)[None])
        lower, upper = like_levels(levels, self._origin + ends)
        return lower, upper

    def _layer(self, limit: ArrayLike, attachment: ArrayLike) -> tuple[Array, Array]:
        limits, attachments = checked_layer(limit, attachment)
        limits = by_row(limits, "limit", len(self))
        starts = by_row(attachments - self._origin, "attachment", len(self))
        if len({limits.shape[1], starts.shape[1]} - {1}) > 1:
            raise InputError(
                f"There are {limits.shape[1]} limits, but {starts.shape[1]} attachments."
            )
        return limits, starts


def _like(found: Array, *amounts: ArrayLike) -> Array:
    return found if max(map(np.ndim, amounts)) == 2 else found.ravel()
