"""Progress on the current `sys.stderr`: a bar on a terminal, occasional plain lines elsewhere."""

import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

Update = Callable[[float, str], None]

_SECONDS_BETWEEN_LINES = 2.0  # Shows that the fit is alive, and does not flood a log.
# Until this much of the work and this many seconds have passed, the pace says little.
_LEAST_SHARE, _LEAST_SECONDS = 0.02, 1.0


def _with_time_left(status: str, share: float, elapsed: float) -> str:
    """`status`, and how long the rest of the work would take at the pace so far."""
    if not _LEAST_SHARE <= share < 1 or elapsed < _LEAST_SECONDS:
        return status
    left = elapsed * (1 - share) / share
    size, unit = (1, "s") if left < 90 else (60, "min") if left < 90 * 60 else (3600, "h")
    return f"{status}, about {max(round(left / size), 1)} {unit} left"


@contextmanager
def progress(title: str, is_shown: bool) -> Iterator[Update]:
    """Yield `update(share, status)`, where the share of the work done runs from 0 to 1."""
    if not is_shown:
        yield lambda share, status: None
        return
    start = monotonic()
    with (_bar if sys.stderr.isatty() else _lines)(title) as show:
        yield lambda share, status: show(share, _with_time_left(status, share, monotonic() - start))


@contextmanager
def _bar(title: str) -> Iterator[Update]:
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description}", markup=False),
        rich.BarColumn(),
        rich.TimeElapsedColumn(),
        rich.TextColumn("{task.fields[status]}", markup=False),
    )
    with rich.Progress(*columns, console=Console(file=sys.stderr)) as bar:
        task = bar.add_task(title, total=1.0, status="")
        yield lambda share, status: bar.update(task, completed=share, status=status)


@contextmanager
def _lines(title: str) -> Iterator[Update]:
    lock, last = threading.Lock(), -math.inf

    def update(share: float, status: str) -> None:
        nonlocal last
        with lock:
            if share >= 1 or monotonic() - last >= _SECONDS_BETWEEN_LINES:
                last = monotonic()
                print(f"{title}: {share:4.0%}  {status}", file=sys.stderr, flush=True)

    yield update
