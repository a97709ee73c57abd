"""The classical searches: grid, two-stage grid, random, Nelder–Mead and pattern search.

Each fits loosely first, and then refits the candidates near the top to a tighter gap. On a large
table, a listed candidate that clearly loses on each of two folds is spared the others.
"""

from collections.abc import Callable, Sized
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.model_selection import ParameterGrid, ParameterSampler

from tailsvm._runtime.arrays import Array, slices
from tailsvm._selection import space
from tailsvm._selection.paths import Params
from tailsvm._selection.space import Box
from tailsvm._selection.validator import Path, Validator

_LOOSE, _TIGHT = 1e-2, 3e-4  # Gaps, as shares of a typical row's loss.
_CONTENDERS, _NEAR = 3, 0.01  # At most so many, within this share of the best risk's size.
_SCREEN_FOLDS, _SCREEN_ROWS = 2, 1200  # Screening needs so many test rows in these folds together.
_BEATEN = 0.1  # A shortfall, as a share of the best risk's size, that no other fold will make up.
_TRIALS_AT_ONCE = 8  # Between two reports of progress.
_FINEST = 1 / 64  # Of a box's side: where the local searches stop.


def _score(
    validator: Validator, candidates: list[Params], tol: float = _LOOSE, n_folds: int | None = None
) -> list[Path]:
    candidates = [space.checked(validator.job, each) for each in candidates]
    validator.reserve(candidates)
    trials = space.trials_of(candidates)
    batches = slices(len(trials), _TRIALS_AT_ONCE)
    return [path for some in batches for path in validator.run(trials[some], tol, n_folds)]


def _race(validator: Validator, candidates: list[Params]) -> list[Path]:
    """`_score`, without those that the first folds show to be far behind.

    Each kernel's best penalty goes on in any case: the favourites might fail on a later fold.
    """
    tested = sum(len(fold.test) for fold in validator.folds[:_SCREEN_FOLDS])
    if tested < _SCREEN_ROWS or len(validator.folds) <= _SCREEN_FOLDS:
        return _score(validator, candidates)
    screened = _score(validator, candidates, _LOOSE, _SCREEN_FOLDS)
    risks = np.hstack([path.pooled for path in screened])
    leader = risks[:, [np.argmin(risks.mean(axis=0))]]
    # A caller's scorer has no size but its own value.
    reach = leader + _BEATEN * (min(path.sizes.mean() for path in screened) or np.abs(leader))
    going = []
    for path in screened:
        is_going = (path.pooled <= reach).any(axis=0)
        is_going[np.argmin(path.pooled.mean(axis=0))] = True
        going.append(path.only(is_going))
    batches = slices(len(going), _TRIALS_AT_ONCE)
    return [path for some in batches for path in validator.complete(going[some], _LOOSE)]


def _settle(validator: Validator, paths: list[Path]) -> None:
    """Refit the best few, if they are so close that the loose fits may have misordered them."""
    scored = [
        (float(risk.mean()), params)
        for path in paths
        for risk, params in zip(path.risks, path.trial.candidates, strict=True)
    ]
    scored.sort(key=lambda pair: pair[0])
    reach = scored[0][0] + _NEAR * (min(path.sizes.mean() for path in paths) or np.inf)
    near = [params for risk, params in scored[:_CONTENDERS] if risk <= reach]
    if len(near) > 1:
        _score(validator, near, _TIGHT)


def _best_of(validator: Validator, candidates: list[Params]) -> None:
    validator.expected = len(space.trials_of(candidates)) + 1
    _settle(validator, _race(validator, candidates))


def grid(validator: Validator, param_grid: Any, n_iter: int, rng: np.random.RandomState) -> None:
    _best_of(validator, list(ParameterGrid(param_grid)))


def two_stage(
    validator: Validator, param_grid: Any, n_iter: int, rng: np.random.RandomState
) -> None:
    """The grid, and then one three times as fine around its best point."""
    coarse = ParameterGrid(param_grid)
    validator.expected = len(space.trials_of(list(coarse))) + 6
    paths = _race(validator, list(coarse))
    best = validator.best().params
    fine = {name: [value] for name, value in best.items()}
    for each in coarse.param_grid:
        for name, values in each.items():
            if space.is_scale(name, values) and any(
                np.array_equal(best.get(name, 0), v) for v in values
            ):
                ratio = (max(values) / min(values)) ** (1 / (len(set(values)) - 1))
                fine[name] = (best[name] * ratio ** (np.arange(-2, 3) / 3)).tolist()
    _settle(validator, paths + _race(validator, list(ParameterGrid(fine))))


def random(validator: Validator, param_grid: Any, n_iter: int, rng: np.random.RandomState) -> None:
    """`n_iter` draws from lists or SciPy distributions, as in `RandomizedSearchCV`."""
    grids = param_grid if isinstance(param_grid, list) else [param_grid]
    if all(isinstance(values, Sized) for each in grids for values in dict(each).values()):
        n_iter = min(n_iter, len(ParameterGrid(param_grid)))
    _best_of(validator, list(ParameterSampler(param_grid, n_iter, random_state=rng)))


class _Surface:
    """The validation risk over a box's unit cube. No point is scored twice."""

    def __init__(self, validator: Validator, box: Box) -> None:
        self.validator, self.box = validator, box
        self.paths: list[Path] = []
        self.known: dict[tuple[float, ...], float] = {}

    def risks(self, points: list[Array]) -> Array:
        candidates = [self.box.at(point) for point in points]
        new = {self._key(each): each for each in candidates if self._key(each) not in self.known}
        for path in _score(self.validator, list(new.values())):
            self.paths.append(path)
            keys = map(self._key, path.trial.candidates)
            self.known.update(zip(keys, path.risks.mean(axis=1).tolist(), strict=True))
        return np.array([self.known[self._key(each)] for each in candidates])

    def _key(self, candidate: Params) -> tuple[float, ...]:
        return tuple(candidate[name] for name in self.box.names)


def _simplex(surface: _Surface, centre: Array, n_iter: int) -> None:
    corners = np.vstack([centre, centre - np.eye(len(centre)) / 4])
    options = {"initial_simplex": corners, "maxfev": n_iter, "xatol": _FINEST, "fatol": np.inf}
    minimize(
        lambda point: min(surface.risks([point])[0], 1e300),
        centre,
        method="Nelder-Mead",
        bounds=[(0, 1)] * len(centre),
        options=options,
    )


def _compass(surface: _Surface, centre: Array, n_iter: int) -> None:
    """Poll a step each way along each axis; move to the best point, or else halve the step."""
    step, axes = 1 / 4, np.eye(len(centre))
    while step >= _FINEST and len(surface.known) < n_iter:
        points = [centre, *np.clip(centre + step * np.vstack([axes, -axes]), 0, 1)]
        best = int(np.argmin(surface.risks(points[: n_iter - len(surface.known) + 1])))
        centre, step = points[best], step if best else step / 2


def _local(descend: Callable[[_Surface, Array, int], None]) -> Callable[..., None]:
    """A strategy that descends from the middle of each box."""

    def strategy(
        validator: Validator, param_grid: Any, n_iter: int, rng: np.random.RandomState
    ) -> None:
        surfaces = [_Surface(validator, box) for box in space.boxes(param_grid)]
        validator.expected = n_iter * len(surfaces)
        for surface in surfaces:
            centre = np.full(len(surface.box.names), 0.5)
            surface.risks([centre])
            if len(centre):
                descend(surface, centre, n_iter)
        _settle(validator, [path for surface in surfaces for path in surface.paths])

    return strategy


STRATEGIES = {
    "grid": grid,
    "two_stage": two_stage,
    "random": random,
    "nelder_mead": _local(_simplex),
    "pattern": _local(_compass),
}
