"""The steps that fit a whole distribution: the atoms, the kinds of claim, and their chances."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tailsvm._errors import InputError
from tailsvm._preparation.dataset import Dataset
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.progress import Update
from tailsvm._runtime.threads import Resources
from tailsvm.tails import _measures
from tailsvm.tails._claims import Claims
from tailsvm.tails._component import ComponentFit, fit_large, fit_ordinary, split_large
from tailsvm.tails._curve import Chance, fit_chance, multiple_of
from tailsvm.tails._curves import CurveSearch
from tailsvm.tails._kinds import Kinds, sort_claims
from tailsvm.tails._measures import PredictedRows
from tailsvm.tails._model import DistributionModel
from tailsvm.tails._residuals import TailSettings
from tailsvm.tails._rows import LARGEST
from tailsvm.tails._summary import DistributionFit, doubts_of, summarise
from tailsvm.tails._survival import censored_rows, truncation_points
from tailsvm.tails._warnings import Doubt

#: A model at some of the merged rows.
Predictor = Callable[[DistributionModel, Array], PredictedRows]
_LEAST_RECORDED = 1e-12  # So that its logarithm is finite.
# Higher counts have ever fewer rows, so the odds of passing one start from those of the last.
_FREE_COUNTS = 2


@dataclass(frozen=True, eq=False)
class Training:
    """`maxima` are by row of the `data`, or None."""

    data: Dataset
    maxima: Array | None
    search: CurveSearch
    settings: TailSettings
    resources: Resources
    update: Update

    def run(self) -> tuple[DistributionFit, list[Doubt]]:
        """Return the fit, and every reason to doubt it."""
        data, given = self.data, [] if self.maxima is None else [self.maxima]
        merged, first, places = data.response.grouped([*data.X.T, *given])
        claims = Claims.of(Dataset(data.X[first], merged, data.encoder))
        kinds = sort_claims(claims, given[0][first] if given else None)

        def predict(model: DistributionModel, rows: Array) -> PredictedRows:
            curves = self.search.curves(first[rows])
            found = model.rows(claims.X[rows], kinds.maxima[rows], curves, self.resources)
            return PredictedRows(model, found, self.resources)

        model, fits = self._continuous(kinds, first, predict)
        model = self._with_atoms(model, kinds, predict)
        self.update(1.0, "done")
        found = summarise(model, kinds, fits, self.settings, predict, (data.response, places))
        return found, doubts_of(found, kinds, fits[0], self.settings, data.response, bool(given))

    def _continuous(
        self, kinds: Kinds, first: Array, predict: Predictor
    ) -> tuple[DistributionModel, list[ComponentFit]]:
        """Return the model of the claims that are in no atom."""
        claims, resources = kinds.continuous, self.resources
        encoder, largest = self.data.encoder, float(kinds.claims.sample.y.max())
        model = DistributionModel(
            encoder, kinds.origin, np.empty(0), (), (), kinds.maximum, largest
        )
        settings, shift = replace(self.settings, ground=-model.shift), model.shift

        def fit_curves(whole: Claims, uses_asinh: bool) -> tuple[Array, Array]:
            moved = replace(whole.sample, y=whole.sample.y + shift)
            curves, is_tested = self.search.fit(
                first[whole.source], moved, whole.groups, uses_asinh
            )
            return curves - shift, is_tested

        self.update(0.0, f"{len(claims):,} rows")
        is_large, models, may_stretch = split_large(claims, resources)
        ordinary = claims.take(~is_large)
        self.update(0.5, "fitting the curves and the tail")
        fitter = fit_curves if encoder.columns else None
        fits = [fit_ordinary(ordinary, models, may_stretch, fitter, settings, resources)]
        model = replace(model, components=(fits[0].component(fits[0].whole),))
        if not is_large.any():
            return model, fits

        centres = predict(model, claims.source).rows.parameters[0].centre
        wider = claims.with_column(centres)
        fits.append(fit_large(wider.take(is_large), settings, resources))
        components = (*model.components, fits[1].component(fits[1].whole))
        model, offset = replace(model, components=components), np.zeros(len(claims))
        if claims.sample.truncated_at is not None:
            for sign in (1, -1):  # With these odds every claim is ordinary, or every one large.
                alone = replace(model, chances=(Chance(None, sign * np.inf),))
                offset += sign * np.log(_recorded(alone, kinds, claims.source, predict))
        return replace(
            model, chances=(fit_chance(wider, ~is_large, offset, False, resources),)
        ), fits

    def _with_atoms(
        self, model: DistributionModel, kinds: Kinds, predict: Predictor
    ) -> DistributionModel:
        """Put the atoms before the other kinds, from the last to the first.

        A row tells of an atom's chance if it would have been recorded there.
        """
        sample = kinds.claims.sample

        def chance(place: int, before: Array | None = None) -> Chance:
            amounts = np.minimum(kinds.amounts[place], kinds.maxima)
            is_blank = censored_rows(sample) & (sample.y == kinds.origin)
            is_seen = (truncation_points(sample) <= amounts) & (amounts < LARGEST) & ~is_blank
            rows = np.flatnonzero((kinds.places >= place) & is_seen)
            is_other = kinds.places[rows] > place
            if is_other.all() or not is_other.any():
                raise InputError(
                    "Every row with the least truncated_at has y equal to it, so the data do not "
                    "say how often a loss is larger. Leave those rows out."
                )
            offset = np.log(_recorded(model, kinds, rows, predict))
            follows = 0.0
            if before is not None:
                follows = multiple_of(before[rows], is_other, sample.weights[rows])
                offset += follows * before[rows]
            is_main = bool(kinds.amounts[place] == kinds.origin)
            found = fit_chance(kinds.claims.take(rows), is_other, offset, is_main, self.resources)
            return replace(found, follows=follows)

        if sample.truncated_at is None:  # Then no chance depends on those after it.
            n_free = _FREE_COUNTS if _are_counts(kinds) else len(kinds.amounts)
            chances, before = self.resources.map(chance, range(n_free)), np.zeros(len(sample))
            for place in range(n_free, len(kinds.amounts)):
                last = chances[-1]
                before = last.follows * before + last.log_odds(kinds.claims.X, self.resources)
                chances.append(chance(place, before))
            return replace(model, amounts=kinds.amounts, chances=(*chances, *model.chances))
        for place in reversed(range(len(kinds.amounts))):
            chances = [chance(place), *model.chances]
            model = replace(model, amounts=kinds.amounts[place:], chances=tuple(chances))
        return model


def _are_counts(kinds: Kinds) -> bool:
    amounts = kinds.amounts
    return bool(kinds.claims.levels and len(amounts) > _FREE_COUNTS and all(np.diff(amounts) == 1))


def _recorded(model: DistributionModel, kinds: Kinds, rows: Array, predict: Predictor) -> Array:
    """Return each row's probability of passing its truncation point."""
    entries, found = truncation_points(kinds.claims.sample)[rows], np.ones(len(rows))
    if len(late := np.flatnonzero(np.isfinite(entries))):
        at = predict(model, rows[late])
        found[late] = at.estimate(_measures.survival, entries[late, None])[:, 0]
    return np.maximum(found, _LEAST_RECORDED)
