"""The limits on a table, and the wording of messages about one."""

from tailsvm._errors import InputError

MAX_COLUMNS = 2_000  # far more than a model can use; a wider file is usually transposed
MAX_SPARSE_COLUMNS = 100_000_000  # a fit keeps some numbers for each
MAX_CATEGORIES = 100_000  # in one column
MAX_CELL_LENGTH = 100_000  # characters; below the csv module's own limit, and thrice Excel's
MAX_LINE_LENGTH = 10_000_000  # bytes
MAX_UNPACKED_BYTES = 2_000_000_000  # of a compressed table, which goes to a temporary file
MAX_CELLS = 50_000_000  # in one piece of a file


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"The table has {columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def quote(text: str) -> str:
    """A user's text for a message: short, and with control characters made visible."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: list[str], most: int = 6) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
