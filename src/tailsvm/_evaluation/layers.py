"""Each layer's expected cost beside its burning cost, overall and by class.

A layer's total is a sum of a few large payments, so it is tested as a Poisson count of them. The
size of a payment is the model's variance over its mean, or the rows' own if that is larger. So one
large claim, or the lack of one, raises a flag only if the model all but rules it out.
"""

import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import gammainc, gammaincc, pdtrik

from tailsvm._estimators.protocol import Description
from tailsvm._evaluation.chance import ALPHA, Weights
from tailsvm._evaluation.forecasts import distribution_of, terms_of
from tailsvm._evaluation.groupings import Grouping
from tailsvm._evaluation.results import Group, LayerCheck
from tailsvm._io.tables import TrainingTable
from tailsvm._runtime.arrays import Array
from tailsvm.tails import TailWarning

Layers = Sequence[tuple[float, float]]  # Limits and attachments.

_TOWER = (0.9, 0.99, 0.999)  # Where layers start and end, unless some were asked for.
_SLICES = np.array([0, 1 / 64, 1 / 16, 1 / 4, 1])  # Of a layer, for its second moment.
_BANDS, _MOST_VALUES = 4, 8  # A number's classes. Finer ones would see too few large claims.


def _round(amount: float) -> float:
    return float(f"{amount:.1g}")


def tower(pooled: Any) -> Layers:
    """Layers between round amounts in the tail of one distribution."""
    ends = sorted({_round(each) for each in pooled.quantile(_TOWER)[0]})
    if len(ends) == 1:  # The amounts end there.
        ends = [ends[0] / 2, ends[0]] if ends[0] > 0 else [ends[0], ends[0] + 1]
    return [(float(f"{top - start:.12g}"), start) for start, top in pairwise(ends)]


def layer_checks(
    about: Description,
    table: TrainingTable,
    layers: Layers,
    weight_kind: str,
    n_training: float = np.inf,
) -> tuple[LayerCheck, ...]:
    """Test each layer on a table's losses as they were recorded, by each of its columns too.

    `n_training` is the fit's independent rows, whose error counts if the table's are other rows.
    """
    weights, each = Weights.of(table, weight_kind), distribution_of(about, table)
    weights = weights.as_copies if n_training == np.inf else weights
    widening, n_rows = 1 + weights.count / n_training, len(table.y)
    columns = {column.name: column for column in (*table.X, *table.others)}
    groupings = {
        n: Grouping.of(c, weights.values, _BANDS, _MOST_VALUES) for n, c in columns.items()
    }
    classes = {n: (g.codes(columns[n]), g.labels) for n, g in groupings.items()}
    n_classes = sum(len(np.unique(codes)) for codes, _ in classes.values())
    found = []
    for limit, attachment in layers:
        # The rows say nothing of what lies far beyond them.
        reach = _round(3 * max(np.max(table.y.to_numpy()) - attachment, abs(attachment))) or 1.0
        tested = limit if limit < np.inf else reach
        payments = _payments(each, table, tested, attachment)
        alpha = ALPHA / len(layers)
        whole = np.zeros(n_rows, int), ["all rows"]
        (total,) = _groups(payments, weights, *whole, widening, alpha)
        by = {
            n: _groups(payments, weights, *c, widening, alpha / n_classes)
            for n, c in classes.items()
        }
        found.append(LayerCheck(tested, attachment, total, by))
    return tuple(found)


def _payments(each: Any, table: TrainingTable, width: float, attachment: float) -> Array:
    """What a layer paid for each row, and its mean and variance given the row's own terms."""
    floor, limit, seen = terms_of(each, table)
    y, edges = np.minimum(table.y.to_numpy(), limit), attachment + width * _SLICES
    mean, square = np.zeros((2, len(y)))
    for low, high in pairwise(edges):
        top = np.clip(limit, low, high)
        start = np.clip(floor, low, top)  # Up to its deductible, a recorded loss is sure.
        cost = start - low + each.layer(np.maximum(top - start, 1e-300), start) / seen
        mean += cost
        square += (low + top - 2 * attachment) * cost  # E L² = 2 ∫ x P(L > x) dx.
    return np.array([np.clip(y - attachment, 0, width), mean, np.maximum(square - mean**2, 0)])


def _groups(
    payments: Array,
    weights: Weights,
    codes: Array,
    labels: list[str],
    widening: float,
    alpha: float,
) -> tuple[Group, ...]:
    (paid, mean, variance), size = payments, len(labels)
    sums = weights.sums(codes, size, weight=1, actual=paid, expected=mean)
    actual, expected = sums["actual"], np.maximum(sums["expected"], 1e-300)
    modelled = np.bincount(codes, weights.squares * variance, size) / expected
    # The rows of one risk are paid together, which multiplies the model's variance too.
    own, apart = weights.scatter(codes, size, paid - mean), weights.squares * (paid - mean) ** 2
    modelled *= max(own.sum() / (apart.sum() or np.inf), 1)
    least = 1e-6 * max(mean.max(), paid.max(), 1e-200)  # Above the rounding of a sure payment.
    unit = widening * np.maximum(modelled, own / np.maximum(actual, expected)) + least
    count, rate = actual / unit, expected / unit
    at_least = np.where(count > 0, gammainc(np.maximum(count, 1e-300), rate), 1)
    p_values = np.minimum(2 * np.minimum(at_least, gammaincc(count + 1, rate)), 1)
    lower = np.nan_to_num(pdtrik(alpha / 2, rate)) / rate
    upper = (np.nan_to_num(pdtrik(1 - alpha / 2, rate)) + 1) / rate
    figures = np.column_stack([sums["weight"], actual, sums["expected"], lower, upper]).tolist()
    return tuple(
        Group(labels[at], int(sums["rows"][at]), *figures[at], None, p, p < alpha)  # type: ignore[call-arg]
        for at, p in enumerate(p_values.tolist())
        if sums["rows"][at]
    )


def share_beyond(each: Any, table: TrainingTable, weights: Weights) -> tuple[float, float]:
    """An amount that no claim among these rows should reach, and the mean's share above it."""
    pooled = each.pooled(weights.values if len(each) > 1 else None)
    rare = float(pooled.quantile(1 - 0.1 / (weights.count + 1))[0])
    amount = max(rare, float(weights.values @ table.y.to_numpy()), 0.0)
    with warnings.catch_warnings(action="ignore", category=TailWarning):  # The forecast gave it.
        mean, beyond = float(pooled.mean()[0]), float(pooled.layer(np.inf, amount)[0])
    return amount, 1.0 if mean == np.inf else beyond / mean if mean > 0 else 0.0
