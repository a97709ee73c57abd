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
        with path.open("wb") as file:
            yield file
        return
    target = path.resolve()  # A link keeps pointing at its file.
    draft = target.with_name(f".tailsvm-{secrets.token_hex(6)}.partial")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)
