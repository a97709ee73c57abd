"""The calibration and the score of predicted distributions."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from tailsvm._errors import InputError
from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array, slices

# Logits of the levels at which the score's first term is summed, closest together in the middle.
# The rule errs by about 1e-4 of that term.
_GRID = np.linspace(-3.5, 3.5, 201)
_ODDS = 2 * np.sinh(_GRID)
_CELLS = 2**22  # Quantiles held at once.


@runtime_checkable
class Distributions(Protocol):
    """What `DistributionRegressor.predict_distribution` returns."""

    def __len__(self) -> int: ...
    def cdf(self, value: ArrayLike) -> Array: ...
    def quantile(self, levels: ArrayLike) -> Array: ...
    def layer(self, limit: ArrayLike, attachment: ArrayLike) -> Array: ...


def pit(
    y_true: ArrayLike,
    distribution: Distributions,
    random_state: Any = 0,
    *,
    censored: ArrayLike | None = None,
    truncated_at: ArrayLike | None = None,
) -> Array:
    """Compute the probability integral transform: each y's level in its own distribution.

    The levels of new rows are uniform if the distributions are right. At an atom, and beyond a
    censored value, the level is drawn from those that the row allows.

    Parameters
    ----------
    y_true : array of shape (n_rows,)
    distribution : Distribution
        With a row for each y, or one row for all.
    random_state : int, Generator or None
    censored, truncated_at : array, optional
        As in `DistributionRegressor.fit`.

    Returns
    -------
    ndarray of shape (n_rows,)

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import DistributionRegressor, metrics
    >>> past, new = np.random.default_rng(0).pareto(3, (2, 500))
    >>> distribution = DistributionRegressor().fit(None, past).predict_distribution(None)
    >>> print(metrics.pit(new, distribution).mean().round(1))
    0.5
    """
    rows = _read(y_true, distribution, censored=censored, truncated_at=truncated_at)

    def below(values: Array) -> Array:
        return distribution.cdf(np.nextafter(values, -np.inf))

    lowest, highest = below(rows.y), distribution.cdf(rows.y)
    if rows.censored is not None:
        highest = np.where(rows.censored, 1.0, highest)
    levels = lowest + (highest - lowest) * np.random.default_rng(random_state).random(len(rows))
    if rows.truncated_at is None:
        return levels
    unseen = below(rows.truncated_at)
    return np.clip((levels - unseen) / np.maximum(1 - unseen, np.finfo(float).eps), 0, 1)


def crps(
    y_true: ArrayLike, distribution: Distributions, *, sample_weight: ArrayLike | None = None
) -> float:
    """Compute the shifted continuous ranked probability score. Lower is better.

    It is the usual score less |y|, which is that of predicting 0 for sure: twice the shifted
    pinball risk, averaged over all levels. It ranks models as the usual score does, but has a mean
    when y has none, and no single y can swamp it.

    Parameters
    ----------
    y_true : array of shape (n_rows,)
    distribution : Distribution
        With a row for each y, or one row for all.
    sample_weight : array of shape (n_rows,), optional

    Returns
    -------
    float
        The mean over the rows. It may be negative.

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import DistributionRegressor, metrics
    >>> past, new = np.random.default_rng(0).pareto(3, (2, 500))
    >>> distribution = DistributionRegressor().fit(None, past).predict_distribution(None)
    >>> metrics.crps(new, distribution) < 0  # Better than predicting 0.
    True
    """
    rows = _read(y_true, distribution, sample_weight=sample_weight)
    levels = expit(_ODDS)
    masses = levels * expit(-_ODDS) * np.cosh(_GRID)
    masses /= masses.sum()
    at_zero = np.zeros(len(distribution))
    for some in slices(len(levels), _CELLS / len(distribution)):
        quantiles = distribution.quantile(levels[some])
        at_zero += 2 * (quantiles * ((quantiles > 0) - levels[some])) @ masses[some]
    # From 0 to y the score changes by the integral of 2F − 1, and |y| by that of the sign.
    low = np.minimum(rows.y, 0)
    survival = distribution.layer(np.abs(rows.y), low)
    return float(rows.p @ (at_zero - 2 * np.where(rows.y < 0, -low - survival, survival)))


def _read(y_true: ArrayLike, distribution: Distributions, **columns: Any) -> Response:
    if not isinstance(distribution, Distributions):
        raise InputError(
            "The second argument must be what predict_distribution returns; got "
            f"{type(distribution).__name__}."
        )
    rows = Response.read(y_true, name="y_true", **columns)
    if len(distribution) not in (1, len(rows)):
        raise InputError(
            f"y_true has {len(rows)} rows, but there are {len(distribution)} distributions."
        )
    return rows
