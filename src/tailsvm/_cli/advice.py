"""A model's warnings and errors in a command's words: flags, and the file's row numbers."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tailsvm._cli.requests import flag
from tailsvm._errors import InputError

_PHRASES = {
    ", or pass censored=False if none is": "",
    "flag them as censored": "give --distribution --limit COLUMN",
    "Check suspects(); without_suspects() gives": "Check them; --report gives",
    "n_samples=": "",
    "sample_weight": "--weights",
    "truncated_at": "deductible",
}
_BARE = "min_shape|threshold_quantile|tail_method|weight_kind|max_time"
_PART = re.compile(
    rf"""(?P<phrase>{"|".join(map(re.escape, _PHRASES))})"""
    rf"""|\b(?P<name>{_BARE}|(?:cap|kernel|loss|missing)(?==))(?:=["']?(?P<value>\w+)["']?)?"""
    r"|(?<=[ (])(?P<noun>rows?) (?P<rows>[0-9]+(?:, [0-9]+)*)\b"
    r"|(?<!\w)'[^']*'"  # The user's own text stays as it is.
)


def reworded(message: str, rows: Sequence[int]) -> str:
    """`rows` has the number in the file of each row that the model was given."""

    def replacement(part: re.Match[str]) -> str:
        if part["phrase"]:
            return _PHRASES[part["phrase"]]
        if part["name"]:
            return " ".join(filter(None, [flag(part["name"]), part["value"]]))
        places = list(map(int, part["rows"].split(","))) if part["rows"] else []
        if places and max(places) < len(rows):
            return f"{part['noun']} {', '.join(str(rows[at]) for at in places)}"
        return part[0]

    return _PART.sub(replacement, message)


@contextmanager
def rewording(rows: Sequence[int]) -> Iterator[None]:
    """Reword what a model says while it is fitted to these rows of a file."""
    show = warnings.showwarning
    warnings.showwarning = lambda message, *where: show(reworded(str(message), rows), *where)
    try:
        yield
    except InputError as error:
        raise InputError(reworded(str(error), rows)) from None
    finally:
        warnings.showwarning = show
