"""Shards that are residents of a cluster's workers."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from tailsvm._cluster.reading import EncodedRows
from tailsvm._cluster.residents import Residents
from tailsvm._preparation.rows import merge
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.problem import Function
from tailsvm._solvers.shard import Shard, Shards
from tailsvm.kernels import Kernel

Result = TypeVar("Result")


def shard_of(block: EncodedRows, units: Units, total: float, resources: Resources) -> Shard:
    """A block in the solver's units, with its repeats merged. `total` is Σw over all shards."""
    rows = units.scaled(merge(block.X, block.response, units.encoder.levels))
    return Shard(rows.X, rows.weights / total, resources, rows.y, rows.response.offset)


class ClusterShards(Shards):
    """No row comes back from the workers, so a solution is fitted on the rows of a `sample`."""

    def __init__(self, kernel: Kernel, residents: Residents, sample: Array) -> None:
        self._residents, self._sample = residents, sample
        super().__init__(kernel)

    def run(self, function: Callable[..., Result], *args: Any) -> list[Result]:
        return self._residents.run(function, *args)

    def by_row(self, function: Function) -> tuple[Array, Array]:
        return np.empty(0), function(self._sample)
