"""A figure of a distribution, for each row or pooled, and its interval under the drawn errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources, serial_blas
from tailsvm.tails._body import RowParameters
from tailsvm.tails._conditional import Conditional
from tailsvm.tails._mixture import Mixture, quantiles_of, representatives
from tailsvm.tails._model import N_DRAWS, DistributionModel

_CELLS = 2**12  # Rows times arguments, whose knots then stay in the processor's cache.
# Rows whose errors are drawn at once. A draw's curves have a fixed cost, which these repay.
_DRAWN_ROWS = 2**13
_DRAWN_TOLERANCE = 1e-3  # Of a pooled quantile under one draw: far less than the draws differ.
# The outermost draws stand for this many standard deviations; wider intervals are stretched.
_FURTHEST_DRAW = float(ndtri(1 - 1 / N_DRAWS))

#: Takes some `Conditional`s or `Mixture`s and matrices of arguments. Returns a matrix for each.
Measure = Callable[..., Sequence[Array]]


def quantiles(distributions: Sequence[Any], levels: Array) -> Sequence[Array]:
    if isinstance(distributions[0], Mixture):
        return list(quantiles_of(distributions, levels[0])[:, None])
    return [each.quantiles(levels) for each in distributions]


def shortfalls(distributions: Sequence[Any], levels: Array) -> Sequence[Array]:
    pairs = zip(distributions, quantiles(distributions, levels), strict=True)
    return [q + each.layers(np.array(np.inf), q) / (1 - levels) for each, q in pairs]


def survival(distributions: Sequence[Any], values: Array) -> Sequence[Array]:
    return [each.survival(values) for each in distributions]


def layers(distributions: Sequence[Any], limits: Array, attachments: Array) -> Sequence[Array]:
    return [each.layers(limits, attachments) for each in distributions]


def means(distributions: Sequence[Any]) -> Sequence[Array]:
    return [each.means() for each in distributions]


@dataclass(frozen=True, eq=False)
class PredictedRows:
    """Encoded rows with their parameters. With `weights` they are pooled, and answer as one row.

    Arguments and answers are matrices, in terms of y − origin.
    """

    model: DistributionModel
    X: Array
    parameters: RowParameters
    resources: Resources
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.X) if self.weights is None else 1

    def take(self, rows: Array | slice, weights: Array | None = None) -> "PredictedRows":
        return replace(self, X=self.X[rows], parameters=self.parameters.take(rows), weights=weights)

    def estimate(self, measure: Measure, *arguments: Array) -> Array:
        if self.weights is not None:
            return measure([self._mixture], *arguments)[0]

        def of_block(rows: slice) -> Array:
            block = self.model.splice.at(self.parameters.take(rows))
            return measure([block], *_at(arguments, rows))[0]

        width = max((each.shape[1] for each in arguments), default=1)
        return np.concatenate(self.resources.map(of_block, slices(len(self), _CELLS / width)))

    def interval(self, measure: Measure, confidence: float, *arguments: Array) -> Array:
        """Return the lower and upper ends, which enclose the estimate."""
        estimate = self.estimate(measure, *arguments)
        with serial_blas():
            if self.weights is not None:
                ends = self._pooled_ends(measure, confidence, arguments, estimate)
            else:
                ends = self._row_ends(measure, confidence, arguments)
        return np.stack([np.fmin(ends[0], estimate), np.fmax(ends[1], estimate)])

    @cached_property
    def _mixture(self) -> Mixture:
        assert self.weights is not None
        blocks = slices(len(self.X), _CELLS)
        parts = [self.model.splice.at(self.parameters.take(rows)) for rows in blocks]
        return Mixture(parts, [self.weights[rows] for rows in blocks])

    def _row_ends(self, measure: Measure, confidence: float, arguments: Sequence[Array]) -> Array:
        def of_block(rows: slice) -> Array:
            block = self.take(rows)
            distributions = self.model.draws(block.X, block.parameters, self.resources)
            return _ends(
                [measure([each], *_at(arguments, rows))[0] for each in distributions], confidence
            )

        width = max((each.shape[1] for each in arguments), default=1)
        blocks = slices(len(self), _DRAWN_ROWS / width**0.5)
        return np.concatenate(self.resources.map(of_block, blocks), axis=1)

    @cached_property
    def _representatives(self) -> tuple["PredictedRows", list[Mixture]]:
        assert self.weights is not None
        sizes = np.concatenate([_size(part) for part in self._mixture.parts])
        rows, shares = representatives(sizes, self.weights)
        few = self.take(rows, shares)
        distributions = self.model.draws(few.X, few.parameters, self.resources)
        return few, [Mixture([each], [shares], _DRAWN_TOLERANCE) for each in distributions]

    def _pooled_ends(
        self, measure: Measure, confidence: float, arguments: Sequence[Array], estimate: Array
    ) -> Array:
        few, mixtures = self._representatives
        ends, theirs = (
            _ends(measure(mixtures, *arguments), confidence),
            few.estimate(measure, *arguments),
        )
        # Make good the representatives' own error: by a factor where that keeps the sign.
        with np.errstate(all="ignore"):
            is_positive = (ends[0] >= 0) & (estimate > 0) & (theirs > 0)
            moved = np.where(is_positive, ends * (estimate / theirs), ends + (estimate - theirs))
        return np.where(np.isnan(moved), ends, moved)


def _size(part: Conditional) -> Array:
    return (part.threshold * (1 if part.chance is None else part.chance))[:, 0]


def _at(arguments: Sequence[Array], rows: slice) -> list[Array]:
    return [each if len(each) == 1 else each[rows] for each in arguments]


def _ends(draws: Sequence[Array], confidence: float) -> Array:
    """Return the draws' quantiles, without interpolation, since some may be infinite."""
    wanted = float(ndtri((1 + confidence) / 2))
    reached = min(wanted, _FURTHEST_DRAW)
    rank = max(int(ndtr(-reached) * (N_DRAWS + 1)) - 1, 0)
    ordered = np.sort(draws, axis=0)
    ends, middle = ordered[[rank, -1 - rank]], ordered[N_DRAWS // 2]
    if wanted == reached:
        return ends
    with np.errstate(all="ignore"):
        by_factor = middle * (ends / middle) ** (wanted / reached)
        by_step = middle + (ends - middle) * wanted / reached
    stretched = np.where(ends[0] >= 0, by_factor, by_step)
    return np.where(np.isnan(stretched), ends, stretched)
