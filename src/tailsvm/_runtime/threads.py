"""One pool of threads for all parallel work, with BLAS held to one thread meanwhile.

Compiled loops are serial and release the interpreter's lock. Unlike Numba's own threading layers,
that is safe from several calling threads and after a fork. Work is cut by size alone, never by
the number of threads, so results do not depend on `n_jobs`.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

DEFAULT_MEMORY = 2 * 10**9  # Bytes. It leaves a laptop with 8 GB room for the caller's data.


@cache
def all_cores() -> int:
    from joblib import cpu_count

    return int(cpu_count())


@dataclass(frozen=True)
class Resources:
    """The threads, and the bytes of working memory, that one computation may use."""

    threads: int = field(default_factory=all_cores)
    memory: float = DEFAULT_MEMORY

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """`work` of every item, in order. The calling thread takes part, so calls may nest."""
        if self.threads == 1 or len(items) < 2:
            return [work(item) for item in items]
        results: list[Any] = [None] * len(items)
        waiting = enumerate(items)

        def drain() -> None:
            try:
                for index, item in waiting:
                    results[index] = work(item)
            finally:
                for _ in waiting:  # After an error or Ctrl-C, leave the others nothing to start.
                    pass

        helpers = [_shared.pool.submit(drain) for _ in range(min(self.threads, len(items)) - 1)]
        drain()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return results


class _Shared:
    """The state that belongs to one process. A forked child starts its own."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.pool = ThreadPoolExecutor(max(os.cpu_count() or 1, 8), thread_name_prefix="tailsvm")
        self.lock = threading.Lock()
        self.callers = 0
        self.blas_threads: list[int] = []


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.reset)


@cache
def _blas() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy's BLAS must be loaded to be found)

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas(), counts, strict=True):
        library.set_num_threads(count)
        # OpenBLAS's controller obeys only the thread that last used it, until that one lets go.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is process-wide, so the last caller out lifts it."""
    with _shared.lock:
        if _shared.callers == 0:
            _shared.blas_threads = [library.num_threads for library in _blas()]
            _set_blas_threads([1] * len(_blas()))
        _shared.callers += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.callers -= 1
            if _shared.callers == 0:
                _set_blas_threads(_shared.blas_threads)
