"""A caller's Dask collections on their way to being shards: read, dealt out, sampled, scaled.

Consecutive partitions are joined into one shard for each worker, so rows move between workers at
most once. Which rows meet in a shard depends on the `Layout` alone.
"""

from collections import Counter
from typing import Any, Self

import numpy as np

from tailsvm._cluster import partitions, reading, sample
from tailsvm._cluster.connection import Connection
from tailsvm._cluster.layout import Layout
from tailsvm._cluster.reading import Classes
from tailsvm._cluster.residents import Residents
from tailsvm._cluster.shard import ClusterShards, shard_of
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array
from tailsvm.kernels import Kernel


class ClusterTable:
    """Call `read`, `sample` and `shards` in turn, within a `with` that frees the workers."""

    def __init__(self, connection: Connection, layout: Layout) -> None:
        self._connection, self._layout = connection, layout
        self._partitions: list[Any] = []
        self._residents: Residents | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._release_partitions()
        if self._residents is not None:
            self._residents.release()

    def read(self, tasks: list[Any]) -> None:
        """Run `reading.read` on every partition, and learn the `summaries` and the `encoder`."""
        client = self._connection.client
        self._partitions = client.compute(tasks)
        found = self._connection.gather(client.map(reading.summary_of, self._partitions))
        self._lengths = np.array([summary.n_rows if summary else 0 for summary in found])
        self._used = np.flatnonzero([summary and summary.totals.any() for summary in found])
        self.summaries = [summary for summary in found if summary]
        partitions.check_some([summary.totals.sum() for summary in self.summaries])
        self.encoder = reading.common_encoder(self.summaries)

    def sample(self, classes: Classes | None, total: float) -> sample.WeightedSample:
        """`deal` the rows, and draw from them. `total` is the sum of weights."""
        self._total = total
        return sample.draw(self.deal(classes), self.encoder, int(self._lengths.sum()), total)

    def deal(self, classes: Classes | None) -> Residents:
        """Deal the rows out to the workers, as one `reading.EncodedRows` for each."""
        groups = self._groups()
        most = max(int(self._lengths[group].sum()) for group in groups)
        n_features = len(self.encoder.columns) + len(self.encoder.flagged)
        self.resources = self._layout.resources(most, n_features)
        firsts = (np.cumsum(self._lengths) - self._lengths).tolist()
        contents = [[(firsts[at], self._partitions[at]) for at in group] for group in groups]
        self._residents = Residents(self._connection, contents, self._hosts(groups))
        self._residents.await_arrival()
        self._release_partitions()
        self._residents.replace(reading.join, self.encoder, classes)
        return self._residents

    def shards(self, units: Units, kernel: Kernel, sample_X: Array) -> ClusterShards:
        assert self._residents is not None
        self._residents.replace(shard_of, units, self._total, self.resources)
        return ClusterShards(kernel, self._residents, sample_X)

    def _groups(self) -> list[list[int]]:
        """Runs of partitions with about equally many rows."""
        lengths = self._lengths[self._used]
        middles = (np.cumsum(lengths) - lengths / 2) / lengths.sum()
        owners = (middles * self._layout.n_shards).astype(int)
        return [self._used[owners == owner].tolist() for owner in np.unique(owners)]

    def _hosts(self, groups: list[list[int]]) -> list[str]:
        """For each group, of the least busy workers the one that has most of it already."""
        connection = self._connection
        load = dict.fromkeys(connection.workers(), 0)
        holders = connection.wait(lambda: connection.client.who_has(self._partitions))
        hosts = []
        for group in groups:
            held = Counter(each for at in group for each in holders[self._partitions[at].key])
            hosts.append(min(load, key=lambda worker: (load[worker], -held[worker])))
            load[hosts[-1]] += 1
        return hosts

    def _release_partitions(self) -> None:
        while self._partitions:
            self._partitions.pop().release()
