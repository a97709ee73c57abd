"""A tariff's fit, for rows in this process or on a cluster: learn, solve, and add up."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from tailsvm._additive.axes import Axis
from tailsvm._additive.columns import LEVELS
from tailsvm._additive.design import AdditiveFunction, Design, TermTable
from tailsvm._additive.noise import Noise
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.fitting import solve
from tailsvm._estimators.problem import merged
from tailsvm._estimators.spec import Spec
from tailsvm._estimators.tariff import balance, one_way
from tailsvm._estimators.tariff.book import Policies, Total, summed_by_id
from tailsvm._estimators.tariff.effects import AdditiveEffects
from tailsvm._estimators.tariff.kernel_effects import kernel_effects
from tailsvm._estimators.tariff.learning import Learnt, kernel_rows, learn_tariff, pose
from tailsvm._estimators.tariff.policies import PolicyData, power_of, read_policies
from tailsvm._estimators.tariff.rates import moments
from tailsvm._estimators.tariff.roles import roles_of
from tailsvm._estimators.tariff.settings import Settings
from tailsvm._estimators.tariff.tables import Experience, Tariff
from tailsvm._estimators.tariff.wild_claims import warn_of_wild_claims
from tailsvm._preparation.dataset import Dataset
from tailsvm._runtime.arrays import Array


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
    rates, power = learnt.rates, power_of(learnt.spec)
    fitted, effects, noise = _with_effects(fitted, learnt)
    (function,) = fitted.functions
    cell_exposure = total(_evaluate, replace(fitted, multipliers=(), support=None))
    _, _, observed, seen = total(Policies.sums).tolist()
    loading = 1.0 if rates.cap is None else observed / seen
    shift = balance.shift(total, power, rates.unit, observed)
    if power is None:  # The probabilities are the function's own.
        function = replace(function, intercept=function.intercept + shift)
        fitted = replace(fitted, functions=(function,))
    tables, is_listed = one_way.tabulated(total, learnt, function, shift)
    experience = None
    if learnt.layout.has_groups and power is not None:
        experience = _experience(total, noise, power, shift + math.log(seen / observed))
    tariff = Tariff(
        rates,
        1.0 if power is None else math.exp(shift) / loading,
        loading,
        balance.variance(total, learnt, effects, observed, seen),
        noise.pearson * rates.exposure * rates.unit ** (2 - (power or 2)),
        tables,
        effects,
        roles_of(total, learnt, tables, is_listed),
        noise.heterogeneity,
        experience,
        cell_exposure if np.ndim(cell_exposure) else None,
        has_offset=total(_offsets) > 0,
    )
    return replace(fitted, tariff=tariff)


def _with_effects(fitted: FittedModel, learnt: Learnt) -> tuple[FittedModel, Any, Noise]:
    """The model with the function that prices, its effects with their errors, and the noise."""
    fit, (function,) = learnt.fit, fitted.functions
    if (
        fit is not None
        and isinstance(function, AdditiveFunction)
        and learnt.spec.kernel == "additive"
    ):
        function, priced = _priced(function, learnt)
        posterior = fit.posterior(learnt.inflation).within(priced, has_intercept=True)
        effects = AdditiveEffects.of(function, posterior, learnt.rows)
        return replace(fitted, functions=(function,)), effects, fit.noise
    rows, family, given = kernel_rows(learnt)
    given = replace(given, least=given.least * learnt.inflation)
    found, noise = kernel_effects(fitted, rows, family, given, learnt.spec.resources)
    return fitted, found, noise if fit is None else fit.noise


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


def _evaluate(policies: Policies, fitted: FittedModel) -> Array | int:
    """Keep the function's values. Returns the exposure in each cell of its terms, if it has any."""
    rows, function = policies.rows, fitted.functions[0]
    if not isinstance(function, AdditiveFunction):
        policies.state = fitted.values(rows.X, policies.resources)[:, 0]
        return 0
    design = Design.of(function.kernel, rows.X, True, policies.resources)
    policies.state = design.look_up(function.joined) + function.intercept
    return design.cell_sums(rows.weights * policies.exposure)[:-1]


def _offsets(policies: Policies) -> int:
    offset = policies.rows.response.offset
    return 0 if offset is None else int(np.count_nonzero(offset))


def _experience(total: Total, noise: Noise, power: float, shift: float) -> Experience:
    """Bühlmann and Straub's factor of each labelled group."""
    ratio = noise.heterogeneity / noise.dispersion
    if not ratio:
        return Experience(*np.zeros((2, 0)))
    ids, _, score, information = summed_by_id(total(_group_moments, power, shift))
    return Experience(ids, 1 + ratio * score / (1 + ratio * information))


def _group_moments(policies: Policies, power: float, shift: float) -> list[tuple[Array, ...]]:
    """Each labelled group's summed score and information."""
    groups = np.asarray(policies.rows.response.groups)
    known = np.flatnonzero(~np.isnan(groups))
    ids, places = np.unique(groups[known], return_inverse=True)
    found = moments(power, policies.without_fixed, policies.state + shift)
    return [(ids, *(np.bincount(places, each[known], len(ids)) for each in found))]
