"""A figure of a distribution, for each row or pooled, and its interval under the drawn errors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import ndtr, ndtri

from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources, serial_blas
from tailsvm.tails._mixture import Pool, quantiles_of
from tailsvm.tails._model import DistributionModel, Rows

N_DRAWS = 200  # The ends of a 90% interval then err by about a twelfth of its half-width.
_CELLS = 2**12  # Rows times arguments, whose knots then stay in the processor's cache.
# Rows whose errors are drawn at once. A draw has a fixed cost, which these repay.
_DRAWN_ROWS = 2**11
# Rows that stand for a larger pool where its errors are drawn. They err far less than the fit.
_REPRESENTATIVES = 400
_DRAWN_TOLERANCE = 1e-3  # Of a pooled quantile under one draw: far less than the draws differ.
# The outermost draws stand for this many standard deviations; wider intervals are stretched.
_FURTHEST_DRAW = float(ndtri(1 - 1 / N_DRAWS))

#: Takes some `Mixture`s or `Pool`s and matrices of arguments. Returns a matrix for each.
Measure = Callable[..., Sequence[Array]]


def quantiles(distributions: Sequence[Any], levels: Array) -> Sequence[Array]:
    if isinstance(distributions[0], Pool):
        return list(quantiles_of(distributions, levels[0])[:, None])
    return [each.quantiles(levels) for each in distributions]


def shortfalls(distributions: Sequence[Any], levels: Array) -> Sequence[Array]:
    pairs = zip(distributions, quantiles(distributions, levels), strict=True)
    return [
        np.minimum(q + each.layers(np.array(np.inf), q) / (1 - levels), each.highest)
        for each, q in pairs
    ]


def survival(distributions: Sequence[Any], values: Array) -> Sequence[Array]:
    return [each.survival(values) for each in distributions]


def layers(distributions: Sequence[Any], limits: Array, attachments: Array) -> Sequence[Array]:
    return [each.layers(limits, attachments) for each in distributions]


def means(distributions: Sequence[Any], *beyond: Array) -> Sequence[Array]:
    """Return the mean, and a further column for the part of it that lies `beyond` an amount."""
    return [
        np.hstack([each.means(), *(each.layers(np.array(np.inf), at) for at in beyond)])
        for each in distributions
    ]


def shapes(distributions: Sequence[Any]) -> Sequence[Array]:
    return [each.shapes() for each in distributions]


def limit_factors(distributions: Sequence[Any], limits: Array) -> Sequence[Array]:
    """Return the limited means over the first of them."""
    return [each[:, 1:] / each[:, :1] for each in layers(distributions, limits, np.zeros((1, 1)))]


@dataclass(frozen=True, eq=False)
class PredictedRows:
    """A model at some rows. With `weights` they are pooled, and answer as one row.

    Arguments and answers are matrices.
    """

    model: DistributionModel
    rows: Rows
    resources: Resources
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.rows) if self.weights is None else 1

    @property
    def highest(self) -> Array:
        """A column with the largest value that each row allows."""
        maxima = self.rows.maxima[:, None]
        return maxima if self.weights is None else maxima.max(keepdims=True)

    def take(self, rows: Array | slice, weights: Array | None = None) -> Self:
        return replace(self, rows=self.rows.take(rows), weights=weights)

    def estimate(self, measure: Measure, *arguments: Array) -> Array:
        if self.weights is not None:
            return measure([self._pool], *arguments)[0]

        def of_block(rows: slice) -> Array:
            return measure([self.model.at(self.rows.take(rows))], *_at(arguments, rows))[0]

        width = max((each.shape[1] for each in arguments), default=1)
        blocks = slices(len(self), _CELLS / width**0.5)
        return np.concatenate(self.resources.map(of_block, blocks))

    def interval(self, measure: Measure, confidence: float, *arguments: Array) -> Array:
        """Return the lower and upper ends, which enclose the estimate."""
        estimate = self.estimate(measure, *arguments)
        with serial_blas():
            if self.weights is not None:
                ends = self._pooled_ends(measure, confidence, arguments, estimate)
            else:
                ends = self._row_ends(measure, confidence, arguments)
        return np.stack([np.fmin(ends[0], estimate), np.fmax(ends[1], estimate)])

    def draws(self, count: int, seed: int) -> Callable[[int], Self]:
        """Return the function from a draw's number to these rows, or their representatives."""
        few = self.representatives
        drawn = self.model.draws(few.rows, count, seed, self.resources)
        return lambda k: type(self)(*drawn(k), self.resources, few.weights)

    @cached_property
    def representatives(self) -> Self:
        """A systematic sample of a large pool, half by weight and half by weight times size."""
        if self.weights is None or len(self.weights) <= _REPRESENTATIVES:
            return self
        sizes = self.model.sizes(self.rows)
        order, sizes = np.argsort(sizes), np.abs(sizes) + np.finfo(float).tiny
        chances = (self.weights * (1 + sizes / (self.weights @ sizes)) / 2)[order]
        steps = (np.arange(_REPRESENTATIVES) + 0.5) / _REPRESENTATIVES * chances.sum()
        places, repeats = np.unique(np.searchsorted(np.cumsum(chances), steps), return_counts=True)
        shares = repeats * self.weights[order[places]] / chances[places]
        return self.take(order[places], shares / shares.sum())

    @cached_property
    def _pool(self) -> Pool:
        assert self.weights is not None
        blocks = slices(len(self.rows), _CELLS)
        mixtures = self.resources.map(lambda rows: self.model.at(self.rows.take(rows)), blocks)
        return Pool(mixtures, [self.weights[rows] for rows in blocks])

    @cached_property
    def _drawn_pools(self) -> list[Pool]:
        drawn, shares = map(self.draws(N_DRAWS, 0), range(N_DRAWS)), self.representatives.weights
        assert shares is not None
        return [Pool([each.model.at(each.rows)], [shares], _DRAWN_TOLERANCE) for each in drawn]

    def _row_ends(self, measure: Measure, confidence: float, arguments: Sequence[Array]) -> Array:
        def of_block(rows: slice) -> Array:
            drawn = map(self.take(rows).draws(N_DRAWS, 0), range(N_DRAWS))
            own = _at(arguments, rows)
            return _ends([measure([d.model.at(d.rows)], *own)[0] for d in drawn], confidence)

        width = max((each.shape[1] for each in arguments), default=1)
        blocks = slices(len(self), _DRAWN_ROWS / width**0.5)
        return np.concatenate(self.resources.map(of_block, blocks), axis=1)

    def _pooled_ends(
        self, measure: Measure, confidence: float, arguments: Sequence[Array], estimate: Array
    ) -> Array:
        """Centre the draws on the estimate, by a factor where that keeps the sign.

        That makes good the representatives' own error, and the rise in a sum of exponentials that
        comes from adding noise to curves which already have their share of it.
        """
        drawn = measure(self._drawn_pools, *arguments)
        ends, theirs = _ends(drawn, confidence), np.sort(drawn, axis=0)[N_DRAWS // 2]
        if self.model.is_format_2:
            theirs = self.representatives.estimate(measure, *arguments)
        with np.errstate(all="ignore"):
            by_factor = np.where((estimate > 0) & (theirs > 0), ends * (estimate / theirs), ends)
            moved = np.where(ends[0] >= 0, by_factor, ends + (estimate - theirs))
        return np.where(np.isinf(theirs) | np.isinf(estimate), ends, moved)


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
