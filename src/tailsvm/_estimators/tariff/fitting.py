"""A tariff's fit, for rows in this process or on a cluster: learn, solve, and add up."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tailsvm._additive.axes import Axis
from tailsvm._additive.columns import LEVELS
from tailsvm._additive.design import AdditiveFunction, Design, TermTable
from tailsvm._additive.evidence import Fit
from tailsvm._additive.forms import Form
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.fitting import solve
from tailsvm._estimators.problem import merged
from tailsvm._estimators.spec import Spec
from tailsvm._estimators.tariff import one_way
from tailsvm._estimators.tariff.book import Policies, Total, summed_by_id
from tailsvm._estimators.tariff.effects import AdditiveEffects
from tailsvm._estimators.tariff.factors import Factor, Role
from tailsvm._estimators.tariff.kernel_effects import kernel_effects
from tailsvm._estimators.tariff.learning import Learnt, kernel_rows, learn_tariff, pose
from tailsvm._estimators.tariff.policies import PolicyData, power_of, read_policies
from tailsvm._estimators.tariff.rates import moments
from tailsvm._estimators.tariff.settings import Settings
from tailsvm._estimators.tariff.tables import Experience, OneWay, Tariff
from tailsvm._estimators.tariff.wild_claims import warn_of_wild_claims
from tailsvm._preparation.dataset import Dataset
from tailsvm._runtime.arrays import Array

_BALANCING = 30  # Newton's steps on the log odds, at most. Three or four reach the rounding.


def fit_locally(
    spec: Spec, settings: Settings, book: PolicyData, start: FittedModel | None, began: float
) -> FittedModel:
    fitted, policies = fit_policies(spec, settings, read_policies(spec, *book), start, began)
    if fitted.classes is None:
        warn_of_wild_claims(_locally(policies), fitted.tariff, policies.rows.origin)
    return fitted


def _locally(policies: Policies) -> Total:
    return lambda function, *args: function(policies, *args)


def fit_policies(
    spec: Spec,
    settings: Settings,
    data: Dataset,
    start: FittedModel | None = None,
    began: float | None = None,
) -> tuple[FittedModel, Policies]:
    policies, encoder, classes = (
        Policies(merged(spec, data), spec.resources),
        data.encoder,
        data.classes,
    )
    del data  # Its copy of X would stay through the solve.
    learnt = learn_tariff(spec, settings, encoder, _locally(policies))
    problem = pose(learnt, policies.posed, policies.rows.fingerprint(encoder), classes)
    fitted = solve(problem, start, began=began)
    del problem
    return with_tariff(fitted, learnt, _locally(policies)), policies


def with_tariff(fitted: FittedModel, learnt: Learnt, total: Total) -> FittedModel:
    """The solution with its fixed effects and without its controls, balanced, and its tables."""
    fit, rates, power, (function,) = (
        learnt.fit,
        learnt.rates,
        power_of(learnt.spec),
        fitted.functions,
    )
    if (
        fit is not None
        and isinstance(function, AdditiveFunction)
        and learnt.spec.kernel == "additive"
    ):
        function, priced = _priced(function, learnt)
        fitted, noise = replace(fitted, functions=(function,)), fit.noise
        posterior = fit.posterior(learnt.inflation).within(priced, has_intercept=True)
        effects: Any = AdditiveEffects.of(function, posterior, learnt.rows)
    else:
        rows, family, given = kernel_rows(learnt)
        given = replace(given, least=given.least * learnt.inflation)
        effects, noise = kernel_effects(fitted, rows, family, given, learnt.spec.resources)
        noise = noise if fit is None else fit.noise
    cell_exposure = total(_evaluate, replace(fitted, multipliers=(), support=None))
    _, _, observed, seen = total(Policies.sums).tolist()
    loading = 1.0 if rates.cap is None else observed / seen
    shift = _balancing(total, power, rates.unit, observed)
    if power is None:  # The probabilities are the function's own.
        function = replace(function, intercept=function.intercept + shift)
        fitted = replace(fitted, functions=(function,))
    tables, is_listed = one_way.tabulated(total, learnt, function, shift)
    experience = None
    if learnt.layout.has_groups and power is not None:
        level = shift + math.log(seen / observed)
        ids, _, S, H = summed_by_id(total(_experience, power, level))
        ratio = noise.heterogeneity / noise.dispersion
        experience = (
            Experience(ids, 1 + ratio * S / (1 + ratio * H))
            if ratio
            else Experience(*np.zeros((2, 0)))
        )
    decimals = [int(np.argmin(each)) if 0 in each else None for each in total(_finer)]
    tariff = Tariff(
        rates,
        1.0 if power is None else math.exp(shift) / loading,
        loading,
        total(_squares, observed / seen) / observed**2 + _variance_of_balance(fit),
        noise.pearson * rates.exposure * rates.unit ** (2 - (power or 2)),
        tables,
        effects,
        {
            at: _role(learnt, at, table, is_listed[at], decimals[at])
            for at, table in enumerate(tables)
        },
        noise.heterogeneity,
        experience,
        cell_exposure if np.ndim(cell_exposure) else None,
        has_offset=total(_offsets) > 0,
    )
    return replace(fitted, tariff=tariff)


def _priced(function: AdditiveFunction, learnt: Learnt) -> tuple[AdditiveFunction, list[int]]:
    """The function that prices, as centred terms, and the columns that it may rest on."""
    assert learnt.fit is not None
    columns, fixed = learnt.fit.grids.columns, []
    for at, form in learnt.forms.items():
        if form.fixed is not None and form.bands is not None:
            axis = Axis(at, form.bands, columns[at].shares, None)
            fixed.append(TermTable(((at, LEVELS),), (axis,), form.offsets[: len(axis)]))
    if fixed or function.kernel.limits is not None:
        function = AdditiveFunction.of_tables([*function.tables, *fixed], function.intercept)
    priced = [at for at, column in enumerate(columns) if not column.form.is_control]
    return (function if len(priced) == len(columns) else function.within(priced)), priced


def _role(learnt: Learnt, at: int, table: OneWay, is_listed: bool, decimals: int | None) -> Role:
    factor, column = learnt.factors.get(at, Factor(Form())), learnt.encoder.columns[at]
    form, base = factor.form, factor.base
    if isinstance(base, str):
        is_known = (
            table.values < len(column.categories) if column.n_levels else ~np.isnan(table.values)
        )
        exposure = table.exposure * is_known
        if form.bands is not None:  # The band with most exposure, and in it the value with most.
            bands = form.bands.cells(table.values, form.n_bands + 1)
            exposure = exposure * (bands == np.bincount(bands, exposure).argmax())
        base = float(table.values[exposure.argmax()])
    return Role(form.direction, form.bands is not None, base, form.is_control, is_listed, decimals)


def _evaluate(policies: Policies, fitted: FittedModel) -> Array | int:
    """Keep the function's values. Returns the exposure in each cell of its terms, if it has any."""
    rows, function = policies.rows, fitted.functions[0]
    if not isinstance(function, AdditiveFunction):
        policies.state = fitted.values(rows.X, policies.resources)[:, 0]
        return 0
    design = Design.of(function.kernel, rows.X, True, policies.resources)
    policies.state = design.look_up(function.joined) + function.intercept
    return design.cell_sums(rows.weights * policies.exposure)[:-1]


def _finer(policies: Policies) -> Array:
    """For each column, whether some value has more than 0, 1, 2, ... decimals."""

    def of(x: Array) -> Array:
        found = np.ones(7, int)
        for decimals in range(len(found)):  # The first rows spare most passes.
            if not any((abs(some.round(decimals) - some) > 0).any() for some in (x[:99], x)):
                found[decimals:] = 0
                break
        return found

    with np.errstate(over="ignore"):
        return np.array([of(x) for x in policies.rows.X.T])


def _offsets(policies: Policies) -> int:
    offset = policies.rows.response.offset
    return 0 if offset is None else int(np.count_nonzero(offset))


def _balancing(total: Total, power: float | None, unit: float, observed: float) -> float:
    """What f must gain for the fitted total to be the observed one."""
    if power is not None:
        return math.log(observed / total(_expected, power, unit, 0.0)[0])
    shift = 0.0
    for _ in range(_BALANCING):
        expected, slope = total(_expected, power, unit, shift)
        shift += (step := float(np.clip((observed - expected) / (slope + 1e-300), -1, 1)))
        if abs(step) < 1e-10:
            break
    return shift


def _expected(policies: Policies, power: float | None, unit: float, shift: float) -> Array:
    """The fitted total, and for probabilities its derivative."""
    means, weights = one_way.means(policies, power, unit, shift), policies.rows.weights
    return np.array([weights @ means, weights @ (means * (1 - means)) if power is None else 0.0])


def _squares(policies: Policies, loading: float) -> float:
    rows = policies.rows
    return float(rows.weights @ (rows.y - loading * policies.seen) ** 2)


def _variance_of_balance(fit: Fit | None) -> float:
    """The fit weights large policyholders down, but the total that it must meet has their luck."""
    if fit is None or not fit.noise.heterogeneity:
        return 0.0
    rows, noise = fit.rows, fit.noise
    information = rows.weights * fit.family(fit.t + rows.offset, rows.weights)[1]
    own = np.bincount(np.asarray(rows.groups), information / rows.multiplicity)[rows.groups]
    plain = information @ (noise.dispersion + noise.heterogeneity * own) / information.sum() ** 2
    return max(float(plain - 1 / (noise.sampling * fit.information.sum())), 0.0)


def _experience(policies: Policies, power: float, shift: float) -> list[tuple[Array, ...]]:
    """Each labelled group's summed score and information."""
    groups = np.asarray(policies.rows.response.groups)
    known = np.flatnonzero(~np.isnan(groups))
    ids, places = np.unique(groups[known], return_inverse=True)
    found = moments(power, policies.without_fixed, policies.state + shift)
    return [(ids, *(np.bincount(places, each[known], len(ids)) for each in found))]
