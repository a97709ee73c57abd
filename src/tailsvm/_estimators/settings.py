"""Checks on single parameters."""

from numbers import Integral
from typing import Any

import numpy as np

from tailsvm._errors import InputError
from tailsvm._runtime.threads import DEFAULT_MEMORY, Resources, all_cores
from tailsvm.losses import BoxLoss, SmoothLoss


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
        is_separation = is_margin and loss.lower == 0 and loss.epsilon == 0
        if loss.is_hard_margin and not is_separation:
            raise InputError(f"loss={loss!r} needs finite limits, or a positive delta.")
    return None


def check_positive(name: str, value: Any, words: tuple[str, ...] = ()) -> None:
    """One positive number, a list of them, or one of the words."""
    if not is_word(value, *words):
        array = np.asarray(value)
        is_numeric = array.dtype.kind in "iuf" and array.ndim <= 1 and array.size > 0
        if not is_numeric or not np.all((array > 0) & np.isfinite(array)):
            choices = "".join(f", or {word!r}" for word in words)
            raise InputError(f"{name} must be positive and finite{choices}; got {value!r}.")


def threads(n_jobs: Any) -> int:
    """None and −1 mean all cores, −2 all but one, and so on."""
    if n_jobs is None:
        return all_cores()
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise InputError(f"n_jobs must be a whole number other than 0, or None; got {n_jobs!r}.")
    return int(n_jobs) if int(n_jobs) > 0 else max(all_cores() + 1 + int(n_jobs), 1)


def resources(model: Any) -> Resources:
    return Resources(threads(model.n_jobs), min(model.max_memory or DEFAULT_MEMORY, 1e15))
