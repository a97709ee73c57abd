"""A block of rows, and the set of all blocks.

An engine asks each block for sums over its rows. So the blocks may live anywhere: `Shards` only
has to call a function on each and gather the results.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm._runtime.sparse import is_wide
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.problem import Function, Objective
from tailsvm._solvers.terms import Terms, terms_of
from tailsvm.kernels import Kernel, Linear

Result = TypeVar("Result")

_MOST_KEPT = 64e6  # Bytes of Z. In a larger table most rows are frozen, and never need theirs.
_SAMPLED = 2000  # Rows whose mean is good to a few per cent.


@dataclass(frozen=True, eq=False)
class Survey:
    """A factor's residual diagonal in every row and, if it is small, Z with a spare column."""

    key: bytes
    residuals: Array
    Z: Array | None


def _key(factor: Factor) -> bytes:
    """A key that identifies a factor, also when it is a copy from another process."""
    return factor.pivots.tobytes() + factor.L[-1].tobytes()


class Shard:
    """Rows X with weights p, which sum to 1 over all shards.

    `y` and `offset` are what an engine fits. It leaves its multipliers in `u` and f(x) + b in
    `fitted`, and may keep anything else in `state`.
    """

    def __init__(
        self,
        X: Array,
        p: Array,
        resources: Resources,
        y: Array | None = None,
        offset: Array | None = None,
    ) -> None:
        self.X, self.p, self.resources = X, p, resources
        self.given = y, offset
        self.y = self.unclipped = self.u = self.fitted = np.empty(0)
        self.offset = offset
        self.best = self.u, self.fitted
        self.state: Any = None
        self._survey: Survey | None = None
        self._diagonal: tuple[Kernel, Array] | None = None

    def diagonal(self, kernel: Kernel) -> Array:
        """k(x, x) in every row. It is kept for wide rows, where it takes a pass over them."""
        if self._diagonal is not None and self._diagonal[0] is kernel:
            return self._diagonal[1]
        if not is_wide(self.X) or type(kernel) is not Linear:
            return kernel.diagonal(self.X)
        pieces = slices(len(self.X), len(self.X) // 2 + 1)
        values = np.concatenate(self.resources.map(partial(_diagonal, kernel, self.X), pieces))
        self._diagonal = kernel, values
        return values

    def survey(self, factor: Factor) -> Survey:
        """The factor on all rows. The last one is kept, since a fit follows the search for it."""
        if self._survey is None or self._survey.key != _key(factor):
            self._survey, shape = None, (len(self.X), factor.rank + 1)
            is_small = 8 * shape[0] * shape[1] <= min(self.resources.memory / 4, _MOST_KEPT)
            Z = np.empty(shape) if is_small else None
            self._survey = Survey(_key(factor), factor.residuals(self.X, self.resources, Z), Z)
        return self._survey

    def stored_features(self, factor: Factor) -> Array | None:
        """Z on all rows, if the last survey was of this factor and kept it."""
        return self._survey.Z if self._survey and self._survey.key == _key(factor) else None

    def terms(
        self, objective: Objective, rows: Array | slice = slice(None), fraction: float = 1.0
    ) -> Terms:
        """The loss terms of some rows, which stand for all if they are this fraction of them."""
        cost = self.p[rows] / (2 * objective.lam * fraction)
        offset = None if self.offset is None else self.offset[rows]
        return terms_of(objective.loss, self.y[rows], cost, offset)

    def keep(self) -> None:
        """Remember `u` and `fitted` as the `best` so far."""
        self.best = self.u.copy(), self.fitted


class Shards(ABC):
    """All the rows of a problem, wherever they are. `mean_root` is Σ p √k(x, x)."""

    def __init__(self, kernel: Kernel) -> None:
        n_rows, self.mean_root = self.total(_size, kernel).tolist()
        self.n_rows = int(n_rows)

    @abstractmethod
    def run(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        """`function(shard, *args)` of every shard, always in the same order."""

    @abstractmethod
    def by_row(self, function: Function) -> tuple[Array, Array]:
        """A solution's `multipliers` and `fitted`, given its function."""

    def total(self, function: Callable[..., Any], *args: Any) -> Any:
        """The sum of `run`."""
        return reduce(add, self.run(function, *args))


def _diagonal(kernel: Kernel, X: Array, rows: slice) -> Array:
    with np.errstate(over="ignore", invalid="ignore"):
        return kernel.diagonal(X[rows])


def _size(shard: Shard, kernel: Kernel) -> Array:
    """The rows, and Σ p √k(x, x). That only steers, so a bounded kernel's is from a sample."""
    if kernel.bound < 1e75 and len(shard.p) > _SAMPLED:
        some = spread_rows(len(shard.p), _SAMPLED / len(shard.p))
        mean = np.average(np.sqrt(kernel.diagonal(shard.X[some])), weights=shard.p[some])
        return np.array([len(shard.p), mean * shard.p.sum()])
    with np.errstate(over="ignore", invalid="ignore"):
        diagonal = shard.diagonal(kernel)
    if not np.all((diagonal >= 0) & (diagonal < 1e150)):  # Its square must be finite too.
        raise InputError(
            "The kernel's k(x, x) is negative, or too large for floating point, in some rows. "
            "Check the scaling of X: use standardize=True, a larger width or a bounded kernel."
        )
    return np.array([len(diagonal), shard.p @ np.sqrt(diagonal)])


class LocalShards(Shards):
    """All rows as one shard, in this process."""

    def __init__(self, kernel: Kernel, shard: Shard) -> None:
        self.shard = shard
        super().__init__(kernel)

    def run(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        return [function(self.shard, *args)]

    def by_row(self, function: Function) -> tuple[Array, Array]:
        return self.shard.best
