"""An excess-of-loss treaty's terms, and a tower of such treaties."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._annual.cover import ROUNDING, Cover
from tailsvm._errors import InputError
from tailsvm._preparation.series import read_array, read_numbers
from tailsvm._runtime.arrays import Array
from tailsvm.tails._history import ClaimHistory, claim_history, read_dates

_DEAREST = 10.0  # A reinstatement's price, in premiums. More is a percentage, given as a share.


@dataclass(frozen=True)
class Treaty:
    """A layer of each claim, with terms for the year's sum of those amounts.

    With Z the sum of min(max(claim − attachment, 0), limit), the treaty pays
    min(max(Z − aggregate_deductible, 0), `capacity`).

    Parameters
    ----------
    limit : float
        The layer's width. With `math.inf` and aggregate terms, the treaty is a stop loss.
    attachment : float
        Where the layer starts.
    aggregate_deductible : float
        What the cedant keeps of the year's losses to the layer.
    aggregate_limit : float, optional
        The most that is paid in a year.
    reinstatements : list of floats, optional
        The price of each refill of the limit, as a share of the premium, which is paid in
        proportion to the amount. `[0, 1.0]` is one free and one at 100%, `[]` is none, and
        None is unlimited and free.

    Examples
    --------
    >>> from tailsvm import Treaty
    >>> treaty = Treaty(50, attachment=50, reinstatements=[1.0])
    >>> print(treaty)
    50 xs 50, 1 reinstatement at 100%
    >>> treaty.burning_cost([70, 200, 90, 60], [2023, 2023, 2023, 2024])["ceded"]
    array([100.,  10.])
    """

    limit: float
    attachment: float = 0.0
    aggregate_deductible: float = 0.0
    aggregate_limit: float | None = None
    reinstatements: Sequence[float] | None = None

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            "limit": _width(self.limit, "limit"),
            "attachment": read_amount(self.attachment, "attachment"),
            "aggregate_deductible": read_amount(self.aggregate_deductible, "aggregate_deductible"),
        }
        if self.aggregate_limit is not None:
            checked["aggregate_limit"] = _width(self.aggregate_limit, "aggregate_limit")
        if self.reinstatements is not None:
            checked["reinstatements"] = _prices(self.reinstatements, checked["limit"])
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __str__(self) -> str:
        terms = [layer_name(self)]
        if self.aggregate_deductible:
            terms.append(f"aggregate deductible {self.aggregate_deductible:,.12g}")
        if self.aggregate_limit is not None:
            terms.append(f"aggregate limit {self.aggregate_limit:,.12g}")
        if self.reinstatements is not None:
            count = len(self.reinstatements)
            prices = [f"{100 * price:g}%" for price in self.reinstatements]
            at = f" at {'/'.join(prices[:1] if len(set(prices)) == 1 else prices)}" * (count > 0)
            terms.append(f"{count or 'no'} reinstatement{'s' * (count > 1)}{at}")
        return ", ".join(terms)

    @property
    def capacity(self) -> float:
        """The most that is paid in a year: the limit and its refills, or the aggregate limit."""
        refills = math.inf if self.reinstatements is None else len(self.reinstatements)
        return min((1 + refills) * self.limit, self.aggregate_limit or math.inf)

    def burning_cost(self, amounts: ArrayLike, dates: ArrayLike) -> dict[str, Array]:
        """Compute what the treaty would have paid in each past calendar year.

        Parameters
        ----------
        amounts : array of shape (n_claims,)
        dates : array of shape (n_claims,)
            Dates or years.

        Returns
        -------
        dict of arrays
            "year", "claims", "gross" and "ceded", with a row for each year from the first on.
        """
        values = read_numbers(amounts, "amounts")
        if len(values) == 0:
            raise InputError("amounts is empty; give one for each past claim.")
        ones = np.ones(len(values))
        past = claim_history(read_dates(dates, len(values)), values, ones, ones)
        return {
            "year": past.years,
            "claims": past.totals(),
            "gross": past.totals(past.amount),
            "ceded": past_payments(self, past),
        }


def layer_name(treaty: Treaty) -> str:
    limit = "Unlimited" if treaty.limit == math.inf else f"{treaty.limit:,.12g}"
    return f"{limit} xs {treaty.attachment:,.12g}"


def claim_cover(treaty: Treaty) -> Cover:
    return Cover.layer(treaty.limit, treaty.attachment)


def year_cover(treaty: Treaty) -> Cover:
    return Cover.layer(treaty.capacity, treaty.aggregate_deductible)


def past_payments(treaty: Treaty, past: ClaimHistory) -> Array:
    return year_cover(treaty)(past.totals(claim_cover(treaty)(past.amount)))


def read_tower(treaties: Treaty | Iterable[Treaty]) -> list[Treaty]:
    """Return one treaty or several as a list, in the caller's order. Layers may leave gaps."""
    tower = list(treaties) if isinstance(treaties, Iterable) else [treaties]
    if not tower or not all(isinstance(each, Treaty) for each in tower):
        raise InputError(
            f"treaty must be a Treaty, such as Treaty(50, attachment=50), or a list of one or "
            f"more; got {treaties!r}."
        )
    for low, high in pairwise(sorted(tower, key=lambda each: each.attachment)):
        if low.attachment + low.limit > high.attachment * (1 + ROUNDING):
            raise InputError(
                f"The layers {layer_name(low)} and {layer_name(high)} overlap, so a claim would "
                "be ceded twice. Price them one at a time, or apply one to what the other retains."
            )
    return tower


def read_amount(value: Any, name: str) -> float:
    """Return one finite number from 0 up."""
    found = read_array(value, name)
    if found.ndim or not 0 <= found < math.inf:
        raise InputError(f"{name} must be one finite number, 0 or more; got {value!r}.")
    return float(found)


def _width(value: Any, name: str) -> float:
    found = read_array(value, name)
    if found.ndim or not found > 0:
        raise InputError(f"{name} is a layer's width, so one number above 0; got {value!r}.")
    return float(found)


def _prices(reinstatements: Any, limit: float) -> tuple[float, ...]:
    prices = read_array(reinstatements, "reinstatements")
    if prices.ndim != 1 or not np.all((prices >= 0) & (prices <= _DEAREST)):
        raise InputError(
            "reinstatements must be a list of shares of the premium, such as [0, 1.0] for one free "
            "and "
            f"one at 100%; got {reinstatements!r}."
        )
    if limit == math.inf and len(prices):
        raise InputError("An infinite limit is never used up, so it takes no reinstatements.")
    return tuple(prices.tolist())
