"""What a fitted distribution says of itself: its tail, its atoms, its suspects and its doubts."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tailsvm._preparation import statistics
from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array
from tailsvm.tails import _measures, _warnings
from tailsvm.tails._averaging import LEAST_NORMAL_SHAPE
from tailsvm.tails._component import ComponentFit
from tailsvm.tails._exceedances import FEWEST_EXCEEDANCES
from tailsvm.tails._fit import fit_tail
from tailsvm.tails._incomplete import is_incomplete, moved
from tailsvm.tails._kinds import Kinds
from tailsvm.tails._measures import PredictedRows
from tailsvm.tails._model import DistributionModel
from tailsvm.tails._residuals import TailSettings, usual_tail_count
from tailsvm.tails._result import GPDFit
from tailsvm.tails._survival import censored_rows, product_limit
from tailsvm.tails._suspects import Suspects, of_suspects

_FEW_EXCEEDANCES = 20  # With fewer, the shape's standard error is above a quarter.
_MOST_REFITS = 6  # So many suspects get a refit each, and the others' effects are interpolated.


@dataclass(frozen=True, eq=False)
class DistributionFit:
    """A model with its suspects by training row, and the `clean` fit without them if it has any.

    `gpd` is a plain fit to the claims above the `level` of the likeliest threshold. `shares` are
    those of the atoms in training. `large` has the share of large claims, and their median. The
    training data `was_cut` if any row was censored, or truncated above the least deductible.
    """

    model: DistributionModel
    gpd: GPDFit
    level: float
    shares: Array
    total_share: float | None
    large: tuple[float, float] | None
    was_cut: bool
    suspects: Suspects
    clean: "DistributionFit | None" = None


def summarise(
    model: DistributionModel,
    kinds: Kinds,
    fits: list[ComponentFit],
    settings: TailSettings,
    predict: Callable[[DistributionModel, Array], PredictedRows],
    given: tuple[Response, Array],
) -> DistributionFit:
    """`given` has the caller's rows, and each one's place among the merged ones."""
    sample, continuous = kinds.claims.sample, kinds.continuous
    amounts = moved(
        continuous.effective(continuous.sample.y),
        lambda y: kinds.origin + y * kinds.units[continuous.source],
    )
    shares = np.bincount(kinds.places, sample.p, len(kinds.amounts) + 1)
    total_share = None if kinds.maximum.common == np.inf else float(sample.p @ kinds.is_total)
    large = None
    for each in fits[1:]:
        own = each.claims
        median = statistics.median(sample.y[own.source], own.sample.weights)
        large = own.sample.total / sample.total, median

    def fit_of(model: DistributionModel, level: float, rows: Response) -> DistributionFit:
        gpd = _plain_tail(rows, level, shares[-1], settings)
        level = max(level, 0.5 / rows.total)
        facts = shares[:-1], total_share, large, is_incomplete(sample)
        return DistributionFit(model, gpd, level, *facts, Suspects.none())

    whole = fit_of(model, fits[0].whole.level, amounts)
    sources = np.concatenate([each.claims.source[each.suspects] for each in fits])
    if len(sources) == 0:
        return whole
    components = tuple(each.component(each.clean) for each in fits)
    kept = amounts.take(~np.isin(continuous.source, sources))
    clean = fit_of(replace(model, components=components), fits[0].clean.level, kept)
    pooled = replace(predict(model, np.arange(len(sample))), weights=sample.p).representatives
    effects = np.concatenate([_effects(pooled, each, j) for j, each in enumerate(fits)])
    chances = np.concatenate(
        [each.chances * each.claims.sample.total / sample.total for each in fits]
    )
    return replace(whole, suspects=_by_given_row(sources, chances, effects, *given), clean=clean)


def _plain_tail(rows: Response, level: float, share: float, settings: TailSettings) -> GPDFit:
    """Fit the amounts above a level among these rows, which are a `share` of all."""
    estimated = product_limit(rows)
    first = np.searchsorted(estimated.hazards, -np.log1p(-level) - 1e-9)
    first = min(first, estimated.firsts(np.array([FEWEST_EXCEEDANCES + 1.0]))[0])
    threshold = estimated.edges[max(min(first, len(estimated.values) - FEWEST_EXCEEDANCES), 0)]
    least = max(settings.min_shape, LEAST_NORMAL_SHAPE)
    gpd, _ = fit_tail(rows, float(threshold), settings.method, least)
    rate, error = gpd.exceedance_rate * share, gpd.exceedance_rate_se * share
    return replace(gpd, exceedance_rate=float(rate), exceedance_rate_se=float(error))


def _effects(pooled: PredictedRows, fit: ComponentFit, place: int) -> Array:
    """Return how much each suspect of the `place`th component raises the pooled mean."""

    def mean(dropped: Array) -> float:
        components = list(pooled.model.components)
        components[place] = fit.component(fit.refit(dropped))
        model = replace(pooled.model, components=tuple(components))
        return float(replace(pooled, model=model).estimate(_measures.means)[0, 0])

    sizes = np.arcsinh(fit.whole.moved.y[fit.suspects])
    if len(sizes) == 0 or np.isinf(whole := mean(fit.suspects[:0])):
        return np.full(len(sizes), np.inf)
    steps = np.linspace(0, len(sizes) - 1, min(len(sizes), _MOST_REFITS)).round().astype(int)
    chosen = np.argsort(sizes)[steps]
    return np.interp(sizes, sizes[chosen], [whole - mean(fit.suspects[[at]]) for at in chosen])


def _by_given_row(
    sources: Array, chances: Array, effects: Array, given: Response, places: Array
) -> Suspects:
    """Repeats were merged, so each of the caller's rows takes its share of the effect."""
    ranks, order = np.full(places.max() + 2, len(sources)), np.argsort(chances, kind="stable")
    ranks[sources[order]] = np.arange(len(sources))
    listed = np.flatnonzero(ranks[places] < len(sources))
    listed = listed[np.argsort(ranks[places[listed]], kind="stable")]
    own, weights = order[ranks[places[listed]]], given.weights[listed]
    shares = weights / np.bincount(own, weights)[own]
    return Suspects(listed, given.y[listed], chances[own], shares * effects[own])


def doubts_of(
    found: DistributionFit,
    kinds: Kinds,
    ordinary: ComponentFit,
    settings: TailSettings,
    given: Response,
    has_maxima: bool,
) -> list[_warnings.Doubt]:
    doubts: list[_warnings.Doubt] = []
    sample = kinds.claims.sample
    count = usual_tail_count(sample.weights @ (~censored_rows(sample) & (sample.y != kinds.origin)))
    if settings.level is not None:
        count = found.gpd.effective_exceedances
    if count < _FEW_EXCEEDANCES * (1 - 1e-9):
        doubts.append(
            f"The far tail rests on only {count:.3g} uncensored rows, so far quantiles, layers and "
            "the mean are rough. Read them with their intervals."
        )
    # A pile at a maximum that was given, or at the whole of 1, is no sign of a policy limit.
    if not (has_maxima or kinds.maximum.common == 1):
        high = statistics.nonzero_quantile(sample.y - kinds.origin, sample.weights) + kinds.origin
        doubts += _warnings.of_limits(given.take((given.y >= high) & (given.weights > 0)))
    doubts += _warnings.of_truncation(ordinary.whole.has_gap)
    return doubts + of_suspects(found.suspects, settings.method)
