"""What is open to a search, and where it starts.

Starting values come from the data, in the manner of Cherkassky and Ma (2004): C from the spread
of y, and the width from the spread of X and the number of rows. They are the estimators' "auto".
"""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.model_selection import ParameterGrid

from tailsvm._errors import InputError
from tailsvm._estimators.problem import prepare
from tailsvm._estimators.settings import is_word
from tailsvm._estimators.spec import Spec
from tailsvm._selection import tariffs
from tailsvm._selection.paths import Job, Params, Trial, key_of
from tailsvm.kernels._standard import BY_NAME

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
        grid["lam"] = (start.objectives[0].lam * 4.0 ** np.arange(3, -5, -1)).tolist()
    return grid


def tariff_grid(job: Job) -> dict[str, list[Any]]:
    """A tariff chooses its own λ, so only its interactions or its kernel's width are open."""
    spec = job.spec({})
    if is_word(spec.kernel, "additive") and is_word(job.model.get_params()["interactions"], "auto"):
        return {"interactions": [False, "auto"]}
    return {"width": default_grid(job)["width"][2:]} if has_open_width(spec) else {}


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
