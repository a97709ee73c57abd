"""Progress on the current `sys.stderr`: a bar on a terminal, occasional plain lines elsewhere."""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Update = Callable[[float, str], None]

_SECONDS_BETWEEN_LINES = 2.0


@contextmanager
def progress(title: str, is_shown: bool) -> Iterator[Update]:
    """Yield `update(share, status)`, where the share of the work done runs from 0 to 1."""
    if not is_shown:
        yield lambda share, status: None
    elif sys.stderr.isatty():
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
    else:
        lock, last = threading.Lock(), -math.inf

        def update(share: float, status: str) -> None:
            nonlocal last
            with lock:
                if share >= 1 or time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
                    last = time.monotonic()
                    print(f"{title}: {share:4.0%}  {status}", file=sys.stderr, flush=True)

        yield update
