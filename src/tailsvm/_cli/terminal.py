"""Messages for a person: notes, warnings and errors on standard error, with no traceback."""

import io
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from tailsvm._errors import InputError
from tailsvm._io.text import visible


def show(result: str) -> None:
    """Print a result for a person."""
    print(visible(result))


def say(*lines: str) -> None:
    """Print messages."""
    for line in lines:
        print(visible(line), file=sys.stderr, flush=True)


def fail(message: str) -> NoReturn:
    """Print an error, and exit."""
    say(f"Error: {message}")
    raise SystemExit(1)


@contextmanager
def working() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows the current step, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda step: status.update(Text(step))


@contextmanager
def plain_messages() -> Iterator[None]:
    """The library raises `InputError` for whatever a user can mend; anything else is a bug."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # A terminal may lack a label's letters.
            stream.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), _unwinding_on_signals():
        warnings.showwarning = _show_warning
        try:
            yield
        except InputError as error:
            fail(str(error))
        except OSError as error:
            fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        except MemoryError:
            fail("There is not enough memory. Use fewer rows, features or categories.")


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP end a command as Ctrl-C does, so that no draft or temporary file stays."""

    def stop(number: int, frame: Any) -> NoReturn:
        say(f"Stopped by {signal.Signals(number).name}.")
        raise SystemExit(128 + number)

    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    wanted = [each for each in signal.Signals if each.name in names]
    numbers = [each for each in wanted if signal.getsignal(each) == signal.SIG_DFL]  # Not nohup's.
    for number in numbers:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def ignoring_column_warnings() -> warnings.catch_warnings:
    """A model warns at each call; the commands sum the same facts over a file and say them once."""
    from tailsvm._preparation.encoder import ColumnWarning

    return warnings.catch_warnings(action="ignore", category=ColumnWarning)


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    say(f"Warning: {message}")
