"""A forecast summed over all rows, deciles and groups, with a flag on what chance does not explain.

A group's residuals are summed, and the sum is divided by its standard error. Two things keep that
honest for heavy-tailed costs. The variance is at least the group's own sum of squares, so a few
large claims cannot raise a flag. It is also at least what all rows, and the training rows, suggest
for such a group, so neither can their absence. It is then widened for the error of the fit itself.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from tailsvm._evaluation import profiles
from tailsvm._evaluation.chance import ALPHA, Weights, binomial_p, critical, normal_p
from tailsvm._evaluation.forecasts import Forecast, exposure_of
from tailsvm._evaluation.results import Coverage, Evaluation, Group, Sizes
from tailsvm._io.models.profile import Profile
from tailsvm._io.tables import TrainingTable
from tailsvm._runtime.arrays import Array
from tailsvm.metrics import gini, lift
from tailsvm.metrics._expected import Book

_BANDS = 10  # Deciles, as in a lift chart.
_MOST_VALUES = 25  # A number or date with more is cut into bands.
_FEWEST_SIZES = 30  # For the mean of their logarithms to be about normal.


@np.errstate(over="ignore", invalid="ignore")
def assess(
    found: Forecast,
    table: TrainingTable,
    weight_kind: str,
    profile: Profile | None = None,
    n_training: float | None = None,
) -> Evaluation:
    """Sum and test a forecast for a table, also by each column of `table.others`.

    Without a `profile`, drift is not checked. `n_training` is the number of independent rows in the
    fit: by default the profile's, or else as many as these.
    """
    weights = Weights.of(table, weight_kind)
    exposure = exposure_of(table)
    n_training = n_training or (weights.count if profile is None else profile.count)
    book = Book(found.actual, found.expected, exposure, weights.values)
    # A fit to n rows adds about 1/n to the variance 1/m of a mean over m new rows.
    sums = _Sums(found, weights, book, profile, widening=1 + weights.count / n_training)
    (total,) = sums.groups(np.zeros(len(exposure), int), ["all rows"], is_whole=True)
    codes = _bands(book, book.ranks)
    deciles = sums.groups(codes, [str(band + 1) for band in range(codes.max() + 1)])
    excess, variance = weights.mean(found.loss - found.constant_loss)
    top_lift, gini_index = _ranking(book)
    return Evaluation(
        target=table.rules.target.name,
        rows=len(table.y),
        loss_name=found.loss_name,
        loss=weights.mean(found.loss)[0],
        constant_loss=weights.mean(found.constant_loss)[0],
        is_worse_than_constant=excess > 0 and normal_p(excess, variance * sums.widening) < ALPHA,
        measure=found.measure,
        centre=found.centre,
        total=total,
        deciles=deciles,
        by={each.name: sums.groups(*_values_of(each.alias(""), book)) for each in table.others},
        lift=top_lift,
        gini=gini_index,
        coverage=sums.coverage(),
        sizes=_sizes(found, weights, profile),
        drift=None if profile is None else profiles.drift(profile, table),
        has_training_rows=profile is not None and profiles.has_training_rows(profile, table),
    )


def _ranking(book: Book) -> tuple[float | None, float | None]:
    """The top decile's lift and the Gini index, where the rows hold amounts to rank."""
    ranks = book.ranks
    if book.y.min() < 0 or not book.y.any() or not _bands(book, ranks).any():
        return None, None
    # A quantile curve may dip below 0, and only the order counts.
    columns: Any = {"exposure": book.exposure, "sample_weight": book.weights}
    order = ranks * book.exposure
    return float(lift(book.y, order, **columns)["lift"][-1]), gini(book.y, order, **columns)


def _bands(book: Book, ranks: Array) -> Array:
    """Each row's band, numbered from 0 up without gaps."""
    return np.unique(book.bands(ranks, _BANDS), return_inverse=True)[1]


def _values_of(column: pl.Series, book: Book) -> tuple[Array, list[str]]:
    """Each row's group and the groups' labels: a column's values or bands, and then its gaps."""
    is_known, known = column.is_not_null().to_numpy(), column.drop_nulls()
    own = known.rank("dense").to_numpy().astype(int) - 1
    if column.dtype != pl.String and known.n_unique() > _MOST_VALUES:
        own = _bands(Book(*(each[is_known] for each in vars(book).values())), own)
    groups = pl.DataFrame({"code": own, "value": known}).group_by("code")
    ends = groups.agg(low=pl.min("value"), high=pl.max("value")).sort("code").select("low", "high")
    labels = [" to ".join(dict.fromkeys(map(_label, pair))) for pair in ends.iter_rows()]
    codes = np.full(len(column), len(labels))
    codes[is_known] = own
    return codes, labels + ["(empty)"] * column.has_nulls()


def _label(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)


@dataclass(frozen=True, eq=False)
class _Sums:
    found: Forecast
    weights: Weights
    book: Book
    profile: Profile | None
    widening: float

    def groups(self, codes: Array, labels: list[str], is_whole: bool = False) -> tuple[Group, ...]:
        """One family of tests. Row i is in the group with the label `labels[codes[i]]`."""
        found, profile = self.found, self.profile
        w, squares = self.weights.values, self.weights.squares
        residual, factor, is_tested = found.residual, 1.0, found.basis != "nothing"
        scatter = residual
        if found.basis == "totals":
            scatter = profiles.scatter(found, self.weights)
            own = profiles.dispersion(found, self.weights)
            factor = max(own, profile.dispersion if profile else 0)
        elif found.basis == "ranks as in training":  # That share need not hold in every group.
            is_tested = is_whole and profile is not None
            residual = scatter = residual - (profile.bias if profile else 0)

        def total(values: Array | None) -> Array:
            return np.bincount(codes, values, len(labels))

        excess = np.clip(0, total(w * residual), total(w * (residual + found.slack)))
        variance = total(squares * found.variance) * factor
        variance = np.maximum(variance, total(squares * scatter**2)) * self.widening
        rows, sums = total(None), self.book.table(codes)
        exposure, actual, expected = sums["exposure"], sums["actual"], sums["expected"]
        reach = critical(len(labels)) * np.sqrt(variance) / np.maximum(expected, 1e-300)
        above = None if found.central is None else total(w * found.central) / total(w)
        has_range = found.basis == "totals"
        p_values = map(normal_p, excess, variance)
        return tuple(
            Group(
                label=label,
                rows=int(rows[at]),
                exposure=float(exposure[at]),
                actual=float(actual[at]),
                expected=float(expected[at]),
                lower=float(max(1 - reach[at], 0)) if has_range else None,
                upper=float(1 + reach[at]) if has_range else None,
                share_above=None if above is None else float(above[at]),
                p_value=p_value if is_tested else None,
                is_flagged=is_tested and p_value < ALPHA / len(labels),
            )
            for at, (label, p_value) in enumerate(zip(labels, p_values, strict=True))
        )

    def coverage(self) -> tuple[Coverage, ...]:
        """Exact binomial tests, on as many rows as these are worth beside the fit's own error."""
        found, w, results = self.found, self.weights.values, []
        if found.above is None or found.tied is None or not found.levels:
            return ()
        n, worth = float(w.sum()), self.weights.count / self.widening / w.sum()
        counts = zip(
            found.levels, (w @ found.above).tolist(), (w @ found.tied).tolist(), strict=True
        )
        for level, above, tied in counts:
            p_value = binomial_p(above * worth, (above + tied) * worth, n * worth, 1 - level)
            is_flagged = p_value < ALPHA / len(found.levels)
            results.append(
                Coverage(level, above, tied, n * (1 - level), 1 - above / n, p_value, is_flagged)
            )
        return tuple(results)


def _sizes(found: Forecast, weights: Weights, profile: Profile | None) -> Sizes | None:
    if found.log_size is None or profile is None or profile.log_size is None:
        return None
    if np.count_nonzero(~np.isnan(found.log_size)) < _FEWEST_SIZES:
        return None
    (now, now_variance), (then, then_variance) = weights.mean(found.log_size), profile.log_size
    variance = now_variance + then_variance
    ratios = np.exp(now - then + critical(1) * np.sqrt(variance) * np.array([0, -1, 1])).tolist()
    p_value = normal_p(now - then, variance)
    return Sizes(ratios[0], ratios[1], ratios[2], p_value, is_flagged=p_value < ALPHA)
