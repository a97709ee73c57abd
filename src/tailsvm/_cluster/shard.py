"""A worker's shard, with the few sums over rows that a workspace on one machine takes itself."""

from collections.abc import Callable
from functools import reduce
from operator import add
from typing import Any, TypeVar

import numpy as np

from tailsvm._cluster.reading import Block
from tailsvm._cluster.residents import Residents
from tailsvm._preparation.rows import merge
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers import responses
from tailsvm._solvers.intercept import Risk
from tailsvm._solvers.shard import Shard
from tailsvm._solvers.workspace import Workspace
from tailsvm.kernels import Kernel
from tailsvm.losses import Loss

Result = TypeVar("Result")


class HeldShard(Shard):
    """A block in the solver's units, with its repeats merged. `total` is Σw over all shards."""

    def __init__(
        self, block: Block, units: Units, kernel: Kernel, total: float, resources: Resources
    ) -> None:
        rows = units.scaled(merge(block.X, block.y, block.weights))
        super().__init__(rows.X, rows.y, rows.weights / total, resources)
        # A workspace refuses a kernel that overflows.
        self._mean_root = Workspace(kernel, self.X, self.p, resources).shards.mean_root
        self._given = self._true = rows.y

    def size(self) -> Array:
        return np.array([len(self.X), self._mean_root])

    def respond(self, positive: int | None, offset: float, loss: Loss) -> None:
        """Take up y − offset, or one class against the rest."""
        responses.check_size(loss, self._given)
        y = self._given if positive is None else np.where(self._given == positive, 1.0, -1.0)
        self._true = y - offset

    def draw_in(self, low: float, high: float) -> None:
        self.y = np.clip(self._true, low, high)

    def review(self, loss: Loss) -> Array:
        """Keep this round as the best. Return the far responses' part, Σp|u| and the risk."""
        y, t = self._true, self.fitted
        self._best = Risk(loss, self.y, self.p, t)
        far = responses.far_part(loss, y, self.y, self.p, t, self.u)
        return np.array([far, self.p @ np.abs(self.u), self.p @ loss.value(y, t)])

    def of_best(self, method: Callable[..., Result], *args: Any) -> Result:
        """A method of the best round's `Risk`."""
        return method(self._best, *args)


class ClusterShards:
    """The `Shards` whose shards are residents of the workers."""

    def __init__(self, residents: Residents) -> None:
        self._residents = residents
        n_rows, self.mean_root = self.total(HeldShard.size).tolist()
        self.n_rows = int(n_rows)

    def run(self, method: Callable[..., Result], *args: Any) -> list[Result]:
        return self._residents.run(method, *args)

    def total(self, method: Callable[..., Array], *args: Any) -> Array:
        return reduce(add, self.run(method, *args))
