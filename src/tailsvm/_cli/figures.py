"""The columns that `predict` adds for each kind of model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from tailsvm._cli.requests import Figures, Layer
from tailsvm._cli.saved import Saved
from tailsvm._errors import InputError
from tailsvm._estimators.protocol import describe
from tailsvm._report import words

Predictions = dict[str, Any]
_NEEDS = {
    "tail": ("tail", "distribution"),
    "quantiles": ("distribution", "quantiles", "tail"),
    "mean": ("distribution", "mean"),
    "layer": ("distribution",),
    "confidence": ("distribution", "mean"),
    "pooled": ("distribution",),
}


def settled(saved: Saved, asked: Figures) -> Figures:
    """The figures to give: those asked for, if the model has them, or else those of its fit."""
    for name, kinds in _NEEDS.items():
        if vars(asked)[name]:
            saved.require(name, *kinds)
    if saved.kind == "quantiles":
        own = tuple(describe(saved.model).levels.tolist())
        for level in sorted(set(asked.quantiles) - set(own)):
            raise InputError(
                f"{saved.path} has no curve at {level}. Give --quantiles "
                f"{','.join(map(str, own))}, or fit the model with that level or --distribution."
            )
        return replace(asked, quantiles=asked.quantiles or own)
    if asked.tail or asked.quantiles or asked.mean or asked.layer:
        return asked
    origin = saved.origin
    layers = tuple(Layer(*each) for each in origin.layers)
    return replace(asked, tail=origin.tail_levels, quantiles=origin.levels, layer=layers)


def predictions(model: Any, asked: Figures, X: pl.DataFrame | None, exposure: Any) -> Predictions:
    """The output's columns by name. Without features, each has one value for all rows."""
    about = describe(model)
    if about.kind == "distribution":
        each = model.predict_distribution(X)
        return distribution_columns(
            each.pooled() if asked.pooled and X is not None else each, asked
        )
    if about.kind == "quantiles":
        curves = _named("quantile", about.levels.tolist(), model.predict(X))
        return {name: curves[name] for name in (f"quantile_{level}" for level in asked.quantiles)}
    if about.kind == "tail":
        return _tail_columns(model, asked, X)
    if about.kind == "mean":
        return _mean_columns(model, asked, X, exposure)
    found = {"prediction": model.predict(X)}
    if about.has_probabilities:
        labels = list(map(words.label, model.classes_.tolist()))
        found |= _named("probability", labels, model.predict_proba(X))
    return found


def _named(stem: str, endings: Sequence[Any], values: Any) -> Predictions:
    columns = values.reshape(-1, len(endings)).T
    return {f"{stem}_{ending}": column for ending, column in zip(endings, columns, strict=True)}


def _mean_columns(model: Any, asked: Figures, X: Any, exposure: Any) -> Predictions:
    name = "mean" if asked.mean else "prediction"
    found = {name: model.predict(X, exposure=exposure)}
    if asked.confidence:
        lower, upper = model.predict_interval(X, asked.confidence, exposure=exposure)
        found |= {f"{name}_lower": lower, f"{name}_upper": upper}
    return found


def _tail_columns(model: Any, asked: Figures, X: Any) -> Predictions:
    found, levels = {}, list(asked.tail)
    if asked.quantiles:
        found = _named(
            "quantile", asked.quantiles, model.predict_quantiles(X, list(asked.quantiles))
        )
    if levels:
        curves = model.predict_quantiles(X, [0.5, *levels])
        found |= {"median": curves[:, 0]} | _named("value_at_risk", levels, curves[:, 1:])
        found |= _named("expected_shortfall", levels, model.expected_shortfall(X, levels))
    return found


def distribution_columns(each: Any, asked: Figures) -> Predictions:
    """A distribution's figures by name, each followed by its interval if one is asked for."""
    found = {}
    for name, figure, interval, arguments in _measures(each, asked):
        found[name] = np.ravel(figure(*arguments))
        if asked.confidence:
            lower, upper = map(np.ravel, interval(*arguments, confidence=asked.confidence))
            found |= {f"{name}_lower": lower, f"{name}_upper": upper}
    return found


def _measures(each: Any, asked: Figures) -> Iterator[tuple[str, Callable, Callable, Sequence]]:
    quantile = each.quantile, each.quantile_interval
    if not (asked.quantiles or asked.mean or asked.layer or asked.tail):
        yield "prediction", *quantile, [0.5]
    for level in asked.quantiles:
        yield f"quantile_{level}", *quantile, [level]
    if asked.mean:
        yield "mean", each.mean, each.mean_interval, []
    for layer in asked.layer:
        yield f"layer_{layer}", each.layer, each.layer_interval, layer
    for level in asked.tail:
        shortfall = each.expected_shortfall, each.expected_shortfall_interval
        yield f"value_at_risk_{level}", *quantile, [level]
        yield f"expected_shortfall_{level}", *shortfall, [level]
