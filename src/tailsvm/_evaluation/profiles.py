"""What a model file keeps of its training rows, and how a later table differs from that.

A number or date is cut at some of its training quantiles. Each set of rows "at most this", "empty"
or "in this category" is compared by Fisher's exact test, and a column's p-value allows for all.
"""

import datetime as dt
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from scipy.stats import hypergeom

from tailsvm._estimators.protocol import describe
from tailsvm._evaluation.chance import ALPHA, Tally, Weights
from tailsvm._evaluation.forecasts import LARGEST_COUNT, forecast
from tailsvm._evaluation.groupings import numbers
from tailsvm._evaluation.results import Drift
from tailsvm._evaluation.rows import Rows
from tailsvm._io.models.profile import ColumnProfile, Profile
from tailsvm._io.tables import ColumnRule, Rules, TrainingTable
from tailsvm._io.tables.limits import quote
from tailsvm._runtime.arrays import Array

_CUTS = (0.01, 0.05, *np.arange(1, 10) / 10, 0.95, 0.99)  # Deciles, and both tails.
# Beyond so many, categories are counted in groups by their names' hashes. The commonest would not
# do: they are commonest partly by luck, so they would seem to decline in any later table.
_MOST_CATEGORIES = 50
_MARKED = 64  # Training rows whose hashes are kept, to tell within 10% how many recur.
_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which mixes bits well.
_EPOCH = dt.datetime(1970, 1, 1)


def profile_of(model: Any, table: TrainingTable, weight_kind: str) -> Profile:
    """Summarise a model's training rows, or a sample of them, in a few numbers a column."""
    columns = []
    for column in table.rules.features:
        values = table.X.get_column(column.name).alias("")
        edges = () if column.kind == "text" else _edges(numbers(values))
        columns.append(ColumnProfile(edges, tuple(_counts(column, values, edges).tolist())))
    weights, (_, hashes) = Weights.of(table, weight_kind), _hashes(table)
    figures = _marks(table)
    if (about := describe(model)).classes is None:
        with np.errstate(over="ignore", invalid="ignore"):
            figures |= _figures(Rows(table, forecast(about, table), weights))
    repeated = float(np.mean(np.unique(hashes, return_counts=True)[1] > 1))
    return Profile(len(table.y), weights.count, tuple(columns), repeated=repeated, **figures)


def _marks(table: TrainingTable) -> dict[str, Any]:
    """The hashes of rows that occur once, and whose targets are the least likely to come again."""
    (risks, hashes), y = _hashes(table), _as_numbers(table.y)
    _, firsts, times = np.unique(hashes, return_index=True, return_counts=True)
    _, which, counts = np.unique(y, return_inverse=True, return_counts=True)
    once, ties = firsts[times == 1], counts[which]
    rows = once[np.argsort(ties[once], kind="stable")[:_MARKED]]
    is_plain = (ties[rows] > 1) | ((y[rows] % 1 == 0) & (np.abs(y[rows]) < LARGEST_COUNT))
    marks = {"marks": hashes[rows], "risks": risks[rows] if is_plain.any() else risks[:0]}
    return {name: tuple(values.tolist()) for name, values in marks.items()}


def _figures(rows: Rows) -> dict[str, Any]:
    found, weights, figures = rows.found, rows.weights, dict[str, Any]()
    if found.basis == "totals":
        whole = rows.sums(np.zeros(len(found.actual), int), 1, rows.totals, None)
        figures["dispersion"] = float(whole["scatter"][0] / max(whole["variance"][0], 1e-300))
    elif found.basis == "ranks as in training":
        figures["bias"] = weights.mean(found.residual + found.slack / 2)[0]
    are_amounts = found.actual.min() >= 0
    if are_amounts and found.log_size is not None and not np.isnan(found.log_size).all():
        figures["log_size"] = weights.mean(found.log_size)
    return figures


def _edges(values: Array) -> tuple[float, ...]:
    known = values[~np.isnan(values)]
    return (
        tuple(np.unique(np.quantile(known, _CUTS, method="lower")).tolist()) if len(known) else ()
    )


def _name_hashes(values: pl.Series) -> pl.Series:
    names = values.drop_nulls().unique()
    hashes = pl.Series([zlib.crc32(name.encode()) for name in names], dtype=pl.Int64)
    return values.replace_strict(names, hashes, default=None, return_dtype=pl.Int64)


def _counts(column: ColumnRule, values: pl.Series, edges: Sequence[float]) -> Array:
    """The rows in each of the column's sets, of which the empty cells are the last."""
    if column.kind != "text":
        counts = np.searchsorted(np.sort(numbers(values)), edges, side="right")
    elif len(column.categories) > _MOST_CATEGORIES:
        groups = _name_hashes(values.drop_nulls()).to_numpy() % _MOST_CATEGORIES
        counts = np.bincount(groups, minlength=_MOST_CATEGORIES)
    else:
        known = dict(values.drop_nulls().alias("value").value_counts().iter_rows())
        own = [known.pop(category, 0) for category in column.categories]
        counts = np.array([*own, sum(known.values())])
    return np.append(counts, values.null_count()).astype(int)


def _set_name(column: ColumnRule, edges: Sequence[float], at: int, n_sets: int) -> str:
    if at == n_sets - 1:
        return "empty"
    if len(column.categories) > _MOST_CATEGORIES:
        return f"one fiftieth of its {len(column.categories):,} categories"
    if column.kind == "text":
        return quote(column.categories[at]) if at < len(column.categories) else "a new category"
    if column.kind == "boolean":
        return "true or false" if edges[at] else "false"
    if column.kind == "number":
        return f"at most {edges[at]:.10g}"
    return f"up to {(_EPOCH + dt.timedelta(edges[at])).date()}"


def tally(profile: Profile, table: TrainingTable) -> Tally:
    """The table's rows in each column's sets, and how often it holds each marked row and risk."""
    counts = {
        column.name: _counts(column, table.X.get_column(column.name).alias(""), kept.edges)
        for column, kept in zip(table.rules.features, profile.columns, strict=True)
    }
    risks, marks = map(_times, (profile.risks, profile.marks), _hashes(table))
    return {"rows": len(table.y), "counts": counts, "risks": risks, "marks": marks}


def _times(kept: Sequence[int], hashes: Array) -> Array:
    marks = np.array(kept, np.uint64)
    found = np.sort(hashes[np.isin(hashes, marks)])
    return np.searchsorted(found, marks, "right") - np.searchsorted(found, marks)


def drift(profile: Profile, tally: Tally, rules: Rules) -> tuple[Drift, ...]:
    """Each feature's clearest change since training, the clearest first."""
    found, n_old, n_new = [], profile.rows, tally["rows"]
    for column, kept in zip(rules.features, profile.columns, strict=True):
        old, new = np.array(kept.counts), tally["counts"][column.name]
        exact = hypergeom(n_old + n_new, old + new, n_new)
        tails = np.minimum(exact.cdf(new), exact.sf(new - 1))
        change = np.abs(new / n_new - old / n_old)
        at = int(np.lexsort((-change, tails))[0])
        p_value = float(min(2 * len(old) * tails[at], 1))
        found.append(
            Drift(
                column.name,
                _set_name(column, kept.edges, at, len(old)),
                float(old[at] / n_old),
                float(new[at] / n_new),
                p_value,
                is_flagged=p_value < ALPHA / len(profile.columns),
            )
        )
    return tuple(sorted(found, key=lambda each: each.p_value))


def _as_numbers(values: pl.Series) -> Array:
    return numbers(_name_hashes(values.alias("")) if values.dtype == pl.String else values)


def _hashes(table: TrainingTable) -> tuple[Array, Array]:
    """Each row's hash without its target, and with it.

    Numbers count in single precision, so that a table saved in another way is still known.
    """

    def hashed(*columns: pl.Series) -> Array:
        hashes = np.zeros(len(table.y), np.uint64)
        for values in columns:
            with np.errstate(over="ignore"):
                cells = np.nan_to_num(_as_numbers(values) + 0.0, nan=np.pi).astype(np.float32)
            hashes = (hashes ^ (hashes >> np.uint64(32)) ^ cells.view(np.uint32)) * _ODD
        return hashes

    risk = [*table.X, *([] if table.exposure is None else [table.exposure])]
    return hashed(*risk), hashed(table.y, *risk)


def has_training_rows(profile: Profile, tally: Tally) -> bool:
    """Whether far more of the marked training rows recur than equal rows would by chance.

    A renewal is the same risk, and may have the same count again. But not every renewal does.
    """
    if not profile.marks:
        return False
    recurring, renewed = np.mean(tally["marks"] > 0), np.count_nonzero(tally["risks"])
    # A row that came once in n rows comes again in m with about this chance (Good and Turing).
    by_chance = 2 * profile.repeated * tally["rows"] / profile.rows
    spreads = zip(profile.columns, tally["counts"].values(), strict=True)
    is_same = (tally["marks"] == 1).all() and all(np.all(c.counts == new) for c, new in spreads)
    is_many = recurring > 0.1 + 2 * by_chance or is_same
    return bool(is_many and np.count_nonzero(tally["marks"]) >= 0.9 * renewed)
