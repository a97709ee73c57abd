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
from tailsvm._evaluation.chance import ALPHA, Weights
from tailsvm._evaluation.forecasts import Forecast, forecast
from tailsvm._evaluation.results import Drift
from tailsvm._io.models.profile import ColumnProfile, Profile
from tailsvm._io.tables import ColumnRule, TrainingTable
from tailsvm._io.tables.limits import quote
from tailsvm._runtime.arrays import Array

_CUTS = (0.01, 0.05, *np.arange(1, 10) / 10, 0.95, 0.99)  # Deciles, and both tails.
# Beyond so many, categories are counted in groups by their names' hashes. The commonest would not
# do: they are commonest partly by luck, so they would seem to decline in any later table.
_MOST_CATEGORIES = 50
_FEWEST_ROWS = 10  # In fewer, the common factor would swallow much of the noise too.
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
    weights, (hashes, times) = Weights.of(table, weight_kind), _hashes(table)
    figures: dict[str, Any] = {}
    if (about := describe(model)).classes is None:
        with np.errstate(over="ignore", invalid="ignore"):
            figures = _figures(forecast(about, table), weights)
    marks = tuple(hashes[times == 1][:_MARKED].tolist())
    repeated = float(np.mean(times > 1))
    return Profile(len(table.y), weights.count, tuple(columns), marks, repeated, **figures)


def _figures(found: Forecast, weights: Weights) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    if found.basis == "totals":
        figures["dispersion"] = dispersion(found, weights)
    elif found.basis == "ranks as in training":
        figures["bias"] = weights.mean(found.residual + found.slack / 2)[0]
    are_amounts = found.actual.min() >= 0
    if are_amounts and found.log_size is not None and not np.isnan(found.log_size).all():
        figures["log_size"] = weights.mean(found.log_size)
    return figures


def scatter(found: Forecast, weights: Weights) -> Array:
    """The residuals less their common factor, which among large totals would pass for noise."""
    expected = weights.values @ found.expected
    if weights.count < _FEWEST_ROWS or not expected:
        return found.residual
    own = found.actual - found.expected * (weights.values @ found.actual / expected)
    return own * np.sqrt(weights.count / (weights.count - 1))


def dispersion(found: Forecast, weights: Weights) -> float:
    """The factor by which the squared residuals exceed the forecast's variances."""
    variance = max(weights.values @ found.variance, np.finfo(float).tiny)
    return float(weights.values @ scatter(found, weights) ** 2 / variance)


def numbers(values: pl.Series) -> Array:
    """Dates in days since 1970, and NaN for a gap."""
    if values.dtype.is_temporal():
        return values.cast(pl.Datetime("us")).to_physical().to_numpy() / 864e8
    return values.cast(pl.Float64).to_numpy()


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


def drift(profile: Profile, table: TrainingTable) -> tuple[Drift, ...]:
    """Each feature's clearest change since training, the clearest first."""
    found, n_old, n_new = [], profile.rows, len(table.y)
    for column, kept in zip(table.rules.features, profile.columns, strict=True):
        old = np.array(kept.counts)
        new = _counts(column, table.X.get_column(column.name).alias(""), kept.edges)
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


def _hashes(table: TrainingTable) -> tuple[Array, Array]:
    """The distinct rows' hashes in rising order, and how often each occurs.

    Numbers count in single precision, so that a table saved in another way is still known.
    """
    hashes = np.zeros(len(table.y), np.uint64)
    for values in [table.y, *table.X] + ([] if table.exposure is None else [table.exposure]):
        values = values.alias("")
        cells = numbers(_name_hashes(values) if values.dtype == pl.String else values)
        with np.errstate(over="ignore"):
            bits = np.nan_to_num(cells + 0.0, nan=np.pi).astype(np.float32).view(np.uint32)
        hashes = (hashes ^ (hashes >> np.uint64(32)) ^ bits) * _ODD
    return np.unique(hashes, return_counts=True)


def has_training_rows(profile: Profile, table: TrainingTable) -> bool:
    """Whether far more of the marked training rows recur than equal rows would by chance."""
    if not profile.marks:
        return False
    marks = np.array(profile.marks, np.uint64)
    recurring = np.isin(marks, _hashes(table)[0]).mean()
    # A row that came once in n rows comes again in m with about this chance (Good and Turing).
    by_chance = 2 * profile.repeated * len(table.y) / profile.rows
    return bool(
        recurring > 0.1 + 2 * by_chance or (recurring == 1 and len(table.y) == profile.rows)
    )
