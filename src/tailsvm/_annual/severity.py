"""The caller's claim sizes, fitted or from SciPy, behind one interface."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from tailsvm._annual.survival import NEGLIGIBLE
from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array
from tailsvm.tails._distribution import Distribution
from tailsvm.tails._result import TailWarning

_MOST_VALUES = 2**17  # Of a discrete distribution, each of which gets a cell.
_UNCOUNTED = 1e-10  # The chance that a sum of that many probabilities may leave out.


class Sizes(Protocol):
    """A distribution for each of some rows."""

    has_error: ClassVar[bool]

    def __len__(self) -> int: ...

    def survival(self, amounts: Array) -> Array:
        """Return P(Y > amount), with a row for each row."""

    def means(self) -> Array:
        """Return the rows' means, which may be infinite."""

    def breaks(self) -> Array:
        """Return the amounts where an atom or a corner is known to be."""

    def take(self, rows: Array) -> "Sizes": ...

    def draws(self, n: int, rng: np.random.Generator) -> Iterable["Sizes"]:
        """Return versions that differ by the error of a fit: n of them, or none."""


def read_severity(severity: Any) -> tuple[Sizes, Array | None]:
    """Return the rows, and their shares if they were pooled into one."""
    if isinstance(severity, Distribution):
        rows, shares = severity.unpooled()
        return _Fitted(rows), shares
    if hasattr(severity, "ccdf"):  # SciPy's newer classes.
        return _Single(severity.ccdf, np.ravel(severity.support())), None
    if not hasattr(severity, "sf") or getattr(severity, "shapes", None):
        raise InputError(
            "severity must be a Distribution, from a model's predict_distribution, or a frozen "
            f"SciPy distribution such as stats.lognorm(2); got {type(severity).__name__}."
        )
    ends = np.array(severity.support(), float)
    if ends.ndim > 2 or np.isnan(ends).any():
        raise InputError("severity's parameters must be valid numbers, or columns of them.")
    if ends.ndim == 2:
        return _Frozen(severity, ends.shape[1]), None
    return _discrete(severity) if hasattr(severity, "pmf") else _Single(severity.sf, ends), None


@dataclass(frozen=True)
class _Fitted:
    rows: Distribution
    has_error: ClassVar[bool] = True

    def __len__(self) -> int:
        return len(self.rows)

    def survival(self, amounts: Array) -> Array:
        return self.rows.exceedance_probability(amounts[None])

    def means(self) -> Array:
        with warnings.catch_warnings(action="ignore", category=TailWarning):
            return self.rows.mean()

    def breaks(self) -> Array:
        return self.rows.atoms()

    def take(self, rows: Array) -> Sizes:
        return _Fitted(self.rows.take(rows))

    def draws(self, n: int, rng: np.random.Generator) -> Iterable[Sizes]:
        return map(_Fitted, self.rows.draws(n, rng))


@dataclass(frozen=True, eq=False)
class _Single:
    """One known distribution."""

    function: Callable[[Array], Array]
    known: Array
    has_error: ClassVar[bool] = False

    def __len__(self) -> int:
        return 1

    def survival(self, amounts: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(self.function(amounts), float)[None]

    def means(self) -> Array:
        return np.full(1, np.inf)  # Only rows that are pooled need theirs.

    def breaks(self) -> Array:
        return self.known

    def take(self, rows: Array) -> Sizes:
        return self

    def draws(self, n: int, rng: np.random.Generator) -> Iterable[Sizes]:
        return ()


@dataclass(frozen=True, eq=False)
class _Frozen:
    """A SciPy distribution whose parameters have an entry for each row."""

    frozen: Any
    n_rows: int
    has_error: ClassVar[bool] = False

    def __len__(self) -> int:
        return self.n_rows

    def survival(self, amounts: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.frozen.sf(amounts[:, None]).T

    def means(self) -> Array:
        return np.broadcast_to(self.frozen.mean(), self.n_rows)

    def breaks(self) -> Array:
        return np.ravel(self.frozen.support())

    def take(self, rows: Array) -> Sizes:
        def cut(parameter: Any) -> Array:
            return np.broadcast_to(parameter, self.n_rows)[rows]

        named = {name: cut(value) for name, value in self.frozen.kwds.items()}
        return _Frozen(self.frozen.dist(*map(cut, self.frozen.args), **named), len(rows))

    def draws(self, n: int, rng: np.random.Generator) -> Iterable[Sizes]:
        return ()


def _discrete(severity: Any) -> Sizes:
    """List the values once. SciPy's own `sf` may add up every one of them at each call."""
    family = getattr(severity, "dist", severity)
    if hasattr(family, "xk"):
        values, masses = family.xk + (severity.support()[0] - family.xk[0]), family.pk
    else:
        values = max(severity.ppf(NEGLIGIBLE), severity.support()[0]) + np.arange(_MOST_VALUES)
        masses = severity.pmf(values)
        if masses.sum() < 1 - _UNCOUNTED:
            raise InputError(
                f"severity is discrete with over {_MOST_VALUES:,} values that matter. Give a "
                "continuous distribution in its place."
            )
    chances = np.append(np.cumsum(masses[::-1])[::-1], 0) / masses.sum()
    return _Single(lambda at: chances[np.searchsorted(values, at, side="right")], values)
