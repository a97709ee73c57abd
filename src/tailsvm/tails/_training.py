"""The steps that fit a whole distribution: the atom, the curves, the residuals and the tail."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from tailsvm._additive.families import Binomial
from tailsvm._additive.learning import learn
from tailsvm._errors import InputError
from tailsvm._preparation.dataset import Dataset
from tailsvm._preparation.response import Response
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.progress import progress
from tailsvm._runtime.threads import Resources
from tailsvm.tails import _warnings
from tailsvm.tails._body import Body, RowParameters, fit_body
from tailsvm.tails._exceedances import FEWEST_EXCEEDANCES, counts
from tailsvm.tails._imputation import imputed
from tailsvm.tails._location_scale import (
    AdditiveCurve,
    fit_centre,
    fit_location_scale,
    fit_location_scales,
    grids_of,
    targets_for,
)
from tailsvm.tails._model import Atom, DistributionModel, plain_parameters
from tailsvm.tails._splice_fit import fit_splice, without_rows
from tailsvm.tails._survival import censored_rows, truncation_points
from tailsvm.tails._suspects import Suspects
from tailsvm.tails._tail import Tail, TailSettings
from tailsvm.tails._warnings import Doubt

# The tail takes a quarter of the rows at most.
_FEWEST_ROWS = 4 * FEWEST_EXCEEDANCES
# Each round leaves about the missing share of the last one's bias, which the residuals then absorb.
_IMPUTATION_ROUNDS = 3
# Among values of both signs, 0 is an atom if it is this much commoner than any other value.
_ATOM_FACTOR = 3

#: Fits quantile curves to these rows of X with this response, given whether asinh suits y. Returns
#: each row's curves, and whether they are held-out values.
CurveFitter = Callable[[Array, Response, bool], tuple[Array, Array]]


@dataclass(frozen=True, eq=False)
class DistributionFit:
    """A model, its suspects by training row, and its tail without them."""

    model: DistributionModel
    suspects: Suspects
    clean_tail: Tail

    def without_suspects(self) -> "DistributionFit":
        model = replace(self.model, splice=replace(self.model.splice, tail=self.clean_tail))
        none = Suspects(*(column[:0] for column in vars(self.suspects).values()))
        return DistributionFit(model, none, self.clean_tail)


def train(
    data: Dataset,
    fit_curves: CurveFitter,
    level: float | None,
    settings: TailSettings,
    resources: Resources,
    verbose: bool,
) -> tuple[DistributionFit, list[Doubt]]:
    """Fit with the tail from `level` or from one that suits the rows. Returns any doubts too."""
    merged, first, places = data.response.grouped(data.X.T)
    origin, sample = _from_origin(merged)
    is_zero = _atom_rows(sample)
    # A loss of at least 0 says nothing of its size.
    rows = np.flatnonzero(~is_zero & ((sample.y != 0) | (sample.y.min() < 0)))
    others = Dataset(data.X[first[rows]], sample.take(rows), data.encoder)
    _check_rows(others.response)
    atom = _fit_atom(Dataset(data.X[first], sample, data.encoder), is_zero, resources)

    def fit_from_origin(some: Array, whole: Response, uses_asinh: bool) -> tuple[Array, Array]:
        moved = replace(whole, y=whole.y + origin)
        curves, is_tested = fit_curves(first[rows[some]], moved, uses_asinh)
        return curves - origin, is_tested

    body, parameters = None, plain_parameters(len(rows))
    if data.encoder.columns:
        body, parameters = _fit_curves(others, fit_from_origin, resources, verbose)
    target = TargetScaling() if body is None else body.target
    splice, found, doubts = fit_splice(others.response, parameters, target, level, settings)
    clean_tail, effects = without_rows(splice, found, parameters, others.response.weights)
    effects *= others.response.total / sample.total

    # Repeats were merged, so each of the caller's rows takes its share of the effect.
    ranks = np.full(len(merged) + 1, len(effects))
    ranks[rows[found.rows[found.suspects]]] = np.arange(len(effects))
    listed = np.flatnonzero(ranks[places] < len(effects))
    listed = listed[np.argsort(ranks[places[listed]], kind="stable")]
    rank, shares = (
        ranks[places[listed]],
        data.response.weights[listed] / merged.weights[places[listed]],
    )
    suspects = Suspects(
        listed, data.response.y[listed], found.chances[rank], shares * effects[rank]
    )

    largest = data.response.take(np.isin(places, rows[found.rows]))
    model = DistributionModel(data.encoder, origin, body, atom, splice)
    return DistributionFit(model, suspects, clean_tail), doubts + _warnings.of_limits(largest)


def _from_origin(sample: Response) -> tuple[float, Response]:
    """Measure y from the least deductible. A row that starts there counts as not truncated."""
    if sample.truncated_at is None:
        return 0.0, sample
    entries = sample.truncated_at
    origin = max(float(entries.min()), 0.0)
    # The first few rows alone cannot say how common small losses are, so they start together.
    early = np.partition(entries, few := math.isqrt(len(entries)) // 2)[few]
    late = np.where(entries > early, entries - origin, -np.inf)
    return origin, replace(sample, y=sample.y - origin, truncated_at=late)


def _atom_rows(sample: Response) -> Array:
    is_zero = (sample.y == 0) & ~censored_rows(sample)
    if sample.y.min() >= 0:
        return is_zero
    which = np.unique(sample.y[~is_zero], return_inverse=True)[1]
    commonest = np.bincount(which, counts(sample)[~is_zero]).max()
    return is_zero & (counts(sample)[is_zero].sum() > _ATOM_FACTOR * commonest)


def _fit_atom(data: Dataset, is_zero: Array, resources: Resources) -> Atom | None:
    """Only a row that would have been recorded with y = 0 tells of the chance of that."""
    if not is_zero.any():
        return None
    rows = np.flatnonzero(
        (truncation_points(data.response) <= 0) & (is_zero | (data.response.y != 0))
    )
    sample, is_other = data.response.take(rows), ~is_zero[rows]
    if not is_other.any():
        raise InputError(
            "Every row with the least truncated_at has y equal to it, so the data do not say how "
            "often a loss is larger. Leave those rows out."
        )
    if data.encoder.columns:
        grids = grids_of(data.X[rows], data.encoder.levels, sample, resources)
        return Atom(
            AdditiveCurve.with_errors(learn(grids, Binomial(1.0 * is_other)), is_relative=False)
        )
    chance = float(sample.p @ is_other)
    return Atom(None, float(logit(chance)), (sample.count * chance * (1 - chance)) ** -0.5)


def _check_rows(sample: Response) -> None:
    exact = sample.take(~censored_rows(sample))
    if len(sample) and not len(exact):
        raise InputError(
            "Every row is censored, so the data show no loss's size. censored is true only where "
            "a loss reached its limit."
        )
    if (count := counts(exact).sum()) < _FEWEST_ROWS:
        hint = " If the weights are not counts, set weight_kind='sampling'." * bool(
            count < len(exact)
        )
        raise InputError(
            f"A distribution with a tail needs at least {_FEWEST_ROWS} rows whose y is neither "
            f"censored nor 0; got n_samples={count:g}.{hint}"
        )
    if len(distinct := np.unique(exact.y)) <= FEWEST_EXCEEDANCES:
        raise InputError(
            f"A distribution with a tail needs {FEWEST_EXCEEDANCES + 1} distinct values of y "
            f"besides 0 and its limits; got {len(distinct)}. For counts use "
            "KernelTweedieRegressor, and for labels RobustSVC."
        )


def _fit_curves(
    data: Dataset, fit_curves: CurveFitter, resources: Resources, verbose: bool
) -> tuple[Body, RowParameters]:
    """Return the body, and the parameters that each row would have had if left out."""
    with progress("Location and scale", verbose) as update:
        update(0.0, f"{len(data):,} rows")
        whole, rows = _with_imputed(data, resources)
        some = Dataset(data.X[rows], whole, data.encoder)
        models, held_out = fit_location_scales(some, resources, update)
    curves, is_tested = fit_curves(rows, whole, models[0].target.asinh_scale > 0)
    body = fit_body(models, [*held_out, curves], whole, is_tested)
    return body, body.blend([each[: len(data)] for each in (*held_out, curves)])


def _with_imputed(data: Dataset, resources: Resources) -> tuple[Response, Array]:
    """Alternate between imputing the rows and fitting quick curves to them."""
    sample = data.response
    whole, rows = Response(sample.y, sample.weights, sample.weight_kind), np.arange(len(data))
    if not (censored_rows(sample).any() or np.isfinite(truncation_points(sample)).any()):
        return whole, rows
    targets = targets_for(whole)
    for _ in range(_IMPUTATION_ROUNDS):
        grids = grids_of(data.X[rows], data.encoder.levels, whole, resources)
        centres = [fit_centre(grids, whole.y, each, interactions=False) for each in targets]
        best = min(centres, key=lambda centre: centre.cost)
        model, curves = fit_location_scale(best, interactions=False)
        parameters = Body((model,), np.ones((1, 3))).blend([curves[: len(data)]])
        targets, (whole, rows) = [best.target], imputed(sample, parameters, best.target)
    return whole, rows
