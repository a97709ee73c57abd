"""What `fit` says of the columns and the rows that it has read."""

import polars as pl

from tailsvm._io.tables import columns
from tailsvm._io.tables.limits import TableError, count, listing, quote
from tailsvm._io.tables.rules import Column


def describe_column(column: Column, values: pl.Series) -> str:
    if column.kind == "text":
        size = len(column.categories)
        labels = listing([quote(category) for category in column.categories])
        detail = f"text, {size:,} {'category' if size == 1 else 'categories'}: {labels}"
    elif column.kind == "boolean":
        detail = "true or false"
    elif column.kind == "number":
        detail = f"numbers from {values.min()!r} to {values.max()!r}".replace(".0 ", " ")
        detail = detail.removesuffix(".0")
    else:
        detail = f"dates from {values.min()!s} to {values.max()!s}"
    if column.spelling:
        detail += f", written with {(columns.MARK_NAMES | columns.ORDER_NAMES)[column.spelling]}"
    return f"Column {quote(column.name)}: {detail}."


def describe_rows(
    rows: pl.Series, complete: pl.Series, used: pl.Series, values: dict[str, pl.Series]
) -> str:
    if used.all():
        return f"Used {count(len(rows), 'row')}; none was left out."
    gaps = sorted(((v.null_count(), name) for name, v in values.items()), reverse=True)
    where = listing([f"{number:,} in {quote(name)}" for number, name in gaps if number])
    if not complete.any():
        raise TableError(f"Every row has an empty cell ({where}). Choose other --features.")
    if not used.any():
        raise TableError("Every complete row has a weight of zero.")
    note = f"Used {count(int(used.sum()), 'row')}."
    reasons = {f"an empty or NA cell ({where})": ~complete, "a weight of zero": complete & ~used}
    for reason, is_lost in reasons.items():
        if lost := rows.filter(is_lost).cast(pl.String).to_list():
            note += f" Left out {count(len(lost), 'row')} with {reason}: row {listing(lost)}."
    return note
