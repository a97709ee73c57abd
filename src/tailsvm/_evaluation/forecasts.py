"""What any kind of model says about each row of a table, in the one form that is tested."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Description, describe
from tailsvm._io.tables import TrainingTable
from tailsvm._io.tables.limits import quote
from tailsvm._preparation.statistics import quantiles, response_spread
from tailsvm._runtime.arrays import Array
from tailsvm.losses import Absolute, EpsilonInsensitive, Pinball

_LEVELS = (0.1, 0.5, 0.9, 0.99)  # At which a distribution is checked, besides those asked for.
_SCORED = np.arange(0.05, 1, 0.1)  # Twice the mean pinball loss at these is about the CRPS.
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

    task: str
    measure: str
    basis: Literal["totals", "ranks", "ranks as in training", "nothing"]
    loss_name: str
    loss: Array
    constant_loss: Array
    actual: Array
    expected: Array
    residual: Array
    slack: Array
    variance: Array
    levels: tuple[float, ...] = ()
    above: Array | None = None  # A column for each level; likewise `tied`.
    tied: Array | None = None
    central: Array | None = None  # 1 above the central prediction, 1/2 on it.
    log_size: Array | None = None  # Of a positive amount, less what its prediction explains.

    @classmethod
    def joined(cls, parts: Sequence["Forecast"]) -> "Forecast":
        """The rows of several folds, one after the other."""
        names = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
        rows: Any = {name: np.concatenate([vars(part)[name] for part in parts]) for name in names}
        return replace(parts[0], **rows)


def forecast(model: Any, table: TrainingTable, levels: Sequence[float] = ()) -> Forecast:
    """Predict for a table, and set the predictions beside its target.

    Parameters
    ----------
    model : any fitted model
    table : Table
    levels : sequence of float
        Further levels at which to check a tail model or a distribution.

    Returns
    -------
    Forecast
    """
    description = describe(model)
    weights = np.ones(len(table.y)) if table.weights is None else table.weights.to_numpy()
    with np.errstate(over="ignore"):
        return _BY_KIND[description.kind](model, description, table, weights, levels)


def _mean(model: Any, about: Description, table: TrainingTable, weights: Array, _: Any) -> Forecast:
    loss: Any = about.fitted.objectives[0].loss
    y, power, rate = table.y.to_numpy(), loss.power, model.predict(table.X)
    exposure = np.ones(len(y)) if table.exposure is None else table.exposure.to_numpy()
    for at in np.flatnonzero(y <= 0 if power >= 2 else y < 0):
        raise InputError(
            f"Column {quote(table.y.name)}, row {table.rows[int(at)]}: {y[at]:g} is impossible for "
            f"this model, which needs amounts {'above' if power >= 2 else 'from'} 0."
        )
    # The best constant is 0 where all of y is.
    constant = max(weights @ y / (weights @ exposure), np.finfo(float).tiny)
    own, flat = (2 * exposure * loss.value(y / exposure, np.log(each)) for each in (rate, constant))
    family = {1: "Poisson", 2: "gamma"}.get(power, f"Tweedie ({power:g})")
    expected, log_size = rate * exposure, None
    if power > 1:  # A Tweedie claim's size goes as the rate to the power less one.
        amount = np.where(y > 0, y / exposure if power >= 2 else y, np.nan)
        log_size = np.log(amount) - (power - 1) * np.log(rate)
    mean_exposure = np.average(exposure, weights=weights)
    return Forecast(
        *("mean", "mean", "totals", f"{family} deviance"),
        loss=own / mean_exposure,
        constant_loss=flat / mean_exposure,
        actual=y,
        expected=expected,
        residual=y - expected,
        slack=np.zeros(len(y)),
        variance=exposure * rate**power,
        log_size=log_size,
    )


def _pinball(y: Array, curves: Array, levels: Array) -> Array:
    """Each row's mean loss over the levels, for which `curves` has a column each."""
    return np.mean([Pinball(a).value(y, q) for a, q in zip(levels, curves.T, strict=True)], axis=0)


def _log_ratios(y: Array, typical: Array) -> Array:
    """NaN unless both are positive."""
    is_known = (y > 0) & (typical > 0)
    return np.log(np.where(is_known, y, np.nan)) - np.log(np.where(is_known, typical, 1))


def _curves(about: Description, y: Array, curves: Array, levels: Array, weights: Array) -> Forecast:
    """Quantile curves, of which the one nearest the median stands for the model in groups."""
    margin = _TIE * response_spread(y, weights)
    above, tied = y[:, None] > curves + margin, np.abs(y[:, None] - curves) <= margin
    at = np.argmin(np.abs(levels - 0.5))
    level = levels[at]
    return Forecast(
        *(about.kind, "median" if level == 0.5 else f"{100 * level:.10g}% quantile"),
        *("ranks", "pinball loss"),
        loss=_pinball(y, curves, levels),
        constant_loss=_pinball(y, quantiles(y, weights, levels.tolist()), levels),
        actual=y,
        expected=curves[:, at],
        residual=above[:, at] - (1 - level),
        slack=tied[:, at] * 1.0,
        variance=np.full(len(y), level * (1 - level)),
        levels=tuple(levels.tolist()),
        above=above * 1.0,
        tied=tied * 1.0,
        central=above[:, at] + tied[:, at] / 2,
        # An untuned curve may follow its training rows so closely that all others differ.
        log_size=_log_ratios(y, curves[:, at]) if about.is_tuned else None,
    )


def _quantiles(
    model: Any, about: Description, table: TrainingTable, weights: Array, _: Any
) -> Forecast:
    curves = model.predict(table.X).reshape(len(table.y), -1)
    return _curves(about, table.y.to_numpy(), curves, about.levels, weights)


def _tail(
    model: Any, about: Description, table: TrainingTable, weights: Array, asked: Any
) -> Forecast:
    levels = np.unique([0.5, model.threshold_quantile, *asked])
    curves = model.predict_quantiles(table.X, levels.tolist())
    return _curves(about, table.y.to_numpy(), curves, levels, weights)


def _regression(
    model: Any, about: Description, table: TrainingTable, weights: Array, _: Any
) -> Forecast:
    curve = model.predict(table.X)[:, None]
    found = _curves(about, table.y.to_numpy(), curve, np.array([0.5]), weights)
    is_median = isinstance(about.fitted.objectives[0].loss, Absolute | EpsilonInsensitive)
    return replace(
        found,
        measure="median" if is_median else "fitted curve",
        basis="ranks" if is_median else "ranks as in training",
        loss_name="mean absolute error",
        loss=2 * found.loss,
        constant_loss=2 * found.constant_loss,
        levels=(),
        above=None,
        tied=None,
    )


def _distribution(model: Any, _: Any, table: TrainingTable, weights: Array, asked: Any) -> Forecast:
    """A row is compared with its loss given that it passed the deductible, capped at the limit."""
    y, each = table.y.to_numpy(), model.predict_distribution(table.features)
    limit = np.full(len(y), np.inf) if table.limit is None else table.limit.to_numpy()
    limit = np.where(np.isnan(limit), np.inf, limit)
    floor = table.fit_options.get("truncated_at", np.zeros(len(y)))
    unseen = np.where(floor > 0, each.cdf(np.nextafter(floor, 0)), 0.0)
    seen, capped = np.maximum(1 - unseen, 1e-12), np.minimum(y, limit)
    # The row's rank in its distribution lies between these. They differ at an atom or a limit.
    low = np.clip((each.cdf(np.nextafter(capped, -np.inf)) - unseen) / seen, 0, 1)
    high = np.where(y >= limit, 1.0, np.clip((each.cdf(y) - unseen) / seen, 0, 1))
    levels = np.unique([*_LEVELS, *asked])
    width = np.maximum(high - low, 1e-300)[:, None]
    above = np.clip((high[:, None] - levels) / width, 0, 1)
    expected = np.broadcast_to(each.mean(), len(y))
    if table.limit is not None or table.deductible is not None:
        expected = floor + each.layer(np.maximum(limit - floor, 1e-300), floor) / seen
    curves = np.minimum(_quantiles_above(each, unseen), limit[:, None])
    measure, log_size = "mean", None
    if not np.isfinite(expected).all():
        measure, expected = "median", np.median(curves, axis=1)
    if table.limit is None and table.deductible is None:  # These would hide a part of a change.
        log_size = _log_sizes(each, y, curves)
    constant = np.clip(quantiles(capped, weights, _SCORED.tolist()), None, limit[:, None])
    return Forecast(
        *("distribution", measure, "ranks", "pinball loss over ten levels"),
        loss=_pinball(capped, curves, _SCORED),
        constant_loss=_pinball(capped, constant, _SCORED),
        actual=capped,
        expected=expected,
        residual=(low + high) / 2 - 0.5,
        slack=np.zeros(len(y)),
        variance=np.full(len(y), 1 / 12),
        levels=tuple(levels.tolist()),
        above=above,
        tied=np.zeros_like(above),
        central=above[:, levels == 0.5][:, 0],
        log_size=log_size,
    )


def _log_sizes(each: Any, y: Array, curves: Array) -> Array:
    """Each positive amount against the median of its row's positive amounts; else NaN."""
    if (zeros := np.broadcast_to(each.cdf(0.0), len(y))).any():
        curves = _quantiles_above(each, zeros)
    return _log_ratios(y, np.median(curves, axis=1))


def _quantiles_above(each: Any, unseen: Array) -> Array:
    """The scored quantiles of what lies above each row's `unseen` share."""
    if not unseen.any():
        return each.quantile(_SCORED.tolist())
    grid = np.linspace(-7, 9, 65)  # Log odds, in which quantiles are smooth enough to interpolate.
    known = np.broadcast_to(each.quantile((1 / (1 + np.exp(-grid))).tolist()), (len(unseen), 65))
    levels = np.minimum(unseen[:, None] + (1 - unseen[:, None]) * _SCORED, 1 - 1e-12)
    odds = np.log(levels / (1 - levels))
    return np.array([np.interp(at, grid, row) for at, row in zip(odds, known, strict=True)])


def _classes(
    model: Any, about: Description, table: TrainingTable, weights: Array, _: Any
) -> Forecast:
    """Of two classes the second is counted; of more, the rows that get their own class."""
    classes, n = model.classes_, len(table.y)
    truth = table.y.to_numpy()[:, None] == classes
    for at in np.flatnonzero(~truth.any(axis=1)):
        raise InputError(
            f"Column {quote(table.y.name)}, row {table.rows[int(at)]}: "
            f"{quote(str(table.y[int(at)]))} is not one of the model's classes."
        )
    shares = np.average(truth, axis=0, weights=weights)
    if about.has_probabilities:
        chances, name = model.predict_proba(table.X), "log loss"
        own, flat = (-np.log(np.maximum((truth * p).sum(1), 1e-300)) for p in (chances, shares))
    else:
        chances, name = 1.0 * (model.predict(table.X)[:, None] == classes), "error rate"
        own, flat = 1 - (truth * chances).sum(1), 1.0 - truth[:, np.argmax(shares)]
    counted = (np.arange(n), np.ones(n, int) if len(classes) == 2 else chances.argmax(axis=1))
    actual, expected = 1.0 * truth[counted], chances[counted]
    return Forecast(
        "classification",
        f"rows of class {quote(str(classes[1]))}" if len(classes) == 2 else "rows classed rightly",
        "totals" if about.has_probabilities else "nothing",
        name,
        loss=own,
        constant_loss=flat,
        actual=actual,
        expected=expected,
        residual=actual - expected,
        slack=np.zeros(n),
        variance=expected * (1 - expected),
    )


_BY_KIND: dict[str, Callable[..., Forecast]] = {
    "mean": _mean,
    "quantiles": _quantiles,
    "tail": _tail,
    "regression": _regression,
    "distribution": _distribution,
    "classification": _classes,
}
