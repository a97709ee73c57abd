"""The roundest number in an interval, for the end of a band."""

from collections.abc import Callable

import numpy as np

from tailsvm._runtime.arrays import Array

DIGITS = 17  # Every double is a decimal of so many.


def roundest(above: Array, most: Array) -> tuple[Array, Array]:
    """In each interval (above, most], the number of fewest digits, and those. A last 5 is half.

    An empty interval has infinitely many.
    """
    top = np.floor(np.log10(np.maximum(np.abs([above, most]).max(axis=0), 1e-280))) + 1

    def floor(step: int) -> Array:
        exponent, unit = top - (step + 1) // 2, 5.0 if step % 2 else 1.0
        up, down = 10.0 ** np.maximum(-exponent, 0), 10.0 ** np.maximum(exponent, 0)
        count = np.round(most * up / down / unit) * unit
        count -= unit * (count * down / up > most)
        return count * down / up + 0.0  # Not −0.

    return first_within(above, most, floor, 2 * DIGITS - 3, 0.5)


def first_within(
    above: Array, most: Array, floor: Callable[[int], Array], n_steps: int, digits_a_step: float
) -> tuple[Array, Array]:
    """`floor(step)` rounds `most` down, the more finely the later the step."""
    found, digits = most.copy(), np.where(above < most, DIGITS, np.inf)
    for step in reversed(range(n_steps)):
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = floor(step)
        is_within = (above < rounded) & (rounded <= most)
        found[is_within], digits[is_within] = rounded[is_within], step * digits_a_step
    return found, digits
