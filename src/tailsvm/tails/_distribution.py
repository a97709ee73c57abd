"""The distributions of some rows, and every figure that a user asks of them."""

import warnings
from collections.abc import Callable, Sequence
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
from tailsvm.tails._measures import N_DRAWS, PredictedRows
from tailsvm.tails._result import TailWarning, warn_of_no_mean
from tailsvm.tails._rows import LARGEST

Interval = tuple[Array, Array]
_UNSEEN_SHARE = 1 / 3  # Of a mean, beyond the largest claim. A Pareto(1.5) list of 80 has a sixth.


class Distribution:
    """One distribution for each row, as `DistributionRegressor.predict_distribution` returns it.

    Every figure has an entry for each row. An amount may be one number, a vector with an entry for
    each row, or `[[a, b, ...]]` for a column of each; with only one row, any vector will do.
    Intervals are the posterior's, for the curves, the residuals, the tail and each kind's chance.
    """

    def __init__(self, rows: PredictedRows) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def __repr__(self) -> str:
        if self._rows.weights is None:
            return f"<Distribution for each of {len(self):,} rows>"
        return f"<Distribution pooled over {len(self._rows.rows):,} rows>"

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
        return like_levels(levels, found)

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
        return like_levels(levels, found)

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
        columns = by_row(values, "value", len(self))
        return _like(self._rows.estimate(_measures.survival, columns), values)

    def mean(self) -> Array:
        """Compute the expected value.

        Returns
        -------
        ndarray of shape (n_rows,)
            Infinite, with a `TailWarning`, where the tail's shape is 1 or more. There is a warning
            too if over a third of it lies beyond the largest claim in training.
        """
        found, beyond = self._rows.estimate(_measures.means, self._largest).T
        if np.isinf(found).any():
            warn_of_no_mean("mean", self.tail_shape().max())
        elif (share := beyond.sum() / (np.abs(found).sum() or 1)) > _UNSEEN_SHARE:
            warnings.warn(
                f"{share:.0%} of the mean lies beyond the largest claim that was seen, "
                f"{self._largest[0, 0]:,.10g}, and rests on the tail's shape alone. A limited "
                "mean, layer(limit), is firmer.",
                TailWarning,
                stacklevel=2,
            )
        return found

    @property
    def _largest(self) -> Array:
        largest = self._rows.model.largest
        return np.array([[LARGEST if largest is None or largest <= 0 else largest]])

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
        """Give the shape ξ of each row's far tail, before any maximum; pooled, the largest.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._rows.estimate(_measures.shapes)[:, 0]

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
        rng = _generator(n, random_state)
        rows, levels = self._rows, rng.random((len(self), n))
        if rows.weights is not None:
            rows, levels = rows.take(rng.choice(len(rows.rows), n, p=rows.weights)), levels.T
        return rows.estimate(_measures.quantiles, levels).reshape(len(self), n)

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
        chosen = np.atleast_1d(np.arange(len(self))[np.asarray(rows)])
        return self if self._rows.weights is not None else Distribution(self._rows.take(chosen))

    def unpooled(self) -> tuple["Distribution", Array | None]:
        """Undo `pooled`.

        Returns
        -------
        rows : Distribution
            Those of positive weight.
        shares : ndarray or None
            Their chances of being drawn; None if this distribution is not pooled.
        """
        return Distribution(replace(self._rows, weights=None)), self._rows.weights

    def atoms(self) -> Array:
        """List the amounts that have a positive probability in some row: lumps and maxima.

        Returns
        -------
        ndarray
            Sorted.
        """
        amounts = np.union1d(self._rows.model.amounts, self._rows.rows.maxima)
        return amounts[(amounts < LARGEST) & (amounts <= self._rows.highest.max())]

    def draws(self, n: int, random_state: Any = None) -> Sequence["Distribution"]:
        """Draw distributions like this one, which differ by the error of the fit.

        One `random_state` gives the same errors of the fit whatever the rows. The draws of a large
        pool stand on 400 representative rows.

        Parameters
        ----------
        n : int
        random_state : int, Generator, RandomState or None

        Returns
        -------
        sequence of Distribution
            Each is made when it is asked for.
        """
        seed = int(_generator(n, random_state).random() * 2**52)
        return _Draws(self._rows.draws(max(n + n % 2, N_DRAWS), seed), range(n))

    def increased_limit_factors(
        self, limits: ArrayLike, base: float, confidence: float = 0.95
    ) -> dict[str, Array]:
        """Compute E min(Y, limit) / E min(Y, base), for one row or a pooled one.

        Parameters
        ----------
        limits : float or list of floats
        base : float
            The basic limit, whose factor is 1.
        confidence : float

        Returns
        -------
        dict of arrays
            "limit", "factor", and the interval's "lower" and "upper" ends.
        """
        check_confidence(confidence)
        if len(self) != 1:
            raise InputError(
                f"Increased limit factors are for one row, and there are {len(self):,}. Choose "
                "one by take([row]), or pool them by pooled()."
            )
        asked, basic = checked_amounts(limits, "limits").ravel(), checked_amounts(base, "base")
        if basic.size != 1 or not 0 < basic.item() < np.inf:
            raise InputError(f"base must be one positive, finite amount; got {base!r}.")
        if asked.size == 0 or asked.min() <= 0:
            raise InputError(f"limits must be one or more positive amounts; got {limits!r}.")
        columns = np.append(basic, asked)[None]
        (factors,) = self._rows.estimate(_measures.limit_factors, columns)
        if np.isinf(factors).any():
            warn_of_no_mean("factor of an infinite limit", self.tail_shape().max())
        lower, upper = self._rows.interval(_measures.limit_factors, confidence, columns)[:, 0]
        return {"limit": asked.copy(), "factor": factors, "lower": lower, "upper": upper}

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
        ends = self._rows.interval(_measures.means, confidence)
        lower, upper = np.minimum(ends, self._rows.highest)[..., 0]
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
        most = np.clip(self._rows.highest - starts, 0, limits)
        ends = np.minimum(self._rows.interval(_measures.layers, confidence, limits, starts), most)
        return _like(ends[0], limit, attachment), _like(ends[1], limit, attachment)

    def _level_interval(self, measure: Any, levels: ArrayLike, confidence: float) -> Interval:
        check_confidence(confidence)
        ends = self._rows.interval(measure, confidence, checked_levels(levels)[None])
        lower, upper = like_levels(levels, np.minimum(ends, self._rows.highest))
        return lower, upper

    def _layer(self, limit: ArrayLike, attachment: ArrayLike) -> tuple[Array, Array]:
        limits, attachments = checked_layer(limit, attachment)
        limits = by_row(limits, "limit", len(self))
        starts = by_row(attachments, "attachment", len(self))
        if len({limits.shape[1], starts.shape[1]} - {1}) > 1:
            raise InputError(
                f"There are {limits.shape[1]} limits, but {starts.shape[1]} attachments."
            )
        return limits, starts


class _Draws(Sequence[Distribution]):
    """Draws of many rows would fill the memory if they were all held."""

    def __init__(self, drawn: Callable[[int], PredictedRows], numbers: range) -> None:
        self._drawn, self._numbers = drawn, numbers

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return _Draws(self._drawn, self._numbers[at])
        return Distribution(self._drawn(self._numbers[at]))


def _generator(n: int, random_state: Any) -> Any:
    if not isinstance(n, Integral) or n < 1:
        raise InputError(f"n must be a whole number from 1 up; got {n!r}.")
    is_generator = isinstance(random_state, np.random.Generator)
    return random_state if is_generator else check_random_state(random_state)


def _like(found: Array, *amounts: ArrayLike) -> Array:
    return found if max(map(np.ndim, amounts)) == 2 else found.ravel()
