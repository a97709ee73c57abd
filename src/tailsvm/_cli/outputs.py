"""Where results go: never over an input, and never in part."""

import errno
import json
import math
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, cast

from tailsvm._cli.terminal import say
from tailsvm._errors import InputError
from tailsvm._io.text import visible
from tailsvm._runtime.atomic import replacing


def check_files(inputs: Sequence[str | Path], outputs: Mapping[str, Path | None]) -> None:
    """Refuse at once what would fail, or do harm, after a long wait. `outputs` is by flag."""
    for source in inputs:
        if source != "-" and os.stat(source).st_size == 0 and os.path.isfile(source):
            raise InputError(f"The file {source} is empty.")
    _check_outputs(inputs, outputs)


def _check_outputs(inputs: Sequence[str | Path], outputs: Mapping[str, Path | None]) -> None:
    taken: dict[Path, str] = {}
    for flag, path in outputs.items():
        if path is None:
            continue
        if str(path) == "-":
            raise InputError(f"{flag} needs the name of a file, not -.")
        if path.is_dir():
            raise InputError(f"{flag} {path} is a folder; give the name of a file.")
        if path.exists() and not path.is_file():
            continue
        target = path.resolve()
        if not target.parent.is_dir():
            raise InputError(f"{flag} {path}: the folder {path.parent} does not exist.")
        if not os.access(target.parent, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(path))
        if any(_is_same_file(source, path) for source in inputs):
            raise InputError(f"{flag} {path} would overwrite an input; give another name.")
        if taken.setdefault(target, flag) != flag:
            raise InputError(f"{taken[target]} and {flag} are both {path}; give two names.")


def _is_same_file(source: str | Path, path: Path) -> bool:
    """Also through links, and through standard input that is redirected from the file."""
    with suppress(OSError):
        status = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
        return os.path.samestat(status, path.stat())
    return False


@contextmanager
def whole_or_nothing(path: Path | None) -> Iterator[BinaryIO]:
    """A file, or standard output. That may be redirected to a file, so it too waits for the end."""
    if path is not None:
        with replacing(path) as file:
            yield file
        return
    with tempfile.SpooledTemporaryFile(2**24) as spool:
        yield cast(BinaryIO, spool)
        spool.seek(0)
        if sys.stdout.isatty():
            sys.stdout.buffer.writelines(visible(line.decode()).encode() for line in spool)
        else:
            shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.buffer.flush()


def write_page(html: str, path: Path) -> None:
    """Write a page whole, and say so."""
    with replacing(path) as file:
        file.write(html.encode(errors="replace"))
    say(f"Wrote the report to {path}.")


def table_name(data: str) -> str:
    """What a page calls its table. Folders are left out, since a page travels."""
    return "standard input" if data == "-" else Path(data).name


def print_json(facts: Mapping[str, Any]) -> None:
    """Print one object, in ASCII."""
    print(json.dumps(_plain(facts), indent=2, allow_nan=False))


def _plain(value: Any) -> Any:
    """JSON has no infinity and no NaN; they become null."""
    import numpy as np

    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
