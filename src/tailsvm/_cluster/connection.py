"""Calls to the cluster that end in an answer, in `WorkerLost` or in a `ConnectionError`.

Dask itself waits for ever for a worker that will not come. So each call runs on the client's event
loop, while the calling thread checks that the scheduler and the workers are still there.
"""

import asyncio
import concurrent.futures
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any, TypeVar

import dask
from dask.utils import parse_timedelta
from distributed import Client, get_client
from distributed.comm import CommClosedError

Result = TypeVar("Result")

_POLL = 0.25  # Seconds between looks at the workers, so that Ctrl-C and a loss show at once.
_ATTEMPTS = 5  # A fit that loses workers more often is probably what kills them.
_BUSY = 4  # Times the patience, for a scheduler that is silent: a large graph can keep it so.


class WorkerLost(Exception):
    """A worker is gone, and with it the state of a shard."""


def current_client() -> Client | None:
    try:
        return get_client()
    except ValueError:
        return None


class Connection:
    """A running client. Its patience is Dask's `distributed.comm.timeouts.connect`."""

    def __init__(self) -> None:
        client = current_client()
        if client is None or client.asynchronous:
            raise ConnectionError(
                "A fit to Dask data needs a running cluster. Start a blocking client first: "
                "dask.distributed.Client() on this machine, or Client(address)."
            )
        self.client: Any = client
        self._patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        # Waits are counted in polls, so that a client that was suspended blames nobody.
        self._polls = max(round(self._patience / _POLL), 1)

    def workers(self) -> dict[str, dict[str, Any]]:
        """The scheduler's record of each worker, by address, once there is at least one."""
        for _ in range(self._polls):
            if workers := self._census():
                return dict(sorted(workers.items()))
            time.sleep(_POLL)
        raise _lost(f"it has had no workers for {self._patience:g} s")

    def _census(self) -> dict[str, dict[str, Any]]:
        answer = self.start(lambda: self.client.scheduler.identity())
        with suppress(OSError, RuntimeError, concurrent.futures.CancelledError):
            if any(self._is_done(answer) for _ in range(_BUSY * self._polls)):
                return answer.result()["workers"]
        answer.cancel()
        raise _lost("its scheduler does not answer")

    def start(self, call: Callable[[], Any]) -> concurrent.futures.Future[Any]:
        """Begin a call to the client on its event loop, where its methods give awaitables."""

        async def awaited() -> Any:
            return await call()

        self._check_open()
        return asyncio.run_coroutine_threadsafe(awaited(), self.client.loop.asyncio_loop)

    def _is_done(self, answer: concurrent.futures.Future[Any]) -> bool:
        concurrent.futures.wait([answer], _POLL)
        self._check_open()
        return answer.done()

    def _check_open(self) -> None:
        if self.client.status != "running":
            raise _lost("the client is no longer connected to its scheduler")

    def wait(self, call: Callable[[], Any], needed: Collection[str] = ()) -> Any:
        """The result of a call to the client, which cannot do without the workers `needed`."""
        answer = self.start(call)
        try:
            while not self._is_done(answer):
                if not self.workers().keys() >= set(needed):
                    raise WorkerLost
            return answer.result()
        except (CommClosedError, concurrent.futures.CancelledError) as error:
            raise WorkerLost from error
        finally:
            answer.cancel()

    def gather(self, futures: list[Any]) -> list[Any]:
        return self.wait(lambda: self.client.gather(futures))

    def persevere(self, work: Callable[[], Result]) -> Result:
        """`work()`, begun afresh whenever it loses a worker."""
        for _ in range(_ATTEMPTS):
            try:
                return work()
            except WorkerLost:
                continue
            except Exception:
                self._check_open()  # Dask has many words for a closed client.
                raise
        raise ConnectionError(
            f"Each of {_ATTEMPTS} attempts lost a Dask worker or its data. The workers may lack "
            "memory, or the rows were scattered and cannot be computed again."
        )


def _lost(cause: str) -> ConnectionError:
    return ConnectionError(f"The Dask cluster is lost: {cause}. Restart it and try again.")
