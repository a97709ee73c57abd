"""What every file format is turned into: named columns of text cells, in pieces."""

from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from tailsvm._errors import InputError
from tailsvm._io.tables.limits import MAX_CELL_LENGTH, quote
from tailsvm._io.tables.names import find_name
from tailsvm._io.tables.numbers import plain_type

Types = dict[str, type[pl.DataType]]


@dataclass(frozen=True)
class RawRows:
    """Rows of a file. The columns are named "0", "1"..., since a header may repeat a name."""

    rows: pl.Series  # numbers in the file, as a spreadsheet would show them
    cells: pl.DataFrame  # text or null; only Source.whole has columns of numbers
    # True where Excel or Parquet stored a number: its text has a decimal point, and proves nothing.
    stored: pl.DataFrame | None = None
    is_short: bool = False  # whether every cell is known to be within the limit
    _distinct: dict[int, pl.Series] = field(default_factory=dict)

    @classmethod
    def from_rows(
        cls, rows: Sequence[int], cells: Sequence[Sequence[str]], width: int
    ) -> "RawRows":
        schema = {str(i): pl.String for i in range(width)}
        return cls(pl.Series(rows, dtype=pl.Int64), pl.DataFrame(cells, schema, orient="row"))

    @classmethod
    def join(cls, grids: Sequence["RawRows"]) -> "RawRows":
        stored = [grid.stored for grid in grids if grid.stored is not None]
        return cls(
            pl.concat([grid.rows for grid in grids], rechunk=False),
            pl.concat([grid.cells for grid in grids], rechunk=False),
            pl.concat(stored, rechunk=False) if stored else None,
        )

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | pl.Series) -> "RawRows":
        stored = None if self.stored is None else self.stored[rows]
        return RawRows(self.rows[rows], self.cells[rows], stored)

    def column(self, index: int) -> pl.Series:
        return self.cells.to_series(index).cast(pl.String)

    def distinct(self, index: int) -> pl.Series:
        if index not in self._distinct:
            self._distinct[index] = self.column(index).unique().drop_nulls()
        return self._distinct[index]

    def typed_in(self, index: int) -> pl.Series:
        """A column without its stored numbers."""
        cells = self.column(index)
        return cells if self.stored is None else cells.set(self.stored.to_series(index), None)

    def without_empty_rows(self) -> "RawRows":
        if any(map(_is_plainly_filled, self.cells)):
            return self
        empty = pl.repeat(True, len(self), eager=True)
        for cells in self.cells:
            blank = cells.str.strip_chars() == "" if cells.dtype == pl.String else False
            empty &= cells.is_null() | blank
            if not empty.any():
                return self
        return self[(~empty).arg_true()]

    def check_lengths(self, names: Sequence[str]) -> None:
        for size in self.cells.select(pl.col(pl.String).str.len_bytes().max()):
            if (size[0] or 0) > MAX_CELL_LENGTH:
                index = int(size.name)
                for at in (self.column(index).str.len_chars() > MAX_CELL_LENGTH).arg_true():
                    raise InputError(
                        f"Column {names[index][:60]!r}, row {self.rows[at]}: the cell is longer "
                        f"than the limit of {MAX_CELL_LENGTH:,} characters."
                    )


def _is_plainly_filled(cells: pl.Series) -> bool:
    """A quick test: every cell is a number, or starts with a visible ASCII character."""
    if cells.has_nulls() or cells.dtype.is_numeric():
        return not cells.has_nulls()
    return str(cells.min()) >= "!" and str(cells.max()) < "\x7f"


@dataclass(frozen=True)
class Source:
    """An open table. Each call of `read` starts again at the row below the header."""

    names: list[str]
    read: Callable[[Types], Iterator[RawRows]]
    description: str
    header_row: int = 0
    separator: str | None = None
    unreadable: frozenset[int] = frozenset()  # columns of a type that no cell can hold
    types: Types = field(default_factory=dict)  # the columns that are stored as numbers
    sparse: Any = None  # a `SparseFile`, whose rows stand for all features

    def find(self, name: str, advice: str = "") -> int:
        """The position of a column that is needed. `advice` ends the message if there is none."""
        index = find_name(name, self.names, advice=advice)
        if index in self.unreadable:
            raise InputError(
                f"Column {quote(name)} has a type that cannot be read, such as lists, binary data "
                "or decimals of over 38 digits. Save it as numbers, dates or text."
            )
        return index

    def grids(self, types: Types | None = None) -> Generator[RawRows, None, None]:
        """The filled rows in pieces; one empty piece if there are none."""
        found = False
        for grid in self.read(types or {}):
            if not grid.is_short:
                grid.check_lengths(self.names)
            if len(grid := grid.without_empty_rows()):
                found = True
                yield grid
        if not found:
            yield RawRows.from_rows([], [], len(self.names))

    def whole(self, texts: Collection[str], decimal: str | None) -> RawRows:
        """All the filled rows. Plain numbers come as such, but in the columns that are `texts`.

        Converting them while lines are split saves a pass. The first piece shows which columns
        allow it; if a later piece disagrees, all is read as text.
        """

        def but_texts(types: Mapping[str, Any]) -> Types:
            return {name: kind for name, kind in types.items() if kind and name not in texts}

        if self.separator is None:
            return RawRows.join(list(self.grids(but_texts(self.types))))
        with closing(self.grids()) as pieces:
            first = next(pieces)
            if not (types := but_texts({c.name: plain_type(c, decimal) for c in first.cells})):
                return RawRows.join([first, *pieces])
            grids = []
            for grid in self.grids(types):
                if any(grid.cells[name].dtype == pl.String for name in types):
                    return RawRows.join([first, *pieces])
                grids.append(grid)
        return RawRows.join(grids)

    @property
    def note(self) -> str:
        header = f"; the header is row {self.header_row}" if self.header_row > 1 else ""
        return f"Read as {self.description}{header}."
