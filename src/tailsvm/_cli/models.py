"""From the flags of `fit` to its table, and to the model that is to be fitted."""

import re
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

import tailsvm
from tailsvm._cli.requests import FitRequest, flag
from tailsvm._cli.terminal import say
from tailsvm._errors import InputError
from tailsvm._io.tables import Options, TrainingTable, read_training
from tailsvm._io.tables.limits import quote
from tailsvm._io.tables.rules import ROLES

_CLASS_LOSSES = ("hinge", "squared_hinge", "hard_margin")
_CODE_NAME = re.compile(r"(?i)code$|^(?:zip|plz|region|zone|territory|district|departe?ment)")
_EXPOSURE_NAME = re.compile(r"(?i)expo(?:sure|$|[ _])")
_SETTINGS = ("kernel", "width", "lam")
_TAIL_SETTINGS = ("threshold_quantile", "min_shape", "tail_method")


def read_table(request: FitRequest, source: Any) -> TrainingTable:
    """Read the training table, and say how."""
    # A classifier's loss makes classes of the target, even if they are written as numbers.
    labels = (request.target,) if request.loss in _CLASS_LOSSES else ()
    is_pricing = bool(request.family or request.distribution)
    table = read_training(
        source,
        request.target,
        () if request.no_features else request.features or None,
        request.weights,
        request.categorical + labels,
        Options(**asdict(request.reading)),
        missing=request.missing,
        empty_target=request.empty_target or _empty_target(request),
        is_pricing=is_pricing,
        **{role: vars(request)[role] for role in ROLES if role != "weights"},
    )
    say(*table.notes, *_hints(request, table, is_pricing))
    return table


def _empty_target(request: FitRequest) -> str | None:
    """A row without a claim has no size, but it does have a count and a cost."""
    if request.distribution or request.family == "gamma":
        return "drop"
    return "ask" if request.family else None


def _classifies(request: FitRequest, table: TrainingTable) -> bool:
    """LIBSVM's format has no other way to write two classes than as numbers."""
    are_two = table.sparse is not None and table.y.n_unique() == 2 and not request.quantiles
    return table.rules.target.kind != "number" or (are_two and request.loss in (None, "logistic"))


def _hints(request: FitRequest, table: TrainingTable, is_pricing: bool) -> Iterator[str]:
    """The flags that seem to have been forgotten."""
    if table.y.alias("").n_unique() == 2 and not (is_pricing or _classifies(request, table)):
        yield (
            "The target has only two values, but is fitted as a number. To classify, name it in "
            "--categorical too."
        )
    for column in table.rules.features:
        name, values = column.name, table.X.get_column(column.name).alias("")
        if column.kind != "number":
            continue
        if _CODE_NAME.search(name) and values.n_unique() > 2 and (values % 1 == 0).all():
            yield f"Column {quote(name)} is taken as a number. For codes, name it in --categorical."
        if _EXPOSURE_NAME.match(name) and request.family and not request.exposure:
            yield f"Column {quote(name)} is a feature. For an exposure, name it in --exposure."


def unfitted_model(request: FitRequest, table: TrainingTable) -> Any:
    """The model that the flags and the target ask for."""
    _check_target(request, table)
    if request.family:
        model = _tariff(request, table)
    elif request.distribution or not table.rules.has_features:
        model = _distribution(request)
    else:
        model = _curves(request, table)
    if "verbose" in model.get_params():
        model.set_params(verbose=sys.stderr.isatty())
    elif request.tail:
        model.set_params(estimator__verbose=sys.stderr.isatty())
    if request.weights:
        set_everywhere(model, weight_kind=request.weight_kind)
    return set_everywhere(model, n_jobs=request.jobs)


def set_everywhere(model: Any, **settings: Any) -> Any:
    """Set parameters wherever the model, or an estimator inside it, has them."""
    names = {name: name.rpartition("__")[2] for name in model.get_params()}
    return model.set_params(**{n: settings[last] for n, last in names.items() if last in settings})


def _check_target(request: FitRequest, table: TrainingTable) -> None:
    name, is_number = quote(table.y.name), table.rules.target.kind == "number"
    if table.sparse is not None:
        for name in request.given("family", "distribution", "tail", "features", "no_features"):
            raise InputError(f"{name} does not fit sparse rows. Leave it out, or give a table.")
    elif not table.rules.features and (not is_number or request.family or request.loss):
        raise InputError(
            "No column is left to predict from. Name some in --features; a target of numbers "
            "alone can be fitted with --distribution."
        )
    if request.family == "binomial":
        if (n_values := table.y.alias("").n_unique()) != 2:
            raise InputError(
                f"--family binomial needs a target of two values, such as yes and no, but column "
                f"{name} has {n_values:,}."
            )
        return
    given = request.given("quantiles", "tail", "family", "distribution")
    if request.loss not in (None, "logistic", *_CLASS_LOSSES):
        given.append(f"--loss {request.loss}")
    if given and not is_number:
        raise InputError(
            f"{given[0]} needs a target of numbers, but column {name} holds classes. Leave it out "
            "to classify."
        )
    if request.family:
        y = table.y.to_numpy()
        for at in ((y < 0) | (y == 0) & (request.tweedie_power == 2)).nonzero()[0].tolist():
            remedy = "Correct it" if y[at] < 0 else "Give --family tweedie, or remove such rows"
            raise InputError(
                f"Column {name}, row {table.rows[at]}: --family {request.family} cannot fit "
                f"{y[at]:.15g}. {remedy}."
            )


def _set(model: Any, request: FitRequest, asked_by: str, *names: str) -> Any:
    """The model with those of these settings that were given."""
    for name in filter(request.given, names):
        if name not in model.get_params():
            raise InputError(f"{flag(name)} does not fit {asked_by}. Leave it out.")
        model.set_params(**{name: vars(request)[name]})
    return model


def _tariff(request: FitRequest, table: TrainingTable) -> Any:
    model: Any
    if request.family == "binomial":
        model = tailsvm.KernelLogisticRegression()
    else:
        model = tailsvm.KernelTweedieRegressor(power=request.tweedie_power, cap=request.cap)
    if request.large_claims is not None:
        model.set_params(excess_weight=request.large_claims)
    if request.spec:
        from tailsvm._cli.spec import read_spec

        model.set_params(**read_spec(request.spec, table.rules.features))
    if request.no_interactions:
        if model.interactions not in ("auto", False, []):
            raise InputError(f"{request.spec} asks for interactions. Leave out --no-interactions.")
        model.set_params(interactions=False)
    return _set(model, request, f"--family {request.family}", *_SETTINGS, "max_time", "min_rows")


def _distribution(request: FitRequest) -> Any:
    if not request.distribution:
        say("There is no column to predict from, so one distribution is fitted to all rows.")
    model = _set(tailsvm.DistributionRegressor(), request, "a distribution", *_TAIL_SETTINGS)
    if request.given(*_SETTINGS, "tune", "max_time"):
        model.set_params(estimator=_tuned(tailsvm.KernelQuantileRegressor(), request))
    return model


def _tuned(estimator: Any, request: FitRequest) -> Any:
    estimator = _set(estimator, request, "this model", *_SETTINGS)
    model = tailsvm.SVMSearchCV(estimator) if request.tune else estimator
    return model.set_params(max_time=request.max_time)


def _curves(request: FitRequest, table: TrainingTable) -> Any:
    if _classifies(request, table):
        return _tuned(tailsvm.RobustSVC(request.loss or "hinge"), request)
    if not (request.quantiles or request.tail):
        return _tuned(tailsvm.RobustSVR(request.loss or "epsilon_insensitive"), request)
    model = _tuned(tailsvm.KernelQuantileRegressor(list(request.quantiles) or 0.5), request)
    if not request.tail:
        return model
    tail = tailsvm.ParetoTailRegressor(model, weight_kind=request.weight_kind)
    _set(tail, request, "--tail alone", *_TAIL_SETTINGS)
    if min(request.tail) < min(tail.body_quantiles):
        tail.set_params(body_quantiles=(min(request.tail), *tail.body_quantiles))
    return tail
