"""Fit the continuous distribution of one kind of claim: its curves, residuals and tail."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm.tails._body import Body, find_stretch, fit_shares, ranges_of, with_stretch
from tailsvm.tails._claims import Claims
from tailsvm.tails._imputation import imputed
from tailsvm.tails._incomplete import is_incomplete, moved
from tailsvm.tails._large_claims import large_claims
from tailsvm.tails._location_scale import (
    LEVELS,
    HeldOutModel,
    fit_centre,
    fit_location_scale,
    targets_for,
)
from tailsvm.tails._model import Component
from tailsvm.tails._residuals import ResidualFit, TailSettings, fit_residuals, usual_tail_count
from tailsvm.tails._rows import RowParameters, standardised
from tailsvm.tails._survival import product_limit
from tailsvm.tails._suspects import find_suspects

_NEAR = 0.2  # In log-likelihood a row: errors a fifth larger, which interactions may make good.

#: Fits quantile curves to complete rows, given whether asinh suits y. Returns each row's curves,
#: and whether they are held-out values.
CurveFitter = Callable[[Claims, bool], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class ComponentFit:
    """`at` has each of the `claims`' held-out parameters, and `clean` is without the `suspects`.

    Those are rows of `claims`, and `chances` their probabilities of being as large.
    """

    claims: Claims
    at: RowParameters
    body: Body | None
    whole: ResidualFit
    clean: ResidualFit
    suspects: Array
    chances: Array
    refit: Callable[[Array], ResidualFit]

    def component(self, fit: ResidualFit) -> Component:
        return Component(self.body, fit.residuals)


def fit_models(claims: Claims, interactions: bool, resources: Resources) -> list[HeldOutModel]:
    """Return a location-scale model for each transform of y, the likeliest first.

    That of y itself seeks interactions only if it comes near the other without them.
    """
    bent, plain = targets_for(claims.sample)
    is_signed = bool(claims.sample.y.min() < 0)
    first, second = resources.map(
        lambda each: fit_centre(claims, each[0], resources, interactions and each[1]),
        [(bent, True), (plain, is_signed)],
    )
    is_near = second.cost < first.cost + _NEAR
    if interactions and is_near and not is_signed:
        second = fit_centre(claims, plain, resources, True)
    return resources.map(
        lambda each: fit_location_scale(claims, each[0], resources, interactions and each[1]),
        sorted([(first, True), (second, is_near)], key=lambda each: each[0].cost),
    )


def split_large(claims: Claims, resources: Resources) -> tuple[Array, list[HeldOutModel], bool]:
    """Return which rows are large claims, the others' models, and whether their tail may vary."""
    if not claims.levels:
        return np.zeros(len(claims), bool), [], False
    models = fit_models(claims, True, resources)
    first = models[0]
    at, target = _alone(first), first.model.target
    stretch = find_stretch(claims.with_column(first.centres), at, target, resources)
    sample = claims.effective(standardised(claims.sample, at, target).y)
    logs = np.zeros(len(claims)) if stretch is None else stretch.fitted
    is_large = large_claims(sample, at, (first.centres, logs), target)
    if is_large.any():
        interactions = any(len(term) > 1 for fit in first.fits for term in fit.weights)
        models = fit_models(claims.take(~is_large), interactions, resources)
    return is_large, models, stretch is not None


def fit_ordinary(
    claims: Claims,
    models: list[HeldOutModel],
    may_stretch: bool,
    fit_curves: CurveFitter | None,
    settings: TailSettings,
    resources: Resources,
) -> ComponentFit:
    if not models:
        return _with_residuals(claims, RowParameters.plain(len(claims)), None, settings)
    target, whole, owners = models[0].model.target, claims, np.arange(len(claims))
    if is_incomplete(claims.sample):
        whole, owners = imputed(claims, _alone(models[0]), target, settings)
    proposed, is_tested = [each.curves[owners] for each in models], np.ones(len(whole), bool)
    tasks: list[Callable[[], Any]] = [models[0].with_errors]
    if fit_curves is not None:
        tasks.insert(0, lambda: fit_curves(whole, target.asinh_scale > 0))
    *fitted, first = resources.map(lambda task: task(), tasks)
    if fitted:
        proposed, is_tested = [*proposed, fitted[0][0]], fitted[0][1]
    shares = fit_shares(target, proposed, whole.sample, is_tested)
    body = Body((first, *(each.model for each in models[1:])), shares, ranges_of(claims))
    at = body.blend([each[: len(claims)] for each in proposed])
    wider = claims.with_column(models[0].centres)
    if may_stretch and (stretch := find_stretch(wider, at, target, resources)):
        body, at = (
            with_stretch(body, stretch),
            replace(at, outer=at.outer * np.exp(stretch.held_out)),
        )
    return _with_residuals(claims, at, body, settings)


def fit_large(claims: Claims, settings: TailSettings, resources: Resources) -> ComponentFit:
    """Large claims are too few for more than main effects on their centre."""
    centre = fit_centre(claims, targets_for(claims.sample)[0], resources, False)
    found = fit_location_scale(claims, centre, resources, False, has_scale=False)
    body = Body((found.with_errors(),), np.ones((1, len(LEVELS))), ranges_of(claims))
    return _with_residuals(claims, _alone(found), body, replace(settings, level=None))


def _alone(found: HeldOutModel) -> RowParameters:
    return Body((found.model,), np.ones((1, len(LEVELS)))).blend([found.curves])


def _with_residuals(
    claims: Claims, at: RowParameters, body: Body | None, settings: TailSettings
) -> ComponentFit:
    target = TargetScaling() if body is None else body.target
    sample = claims.effective(standardised(claims.sample, at, target).y)
    clean = fit_residuals(sample, at, target, settings)

    estimated = product_limit(clean.moved)
    (first,) = estimated.firsts(np.array([usual_tail_count(estimated.counts_from[0])]))
    threshold = estimated.edges[first]
    rows = np.flatnonzero(clean.moved.y > threshold)
    suspects, chances = find_suspects(moved(clean.moved.take(rows), lambda y: y - threshold))
    suspects, chances = rows[suspects], chances * np.exp(-estimated.hazards[first])

    def refit(dropped: Array) -> ResidualFit:
        kept = np.setdiff1d(np.arange(len(sample)), dropped)
        return fit_residuals(sample.take(kept), at.take(kept), target, settings)

    whole = clean
    if len(suspects):
        clean = refit(suspects)
        if (
            settings.method != "robust"
        ):  # Or the suspects would raise the threshold, and gain weight.
            settings = replace(settings, level=clean.level)
            whole = refit(suspects[:0])
    return ComponentFit(claims, at, body, whole, clean, suspects, chances, refit)
