"""What any model says about each row of a table, in the one form that is tested."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Description
from tailsvm._io.tables import TrainingTable
from tailsvm._io.tables.limits import quote
from tailsvm._preparation.statistics import quantiles, response_spread
from tailsvm._runtime.arrays import Array
from tailsvm.losses import Absolute, EpsilonInsensitive, Pinball, Tweedie

_LEVELS = (0.1, 0.5, 0.9, 0.99)  # At which a distribution is checked, besides those asked for.
_SCORED = np.arange(0.05, 1, 0.1)  # Twice the mean pinball loss at these is about the CRPS.
LARGEST_COUNT = 100  # Whole numbers that are typically larger are taken for amounts.
_TIE = 1e-9  # Of the target's spread: rounding, far below any solver's tolerance.


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each array has an entry for each row.

    If the model is right, a row's residual has mean 0 and about the given `variance`. It is
    `actual - expected` for a model of the mean, and else says how high the row lies among its
    predictions. A tie leaves it open, between `residual` and `residual + slack`.

    `basis` says what is tested: "totals", "ranks", "ranks as in training" for a curve that has no
    level of its own, or "nothing".
    """

    measure: str
    basis: Literal["totals", "ranks", "ranks as in training", "nothing"]
    loss_name: str
    loss: Array
    constant_loss: Array
    actual: Array
    expected: Array
    residual: Array
    variance: Array
    slack: Array | float = 0.0
    predictions: Array | None = None  # A column for each curve or class; likewise the `constant`'s.
    constant: Array | None = None
    levels: tuple[float, ...] = ()
    above: Array | None = None  # A column for each level; likewise `tied`.
    tied: Array | None = None
    centre: str = ""  # The name of the central prediction.
    central: Array | float = 0.0  # 1 above it, 1/2 on it.
    log_size: Array | None = None  # Of a positive amount, less what its prediction explains.
    power: float | None = None  # Of the Tweedie deviance, if that is the loss.
    least_dispersion: float = 0.0  # Counts and classes scatter at least as their `variance` says.

    @classmethod
    def joined(cls, parts: Sequence["Forecast"]) -> "Forecast":
        """The rows of several folds, one after the other."""
        names = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
        rows: Any = {name: np.concatenate([vars(part)[name] for part in parts]) for name in names}
        return replace(parts[0], **rows)


def level_name(level: float) -> str:
    return "median" if level == 0.5 else f"{100 * level:.10g}% quantile"


def weights_of(table: TrainingTable) -> Array:
    return np.ones(len(table.y)) if table.weights is None else table.weights.to_numpy()


def exposure_of(table: TrainingTable) -> Array:
    return np.ones(len(table.y)) if table.exposure is None else table.exposure.to_numpy()


def offset_of(table: TrainingTable) -> Array:
    """The known factors."""
    return np.ones(len(table.y)) if table.offset is None else table.offset.to_numpy()


def distribution_of(about: Description, table: TrainingTable) -> Any:
    assert about.distribution is not None
    return about.distribution(table.features, **table.predict_options)


def power_for(about: Description, table: TrainingTable) -> float | None:
    """The Tweedie power of a model of the mean. A product of tables gets the usual one."""
    if not about.mean or about.model.power is not None:
        return about.mean and about.model.power
    y = table.y.to_numpy()
    is_count = not (y % 1).any() and (not y.any() or np.median(y[y != 0]) < LARGEST_COUNT)
    return 1.0 if is_count else 1.5


def deviances(y: Array, rate: Any, exposure: Array, power: float) -> Array:
    """Each row's Tweedie deviance. A rate of 0 stands for the least positive one."""
    return 2 * exposure * Tweedie(power).value(y / exposure, np.log(np.maximum(rate, 1e-300)))


@np.errstate(over="ignore")
def forecast(
    about: Description,
    table: TrainingTable,
    levels: Sequence[float] = (),
    reference: TrainingTable | None = None,
    power: float | None = None,
) -> Forecast:
    """Set a model's predictions beside a table's target.

    A model that has a tail is also checked at these `levels`. The constant that it is compared with
    is the best for the `reference` rows, which are the table's own by default.
    """
    reference = reference or table
    # A flat rating table has no features, and only counts the rows.
    X = table.rows.to_frame() if table.features is None else table.features
    if about.classes is not None:
        return _of_classes(about, X, table, reference)
    if about.mean:
        rate = about.mean(X, **table.predict_options | {"exposure": None})
        return _of_mean(rate, power or power_for(about, table) or 1.0, table, reference)
    if about.distribution:
        return _of_distribution(distribution_of(about, table), table, levels, reference)
    if about.quantiles:
        own = np.unique([0.5, about.levels[-1], *levels]) if about.shortfall else about.levels
        return _of_curves(about, about.quantiles(X, own.tolist()), own, table, reference)
    curve = about.model.predict(X)[:, None]
    found = _of_curves(about, curve, np.array([0.5]), table, reference)
    if not isinstance(about.fitted.objectives[0].loss, Absolute | EpsilonInsensitive):
        found = replace(
            found, measure="fitted curve", centre="fitted curve", basis="ranks as in training"
        )
    loss, flat = 2 * found.loss, 2 * found.constant_loss
    return replace(found, loss_name="mean absolute error", loss=loss, constant_loss=flat, levels=())


def _of_mean(rate: Array, power: float, table: TrainingTable, reference: TrainingTable) -> Forecast:
    y, exposure, weights = table.y.to_numpy(), exposure_of(table), weights_of(reference)
    for at in np.flatnonzero(y <= 0 if power >= 2 else y < 0):
        raise InputError(
            f"Column {quote(table.y.name)}, row {table.rows[int(at)]}: {y[at]:g} is impossible for "
            f"this model, which needs amounts {'above' if power >= 2 else 'from'} 0."
        )
    sizes, known = exposure_of(reference), offset_of(reference)
    constant = weights @ reference.y.to_numpy() / (weights @ (sizes * known)) * offset_of(table)
    unit, rate = np.average(sizes, weights=weights), np.maximum(rate, 1e-300)
    own, flat = (deviances(y, each, exposure, power) / unit for each in (rate, constant))
    flat[(constant == 0) & (y == 0)] = 0
    family = {1.0: "Poisson", 2.0: "gamma"}.get(power, f"Tweedie ({power:g})")
    claim = np.where(y > 0, y / exposure if power >= 2 else y, np.nan)
    return Forecast(
        *("mean", "totals", f"{family} deviance", own, flat),
        actual=y,
        expected=rate * exposure,
        residual=y - rate * exposure,
        variance=exposure * rate**power,
        # A Tweedie claim's size goes as the rate to the power less one.
        log_size=np.log(claim) - (power - 1) * np.log(rate) if power > 1 else None,
        power=power,
        least_dispersion=float(power == 1 and not (y % 1).any()),
    )


def _pinball(y: Array, curves: Array, levels: Array) -> Array:
    """Each row's mean loss over the levels, for which `curves` has a column each."""
    return np.mean([Pinball(a).value(y, q) for a, q in zip(levels, curves.T, strict=True)], axis=0)


def _quantiles_of(table: TrainingTable, levels: Array) -> Array:
    return quantiles(table.y.to_numpy(), weights_of(table), levels.tolist())


def _log_ratios(y: Array, typical: Array) -> Array:
    """NaN unless both are positive."""
    is_known = (y > 0) & (typical > 0)
    return np.log(np.where(is_known, y, np.nan)) - np.log(np.where(is_known, typical, 1))


def _of_curves(
    about: Description, curves: Array, levels: Array, table: TrainingTable, reference: TrainingTable
) -> Forecast:
    """Quantile curves, of which the one nearest the median stands for the model in groups."""
    y, at = table.y.to_numpy(), np.argmin(np.abs(levels - 0.5))
    margin, level = _TIE * response_spread(y, weights_of(table)), levels[at]
    above, tied = 1.0 * (y[:, None] > curves + margin), 1.0 * (abs(y[:, None] - curves) <= margin)
    constant = np.broadcast_to(_quantiles_of(reference, levels), curves.shape)
    return Forecast(
        *(level_name(level), "ranks", "pinball loss"),
        loss=_pinball(y, curves, levels),
        constant_loss=_pinball(y, constant, levels),
        actual=y,
        expected=curves[:, at],
        residual=above[:, at] - (1 - level),
        variance=np.full(len(y), level * (1 - level)),
        slack=tied[:, at],
        predictions=curves,
        constant=constant,
        levels=tuple(levels.tolist()),
        above=above,
        tied=tied,
        centre=level_name(level),
        central=above[:, at] + tied[:, at] / 2,
        # An untuned curve may follow its training rows so closely that all others differ.
        log_size=_log_ratios(y, curves[:, at]) if about.is_tuned else None,
    )


def terms_of(each: Any, table: TrainingTable) -> tuple[Any, Any, Any]:
    """The rows' deductibles and limits, and the chance that a loss is large enough to be seen."""
    floor: Any = -np.inf
    limit: Any = np.inf
    seen: Any = 1.0
    if table.limit is not None:
        limit = np.nan_to_num(table.limit.to_numpy(), nan=np.inf, posinf=np.inf)
    if table.deductible is not None:
        floor = table.fit_options["truncated_at"]
        passing = np.maximum(each.exceedance_probability(np.nextafter(floor, 0)), 1e-12)
        seen = np.where(floor > 0, passing, 1.0)
    return floor, limit, seen


def _of_distribution(
    each: Any, table: TrainingTable, asked: Sequence[float], reference: TrainingTable
) -> Forecast:
    """A row is compared with its loss given that it passed the deductible, capped at the limit."""
    y = table.y.to_numpy()
    floor, limit, seen = (np.broadcast_to(v, len(y)) for v in terms_of(each, table))
    floor, unseen, capped = np.maximum(floor, 0), 1 - seen, np.minimum(y, limit)
    # The row's rank in its distribution lies between these. They differ at an atom or a limit.
    low = np.clip((each.cdf(np.nextafter(capped, -np.inf)) - unseen) / seen, 0, 1)
    high = np.where(y >= limit, 1.0, np.clip((each.cdf(y) - unseen) / seen, 0, 1))
    levels = np.unique([*_LEVELS, *asked])
    above = np.clip((high[:, None] - levels) / np.maximum(high - low, 1e-300)[:, None], 0, 1)
    curves = np.minimum(_quantiles_above(each, unseen), limit[:, None])
    measure, log_size = "mean", None
    if table.limit is None and table.deductible is None:  # These would hide a part of a change.
        expected, zeros = (np.broadcast_to(v, len(y)) for v in (each.mean(), each.cdf(0.0)))
        positive = _quantiles_above(each, zeros) if zeros.any() else curves
        log_size = _log_ratios(y, np.median(positive, axis=1))
    else:
        expected = floor + each.layer(np.maximum(limit - floor, 1e-300), floor) / seen
    if not np.isfinite(expected).all():
        measure, expected = "median", np.median(curves, axis=1)
    constant = np.minimum(_quantiles_of(reference, _SCORED), limit[:, None])
    return Forecast(
        *(measure, "ranks", "pinball loss over ten levels"),
        loss=_pinball(capped, curves, _SCORED),
        constant_loss=_pinball(capped, constant, _SCORED),
        actual=capped,
        expected=expected,
        residual=(low + high) / 2 - 0.5,
        variance=np.full(len(y), 1 / 12),
        levels=tuple(levels.tolist()),
        above=above,
        tied=np.zeros_like(above),
        centre="median",
        central=above[:, levels == 0.5][:, 0],
        log_size=log_size,
    )


def _quantiles_above(each: Any, unseen: Array) -> Array:
    """The scored quantiles of what lies above each row's `unseen` share."""
    if not unseen.any():
        return each.quantile(_SCORED.tolist())
    grid = np.linspace(-7, 9, 65)  # Log odds, in which quantiles are smooth enough to interpolate.
    known = np.broadcast_to(each.quantile((1 / (1 + np.exp(-grid))).tolist()), (len(unseen), 65))
    levels = np.minimum(unseen[:, None] + (1 - unseen[:, None]) * _SCORED, 1 - 1e-12)
    odds = np.log(levels / (1 - levels))
    return np.array([np.interp(at, grid, row) for at, row in zip(odds, known, strict=True)])


def _of_classes(
    about: Description, X: Any, table: TrainingTable, reference: TrainingTable
) -> Forecast:
    """Of two classes the second is counted; of more, the rows that get their own class."""
    classes, n = np.asarray(about.classes), len(table.y)
    truth, known = (each.y.to_numpy()[:, None] == classes for each in (table, reference))
    for at in np.flatnonzero(~truth.any(axis=1)):
        raise InputError(
            f"Column {quote(table.y.name)}, row {table.rows[int(at)]}: "
            f"{quote(str(table.y[int(at)]))} is not one of the model's classes."
        )
    shares = np.broadcast_to(np.average(known, 0, weights_of(reference)), truth.shape)
    if about.probabilities:
        chances = about.probabilities(X, **table.predict_options)
        own, flat = (-np.log(np.maximum((truth * p).sum(1), 1e-300)) for p in (chances, shares))
    else:
        chances = 1.0 * (about.model.predict(X)[:, None] == classes)
        own, flat = 1 - (truth * chances).sum(1), 1.0 - truth[:, np.argmax(shares[0])]
    counted = (np.arange(n), np.ones(n, int) if len(classes) == 2 else chances.argmax(axis=1))
    actual, expected = 1.0 * truth[counted], chances[counted]
    return Forecast(
        f"rows of class {quote(str(classes[1]))}" if len(classes) == 2 else "rows classed rightly",
        "totals" if about.probabilities else "nothing",
        *("log loss" if about.probabilities else "error rate", own, flat),
        actual=actual,
        expected=expected,
        residual=actual - expected,
        variance=expected * (1 - expected),
        predictions=chances,
        constant=shares,
        least_dispersion=1.0,
    )
