"""A table with its target, read whole: to fit a model, or under a fitted model's rules."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from tailsvm._errors import InputError
from tailsvm._io.tables import columns, features, labels, notes
from tailsvm._io.tables.columns import ColumnReader
from tailsvm._io.tables.grid import RawRows, Source
from tailsvm._io.tables.leaks import leaks
from tailsvm._io.tables.libsvm import with_sparse_rules
from tailsvm._io.tables.limits import MAX_CATEGORIES, listing, quote
from tailsvm._io.tables.rules import SHARED_ROLES, ColumnRule, Options, Rules, role_rule
from tailsvm._io.tables.sources import Readable, open_source
from tailsvm._io.tables.totals import check_total_labels, check_total_values

_ADVICE = "; for a column of categories, give --categorical"
_WAIVED = {"offset": 1.0, "maximum": np.inf}  # A model that had one must be told of none.
_CHANCE = 1e-3
_SIZES = ("weights", "exposure")  # A row counts for nothing if one of these is zero.
_NEEDED = (*_SIZES, "offset")  # A row is left out if one of these is empty.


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
    offset: pl.Series | None = None  # factors, not their logarithms
    id: pl.Series | None = None  # null where a row has none; likewise the next three
    limit: pl.Series | None = None
    deductible: pl.Series | None = None
    maximum: pl.Series | None = None
    date: pl.Series | None = None  # dates or years
    others: pl.DataFrame = field(default_factory=pl.DataFrame)  # further columns, if asked for
    sparse: Any = None  # a SciPy array, if the rows are sparse; `X` then has no columns

    @property
    def features(self) -> Any:
        """`X` as a model takes it."""
        return self.X if self.X.width else self.sparse

    def sample_weight(self, weight_kind: str) -> Any:
        """Sampling weights get mean 1, so that their unit does not set the amount of smoothing."""
        weights = None if self.weights is None else self.weights.to_numpy()
        if weights is None or weight_kind == "repeats":
            return weights
        return weights / (math.fsum(weights) / len(weights))  # Exact, whatever the rows' order.

    @property
    def predict_options(self) -> dict[str, Any]:
        """The keywords with which a model predicts these rows as new risks."""
        roles = {"exposure": self.exposure, "offset": self.offset, "maximum": self.maximum}
        return keywords(roles, self.rules.waived, len(self.y))

    @property
    def fit_options(self) -> dict[str, Any]:
        """The keywords of a model's `fit` that the roles stand for."""
        found = self.predict_options | keywords({"id": self.id, "dates": self.date})
        if self.limit is not None:
            found["censored"] = self.y.to_numpy() >= self.limit.to_numpy()
        if self.deductible is not None:
            found["truncated_at"] = np.nan_to_num(self.deductible.to_numpy())
        return found

    def take(self, rows: Any) -> "TrainingTable":
        """The table with only the rows at these positions."""
        parts = {k: v for k, v in vars(self).items() if isinstance(v, pl.Series | pl.DataFrame)}
        taken = {name: part[rows] for name, part in parts.items() if len(part)}
        return replace(self, **taken, sparse=None if self.sparse is None else self.sparse[rows])


def keywords(
    roles: Mapping[str, pl.Series | None], waived: Sequence[str] = (), n_rows: int = 0
) -> dict[str, Any]:
    """The columns of roles such as the exposure, the offset and the ID, as a model's keywords."""
    found = {role: np.full(n_rows, _WAIVED[role]) for role in waived if role in _WAIVED}
    found |= {role: values.to_numpy() for role, values in roles.items() if values is not None}
    if "offset" in found:
        found["offset"] = np.log(found["offset"])
    if "maximum" in found:
        found["maximum"] = np.where(np.isnan(found["maximum"]), np.inf, found["maximum"])
    if "id" in found:
        found["groups"] = found.pop("id")
    return found


def read_training(
    source: Readable,
    target: str,
    features: Sequence[str] | None = None,
    weights: str | None = None,
    categorical: Sequence[str] = (),
    options: Options | None = None,
    *,
    missing: str = "model",
    empty_target: str | None = None,
    is_pricing: bool = False,
    **roles: str | None,
) -> TrainingTable:
    """Read a table to fit. `target`, `weights` and the other `roles` are names of columns.

    By default the `features` are the other columns, but for keys and those that give the target
    away, for which `is_pricing` lowers the bar. They are sorted by name, so that the model does not
    depend on the file's order. `categorical` columns are text whatever they look like.
    """
    named = {role: name for role, name in {"weights": weights, **roles}.items() if name is not None}
    options = options or Options()
    wanted = [target, *named.values(), *(features or ())]
    advice = {
        name: f" --{role} takes a column, with a value for each row."
        for role, name in named.items()
    }
    texts = [*categorical, *filter(None, [named.get("id")])]
    with open_source(source, wanted, options, reads_all=features is None) as file:
        grid = _whole(file, wanted, texts, options, advice)
    reading = _Reading(file, grid, ColumnReader(options, lambda: [grid], advice=_ADVICE))
    rules = reading.first_rules(target, named, features, categorical)
    rules = replace(rules, missing=missing, empty_target=empty_target)
    values = reading.values(rules)
    rules = reading.without_leaks(rules, values, is_pricing, features is not None)
    return reading.table(rules, values, learn=True)


def reread_training(
    source: Readable, rules: Rules, options: Options | None = None, others: Sequence[str] = ()
) -> TrainingTable:
    """Read a table under a model's rules. `others` are columns to return, used or not."""
    options, names = options or Options(), [column.name for column in rules.columns]
    texts = [column.name for column in rules.columns if column.kind != "number"]
    with open_source(source, [*names, *others], options, reads_all=False) as file:
        rules = rules.within(file.names)
        names, texts = (
            [c.name for c in rules.columns if c.name in kept] for kept in (names, texts)
        )
        grid = _whole(file, [*names, *others], texts, options, rules.advice)
    reader = ColumnReader(options, lambda: [grid], file.separator == rules.separator)
    reading = _Reading(file, grid, reader)
    used = set(map(file.find, [*names, *others]))
    if unused := [quote(name) for i, name in enumerate(file.names) if name and i not in used]:
        reading.notes.append(f"The model does not use {listing(unused)}.")
    return reading.table(rules, reading.values(rules), learn=False, others=others)


def _whole(
    file: Source,
    wanted: Sequence[str],
    texts: Sequence[str],
    options: Options,
    advice: Mapping[str, str],
) -> RawRows:
    for name in wanted:  # a misspelling should not wait for a long read
        file.find(name, advice.get(name, ""))
    if not len(grid := file.whole({str(file.find(name)) for name in texts}, options.decimal)):
        raise notes.NoRows("The table has no rows below its header.")
    check_total_labels(grid, file.names, range(len(file.names)))
    return grid


@dataclass
class _Reading:
    """The steps from a file's cells to a `TrainingTable`, and the notes that they leave."""

    file: Source
    grid: RawRows
    reader: ColumnReader
    notes: list[str] = field(default_factory=list)

    def first_rules(
        self,
        target: str,
        roles: Mapping[str, str],
        given: Sequence[str] | None,
        categorical: Sequence[str],
    ) -> Rules:
        """The kinds of the columns. `roles` has their names by role."""
        file, grid = self.file, self.grid
        places, texts = (
            {r: file.find(n) for r, n in roles.items()},
            set(map(file.find, categorical)),
        )
        taken = [file.find(target), *(at for r, at in places.items() if r not in SHARED_ROLES)]
        if given is None:
            used = taken + [at for role, at in places.items() if role == "date"]
            chosen = features.default_features(grid, file, used, texts, self.notes)
        else:
            chosen = list(map(file.find, given))
        for index in taken + chosen:
            if (taken + chosen).count(index) > 1:
                raise InputError(
                    f"Column {quote(file.names[index])} is given twice. The target, each feature "
                    "and each flag such as --exposure or --id need a column of their own."
                )

        def rule(index: int) -> ColumnRule:
            name, is_target = file.names[index], index == taken[0]
            return features.rule_for(grid, index, name, index in texts, is_target)

        own: dict[str, Any] = {
            role: rule(at) if role == "date" else role_rule(role, file.names[at])
            for role, at in places.items()
        }
        if "date" in own and own["date"].kind not in ("datetime", "number"):
            raise InputError(f"--date needs dates or years, but {quote(roles['date'])} is text.")
        return Rules(tuple(map(rule, chosen)), rule(taken[0]), separator=file.separator, **own)

    def values(self, rules: Rules) -> dict[str, pl.Series]:
        """Each column's values in all rows, by name."""

        def first_reading(column: ColumnRule) -> pl.Series:
            index = self.file.find(column.name)
            if column == rules.id:
                return labels.identifiers(self.grid, index)
            # New categories wait until the rows are chosen: one counts only if a used row has it.
            if column.kind == "text" and not column.categories:
                return labels.filled_labels(self.grid, index)
            return self.reader.read(self.grid, index, column)

        with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
            read = pool.map(first_reading, rules.columns)
            values = {c.name: series for c, series in zip(rules.columns, read, strict=True)}
        check_total_values(self.grid, values[rules.target.name], rules.target.name)
        values[rules.target.name] = y = self._target(rules, values[rules.target.name])
        if rules.exposure and y.dtype == pl.Float64:
            problem = "is on an exposure of zero. Correct the exposure, or delete the row."
            exposure = values[rules.exposure.name]
            self._refuse((y != 0) & (exposure == 0), rules.target, problem)
            # Rows may lack an exposure by chance, but not just those that have a claim.
            unmatched, share = (y != 0) & exposure.is_null(), int((y != 0).sum()) / len(y)
            if unmatched.sum() == (count := exposure.null_count()) and share**count < _CHANCE:
                problem = "has no exposure, and only rows with a claim lack one. Fill it in."
                self._refuse(unmatched, rules.target, problem)
        for role, column in rules.roles.items():
            columns.check_role(
                self.grid, self.file.find(column.name), column, role, values[column.name]
            )
        if rules.maximum and y.dtype == pl.Float64:
            problem = f"exceeds its maximum in {quote(rules.maximum.name)}. Correct either."
            self._refuse(y > values[rules.maximum.name], rules.target, problem)
        if rules.deductible and y.dtype == pl.Float64:
            problem = "is below its deductible. Give each loss in full, with the deductible in it."
            self._refuse(y < values[rules.deductible.name], rules.target, problem)
        return values

    def _target(self, rules: Rules, y: pl.Series) -> pl.Series:
        """A join of policies to claims leaves the target empty where there was none."""
        if y.dtype != pl.Float64 or not 0 < y.null_count() < len(y):
            return y
        if rules.empty_target == "zero":
            return y.fill_null(0)
        known = y.drop_nulls()
        are_counts = known.min() == 1 and (known % 1 == 0).all() and 2 * len(known) < len(y)
        if (rules.empty_target == "ask" or (not rules.empty_target and are_counts)) and (
            known > 0
        ).all():
            raise InputError(
                f"Column {quote(rules.target.name)} is never 0, but is empty in {y.null_count():,} "
                f"of {len(y):,} rows, such as row {self.grid.rows.filter(y.is_null())[0]}. Give "
                "--empty-target zero if they had no claim, or --empty-target drop if it is unknown."
            )
        return y

    def _refuse(self, is_wrong: pl.Series, column: ColumnRule, problem: str) -> None:
        rows = self.grid.rows.filter(is_wrong).cast(pl.String).to_list()[1:]
        problem += f" Likewise row {listing(rows)}." * bool(rows)
        for at in is_wrong.arg_true():
            raise columns.cell_error(self.grid, self.file.find(column.name), at, column, problem)

    def without_leaks(
        self, rules: Rules, values: dict[str, pl.Series], are_claims: bool, are_named: bool
    ) -> Rules:
        """Leave out the features that give the target away; point out those that were named."""
        found = leaks(rules, values, are_claims)
        kept = tuple(column for column in rules.features if column.name not in found)
        is_kept = are_named or not (kept or are_claims)
        for name, sign in found.items():
            note = f"column {quote(name)}: {sign}, so it gives the answer away."
            self.notes.append(
                f"Take care with {note}" if is_kept else f"Left out {note} --features can name it."
            )
        return rules if is_kept else replace(rules, features=kept)

    def table(
        self, rules: Rules, values: dict[str, pl.Series], learn: bool, others: Sequence[str] = ()
    ) -> TrainingTable:
        """Keep the usable rows. With `learn`, fit the rules to them."""
        rules = with_sparse_rules(self.file, rules, self.reader.options, self.notes)
        used, row_note = self._usable(rules, values)
        grid = self.grid if used.all() else self.grid[used.arg_true()]
        values = {c.name: values[c.name].filter(used) for c in rules.columns}
        if learn:
            learnt = {c: self._learn(grid, c, values) for c in rules.columns if c != rules.id}
            rules = rules.map(lambda column: learnt.get(column, column))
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
            sparse=self.file.sparse and self.file.sparse.rows(grid.rows, rules),
            n_left_out=len(used) - len(grid),
            others=pl.DataFrame(dict(self._other(grid, name, values) for name in others)),
            **{role: values[c.name].alias(c.name) for role, c in rules.roles.items()},
        )

    def _usable(self, rules: Rules, values: dict[str, pl.Series]) -> tuple[pl.Series, str]:
        sizes = {role: values[c.name] for role, c in rules.roles.items() if role in _SIZES}
        needed = [rules.target, *(c for role, c in rules.roles.items() if role in _NEEDED)]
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
