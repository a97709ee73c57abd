"""Objects that live on the workers between calls, and are all called in one round trip.

Each is held by a Dask actor, which is never spilled or moved, and is freed when the client lets
go of it or dies. Calls go through the scheduler, unless the client is `direct_to_workers`.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tailsvm._cluster.connection import Connection, WorkerLost
from tailsvm._runtime.threads import serial_blas


@dataclass(frozen=True)
class _Sealed:
    """Dask rebuilds the lists and tuples that it sends, but pickles an object like this whole."""

    content: Any


class _Home:
    def __init__(self, resident: Any) -> None:
        self._resident = resident

    def run(self, call: _Sealed) -> _Sealed:
        function, args = call.content
        with serial_blas():
            return _Sealed(function(self._resident, *args))

    def replace(self, call: _Sealed) -> _Sealed:
        self._resident = self.run(call).content
        return _Sealed(None)


class Residents:
    """Objects that stay on the workers: one for each of the `contents`, on the worker named."""

    def __init__(self, connection: Connection, contents: list[Any], workers: list[str]) -> None:
        self._connection, self._workers = connection, workers
        self._futures = [
            connection.client.submit(_Home, content, workers=[worker], actor=True, pure=False)
            for content, worker in zip(contents, workers, strict=True)
        ]
        self._homes: list[Any] = []

    def __len__(self) -> int:
        return len(self._workers)

    def await_arrival(self) -> None:
        client = self._connection.client
        self._homes = self._connection.wait(lambda: client.gather(self._futures), self._workers)

    def run(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """`function(resident, *args)` of each, in the order of their making."""
        return self._visit("run", _Sealed((function, args)))

    def replace(self, function: Callable[..., Any], *args: Any) -> None:
        """Make `function(resident, *args)` the resident, where it is."""
        self._visit("replace", _Sealed((function, args)))

    def _visit(self, method: str, call: _Sealed) -> list[Any]:
        async def ask_all() -> list[Any]:
            if any(future.status != "finished" for future in self._futures):
                raise WorkerLost
            answers = [getattr(home, method)(call) for home in self._homes]
            try:
                return await asyncio.gather(*answers)
            except OSError as error:  # An actor's word for a worker that it cannot reach.
                raise WorkerLost from error

        return [answer.content for answer in self._connection.wait(ask_all, self._workers)]

    def release(self) -> None:
        with suppress(ConnectionError):  # A lost cluster holds nothing.
            self._connection.start(lambda: self._connection.client.cancel(self._futures))
