"""A table with its target, read whole: to fit a model, or under a fitted model's rules."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from tailsvm._io.tables import columns, features, labels, notes, numbers
from tailsvm._io.tables.columns import ColumnReader
from tailsvm._io.tables.grid import RawRows, Source, Types
from tailsvm._io.tables.limits import MAX_CATEGORIES, TableError, listing, quote
from tailsvm._io.tables.rules import ColumnRule, Options, Rules
from tailsvm._io.tables.sources import Readable, open_source
from tailsvm._io.tables.totals import check_total_label, check_total_value

_ADVICE = "; for a column of categories, give --categorical"
_SIZES = ("weights", "exposure")  # A row needs these, and counts for nothing if one is zero.


@dataclass(frozen=True)
class TrainingTable:
    """The usable rows of a file. `X` has null for a gap, and no columns if there is no feature."""

    X: pl.DataFrame
    y: pl.Series
    rows: pl.Series  # each row's number in the file
    rules: Rules
    notes: tuple[str, ...]
    remarks: tuple[str, ...]  # the notes, without those that describe a column
    n_left_out: int  # rows
    weights: pl.Series | None = None
    exposure: pl.Series | None = None
    limit: pl.Series | None = None  # null where a row has none; likewise the deductible
    deductible: pl.Series | None = None
    others: pl.DataFrame = field(default_factory=pl.DataFrame)  # further columns, if asked for

    @property
    def features(self) -> pl.DataFrame | None:
        """`X` as a model takes it."""
        return self.X if self.X.width else None

    @property
    def fit_options(self) -> dict[str, Any]:
        """The keywords of a model's `fit` that the exposure, limit and deductible stand for."""
        found = {} if self.exposure is None else {"exposure": self.exposure.to_numpy()}
        if self.limit is not None:
            found["censored"] = self.y.to_numpy() >= self.limit.to_numpy()
        if self.deductible is not None:
            found["truncated_at"] = np.nan_to_num(self.deductible.to_numpy())
        return found

    def take(self, rows: Any) -> "TrainingTable":
        """The table with only the rows at these positions."""
        parts = {k: v for k, v in vars(self).items() if isinstance(v, pl.Series | pl.DataFrame)}
        return replace(self, **{name: part[rows] for name, part in parts.items() if len(part)})


def read_training(
    source: Readable,
    target: str,
    features: Sequence[str] | None = None,
    weights: str | None = None,
    categorical: Sequence[str] = (),
    options: Options | None = None,
    *,
    missing: str = "model",
    is_pricing: bool = False,
    **roles: str | None,
) -> TrainingTable:
    """Read a table to fit.

    Parameters
    ----------
    source : path, "-" for standard input, binary stream or lazy frame
    target, weights : str
        Names of columns. So are the `roles`: `exposure`, `limit` and `deductible`.
    features : sequence of str, optional
        By default the other columns, without IDs, counters, free text and constants. They are then
        sorted by name, so that the model does not depend on the file's order of columns.
    categorical : sequence of str
        Columns that are text whatever they look like.
    options : Options, optional
    missing : {"model", "drop", "error"}
        What becomes of a row with an empty feature.
    is_pricing : bool
        Whether default features that give the claims away are left out, and not only pointed out.

    Returns
    -------
    Table
    """
    named = {role: name for role, name in {"weights": weights, **roles}.items() if name is not None}
    options = options or Options()
    wanted = [target, *named.values(), *(features or ())]
    advice = {
        name: f" --{role} takes a column, with a value for each row."
        for role, name in named.items()
    }
    file, grid = _load(source, wanted, categorical, options, features is None, advice)
    reading = _Reading(file, grid, ColumnReader(options, lambda: [grid], advice=_ADVICE))
    rules = reading.first_rules(wanted[: 1 + len(named)], features, categorical)
    own = {role: ColumnRule(file.names[file.find(name)], "number") for role, name in named.items()}
    rules = replace(rules, missing=missing, **own)  # type: ignore[arg-type]
    values = reading.values(rules)
    rules = reading.without_leaks(rules, values, is_pricing and features is None)
    return reading.table(rules, values, learn=True)


def reread_training(
    source: Readable, rules: Rules, options: Options | None = None, others: Sequence[str] = ()
) -> TrainingTable:
    """Read a table under a model's rules: its training table again, or rows to test it on.

    Parameters
    ----------
    source : path, "-" for standard input, binary stream or lazy frame
    rules : Rules
    options : Options, optional
    others : sequence of str
        Columns to return in `Table.others`, whether the model uses them or not.

    Returns
    -------
    Table
    """
    options, names = options or Options(), [column.name for column in rules.columns]
    texts = [column.name for column in rules.columns if column.kind != "number"]
    file, grid = _load(source, [*names, *others], texts, options, False, rules.advice)
    reader = ColumnReader(options, lambda: [grid], file.separator == rules.separator)
    reading = _Reading(file, grid, reader)
    used = set(map(file.find, [*names, *others]))
    if unused := [quote(name) for i, name in enumerate(file.names) if name and i not in used]:
        reading.notes.append(f"The model does not use {listing(unused)}.")
    return reading.table(rules, reading.values(rules), learn=False, others=others)


def _load(
    source: Readable,
    wanted: Sequence[str],
    texts: Sequence[str],
    options: Options,
    reads_all: bool,
    advice: Mapping[str, str],
) -> tuple[Source, RawRows]:
    with open_source(source, wanted, options, reads_all) as file:
        for name in wanted:  # a misspelling should not wait for a long read
            file.find(name, advice.get(name, ""))
        as_text = {str(file.find(name)) for name in texts}

        def find_types(cells: pl.DataFrame) -> Types:
            types = {c.name: numbers.plain_type(c, options.decimal) for c in cells}
            return {name: kind for name, kind in types.items() if kind and name not in as_text}

        grid = file.whole(find_types)
    if not len(grid):
        raise TableError("The table has no rows below its header.")
    check_total_label(grid, file.names, range(len(file.names)))
    return file, grid


@dataclass
class _Reading:
    """The steps from a file's cells to a `TrainingTable`, and the notes that they leave."""

    file: Source
    grid: RawRows
    reader: ColumnReader
    notes: list[str] = field(default_factory=list)

    def first_rules(
        self, roles: list[str], given: Sequence[str] | None, categorical: Sequence[str]
    ) -> Rules:
        """The kinds of the features, and of the target, which is the first of the `roles`."""
        file, grid = self.file, self.grid
        taken, texts = list(map(file.find, roles)), set(map(file.find, categorical))
        if given is None:
            chosen = features.default_features(grid, file, taken, texts, self.notes)
        else:
            chosen = list(map(file.find, given))
        for index in taken + chosen:
            if (taken + chosen).count(index) > 1:
                raise TableError(
                    f"Column {quote(file.names[index])} is given twice. The target, the features, "
                    "and the weights, exposure, limit and deductible each need their own column."
                )
        *found, target = (
            features.rule_for(grid, i, file.names[i], i in texts, is_target=i == taken[0])
            for i in [*chosen, taken[0]]
        )
        return Rules(tuple(found), target, separator=file.separator)

    def values(self, rules: Rules) -> dict[str, pl.Series]:
        """Each column's values in all rows, by name."""

        def first_reading(column: ColumnRule) -> pl.Series:
            index = self.file.find(column.name)
            # New categories wait until the rows are chosen: one counts only if a used row has it.
            if column.kind == "text" and not column.categories:
                return labels.filled_labels(self.grid, index)
            return self.reader.read(self.grid, index, column)

        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            read = pool.map(first_reading, rules.columns)
            values = {c.name: series for c, series in zip(rules.columns, read, strict=True)}
        check_total_value(self.grid, values[rules.target.name], rules.target.name)
        for role, column in rules.roles.items():
            problem = f"is a negative {role.removesuffix('s')}."
            self._refuse(values[column.name] < 0, column, problem)
        if rules.limit:
            problem = "is no limit that a loss can stay under. Empty the cell if there is none."
            self._refuse(values[rules.limit.name] == 0, rules.limit, problem)
        if rules.deductible and rules.target.kind == "number":
            problem = "is below its deductible. Give each loss in full, with the deductible in it."
            is_below = values[rules.target.name] < values[rules.deductible.name]
            self._refuse(is_below, rules.target, problem)
        return values

    def _refuse(self, is_wrong: pl.Series, column: ColumnRule, problem: str) -> None:
        for at in is_wrong.arg_true():
            raise columns.cell_error(self.grid, self.file.find(column.name), at, column, problem)

    def without_leaks(self, rules: Rules, values: dict[str, pl.Series], drops: bool) -> Rules:
        """Point out, or drop, the features that are known only once the target is."""
        leaks = features.leaks(rules, values)
        opening = "Left out column" if drops else "Take care with column"
        self.notes += [
            f"{opening} {quote(name)}: {sign}, so it gives the answer away."
            for name, sign in leaks.items()
        ]
        kept = tuple(column for column in rules.features if not (drops and column.name in leaks))
        return replace(rules, features=kept)

    def table(
        self, rules: Rules, values: dict[str, pl.Series], learn: bool, others: Sequence[str] = ()
    ) -> TrainingTable:
        """Keep the usable rows. With `learn`, fit the rules to them."""
        used, row_note = self._usable(rules, values)
        grid = self.grid if used.all() else self.grid[used.arg_true()]
        values = {c.name: values[c.name].filter(used) for c in rules.columns}
        if learn:
            rules = rules.map(lambda column: self._learn(grid, column, values))
        tally = notes.Tally()
        tally.add(rules.features, values)
        described = [notes.describe_column(c, values[c.name]) for c in rules.columns]
        closing = (*sorted(self.reader.notes), *self.notes, row_note, *tally.lines())
        return TrainingTable(
            X=pl.DataFrame({column.name: values[column.name] for column in rules.features}),
            y=values[rules.target.name].alias(rules.target.name),
            rows=grid.rows.alias("row"),
            rules=rules,
            notes=(self.file.note, *described, *closing),
            remarks=(self.file.note, *closing),
            n_left_out=len(used) - len(grid),
            others=pl.DataFrame(dict(self._other(grid, name, values) for name in others)),
            **{role: values[c.name].alias(c.name) for role, c in rules.roles.items()},
        )

    def _usable(self, rules: Rules, values: dict[str, pl.Series]) -> tuple[pl.Series, str]:
        sizes = {role: values[c.name] for role, c in rules.roles.items() if role in _SIZES}
        needed = [rules.target, *(rules.roles[role] for role in sizes)]
        needed += rules.features if rules.missing != "model" else ()
        for column in needed if rules.missing == "error" else ():
            index = self.file.find(column.name)
            columns.refuse_unknown(self.grid, index, column, values[column.name])
        return notes.usable_rows(self.grid.rows, {c.name: values[c.name] for c in needed}, sizes)

    def _learn(self, grid: RawRows, column: ColumnRule, values: dict[str, pl.Series]) -> ColumnRule:
        """The column with its categories or spelling. Its `values` are brought into line."""
        index, name = self.file.find(column.name), column.name
        if column.kind == "text":
            column = replace(column, categories=labels.common_spellings(grid, index))
            if len(column.categories) > MAX_CATEGORIES:
                raise features.too_many_categories(name)
            values[name] = self.reader.read(grid, index, column)
            return column
        if column.kind == "datetime":
            column = replace(column, last_year=self.reader.last_year_around(values[name]))
            if (values[name].dt.truncate("1d") == values[name]).all():
                column, values[name] = replace(column, kind="date"), values[name].cast(pl.Date)
        return replace(column, spelling=self.reader.spellings.get(index))

    def _other(
        self, grid: RawRows, name: str, known: dict[str, pl.Series]
    ) -> tuple[str, pl.Series]:
        index = self.file.find(name)
        for own in known:
            if self.file.find(own) == index:
                return own, known[own]
        name = self.file.names[index]
        values: dict[str, pl.Series] = {}
        column = features.rule_for(grid, index, name, is_text=False)
        if column.kind != "text":
            values[name] = self.reader.read(grid, index, column)
        self._learn(grid, column, values)
        return name, values[name]
