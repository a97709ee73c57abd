"""A training column, and the axes that it has in each shape.

A number is cut into cells around its knots. Beyond the training range a main effect has more cells,
in which each feature goes on to its least-squares slope. So a curve follows its trend, until it
is held at twice the range's length. A positive amount may have its trend, and that length, on a
log scale.
"""

import math
from copy import copy
from functools import cache, cached_property

import numpy as np

from tailsvm._additive import calendar
from tailsvm._additive.axes import Axis, Bins
from tailsvm._additive.forms import Form
from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm.kernels import Kernel, Matern12, Matern32

LINEAR, GENTLE, SMOOTH, ROUGH, LEVELS = "linear", "gentle", "smooth", "rough", "levels"
#: The shape of a trend on a log scale, in place of `LINEAR`.
LOG = "log"
#: The shapes of a date with a level for each calendar year, and with a cycle over the months.
YEARS, MONTHS = "years", "months"
SHAPES = LINEAR, LOG, GENTLE, SMOOTH, ROUGH, LEVELS, YEARS, MONTHS
#: Begins the shape of a few outlying levels, whose cells follow: "outliers 3 17".
OUTLIERS = "outliers"

# By resolution: a main effect, a surface, a volume. Steps between cells are then far below the
# noise of such a term, and its table stays in the processor's cache.
_KNOTS, _RANKS = (1024, 64, 24), (24, 10, 5)
_GENTLE_KNOTS, _GENTLE_RANK = 16, 4  # For a faint surface, of which the rows show only the outline.
# Widths on a column that spans 0 to 1. A term's weight does the smoothing, as for a spline.
_PRIORS: dict[str, Kernel] = {GENTLE: Matern32(0.6), SMOOTH: Matern32(0.6), ROUGH: Matern12(0.6)}
_ANCHORS = np.linspace(0, 1, 2 * _RANKS[0] + 1)[:, None]  # As many as the largest rank needs.
_ROTATED_LEVELS = 8  # Up to here centring correlates the indicators too much to treat them apart.
_SUMMARISED_ROWS = 50_000  # Enough to place a thousand knots.
_RANGES, _BEYOND = 2, 128  # Lengths of the range for which a trend goes on, and its knots there.
_END = 0.25  # Of the range: over which an end's slope is measured, and over which it fades.
_FARTHEST = 10  # The factor beyond its range for which an amount on a log scale goes on.


class AxisData:
    """A training column. `n_levels` is 0 for a number. `shares` go by distinct value or band."""

    def __init__(
        self, X: Array, weights: Array, position: int, n_levels: int, form: Form | None = None
    ) -> None:
        self.position, self.form = position, form or Form()
        self._axes: dict[tuple[str, int], Axis] = {}
        self._known_bins: dict[bytes, Bins] = {}
        x, bands = np.ascontiguousarray(X[:, position]), self.form.bands
        is_smoothed = self.form.is_ordered and self.form.fixed is None
        self.is_category = not is_smoothed if bands else n_levels > 0
        if bands is not None:
            count = self.form.n_bands
            cells = bands.cells(x, count + 1)
            self.shares = np.bincount(cells, weights, count) / weights.sum()
            self._values = np.append(np.arange(count), np.nan)[: len(self.shares)]
            if self.form.is_ordered and bands.edges is not None:
                self._values[:count] = _centres(bands.edges, x, cells, weights)
        elif self.is_category:
            self._values = np.arange(n_levels, dtype=float)
            self.shares = np.bincount(x.astype(int), weights, n_levels) / weights.sum()
        else:
            rows = _summarised(x)
            self._values, inverse = np.unique(x[rows], return_inverse=True)  # NaN comes last.
            self.shares = np.bincount(inverse, weights[rows]) / weights[rows].sum()

    @cached_property
    def n_values(self) -> int:
        """The distinct values seen, the missing one among them."""
        shares = self.form.pooled(self.shares)[1] if self.form.bands else self.shares
        return int(np.count_nonzero(shares))

    @cached_property
    def numbers(self) -> Array:
        """The distinct values in rising order."""
        return self._values[~np.isnan(self._values)]

    @property
    def has_gaps(self) -> bool:
        return len(self.numbers) < len(self._values)

    def axis(self, shape: str, resolution: int) -> Axis:
        is_levels = shape == LEVELS or self.is_category or len(self.numbers) < 2
        key = (LEVELS if is_levels else shape), resolution * (not is_levels)
        key = (shape, 0) if shape.startswith(OUTLIERS) else key
        if key not in self._axes:
            self._axes[key] = self._make(*key)
        return self._axes[key]

    def _make(self, shape: str, resolution: int) -> Axis:
        if shape == LEVELS:
            return self._levels()
        if shape == YEARS:
            return self._years()
        if shape == MONTHS:
            return self._months()
        if shape.startswith(OUTLIERS):
            levels = self.axis(LEVELS, 0)
            chosen = np.arange(len(levels))[:, None] == np.array(shape.split()[1:], int)
            basis = _principal(1.0 * chosen, levels.shares, len(levels))
            return Axis(self.position, levels.bins, levels.shares, basis)
        knots = self.knots(_GENTLE_KNOTS if shape == GENTLE else _KNOTS[resolution])
        shares = self.binned(knots)
        if shape in (LINEAR, LOG):
            features = _spans(self._scaled(knots))[:, None]
        else:
            features = _nystroem(_PRIORS[shape], self.places(knots))
        features -= np.average(features, axis=0, weights=shares[: len(knots)])
        if self.has_gaps:  # A missing value has the mean features, and one of its own.
            features = np.pad(features, (0, 1))
            features[-1, -1] = shape not in (LINEAR, LOG)
        rank = _GENTLE_RANK if shape == GENTLE else _RANKS[resolution] * (1 + (shape == ROUGH))
        basis = _principal(features, shares, rank)
        return self.on_knots(knots, basis, extends=resolution == 0, may_bend=shape == SMOOTH)

    def _levels(self) -> Axis:
        """A value beyond the range has no cell: the last year's own luck does not go on."""
        bins, shares, numbers = Bins(), self.shares, self.numbers
        if self.form.bands:
            bins, shares = self.form.pooled(shares)
        elif not self.is_category:
            knots = numbers if len(numbers) else np.zeros(1)
            shares, bins = self.binned(knots), Bins(_midpoints(knots))
            if len(knots) > 1:
                middles, gap = _midpoints(knots), len(knots) if self.has_gaps else -1
                with np.errstate(over="ignore"):
                    ends = knots[[0, -1]] + (knots[[0, -1]] - middles[[0, -1]])
                edges = np.concatenate([[np.nextafter(ends[0], -np.inf)], middles, ends[1:]])
                bins = Bins(edges, np.array([-1, *range(len(knots)), -1, gap, -1]))
        return self._exchangeable(bins, shares)

    def _years(self) -> Axis:
        bins, count = calendar.years(*self.numbers[[0, -1]])
        return self._exchangeable(bins, self._shares_of(bins, count))

    def _months(self) -> Axis:
        low, high = self.numbers[[0, -1]]
        bins = calendar.months(low - _RANGES * (high - low), high + _RANGES * (high - low))
        shares = self._shares_of(bins, 12)
        return Axis(self.position, bins, shares, _principal(calendar.harmonics(), shares, 11))

    def _shares_of(self, bins: Bins, count: int) -> Array:
        """Among the dates that are not missing."""
        shares = np.bincount(
            bins.cells(self.numbers, count), self.shares[: len(self.numbers)], count
        )
        return shares / shares.sum()

    def _exchangeable(self, bins: Bins, shares: Array) -> Axis:
        basis = None
        if len(shares) <= _ROTATED_LEVELS:
            basis = _principal(np.eye(len(shares)), shares, len(shares))
        return Axis(self.position, bins, shares, basis)

    def knots(self, most: int = _KNOTS[0]) -> Array:
        """The numbers themselves and some between them, or else `most` at even places."""
        numbers = self.numbers
        if self.form.bands or len(numbers) <= most < _KNOTS[0]:
            return numbers
        if len(numbers) <= most:
            return np.union1d(
                numbers, np.interp(np.linspace(0, 1, most // 4), self._places, numbers)
            )
        return np.unique(np.interp(np.linspace(0, 1, most), self._places, numbers))

    def places(self, values: Array) -> Array:
        """Where some values lie in the column, from 0 to 1."""
        return np.interp(values, self.numbers, self._places)

    def binned(self, knots: Array) -> Array:
        """The share of the weight that is nearest to each knot, and then that of missing values."""
        if self.form.bands:
            return self.shares
        cells = np.searchsorted(_midpoints(knots), self._values)
        cells[len(self.numbers) :] = len(knots)
        return np.bincount(cells, self.shares, len(knots) + self.has_gaps)

    def on_knots(self, knots: Array, basis: Array, extends: bool, may_bend: bool = False) -> Axis:
        """The axis with these features at the knots, and perhaps with their trend beyond.

        If it `may_bend` there, one more feature grows with the distance. No row informs it, so it
        leaves the curve as it is and widens the interval.
        """
        shares, count = self.binned(knots), len(knots)
        if self.form.bands or not extends:
            return Axis(self.position, self.form.bands or self._bins(knots), shares, basis)
        below, above = self._beyond()
        scaled = self._scaled(np.concatenate([below, knots, above]))
        first, last = scaled[[len(below), len(below) + count - 1]]
        u = (scaled / 2 - first / 2) / (last / 2 - first / 2)
        inner = u[len(below) :][:count]
        lever = shares[:count] * (inner - np.average(inner, weights=shares[:count]))
        slopes, distances = lever @ basis[:count] / (lever @ inner or 1.0), u - np.clip(u, 0, 1)
        padding = len(below), len(above)
        extended = np.pad(basis[:count], (padding, (0, 0)), "edge") + np.outer(distances, slopes)
        # A curve leaves with its own end's slope, which fades into the whole's (a damped trend).
        from_below = self.places(knots)
        for side, places in ((-1, from_below), (1, 1 - from_below)):
            end = places <= max(_END, np.partition(places, 1)[1])
            lever = inner[end] - inner[end].mean()
            own = lever @ basis[:count][end] / (lever @ lever or 1.0)
            reach = -side * _END * np.expm1(-np.maximum(side * distances, 0) / _END)
            extended += np.outer(reach, own - slopes)
        extended = np.vstack([extended, basis[count:]])
        if may_bend:  # Over one more range, by as much as the curve varies within the range.
            bend = np.append(np.abs(distances), [0.0] * self.has_gaps)
            extended = np.column_stack([extended, bend * math.sqrt(np.sum(shares @ basis**2))])
        shares = np.append(np.pad(shares[:count], padding), shares[count:])
        return Axis(
            self.position, self._bins(np.concatenate([below, knots, above])), shares, extended
        )

    def _bins(self, knots: Array) -> Bins:
        """Axes with the same knots share their bins, so that a row is located once."""
        return self._known_bins.setdefault(knots.tobytes(), Bins(_midpoints(knots)))

    def _beyond(self) -> tuple[Array, Array]:
        """Knots below and above the range. They meet whole numbers where those are few."""
        low, high = self.numbers[[0, -1]].tolist()
        length = high - low
        if not 1e-9 * abs(high) < length < 1e300:
            return np.zeros(0), np.zeros(0)
        count = _BEYOND
        if length % 1 == 0 and _RANGES * length <= count:
            count -= count % int(_RANGES * length)
        steps = np.arange(1, count + 1) / count
        below, above = low - _RANGES * length * steps[::-1], high + _RANGES * length * steps
        if self.trend == LOG:  # An amount stays positive.
            reach = min(_FARTHEST, (high / max(low, high / _FARTHEST)) ** _RANGES)
            below, above = low / reach ** steps[::-1] if low else below[:0], high * reach**steps
        return below, above

    @cached_property
    def _places(self) -> Array:
        """Ranks alone would squeeze a long tail into a point, and values alone would the body."""
        shares = self.shares[: len(self.numbers)]
        ranks = np.cumsum(shares) - shares / 2
        return (_spans(self.numbers) + _spans(ranks)) / 2

    @cached_property
    def log_shift(self) -> float | None:
        """The c for which log(x + c) could be the scale of the trend, if x could be an amount."""
        numbers = self.numbers
        if self.is_category or len(numbers) < 3 or not 0 <= 2 * numbers[0] <= numbers[-1] < 1e300:
            return None
        return 0.0 if numbers[0] > 0 else float(np.quantile(numbers[1:], 0.1))

    @cached_property
    def trend(self) -> str:
        """`LOG` for a skewed amount, and otherwise `LINEAR`."""
        if self.log_shift is None:
            return LINEAR
        scales, shares = (self.numbers, np.log(self.numbers + self.log_shift)), self.shares
        plain, logged = (_skewness(_spans(x), shares[: len(x)]) for x in scales)
        return LOG if plain > max(0.5, abs(logged)) else LINEAR

    def with_trend(self, trend: str) -> "AxisData":
        other = copy(self)
        other.trend, other._axes = trend if self.log_shift is not None else LINEAR, {}  # noqa: SLF001
        return other

    def _scaled(self, values: Array) -> Array:
        return np.log(values + self.log_shift) if self.trend == LOG else values


def _summarised(x: Array) -> Array:
    """Evenly spread rows, with the least, the greatest and a missing value."""
    if len(x) <= _SUMMARISED_ROWS:
        return np.arange(len(x))
    is_gap = np.isnan(x)
    ends = [np.where(is_gap, np.inf, sign * x).argmin() for sign in (1, -1)]
    return np.append(spread_rows(len(x), _SUMMARISED_ROWS / len(x)), [*ends, is_gap.argmax()])


def _centres(edges: Array, x: Array, cells: Array, weights: Array) -> Array:
    """Each band's mean, or for one without rows a value within it."""
    is_known, count = ~np.isnan(x), len(edges) + 1
    totals, sums = (
        np.bincount(cells[is_known], each[is_known], count) for each in (weights, weights * x)
    )
    within = np.concatenate([edges[:1], _midpoints(edges), np.nextafter(edges[-1:], np.inf)])
    return np.divide(sums, totals, out=within if len(edges) else np.zeros(1), where=totals > 0)


def _midpoints(knots: Array) -> Array:
    return knots[:-1] / 2 + knots[1:] / 2


def _spans(rising: Array) -> Array:
    """From 0 to 1. Halves cannot overflow."""
    return (rising / 2 - rising[0] / 2) / (rising[-1] / 2 - rising[0] / 2)


def _skewness(x: Array, shares: Array) -> float:
    centred = x - np.average(x, weights=shares)
    second, third = (np.average(centred**power, weights=shares) for power in (2, 3))
    return float(third / (second**1.5 + 1e-300))


def _nystroem(prior: Kernel, places: Array) -> Array:
    return prior.block(places[:, None], _ANCHORS) @ _whitening(prior)


@cache
def _whitening(prior: Kernel) -> Array:
    return np.linalg.inv(np.linalg.cholesky(prior.block(_ANCHORS, _ANCHORS))).T


def _principal(features: Array, shares: Array, rank: int) -> Array:
    """The features' leading principal components over the rows, scaled to length at most 1."""
    centred = features - shares @ features
    variances, directions = np.linalg.eigh(centred.T @ (centred * shares[:, None]))
    count = min(rank, max(int(np.count_nonzero(variances > 1e-12 * variances[-1])), 1))
    basis = centred @ directions[:, : -count - 1 : -1]
    longest = math.sqrt(np.max(np.sum(basis**2, axis=1)))
    return basis / longest if variances[-1] > 1e-24 else np.zeros_like(basis)
