"""Matching names and labels whatever their case and padding, and finding the header by them."""

import difflib
import re
import unicodedata
from collections.abc import Sequence

from tailsvm._errors import InputError
from tailsvm._io.tables.limits import MAX_COLUMNS, listing, quote

HEAD_ROWS = 100  # the header is among this many filled rows
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u200e\u200f\ufeff]")


def tidy(text: str) -> str:
    """The text as it is shown: no padding, no invisible characters, accents composed."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def label_key(text: str) -> str:
    """What all spellings of one label share."""
    key = unicodedata.normalize("NFKC", tidy(text)).casefold()
    if re.fullmatch(r"[0-9]+[.,]0", key):  # a code that a program saved as a float
        return key[:-2]
    return key.removesuffix(".") or key


def name_key(text: str) -> str:
    return label_key(text.replace("_", " "))


def find_name(wanted: str, names: Sequence[str], noun: str = "column", advice: str = "") -> int:
    """The position of a name. Case decides only between names that differ in nothing else."""
    if names.count(wanted) == 1:
        return names.index(wanted)
    key = name_key(wanted)
    found = [i for i, name in enumerate(names) if name == wanted]
    found = found or [i for i, name in enumerate(names) if name_key(name) == key]
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(
            f"{noun.capitalize()}s {found[0] + 1} and {found[1] + 1} are both named "
            f"{quote(wanted)}. Rename one of them."
        )
    known = {name_key(name)[:100]: name for name in names if name}
    nearest = difflib.get_close_matches(key, known, n=1, cutoff=0.5)
    hint = f" Did you mean {quote(known[nearest[0]])}?" if nearest else ""
    if noun == "column" and known and all(re.fullmatch("[-+0-9.,e ]+", key) for key in known):
        hint = " The table seems to have no header: add a first row that names its columns."
    choices = listing([quote(name) for name in known.values()], most=20)
    raise InputError(
        f"There is no {noun} {quote(wanted)}.{hint} The {noun}s are {choices}.{advice}"
    )


def find_header(head: Sequence[Sequence[str]], wanted: Sequence[str]) -> tuple[int, int]:
    """Which of the first rows is the header, and how many of the wanted names it holds.

    It is the row with most of those names. Among equals it is the first that is more than half
    full, which a title is not.
    """
    keys = set(map(name_key, wanted))
    rows = [[cell for cell in row[:MAX_COLUMNS] if cell.strip()] for row in head]
    widest = max(map(len, rows))
    ranks = [(len(keys & set(map(name_key, row))), 2 * len(row) > widest) for row in rows]
    best = max(ranks)
    return ranks.index(best), best[0]
