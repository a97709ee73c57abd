"""Automatic widths for a Gaussian kernel that a factor of the allowed rank cannot resolve.

Between too few centres a narrow kernel sags. So each column's width grows by the root of how much
less it matters than the foremost, and then all grow alike until the centres cover the rows.
A column matters as much as shuffling it moves a rough fit to the sample.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from tailsvm._preparation.binding import bind
from tailsvm._preparation.rows import Rows
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers import factor_engine
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.problem import Budget, Objective
from tailsvm._solvers.workspace import Workspace
from tailsvm.kernels import Gaussian

_RESOLVED = 0.01  # The median residual diagonal below which more width gains little.
# The pilot only ranks columns, so a small one will do.
_PILOT_RANK, _PILOT_ROWS, _PROBES = 400, 10_000, 1000
_ROUNDS = 2  # The second pilot has the first one's widths, and sees finer effects.
_MOST_APART = 5.0  # So that a column which the pilot misjudged still has some effect.
_GROWTH, _MOST_GROWTHS = 1.2, 6  # Threefold in all: wider still, the fit is nearly a polynomial.

#: A function's responses in the sample, and its objective for the whole table.
Goal = tuple[Array, Objective]


class Widening:
    """Chooses a width for each input column at which a factor of the given rank will do."""

    def __init__(self, sample: Rows, units: Units, rank: int) -> None:
        self._rows = np.random.default_rng(0).permutation(len(sample.y))[:_PILOT_ROWS]
        self._X, self._weights = sample.X[self._rows], sample.weights[self._rows]
        self._total, self._owners, self._rank = sample.total, units.owners, rank
        self._columns = units.encoder.columns

    def widths(self, width: float, goals: list[Goal]) -> Array | None:
        """None if `width` will do."""
        found = plain = np.full(len(self._columns), width)
        if self._is_resolved(plain, self._rank):
            return None
        rank = min(self._rank, _PILOT_RANK)
        for _ in range(_ROUNDS):
            factor = self._factor(self._covering(found, rank), rank)
            effects = np.sum([self._effects(factor, *goal) for goal in goals], axis=0) + 1e-300
            found = plain * np.minimum(np.sqrt(effects.max()) / np.sqrt(effects), _MOST_APART)
        return self._covering(found, self._rank)

    def _factor(self, widths: Array, rank: int) -> Factor:
        return Factor.of(
            bind(Gaussian(widths), self._columns), self._X[:rank], 1e-12, rank, Resources()
        )

    def _is_resolved(self, widths: Array, rank: int) -> bool:
        others = self._X[rank : rank + _PROBES]
        if len(others) == 0:
            return True
        return np.median(self._factor(widths, rank).residuals(others, Resources())) <= _RESOLVED

    def _covering(self, widths: Array, rank: int) -> Array:
        for _ in range(_MOST_GROWTHS):
            if self._is_resolved(widths, rank):
                break
            widths = widths * _GROWTH
        return widths

    def _effects(self, factor: Factor, y: Array, objective: Objective) -> Array:
        """Each column's permutation importance, in a fit with the whole table's C."""
        y, total = y[self._rows], self._weights.sum()
        thinned = replace(objective, lam=objective.lam * self._total / total)
        on_factor = partial(factor_engine.rounds, factor, False)
        workspace = Workspace(factor.kernel, self._X, self._weights / total, Resources(), on_factor)
        pilot = workspace.solve(y, thinned, 1e-3 * objective.spread, Budget(20)).function
        X = self._X[:_PROBES]
        values, columns = pilot(X), range(len(self._columns))
        shuffled = (np.where(self._owners == column, X[::-1], X) for column in columns)
        return np.array([np.abs(pilot(each) - values).mean() for each in shuffled])
