"""`Frequency`: how many claims next year brings, and how well that is known."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing  # Public, despite its name.
from sklearn.utils.validation import check_is_fitted

from tailsvm._annual.cover import share_of
from tailsvm._annual.past_counts import CountPosterior, fit_counts
from tailsvm._annual.treaty import read_amount
from tailsvm._errors import DataWarning, InputError
from tailsvm._estimators.protocol import describe
from tailsvm._preparation.series import read_numbers, refuse_rows
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.dask_data import refuse_distributed

MOST_CLAIMS = 1e9  # A year. Beyond it, a total's spread is lost in the rounding of its mean.
_SAMPLED_ROWS = 2**15  # Whose errors are drawn. They add under a hundredth of one row's error.


class Frequency:
    """The number of claims in a year.

    Parameters
    ----------
    mean : float, or array of shape (n_rows,)
        The expected number, or that of each policy.
    variance : float, optional
        Of the whole book's count. By default it is the mean, and the count is Poisson. Above the
        mean it is negative binomial: all policies have good and bad years together. Below, it is
        binomial, with the number of trials rounded up.

    Attributes
    ----------
    mean, variance : float
        Of the whole book's count, without the error of a fit.
    rates : ndarray of shape (n_rows,), or None
        Each policy's expected number.
    trend : float or None
        The yearly growth that was found in past counts, such as 0.04.
    has_error : bool
        Whether it was estimated, so that its `draws` differ.

    Examples
    --------
    >>> from tailsvm import Frequency
    >>> Frequency(20, variance=60)
    <Frequency: mean 20, variance 60>
    >>> Frequency.from_counts([100, 110, 121, 133, 146, 161, 177])
    <Frequency: mean 194.5, variance 194.5, trend +10.0% a year>
    """

    has_error = False
    trend: float | None = None

    def __init__(self, mean: ArrayLike, variance: float | None = None) -> None:
        self.rates, self.mean = read_expected(mean, "mean")
        self.variance = self.mean if variance is None else read_amount(variance, "variance")
        if self.mean == 0 < self.variance:
            raise InputError(f"A count of mean 0 has the variance 0; got {variance!r}.")
        if self.variance < self.mean * (1 - 1e-12):
            trials = math.ceil(self.mean**2 / (self.mean - self.variance) * (1 - 1e-9))
            self.variance = max(self.mean * (1 - self.mean / trials), 0)

    def __repr__(self) -> str:
        rows = "" if self.rates is None else f" of {len(self.rates):,} rows"
        trend = "" if self.trend is None else f", trend {self.trend:+.1%} a year"
        mean, variance = (f"{float(f'{each:.4g}'):,.12g}" for each in (self.mean, self.variance))
        return f"<Frequency{rows}: mean {mean}, variance {variance}{trend}>"

    @property
    def contagion(self) -> float:
        """The c of variance = mean + c · mean²: the variance of the year's common factor."""
        return (self.variance / self.mean - 1) / self.mean if self.mean else 0.0

    def draws(
        self, n: int, random_state: Any = None, classes: ArrayLike | None = None
    ) -> Iterator["Frequency"]:
        """Draw frequencies like this one, which differ by the error of its estimate.

        Parameters
        ----------
        n : int
        random_state : int, Generator or None
        classes : array of int, optional
            Each row's class, from 0 up. The draws then have a row for each class, which is far
            quicker for a large book.

        Returns
        -------
        iterator of n Frequency
        """
        labels = None if classes is None or self.rates is None else np.asarray(classes)
        return self._draws(n, np.random.default_rng(random_state), labels)

    def _draws(self, n: int, rng: Generator, labels: Array | None) -> Iterator["Frequency"]:
        whole = (
            self if labels is None else Frequency(np.bincount(labels, self.rates), self.variance)
        )
        return iter([whole] * n)

    def spread(self, weights: ArrayLike) -> "Frequency":
        """Share the whole book's count among policies.

        Parameters
        ----------
        weights : array of shape (n_rows,)
            In proportion to each one's expected count, such as its exposure.

        Returns
        -------
        Frequency
        """
        shares = read_counts(weights, "weights")
        if not shares.any():
            raise InputError("weights are all 0; some policy must have the claims.")
        return _SpreadFrequency(self, shares / shares.sum())

    @staticmethod
    def from_counts(
        counts: ArrayLike,
        exposure: ArrayLike | None = None,
        next_exposure: float | None = None,
        *,
        trend: bool | str = "auto",
    ) -> "Frequency":
        """Estimate next year's count, with its swings and its error, from past years'.

        Parameters
        ----------
        counts : array of shape (n_years,)
            Of consecutive years, the oldest first.
        exposure : array of shape (n_years,), optional
            What a year's count is in proportion to, such as its policies. 0 skips a year.
        next_exposure : float, optional
            By default, the latest year's.
        trend : "auto" or bool
            Whether the rate grows by a fixed share a year. "auto" asks for evidence, and 4 years.

        Returns
        -------
        Frequency
        """
        observed = read_counts(counts, "counts")
        volumes = np.ones(len(observed)) if exposure is None else read_counts(exposure, "exposure")
        if len(volumes) != len(observed):
            raise InputError(f"exposure has {len(volumes)} years, but counts has {len(observed)}.")
        refuse_rows("counts", (observed > 0) & (volumes == 0), "claims without exposure", "Mend it")
        if not (isinstance(trend, bool | np.bool_) or trend == "auto"):
            raise InputError(f'trend must be "auto", True or False; got {trend!r}.')
        is_trending = None if trend == "auto" else bool(trend)
        if np.count_nonzero(volumes) < (fewest := 2 if is_trending else 1):
            raise InputError(f"counts needs {fewest} or more years with exposure above 0.")
        ahead = volumes[volumes > 0][-1]
        if next_exposure is not None:
            ahead = read_amount(next_exposure, "next_exposure")
        return _PastFrequency(fit_counts(observed, volumes, is_trending), ahead)

    @staticmethod
    def from_history(model: Any, growth: float = 1.0, *, trend: bool | str = "auto") -> "Frequency":
        """Estimate next year's count from the claims that a distribution was fitted to.

        It counts claims above the least threshold, as the distribution describes them. A year with
        a higher threshold, or with only some months on record, has less exposure.

        Parameters
        ----------
        model : DistributionRegressor
            Fitted with `dates`.
        growth : float
            Next year's book as a multiple of the past's, beyond any trend in the counts.
        trend : "auto" or bool
            As for `from_counts`.

        Returns
        -------
        Frequency
        """
        past = getattr(model, "history_", None)
        if past is None:
            raise InputError("model must be a DistributionRegressor that was fitted with dates.")
        ahead = read_amount(growth, "growth")
        return Frequency.from_counts(past.totals(), past.exposure, ahead, trend=trend)

    @staticmethod
    def from_tariff(
        model: Any, X: Any, exposure: ArrayLike | None = None, offset: ArrayLike | None = None
    ) -> "Frequency":
        """Take each policy's expected count from a tariff, with its error and its swings.

        Parameters
        ----------
        model : KernelTweedieRegressor
            Fitted to counts, with `power=1`.
        X, exposure, offset
            Next year's policies, as for the model's `predict`.

        Returns
        -------
        Frequency
        """
        refuse_distributed("Frequency.from_tariff", X, exposure, offset)
        if hasattr(model, "fit"):
            check_is_fitted(model)
            model = describe(model).model
        if getattr(model, "power", None) != 1 or not hasattr(model, "draw_means"):
            raise InputError(
                "model must be a tariff of claim counts, KernelTweedieRegressor(power=1). For "
                "other expected counts, pass the array itself as claims."
            )
        return _TariffFrequency(model, X, exposure, offset)


class _SpreadFrequency(Frequency):
    def __init__(self, whole: Frequency, shares: Array) -> None:
        super().__init__(whole.mean * shares, whole.variance)
        self.has_error, self.trend = whole.has_error, whole.trend
        self._whole, self._shares = whole, shares

    def _draws(self, n: int, rng: Generator, labels: Array | None) -> Iterator[Frequency]:
        shares = self._shares if labels is None else np.bincount(labels, self._shares)
        return (_SpreadFrequency(each, shares) for each in self._whole.draws(n, rng))


class _PastFrequency(Frequency):
    has_error = True

    def __init__(self, posterior: CountPosterior, exposure: float) -> None:
        rate, contagion, slope = posterior.estimate()
        mean = rate * exposure
        super().__init__(mean, mean + contagion * mean**2)
        self.trend = None if slope is None else math.expm1(slope)
        self._posterior, self._exposure = posterior, exposure

    def _draws(self, n: int, rng: Generator, labels: Array | None) -> Iterator[Frequency]:
        for rate, contagion in zip(*self._posterior.draws(n, rng), strict=True):
            mean = rate * self._exposure
            yield Frequency(mean, mean + contagion * mean**2)


class _TariffFrequency(Frequency):
    """Each policy's mean is its rate, times its own factor, times the year's."""

    has_error = True

    def __init__(self, model: Any, X: Any, exposure: Any, offset: Any) -> None:
        rates = model.predict(X, exposure=exposure, offset=offset)
        mean, swing = rates.sum(), math.expm1(model.period_variance_)
        own = (1 + swing) * model.heterogeneity_ * (rates @ rates)
        super().__init__(rates, mean + swing * mean**2 + own)
        self._model, self._X, self._offset = model, X, None if offset is None else 0.0

    def _draws(self, n: int, rng: Generator, labels: Array | None) -> Iterator[Frequency]:
        """A class moves by the mean of its rows' log errors, and so does the whole book.

        The rows' plain sum would lie above the fitted total on average, which the data pin down.
        """
        assert self.rates is not None
        if self.mean == 0:
            yield from super()._draws(n, rng, labels)
            return
        labels = np.arange(len(self.rates)) if labels is None else labels
        totals = np.bincount(labels, self.rates)
        rows, weights = _sample(share_of(self.rates, totals[labels]), labels)
        X, labels = _safe_indexing(self._X, rows), labels[rows]
        with warnings.catch_warnings(action="ignore", category=DataWarning):  # `predict` gave them.
            fitted = self._model.predict(X, offset=self._offset)
            draws = self._model.draw_means(X, n, offset=self._offset, random_state=rng)
        weights /= np.bincount(labels, weights)[labels]
        for drawn in draws:
            moves = np.bincount(labels, weights * np.log(drawn / fitted), len(totals))
            rates, mean = totals * np.exp(moves), self.mean * math.exp(totals @ moves / self.mean)
            yield Frequency(rates * (mean / rates.sum()), mean + self.contagion * mean**2)


def _sample(shares: Array, labels: Array) -> tuple[Array, Array]:
    """Return rows that stand for their classes, by systematic sampling, and their weights."""
    (rows,) = np.nonzero(shares)
    size = max(_SAMPLED_ROWS, 4 * (labels.max() + 1))
    if len(rows) <= size:
        return rows, shares[rows]
    rows = rows[np.argsort(labels[rows], kind="stable")]
    ends = np.cumsum(shares[rows])
    hits = np.diff(np.round(ends * (size / ends[-1])), prepend=0)
    return rows[hits > 0], hits[hits > 0]


def read_counts(values: Any, name: str) -> Array:
    """Return one or more finite numbers from 0 up."""
    found = read_numbers(values, name)
    if len(found) == 0:
        raise InputError(f"{name} is empty.")
    refuse_rows(name, found < 0, "a negative number", "Give 0 or more")
    return found


def read_expected(values: Any, name: str) -> tuple[Array | None, float]:
    """Return the rows' expected counts, or None for one number, and their sum."""
    rates = read_counts(values, name).copy() if np.ndim(values) else None
    total = read_amount(values, name) if rates is None else float(rates.sum())
    if total > MOST_CLAIMS:
        raise InputError(f"{name} comes to {total:.3g} claims a year; the limit is a billion.")
    return rates, total
