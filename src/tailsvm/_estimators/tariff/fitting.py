"""A tariff's fit, for rows in this process or on a cluster: learn, solve, and add up."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tailsvm._errors import DataWarning
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.fitting import solve
from tailsvm._estimators.problem import merged
from tailsvm._estimators.spec import Spec
from tailsvm._estimators.tariff.effects import effects_of
from tailsvm._estimators.tariff.learning import Limits, PolicySample, pose, sample_of, with_centers
from tailsvm._estimators.tariff.policies import Book, Policies, Rates, Total, read_policies
from tailsvm._estimators.tariff.tables import OneWay, Tariff, exp, listed_values, places_of
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.additive.design import AdditiveFunction
from tailsvm.kernels._axes import LEVELS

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


def fit_locally(
    spec: Spec, limits: Limits, data: Book, start: FittedModel | None, began: float
) -> FittedModel:
    dataset = read_policies(spec, *data)
    rows, encoder = merged(spec, dataset), dataset.encoder
    del dataset  # Its copy of X would stay through the solve.
    policies = Policies(rows)

    def total(function: Any, *args: Any) -> Any:
        return function(policies, *args)

    sample = sample_of(total, encoder, spec, limits)
    spec, rates = with_centers(spec, len(policies.firsts)), sample.pooling.rates
    problem = pose(spec, rates(rows), rows.fingerprint(encoder), sample, total, spec.resources)
    fitted = solve(problem, start, began=began)
    del problem
    return with_tariff(fitted, sample, total, spec.resources, rows.origin)


def with_tariff(
    fitted: FittedModel,
    sample: PolicySample,
    total: Total,
    resources: Resources,
    origin: Array | None,
) -> FittedModel:
    """Under a log link only the Poisson loss makes the totals agree; for the others a factor does.

    `origin` leads from the caller's rows to the merged ones, where that is known.
    """
    rates, power = sample.pooling.rates, sample.pooling.power
    light, listed = replace(fitted, multipliers=(), support=None), _listed(fitted, sample)
    sums = total(_one_way, light, rates, listed, resources)
    by_column = np.split(sums, np.cumsum([len(values) for values in listed])[:-1], axis=1)
    observed, expected = by_column[0][1:].sum(axis=1).tolist()
    seen = float(total(Policies.sums, rates)[-1])
    tables = [
        OneWay(values, own[0], own[1], own[2] * observed / expected)
        for values, own in zip(listed, by_column, strict=True)
    ]
    loading = 1.0 if rates.cap is None else observed / seen
    doubt = total(_squares, rates, observed / seen) / observed**2
    effects, noise = effects_of(light, sample, total, resources)
    noise *= rates.exposure * rates.unit ** (2 - power)
    tariff = Tariff(rates, observed / loading / expected, loading, doubt, noise, tables, effects)
    _warn_of_wild_claims(total, tariff, origin)
    return replace(fitted, tariff=tariff)


def _listed(fitted: FittedModel, sample: PolicySample) -> list[Array]:
    """A number that acts as a code, such as a postcode, has all its values listed."""
    function, rows = fitted.functions[0], sample.risks.rows
    terms = function.kernel.terms if isinstance(function, AdditiveFunction) else ()
    return [
        listed_values(column, rows.X[:, at], rows.weights, ((at, LEVELS),) in terms)
        for at, column in enumerate(sample.encoder.columns)
    ]


def _one_way(
    policies: Policies, fitted: FittedModel, rates: Rates, listed: list[Array], resources: Resources
) -> Array:
    """Exposure, observed and expected: a row each, along the columns' values in turn."""
    rows, offset = policies.rows, policies.rows.response.offset
    t = fitted.values(rows.X, resources)[:, 0] + (0.0 if offset is None else offset)
    exposure = rows.weights * policies.exposure
    amounts = exposure, rows.weights * rows.y, exposure * rates.unit * exp(t)
    tables = []
    for values, x in zip(listed, rows.X.T, strict=True):
        places = places_of(values, x)
        tables.append([np.bincount(places, each, len(values)) for each in amounts])
    return np.hstack(tables)


def _squares(policies: Policies, rates: Rates, loading: float) -> float:
    rows = policies.rows
    return float(rows.weights @ (rows.y - loading * rates.seen(rows)) ** 2)


def _largest(policies: Policies) -> list[_Claim]:
    rows = policies.rows
    top = np.argpartition(-rows.y, min(_FEW, len(rows.y)) - 1)[:_FEW]
    return [_Claim(rows.y[at], rows.weights[at], policies.exposure[at], int(at)) for at in top]


def _claim_weight(policies: Policies) -> float:
    return float(policies.rows.weights @ (policies.rows.y > 0))


def _warn_of_wild_claims(total: Total, tariff: Tariff, origin: Array | None) -> None:
    """A large amount on an exposure that is as large is not wild, nor one that has many repeats."""
    largest = sorted(total(_largest), key=lambda claim: -claim.amount)[:_FEW]
    table, cap = tariff.tables[0], tariff.rates.cap
    whole, exposure, count = table.observed.sum(), table.exposure.sum(), total(_claim_weight)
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
    which = f"The {len(wild)} largest claims" if len(wild) > 1 else "The largest claim"
    details = f"up to {wild[0].amount:,.6g}"
    if origin is not None:
        numbers = (str(int(np.argmax(origin == each.row))) for each in wild)
        details = f"row{'s' * (len(wild) > 1)} {', '.join(numbers)}; {details}"
    s = "s" * (len(wild) == 1)
    if cap is None:
        message = (
            f"{which} ({details}) hold{s} {excess / whole:.0%} of all y and dominate{s} the fit. "
            'Check the amounts, or set cap="auto" to keep them out of the relativities.'
        )
    else:
        above = whole * (1 - 1 / tariff.loading)
        message = (
            f"{which} ({details}) make{s} {excess / above:.0%} of the amounts above the cap of "
            f"{cap:,.6g}. The loading is {tariff.loading:.3f}, and without them it would be "
            f"{tariff.loading * (1 - excess / whole):.3f}. The relativities do not rest on them, "
            "but every prediction does: check the amounts."
        )
    warnings.warn(message, DataWarning, stacklevel=5)
