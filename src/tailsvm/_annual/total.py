"""`annual_loss`, and the total that it returns."""

import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._annual import allocation
from tailsvm._annual.book import read_book
from tailsvm._annual.cover import WHOLE
from tailsvm._annual.frequency import Frequency
from tailsvm._annual.sums import Sum, gross, premium_terms
from tailsvm._annual.treaty import Treaty, read_tower
from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm.tails._checks import check_confidence, checked_amounts, checked_levels
from tailsvm.tails._result import TailWarning

_RAREST = 1e-9  # A level's distance from 1. Rounding errors are a hundredth of it.
_SAMPLE_SLACK = 10.0  # A sample's values need a tenth of a quantile's precision.

Tower = Treaty | Iterable[Treaty]


def annual_loss(
    severity: Any,
    claims: ArrayLike | Frequency,
    parameter_error: bool = True,
    *,
    n_draws: int = 256,
    random_state: Any = 0,
) -> "AnnualLoss":
    """Compute the distribution of a year's total of claims.

    Parameters
    ----------
    severity : Distribution or frozen SciPy distribution
        A claim's size: one row for all policies, or a row for each.
    claims : float, array of shape (n_rows,) or Frequency
        The expected number in the year, in all or for each policy. A plain number is Poisson.
    parameter_error : bool
        Whether the total is the predictive one, a mixture over the errors of both fits. SciPy's
        distributions and plain numbers have no error.
    n_draws : int
        How many draws of those errors are mixed.
    random_state : int, Generator or None
        Of those draws. It is fixed by default, so that figures repeat.

    Returns
    -------
    AnnualLoss

    Examples
    --------
    >>> from scipy import stats
    >>> from tailsvm import Treaty, annual_loss
    >>> year = annual_loss(stats.lognorm(2), 100)
    >>> round(year.mean(), 1), round(year.quantile(0.999))
    (738.9, 5853)
    >>> round(year.premium(Treaty(500, attachment=500, reinstatements=[1.0])), 1)
    24.3
    """
    if not isinstance(parameter_error, bool | np.bool_):
        raise InputError(f"parameter_error must be True or False; got {parameter_error!r}.")
    _check_whole(n_draws, "n_draws", 2)
    rng = np.random.default_rng(random_state)
    return AnnualLoss(gross(read_book(severity, claims, n_draws if parameter_error else 0, rng)))


class AnnualLoss:
    """A year's total, as `annual_loss` returns it. Figures are computed when they are asked for.

    One level or amount gives a number, and a list gives an array.
    """

    def __init__(self, total: Sum) -> None:
        self._sum = total

    def __repr__(self) -> str:
        book = self._sum.book
        drawn = f", over {len(book.counts)} draws of the fits' errors" * (len(book.counts) > 1)
        return (
            f"<AnnualLoss of {book.rates.sum():,.6g} claims{drawn}: 1 in 200 is "
            f"{self.quantile(0.995):,.6g} ± {self.numerical_error():,.2g}>"
        )

    def mean(self) -> float:
        """Compute the expected total.

        Returns
        -------
        float
            Infinite, with a `TailWarning`, where an unlimited tail's shape is 1 or more.
        """
        return float(_noting_infinity(self._sum.means([WHOLE])[0], "mean")[0])

    def quantile(self, levels: ArrayLike) -> Any:
        """Compute the value at risk: the least total whose `cdf` reaches the level.

        Parameters
        ----------
        levels : float or list of floats
            0.995 is the "1 in 200". The highest is 1 − 1e-9.

        Returns
        -------
        float or ndarray
        """
        return _like(levels, self._sum.quantiles(_levels(levels)))

    def expected_shortfall(self, levels: ArrayLike) -> Any:
        """Compute the mean of the quantiles above each level.

        Parameters
        ----------
        levels : float or list of floats

        Returns
        -------
        float or ndarray
            Infinite, with a `TailWarning`, where the mean is.
        """
        found = self._sum.shortfalls(_levels(levels))
        return _like(levels, _noting_infinity(found, "expected shortfall"))

    def cdf(self, value: ArrayLike) -> Any:
        """Compute P(total ≤ value).

        Parameters
        ----------
        value : float or array

        Returns
        -------
        float or ndarray
        """
        return 1 - self.exceedance_probability(value)

    def exceedance_probability(self, value: ArrayLike) -> Any:
        """Compute P(total > value), whose reciprocal is the return period in years.

        Parameters
        ----------
        value : float or array

        Returns
        -------
        float or ndarray
        """
        return _like(value, self._sum.survival(checked_amounts(value, "value").ravel()))

    def sample(self, n: int, random_state: Any = None) -> Array:
        """Draw the totals of independent years, each with its own draw of the fits' errors.

        Parameters
        ----------
        n : int
        random_state : int, Generator, RandomState or None

        Returns
        -------
        ndarray of shape (n,)
        """
        _check_whole(n, "n", 1)
        is_legacy = isinstance(random_state, np.random.RandomState)
        levels = (random_state if is_legacy else np.random.default_rng(random_state)).random(n)
        return self._sum.quantiles(levels.clip(_RAREST, 1 - _RAREST), _SAMPLE_SLACK)

    def numerical_error(self, levels: ArrayLike = 0.995) -> Any:
        """Estimate how far `quantile` may be from the exact one of the same model.

        It adds the change at the grid's last halving, the error of tabulating the sizes, and one
        standard error of the draws or of a simulation, if there are any.

        Parameters
        ----------
        levels : float or list of floats

        Returns
        -------
        float or ndarray
            In money.
        """
        return _like(levels, self._sum.errors(_levels(levels)))

    def allocation(self, level: float, by: ArrayLike | None = None) -> dict[str, Array]:
        """Share the expected shortfall among groups of policies, by their means in those years.

        Parameters
        ----------
        level : float
        by : array of shape (n_rows,), optional
            Each policy's group. By default each is its own.

        Returns
        -------
        dict of arrays
            "group", its expected "claims", its "expected_shortfall", and that as a "share".
        """
        if np.ndim(level):
            raise InputError(f"level must be one number; got {level!r}.")
        levels, rates = _levels(level, "level"), self._sum.book.rates
        groups, codes = allocation.read_groups(by, len(rates))
        (whole,) = _noting_infinity(self._sum.shortfalls(levels), "expected shortfall")
        shares = np.bincount(codes, self._sum.row_shares(levels[0]))
        return {
            "group": groups,
            "claims": np.bincount(codes, rates),
            "expected_shortfall": shares * np.where(shares > 0, whole, 0),
            "share": shares,
        }

    def ceded(self, treaty: Tower) -> "AnnualLoss":
        """Apply a treaty, and keep what it pays.

        Parameters
        ----------
        treaty : Treaty or list of Treaty
            A list is a tower: its layers see the same claims, and must not overlap.

        Returns
        -------
        AnnualLoss
        """
        return AnnualLoss(self._sum.ceded(read_tower(treaty)))

    def retained(self, treaty: Tower) -> "AnnualLoss":
        """Apply a treaty, and keep what it leaves. Premiums are not counted in it.

        Parameters
        ----------
        treaty : Treaty or list of Treaty

        Returns
        -------
        AnnualLoss
        """
        return AnnualLoss(self._sum.retained(read_tower(treaty)))

    def premium(self, treaty: Tower) -> float:
        """Compute the initial premium whose income, with reinstatements, equals the payments.

        Parameters
        ----------
        treaty : Treaty or list of Treaty
            A tower's premium is the sum of its layers'.

        Returns
        -------
        float
            In expectation, and with no loading.
        """
        return float(_noting_infinity(self._premiums(read_tower(treaty), False), "premium")[0])

    def premium_interval(self, treaty: Tower, confidence: float = 0.95) -> tuple[float, float]:
        """Compute the interval of the true premium, from the errors of both fits.

        Parameters
        ----------
        treaty : Treaty or list of Treaty
        confidence : float

        Returns
        -------
        lower, upper : float
            They enclose `premium`, and equal it where there is no parameter error.
        """
        check_confidence(confidence)
        tower = read_tower(treaty)
        (premium,) = self._premiums(tower, False)
        if len(self._sum.book.counts) == 1:
            return float(premium), float(premium)
        tails = [(1 - confidence) / 2, (1 + confidence) / 2]
        lower, upper = np.quantile(self._premiums(tower, True), tails, method="inverted_cdf")
        return float(min(lower, premium)), float(max(upper, premium))

    def layers(self, treaty: Tower, confidence: float = 0.95) -> dict[str, Array]:
        """Tabulate a tower, with a row for each layer.

        Parameters
        ----------
        treaty : Treaty or list of Treaty
        confidence : float

        Returns
        -------
        dict of arrays
            "limit", "attachment", the "expected" payments, the "premium" with its "lower" and
            "upper" ends, "rate_on_line", and the chances that it "pays" and is "exhausted".
        """
        rows = []
        for each in read_tower(treaty):
            ceded, premium = self.ceded(each), self.premium(each)
            chances = ceded.exceedance_probability([0, each.capacity * (1 - 1e-8)])
            prices = premium, *self.premium_interval(each, confidence), premium / each.limit
            rows.append([each.limit, each.attachment, ceded.mean(), *prices, *chances])
        names = "limit attachment expected premium lower upper rate_on_line pays exhausted"
        return dict(zip(names.split(), np.transpose(rows), strict=True))

    def _premiums(self, tower: Sequence[Treaty], by_draw: bool) -> Array:
        found = []
        for treaty in tower:
            covers, prices = premium_terms(treaty)
            means = self._sum.ceded([treaty]).means([WHOLE, *covers], by_draw)
            found.append(means[:, 0] / (1 + means[:, 1:] @ prices))
        return np.sum(found, axis=0)


def _levels(levels: Any, name: str = "levels") -> Array:
    found = checked_levels(levels, name)
    if found.max() > 1 - _RAREST * 0.999:
        raise InputError(f"{name} must be at most 1 − 1e-9; got {found.max():.15g}.")
    return found


def _check_whole(value: Any, name: str, least: int) -> None:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} must be a whole number from {least} up; got {value!r}.")


def _like(asked: Any, found: Array) -> Any:
    return found.reshape(np.shape(asked)) if np.ndim(asked) else float(found[0])


def _noting_infinity(found: Array, figure: str) -> Array:
    if np.isinf(found).any():
        warnings.warn(
            f"The {figure} is infinite: a claim's tail has a shape of 1 or more, and so no mean. "
            "Quantiles and limited layers are finite.",
            TailWarning,
            stacklevel=3,
        )
    return found
