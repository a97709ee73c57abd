"""The columns that `predict` adds for what a model can do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tailsvm._cli.requests import Figures, Layer
from tailsvm._cli.saved import Saved
from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Description, describe
from tailsvm._report import words

Predictions = dict[str, Any]
# By flag, the abilities of which a model needs one.
_NEEDS = {
    "tail": ("shortfall",),
    "quantiles": ("quantiles",),
    "mean": ("distribution", "mean"),
    "layer": ("distribution",),
    "confidence": ("distribution", "mean_interval"),
    "pooled": ("distribution",),
    "explain": ("explain",),
}


def settled(saved: Saved, asked: Figures) -> Figures:
    """The figures to give: those asked for, if the model has them, or else those of its fit."""
    for name, abilities in _NEEDS.items():
        if vars(asked)[name]:
            saved.require(name, *abilities)
    if saved.about.quantiles and not saved.about.shortfall:
        own = tuple(saved.about.levels.tolist())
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


def predictions(model: Any, asked: Figures, X: Any, **options: Any) -> Predictions:
    """The output's columns by name. Without features, each may have one value for all rows."""
    about, found = describe(model), {}
    if about.distribution:
        each = about.distribution(X, **options)
        return distribution_columns(
            each.pooled() if asked.pooled and len(each) > 1 else each, asked
        )
    if about.quantiles and asked.quantiles:
        found = _named("quantile", asked.quantiles, about.quantiles(X, list(asked.quantiles)))
    if about.quantiles and about.shortfall and asked.tail:
        curves = about.quantiles(X, [0.5, *asked.tail])
        found |= {"median": curves[:, 0]} | _named("value_at_risk", asked.tail, curves[:, 1:])
        found |= _named("expected_shortfall", asked.tail, about.shortfall(X, list(asked.tail)))
    if about.quantiles:
        return found
    if about.classes is not None:
        found, name = _classes(about, X, **options)
    else:
        name = "mean" if asked.mean else "prediction"
        found[name] = about.model.predict(X, **options)
    if about.mean_interval and asked.confidence:
        ends = about.mean_interval(X, asked.confidence, **options)
        found[f"{name}_lower"], found[f"{name}_upper"] = ends
    if about.explain and asked.explain:
        found |= {f"factor_{name}": each for name, each in about.explain(X).items()}
        found |= _own_factors(about, X, **options)
    return found


def _classes(about: Description, X: Any, **options: Any) -> tuple[Predictions, str]:
    """The likeliest class and any probabilities; and the last of those columns' names."""
    classes, found = np.asarray(about.classes), {}
    if about.probabilities:
        chances = about.probabilities(X, **options)
        likeliest = classes[chances.argmax(axis=1)]
        found = _named("probability", list(map(words.label, classes.tolist())), chances)
    else:
        likeliest = about.model.predict(X)
    if classes.dtype == float and not (classes % 1).any():
        likeliest = likeliest.astype(int)
    found = {"prediction": likeliest} | found
    return found, list(found)[-1]


def _own_factors(about: Description, X: Any, exposure: Any = None, **options: Any) -> Predictions:
    """What a row's offset and its policyholder's record add to the tariff's factors."""
    found = {"factor_offset": np.exp(options["offset"])} if "offset" in options else {}
    if about.mean and "groups" in options:
        as_new = {name: each for name, each in options.items() if name != "groups"}
        found["factor_policyholder"] = about.mean(X, **options) / about.mean(X, **as_new)
    return found


def _named(stem: str, endings: Sequence[Any], values: Any) -> Predictions:
    columns = values.reshape(-1, len(endings)).T
    return {f"{stem}_{ending}": column for ending, column in zip(endings, columns, strict=True)}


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
