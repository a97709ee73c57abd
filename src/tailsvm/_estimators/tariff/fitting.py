"""A tariff's fit, for rows in this process or on a cluster: learn, solve, and add up."""

from dataclasses import replace
from typing import Any

import numpy as np

from tailsvm._additive.axes import LEVELS
from tailsvm._additive.design import AdditiveFunction
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.fitting import solve
from tailsvm._estimators.problem import merged
from tailsvm._estimators.spec import Spec
from tailsvm._estimators.tariff.effects import effects_of
from tailsvm._estimators.tariff.learning import Limits, PolicySample, pose, sample_of, with_centers
from tailsvm._estimators.tariff.policies import Policies, PolicyData, Rates, Total, read_policies
from tailsvm._estimators.tariff.tables import OneWay, Tariff, exp, listed_values, places_of
from tailsvm._estimators.tariff.wild_claims import warn_of_wild_claims
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.rows import Rows
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources


def fit_locally(
    spec: Spec, limits: Limits, book: PolicyData, start: FittedModel | None, began: float
) -> FittedModel:
    dataset = read_policies(spec, *book)
    rows, encoder = merged(spec, dataset), dataset.encoder
    del dataset  # Its copy of X would stay through the solve.
    fitted, total = fit_policies(spec, limits, rows, encoder, start, began)
    warn_of_wild_claims(total, fitted.tariff, rows.origin)
    return fitted


def fit_policies(
    spec: Spec,
    limits: Limits,
    rows: Rows,
    encoder: Encoder,
    start: FittedModel | None = None,
    began: float | None = None,
) -> tuple[FittedModel, Total]:
    """The fit to merged rows, and the way to sums over them."""
    policies = Policies(rows)

    def total(function: Any, *args: Any) -> Any:
        return function(policies, *args)

    sample = sample_of(total, encoder, spec, limits)
    spec, rates = with_centers(spec, len(policies.firsts)), sample.pooling.rates
    problem = pose(spec, rates(rows), rows.fingerprint(encoder), sample, total, spec.resources)
    fitted = solve(problem, start, began=began)
    del problem
    return with_tariff(fitted, sample, total, spec.resources), total


def with_tariff(
    fitted: FittedModel, sample: PolicySample, total: Total, resources: Resources
) -> FittedModel:
    """Only the Poisson loss makes the totals agree by itself; for the others a factor does."""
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
