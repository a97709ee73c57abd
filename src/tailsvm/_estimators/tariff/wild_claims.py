"""The warning that a few claims decide a tariff, or its loading."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailsvm._errors import AtRows, DataWarning, Parameter
from tailsvm._estimators.tariff.book import Policies, Total
from tailsvm._estimators.tariff.large_claims import LargeClaims
from tailsvm._estimators.tariff.tables import Tariff
from tailsvm._runtime.arrays import Array

_FEW = 5  # The largest claims, which are looked at one by one.
# A claim is wild at 100 times the others' mean, or at 10 times if it is a tenth of the total.
_WILD, _LARGE, _TENTH = 100.0, 10.0, 0.1
_NOTABLE = 0.05  # The share of the total from which wild claims are remarked on.


@dataclass(frozen=True)
class _Claim:
    """`row` is its place among the merged rows of its block."""

    amount: float
    weight: float
    exposure: float
    row: int


def _largest(policies: Policies) -> list[_Claim]:
    rows = policies.rows
    top = np.argpartition(-rows.y, min(_FEW, len(rows.y)) - 1)[:_FEW]
    return [_Claim(rows.y[at], rows.weights[at], policies.exposure[at], int(at)) for at in top]


def _claim_weight(policies: Policies) -> float:
    return float(policies.rows.weights @ (policies.rows.y > 0))


def warn_of_wild_claims(total: Total, tariff: Tariff, origin: Array | None) -> None:
    """A large amount on an exposure that is as large is not wild, nor one that has many repeats.

    `origin` leads from the caller's rows to the merged ones, where that is known.
    """
    largest = sorted(total(_largest), key=lambda claim: -claim.amount)[:_FEW]
    table, cap = tariff.tables[0], tariff.rates.cap
    whole, exposure, count = table.expected.sum(), table.exposure.sum(), total(_claim_weight)
    wild: list[_Claim] = []
    for k, claim in enumerate(largest, 1):
        rest = whole - sum(each.weight * each.amount for each in largest[:k])
        others = count - sum(each.weight for each in largest[:k])
        if min(rest / whole, others / count) < 1e-12:
            break
        times = claim.amount / (rest * max(1 / others, claim.exposure / exposure))
        is_wild = times > _WILD or (times > _LARGE and claim.amount > _TENTH * whole)
        wild = largest[:k] if is_wild else wild
    excess = sum(each.weight * max(each.amount - (cap or 0), 0) for each in wild)
    if excess < _NOTABLE * whole:
        return
    warnings.warn(_warning(wild, excess, tariff, origin), stacklevel=5)


def _warning(
    wild: list[_Claim], excess: float, tariff: Tariff, origin: Array | None
) -> DataWarning:
    whole, cap = tariff.tables[0].expected.sum(), tariff.rates.cap
    which: list[Any] = [
        f"The {len(wild)} largest claims (" if len(wild) > 1 else "The largest claim ("
    ]
    if origin is not None:
        which += [AtRows(*(np.argmax(origin == each.row) for each in wild)), "; "]
    which.append(f"up to {wild[0].amount:,.6g})")
    s = "s" * (len(wild) == 1)
    if cap is None and isinstance(tariff.rates.excess, LargeClaims):
        return DataWarning(
            *which,
            f" hold{s} {excess / whole:.0%} of all y and dominate{s} the fit's level, "
            "though not its relativities. Check the amounts.",
        )
    if cap is None:
        return DataWarning(
            *which,
            f" hold{s} {excess / whole:.0%} of all y and dominate{s} the fit. ",
            "Check the amounts, or set ",
            Parameter("cap", "auto"),
            " to keep them out of the relativities.",
        )
    above = max(whole * (1 - 1 / tariff.loading), excess)
    return DataWarning(
        *which,
        f" make{s} {excess / above:.0%} of the amounts above the cap of {cap:,.6g}. The loading is "
        f"{tariff.loading:.3f}, and without them it would be "
        f"{tariff.loading * (1 - excess / whole):.3f}. The relativities do not rest on them, "
        "but every prediction does: check the amounts.",
    )
