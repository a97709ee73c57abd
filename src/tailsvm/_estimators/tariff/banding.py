"""Automatic bands: the fewest that keep a column's effect, by Fisher's optimal partition.

The loss of some bands is the information-weighted squared error of the column's terms, its
interactions included, when they are made flat within each band. Half of it is a log likelihood.
"""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.sparse import coo_array

from tailsvm._additive.columns import LEVELS, OUTLIERS
from tailsvm._additive.evidence import Fit, Grids
from tailsvm._additive.forms import Form
from tailsvm._additive.kernel import Term
from tailsvm._estimators.tariff.factors import banded, grouped
from tailsvm._preparation.encoder import Column
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.rounding import roundest

_LOST = 0.01  # Of the column's effect, unless that is less than one free parameter gains by chance.
_PIECES = 150  # Into which a column is first cut.


def automatic_bands(fit: Fit, at: int, column: Column) -> Form:
    data, x = fit.grids.columns[at], fit.rows.X[:, at]
    form, count = data.form, len(column.categories)
    if not column.n_levels:
        ends = _round_ends(column, data.knots(_PIECES), data.numbers)
        pieces = np.where(np.isnan(x), -1, np.searchsorted(ends, x, "right"))
        return banded(form, ends[_cuts(fit, at, pieces, len(ends) + 1) - 1])
    if form.is_ordered and form.bands:
        places = form.bands.cells(np.arange(float(count)), form.n_bands)
    else:
        X = np.zeros((count, at + 1))
        X[:, at] = np.arange(count)
        places = np.unique(fit.function.within([at])(X), return_inverse=True)[1]
    n_pieces = min(int(places.max(initial=0)) + 1, _PIECES)
    places = places * n_pieces // (places.max(initial=0) + 1)
    cuts = _cuts(fit, at, np.append(places, -1)[x.astype(int)], n_pieces)
    return grouped(form, np.searchsorted(cuts, places, "right"), column.has_gaps, form.is_ordered)


def _round_ends(column: Column, knots: Array, numbers: Array) -> Array:
    """The roundest value between each two knots, so that a value lies in every piece."""
    if len(numbers) < 2:
        return np.zeros(0)
    if column.kind == "date":
        days = np.floor(knots).astype("datetime64[D]")
        months = np.unique(days.astype("datetime64[M]")).astype("datetime64[D]")
        ends = (months if len(months) > 12 else np.unique(days)).astype(float)
    else:
        knots = np.unique(numbers[np.searchsorted(numbers, knots).clip(max=len(numbers) - 1)])
        ends = roundest(knots[:-1], knots[1:])[0]
    return ends[(ends > numbers[0]) & (ends <= numbers[-1])]


def _cuts(fit: Fit, at: int, pieces: Array, n_pieces: int) -> Array:
    """The first piece of each band but the first. `pieces` has each row's, or −1."""
    rows = np.flatnonzero(pieces >= 0)
    weights, pieces = fit.information[rows] * fit.noise.sampling, pieces[rows]
    totals = np.bincount(pieces, weights, n_pieces) + 1e-12 * weights.sum() + 1e-300
    main, profiles = np.zeros(n_pieces), list[Array]()
    for table in fit.function.tables:
        if at in (positions := [axis.column for axis in table.axes]):
            axes, k = list(table.axes), positions.index(at)
            own = axes.pop(k)
            cells = pieces, fit.grids.cells(own)[rows]
            means = coo_array((weights / totals[pieces], cells), (n_pieces, len(own)))
            values = np.moveaxis(table.values, k, 0)
            for dimension, axis in enumerate(axes, 1):
                shape = [-1 if d == dimension else 1 for d in range(values.ndim)]
                values = values * np.sqrt(axis.shares).reshape(shape)
            profile = means @ values.reshape(len(own), -1)
            main, profiles = (
                (main, [*profiles, profile]) if axes else (main + profile[:, 0], profiles)
            )
    if direction := fit.grids.columns[at].form.direction:
        main = isotonic_regression(main, weights=totals, increasing=direction > 0).x
    return _partition(np.column_stack([main, *profiles]), totals)


def _partition(points: Array, weights: Array) -> Array:
    """Dynamic programming over consecutive points, with one more band at a time."""
    sums = np.cumsum(np.pad(points * weights[:, None], ((1, 0), (0, 0))), axis=0)
    sizes, gram = np.append(0, np.cumsum(weights)), sums @ sums.T
    squares = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
    with np.errstate(divide="ignore", invalid="ignore"):  # What the band from i up to j keeps.
        kept = np.where(sizes > sizes[:, None], squares / (sizes - sizes[:, None]), -np.inf)
    whole = float(weights @ np.sum(points**2, axis=1))
    best, steps = kept[0], list[Array]()
    while whole - best[-1] > max(_LOST * (whole - kept[0, -1]), 1.0) and len(steps) < len(weights):
        steps.append(np.argmax(best[:, None] + kept, axis=0))
        best = np.max(best[:, None] + kept, axis=0)
    cuts = [len(weights)]
    for step in reversed(steps):
        cuts.append(step[cuts[-1]])
    return np.array(cuts[:0:-1], int)


def on_bands(fit: Fit, forms: Mapping[int, Form], changed: list[int]) -> Fit:
    """The same terms with the same prior variances, on the new bands.

    They are not learnt again: the bands were chosen by y, and would flatter them. So a band of
    levels has the variance of their mean.
    """
    grids = Grids(fit.grids.rows, fit.grids.resources, forms=forms)
    shrinkage = {}
    for at in (at for at in changed if grids.columns[at].is_category):
        shares, codes = grids.columns[at].shares, np.arange(float(grids.rows.levels[at]))
        merged = grids.columns[at].axis(LEVELS, 0).bins.cells(codes, len(shares) + 1)
        shrinkage[at] = float(shares @ (1 / np.bincount(merged[merged >= 0])[: len(shares)]))
    weights: dict[Term, float] = {}
    for old, weight in fit.weights.items():
        term = tuple(
            (at, LEVELS if s.startswith(OUTLIERS) and at in changed else s) for at, s in old
        )
        if all(grids.columns[at].n_values > 1 for at, _ in term):
            variance = weight * fit.grids.grid(old).variance
            variance *= np.prod([shrinkage.get(at, 1.0) for at, s in old if s == LEVELS])
            weights[term] = weights.get(term, 0.0) + variance / grids.grid(term).variance
    return with_weights(Fit(grids, fit.family, fit.given), weights)


def with_weights(fit: Fit, weights: dict[Term, float]) -> Fit:
    """The fit with these weights, which stay as they are."""
    fit.reweight(weights)
    fit.held = set(weights)
    fit.settle(8)
    return fit
