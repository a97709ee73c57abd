"""A model's warnings and errors in a command's words: flags, and the file's row numbers."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tailsvm._cli.requests import flag
from tailsvm._errors import AtRows, InputError, Message, Parameter

# The parameters whose flags have other names.
_FLAGS = {
    "sample_weight": "--weights",
    "groups": "--id",
    "censored": "--distribution --limit COLUMN",
    "truncated_at": "--deductible",
    "factors": "--spec",
    "excess_weight": "--large-claims",
    "dates": "--date",
    "without_suspects": "--report",
    "n_jobs": "--jobs",
}


def reworded(message: Any, rows: Sequence[int] = ()) -> str:
    """`rows` has the number in the file of each row that the model was given."""

    def shown(part: Any) -> Any:
        if isinstance(part, Parameter):
            value = "" if part.value is None else f" {part.value}"
            return _FLAGS.get(part.name) or flag(part.name) + value
        return (
            AtRows(*(rows[at] for at in part.positions))
            if rows and isinstance(part, AtRows)
            else part
        )

    parts = message.parts() if isinstance(message, Message) else [message]
    return "".join(str(shown(part)) for part in parts)


@contextmanager
def rewording(rows: Sequence[int] = ()) -> Iterator[None]:
    """Reword what a model says while it works on these rows of a file."""
    show = warnings.showwarning
    warnings.showwarning = lambda message, *where: show(reworded(message, rows), *where)
    try:
        yield
    except InputError as error:
        raise InputError(reworded(error, rows)) from None
    finally:
        warnings.showwarning = show
