"""How many shards a fit has, and the threads, memory and rank that each may use.

The layout is taken from the cluster as the fit first finds it, and kept if workers are lost.
So a fit that is repeated on fewer workers ends on the same bits.
"""

import math
from dataclasses import dataclass

from tailsvm._cluster.connection import Connection
from tailsvm._errors import InputError
from tailsvm._runtime.threads import DEFAULT_MEMORY, Resources
from tailsvm._solvers.workspace import memory_needed

_SHARE = 0.4  # Of a worker's memory. It may inherit a second shard, and Dask pauses it at 0.8.
_RANK = 1500  # Without max_memory. A step's time grows with its square.


@dataclass(frozen=True)
class Layout:
    """`max_memory` is the caller's, and `offered` the least that a worker's own limit allows."""

    n_shards: int
    threads: int
    max_memory: float | None
    offered: float

    @classmethod
    def of(cls, connection: Connection, threads: int | None, max_memory: float | None) -> "Layout":
        workers = connection.workers().values()
        offered = _SHARE * min(worker["memory_limit"] or math.inf for worker in workers)
        threads = threads or min(worker["nthreads"] for worker in workers)
        return cls(len(workers), threads, max_memory, offered)

    def resources(self, n_rows: int, n_features: int) -> Resources:
        """What is left to a worker whose shard has this size."""
        needed, memory = memory_needed(n_rows, n_features), self.max_memory or self.offered
        if needed > memory:
            source = "max_memory" if self.max_memory else f"{_SHARE:.0%} of a worker's memory"
            raise InputError(
                f"A worker's {n_rows:,} rows of {n_features} features need at least {needed} bytes "
                f"({needed / 1e6:,.0f} MB), but {source} is {memory:.0f}. Add workers, with a "
                "few partitions for each, or raise max_memory."
            )
        spare = DEFAULT_MEMORY if memory == math.inf else memory - needed + 2e6
        return Resources(self.threads, spare)

    def largest_rank(self, resources: Resources, n_centers: int | None = None) -> int:
        """The rank at which the pivot pool's matrix and every shard's Hessian fit on the client."""
        memory = min(resources.memory, self.max_memory or DEFAULT_MEMORY)
        rank = int(math.sqrt(memory / (200 + 24 * self.n_shards)))
        return rank if self.max_memory or n_centers else min(rank, _RANK)
