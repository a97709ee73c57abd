"""What is open to a search, and where it starts.

Starting values come from the data, in the manner of Cherkassky and Ma (2004): C from the spread
of y, and the width from the spread of X and the number of rows. They are the estimators' "auto".
"""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.model_selection import ParameterGrid

from tailsvm._errors import InputError
from tailsvm._estimators.problem import Problem, prepare
from tailsvm._estimators.settings import is_word
from tailsvm._estimators.spec import Spec
from tailsvm._preparation.defaults import diameter
from tailsvm._preparation.table import read_table
from tailsvm._runtime.sparse import WIDE, is_wide
from tailsvm._selection import tariffs
from tailsvm._selection.paths import Job, Params, Trial, key_of
from tailsvm.kernels._standard import BY_NAME

_MOST_RADIAL_ROWS = 5000  # Of sparse rows. Beyond, an exact radial fit takes many seconds.
_SCALES = ("lam", "C", "width", "gamma", "epsilon")  # Searched on a logarithmic axis.
_RIVALS = {"lam": ("C", None), "C": ("lam", "auto"), "width": ("gamma", None)}
_RIVALS["gamma"] = ("width", "auto")


def has_open_lam(spec: Spec) -> bool:
    return spec.has_auto_lam and not spec.is_hard_margin


def has_open_width(spec: Spec) -> bool:
    return spec.has_auto_width and is_word(spec.kernel, *BY_NAME) and spec.kernel != "linear"


def default_grid(job: Job) -> dict[str, list[float]]:
    """Widths and penalties around their starting values, unless the estimator fixes them."""
    spec, grid = job.spec({}), {}
    start = (
        tariffs.fitted_to(job.model, job.data.dataset)
        if spec.kind == "mean"
        else prepare(spec, job.data.dataset)
    )
    if has_open_width(spec):
        grid["width"] = (start.width * 2.0 ** np.arange(-3, 4)).tolist()
    if has_open_lam(spec):
        lam = start.objectives[0].lam
        if isinstance(start, Problem) and spec.kernel == "linear" and is_wide(start.rows.X):
            lam *= diameter(start.rows, start.units.levels) ** 2  # k(x, x) is about so large.
        grid["lam"] = (lam * 4.0 ** np.arange(3, -5, -1)).tolist()
    return grid


def needs_exact_fits(spec: Spec, X: Any) -> bool:
    """Whether the default search is a grid. A tariff learns its terms from y, and a few hundred
    centres cannot stand for sparse rows, nor for a linear function of many columns."""
    if spec.kind == "mean" or issparse(X):
        return True
    return is_word(spec.kernel, "linear") and len(read_table(X).columns) > WIDE


def automatic_grid(job: Job) -> list[dict[str, list[Any]]]:
    """The default search's candidates where it `needs_exact_fits`."""
    spec = job.spec({})
    if is_word(spec.kernel, "additive"):  # A tariff chooses its own λ.
        is_open = is_word(job.model.get_params()["interactions"], "auto")
        return [{"interactions": [False, "auto"]} if is_open else {}]
    if spec.kind == "mean":
        return [{"width": default_grid(job)["width"][2:]} if has_open_width(spec) else {}]
    is_open = spec.kernel == "rbf" and has_open_width(spec)
    if not (has_open_lam(spec) and (is_open or spec.kernel == "linear")):
        return [_grid_around(job, {})]
    linear: Params = {"kernel": "linear"} if is_open else {}
    # Columns in one unit, such as the weights of words, often do better as they are.
    choices = [linear] + [linear | {"standardize": False}] * bool(spec.standardize)
    choices += [{}] * (is_open and len(job.data.y) <= _MOST_RADIAL_ROWS)
    return [_grid_around(job, each) for each in choices]


def _grid_around(job: Job, fixed: Params) -> dict[str, list[Any]]:
    grid = default_grid(replace(job, model=job.configured(fixed)))
    if "width" in grid:  # Distances between wide rows differ little, and so do good widths.
        grid["width"] = grid["width"][2:5]
    return grid | {name: [value] for name, value in fixed.items()}


@dataclass(frozen=True, eq=False)
class Box:
    """A grid seen as ranges: settings held fixed, and scales whose logarithms may vary."""

    fixed: Params
    names: tuple[str, ...]
    low: Any
    high: Any

    def at(self, point: Any) -> Params:
        """The candidate at a point of the unit cube."""
        values = self.low * (self.high / self.low) ** np.clip(point, 0, 1)
        return self.fixed | {n: float(f"{v:.6g}") for n, v in zip(self.names, values, strict=True)}


def is_scale(name: str, values: Any) -> bool:
    """Whether a grid's values are several positive numbers, between which any other would do."""
    are_positive = all(isinstance(value, Real) and float(value) > 0 for value in values)
    return name in _SCALES and are_positive and len(set(values)) > 1


def boxes(param_grid: Any) -> list[Box]:
    """One box for each combination of the settings that are not scales."""
    found = []
    for grid in ParameterGrid(param_grid).param_grid:
        names = tuple(name for name in sorted(grid) if is_scale(name, grid[name]))
        low, high = (np.array([end(grid[name]) for name in names], float) for end in (min, max))
        others = {name: values for name, values in grid.items() if name not in names}
        found += [Box(fixed, names, low, high) for fixed in ParameterGrid(others)]
    return found


def checked(job: Job, params: Params) -> Params:
    """A candidate in plain values. `C` clears the model's `lam`, `gamma` its `width`, and so on."""
    model = job.model
    known = model.get_params(deep=False)
    for name in params:
        if name not in known:
            raise InputError(f"param_grid names {name!r}, which {type(model).__name__} lacks.")
    if "quantile" in params:
        raise InputError(
            "param_grid cannot vary quantile: risks at different levels do not compare."
        )
    params = {name: _plain(value) for name, value in params.items()}
    for name, (rival, unset) in _RIVALS.items():
        is_set = known.get(rival) is not None and not is_word(known[rival], "auto")
        if name in params and rival not in params and is_set:
            params[rival] = unset
    if job.spec(params).is_precomputed != job.spec({}).is_precomputed:
        raise InputError("param_grid cannot mix a precomputed kernel with others.")
    return params


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def trials_of(candidates: list[Params]) -> list[Trial]:
    """Gather the candidates that differ only in their penalty, since they share their work."""
    trials: dict[str, Trial] = {}
    for candidate in candidates:
        shared = dict(candidate)
        penalty: Params = {name: shared.pop(name) for name in ("lam", "C") if name in shared}
        trials.setdefault(key_of(shared), Trial(shared, [])).penalties.append(penalty)
    return list(trials.values())
