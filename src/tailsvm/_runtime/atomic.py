"""Writing a file so that it is either the old one or the new one, whole, whatever happens."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a draft beside `path`, which takes its place if the block ends without an error."""
    path = Path(path)
    if path.exists() and not path.is_file():  # A device or a pipe must not be renamed over.
        with _naming(path), path.open("wb") as file:
            yield file
        return
    target = path.resolve()  # A link keeps pointing at its file.
    draft = target.with_name(f".tailsvm-{secrets.token_hex(6)}.partial")
    try:
        with _naming(path, draft):
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def _naming(path: Path, draft: Path | None = None) -> Iterator[None]:
    """A system's error that names the draft, or no file as on a full disk, gets `path`."""
    try:
        yield
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
