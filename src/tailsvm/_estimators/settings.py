"""The parameters that all estimators share: checked once, then resolved against the data."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from tailsvm._errors import InputError
from tailsvm._preparation import defaults
from tailsvm._preparation.binding import bind
from tailsvm._preparation.columns import Encoder
from tailsvm._preparation.rows import Rows
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import DEFAULT_MEMORY, Resources, all_cores
from tailsvm.kernels import Kernel, Polynomial
from tailsvm.kernels._standard import BY_NAME
from tailsvm.losses import BoxLoss, Loss, SmoothLoss
from tailsvm.losses._base import positive


def is_word(value: Any, *words: str) -> bool:
    """Whether a parameter, which may be an array, is one of these words."""
    return isinstance(value, str) and value in words


def check_choice(name: str, value: Any, words: Any, other: str = "") -> None:
    if not is_word(value, *words):
        raise InputError(
            f"{name} must be one of {', '.join(map(repr, words))}{other}; got {value!r}."
        )


def check_transform(name: str, value: Any) -> None:
    if value is not None:
        check_choice(name, value, ["asinh"], " or None")


def check_loss(loss: Any, names: Any, is_margin: bool) -> None:
    if not isinstance(loss, BoxLoss | SmoothLoss):
        return check_choice("loss", loss, names, ", a BoxLoss or a SmoothLoss")
    if loss.is_margin != is_margin:
        raise InputError(f"loss={loss!r} is for {'regression' if is_margin else 'classification'}.")
    if isinstance(loss, BoxLoss):
        if not (loss.lower <= 0 < loss.upper and loss.epsilon >= 0 and loss.delta >= 0):
            raise InputError(f"loss={loss!r} needs lower ≤ 0 < upper, epsilon ≥ 0 and delta ≥ 0.")
        is_hard_margin = is_margin and loss.lower == 0 and loss.epsilon == 0
        if loss.lipschitz == math.inf and loss.delta == 0 and not is_hard_margin:
            raise InputError(f"loss={loss!r} needs finite limits, or a positive delta.")
    return None


def _check_positive(name: str, value: Any, words: tuple[str, ...] = ()) -> None:
    """One positive number, a list of them, or one of the words."""
    if not is_word(value, *words):
        array = np.asarray(value)
        is_numeric = array.dtype.kind in "iuf" and array.ndim <= 1 and array.size > 0
        if not is_numeric or not np.all((array > 0) & np.isfinite(array)):
            choices = "".join(f", or {word!r}" for word in words)
            raise InputError(f"{name} must be positive and finite{choices}; got {value!r}.")


def check_shared(model: Any) -> None:
    if not isinstance(model.kernel, Kernel):
        names = [*BY_NAME, "precomputed"]
        check_choice("kernel", model.kernel, names, " or an object from tailsvm.kernels")
    _check_positive("width", model.width, ("auto",))
    _check_positive("lam", model.lam, ("auto", "consistent"))
    for ours, theirs in (("width", "gamma"), ("lam", "C")):
        if getattr(model, theirs) is not None:
            _check_positive(theirs, getattr(model, theirs))
            if not is_word(getattr(model, ours), "auto"):
                raise InputError(f"Give either {ours} or {theirs}, not both.")
    has_width = model.gamma is not None or not is_word(model.width, "auto")
    if has_width and not is_word(model.kernel, *BY_NAME):
        raise InputError("A kernel object or a precomputed kernel takes no width or gamma.")
    check_transform("feature_transform", model.feature_transform)
    if model.feature_transform and is_word(model.kernel, "precomputed"):
        raise InputError("A precomputed kernel takes no feature_transform.")
    for name in ("fit_intercept", "standardize", "warm_start"):
        if not isinstance(getattr(model, name), bool | np.bool_):
            raise InputError(f"{name} must be True or False; got {getattr(model, name)!r}.")
    positive("tol", model.tol)
    for name in ("max_iter", "max_time", "max_memory"):
        limit = getattr(model, name)
        if limit is not None and not (isinstance(limit, Real) and float(limit) > 0):
            raise InputError(f"{name} must be a positive number or None; got {limit!r}.")
    threads(model.n_jobs)


def threads(n_jobs: Any) -> int:
    """None and −1 mean all cores, −2 all but one, and so on."""
    if n_jobs is None:
        return all_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a whole number other than 0, or None; got {n_jobs!r}.")
    return int(n_jobs) if int(n_jobs) > 0 else max(all_cores() + 1 + int(n_jobs), 1)


def resources(model: Any) -> Resources:
    return Resources(threads(model.n_jobs), min(model.max_memory or DEFAULT_MEMORY, 1e15))


def kernel_and_width(model: Any, rows: Rows, encoder: Encoder) -> tuple[Kernel, Any]:
    """The kernel on the encoded columns, and its width by input column (None for an object)."""
    if isinstance(model.kernel, Kernel):
        return bind(model.kernel, encoder.columns), None
    if model.gamma is not None:
        width = np.asarray(model.gamma, float) ** -0.5
    elif is_word(model.width, "auto"):
        width = np.asarray(defaults.automatic_width(model.kernel, rows, encoder.owners))
    else:
        width = np.array(model.width, float)
    kind = BY_NAME[model.kernel]
    kernel = Polynomial(width, model.degree, model.coef0) if kind is Polynomial else kind(width)
    return bind(kernel, encoder.columns), width if width.ndim else float(width)


def lams(model: Any, losses: list[Loss], spread: float, total: float) -> Array:
    """λ for each function."""
    if model.C is None and isinstance(model.lam, str):
        is_consistent = model.lam == "consistent"
        return np.array([defaults.automatic_lam(L, spread, total, is_consistent) for L in losses])
    name, given = ("lam", model.lam) if model.C is None else ("C", model.C)
    values = np.asarray(given, float)
    if values.ndim and len(values) != len(losses):
        raise InputError(
            f"{name} has {len(values)} values, but {len(losses)} function(s) are fitted; "
            "give one number, or one for each level."
        )
    values = np.broadcast_to(values if model.C is None else 1 / (2 * values * total), len(losses))
    if not np.all((values > 1e-100) & (values < 1e100)):
        raise InputError(f"{name}={given!r} puts λ outside 1e-100 to 1e100.")
    return values.copy()
