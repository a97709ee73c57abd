"""Loss and coverage on held-out rows, against a linear model and a constant."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tailsvm._estimators.classification import RobustSVC
from tailsvm._estimators.protocol import Description, describe
from tailsvm._estimators.quantile import KernelQuantileRegressor
from tailsvm._estimators.regression import RobustSVR
from tailsvm._report import sampling, words
from tailsvm._report.averages import quantile
from tailsvm._report.blocks import Cell, Headline, Remarked, Section, Tabulation
from tailsvm._report.case import Case
from tailsvm._report.held_out import HeldOut
from tailsvm._report.study import Study
from tailsvm._runtime.arrays import Array
from tailsvm.losses import Pinball
from tailsvm.plots._style import percent

_NAMES = {"model": "This model", "linear": "Linear", "constant": "Constant"}
_BASELINES = {"linear": "a linear model", "constant": "a constant"}
_MOST_CLASSES = 20  # In a table, which should fit on a page.
_LINEAR_ROWS = 4_000  # More would hardly change a line.

Predictions = dict[str, Array]


def section(study: Study) -> Section:
    """The model and its two baselines, side by side."""
    case, found = study.case, study.held_out
    own = found.own
    linear = found.forecast_by(_linear(fit, own.levels) for fit in found.fits)
    predictions: Any = dict(
        zip(_NAMES, [own.predictions, linear.predictions, own.constant], strict=True)
    )
    losses = {"linear": linear.loss, "constant": own.constant_loss}
    if case.has_classes:
        part = _classes(found, predictions, {"model": own.loss} | losses)
    else:
        part = (_quantiles if own.levels else _errors)(found, predictions)
    verdict, is_weak = found.verdict({_BASELINES[name]: loss for name, loss in losses.items()})
    scores = {name: found.standard_score(own.loss - loss) for name, loss in losses.items()}
    some = f"{_LINEAR_ROWS:,} of " * (len(found.fits[0].y) > _LINEAR_ROWS)
    baselines = f"The baselines are a linear model of {some}those rows, and the best constant."
    return replace(
        part,
        blocks=[f"{found.method} {baselines}", *part.blocks],
        finding=f"{verdict} {part.finding}",
        is_worrying=part.is_worrying or is_weak,
        facts={
            "rows": len(found.table.y),
            "what": found.split.what,
            **part.facts,
            "standard_errors_above": scores,
        },
    )


def _linear(fit: Case, levels: tuple[float, ...]) -> Description:
    """A linear model of the same figures, fitted to the same rows or to some of them."""
    rows = sampling.thinned(np.arange(len(fit.y)), _LINEAR_ROWS)
    model: Any = KernelQuantileRegressor(list(levels)) if levels else RobustSVR("absolute")
    if fit.has_classes:
        model = RobustSVC("logistic" if fit.about.probabilities else "squared_hinge")
        rows = np.union1d(rows, np.unique(fit.y, return_index=True)[1])
    model.set_params(kernel="linear", tol=1e-3, n_jobs=fit.about.estimator.n_jobs)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(fit.X[rows], fit.y[rows], fit.weights[rows])
    if not model.converged_:
        message = "The linear baseline stopped short of its best fit, so it may look too poor."
        warnings.warn(message, ConvergenceWarning, stacklevel=1)
    return describe(model)


def _errors(found: HeldOut, predictions: Predictions) -> Section:
    facts = {}
    for name, t in predictions.items():
        errors = found.case.denoised(found.table.y.to_numpy() - t[:, 0])
        half, most = quantile(np.abs(errors), [0.5, 0.9], found.weights.values)
        facts[name] = {
            "mean_absolute_error": found.mean(np.abs(errors)),
            "median_absolute_error": half,
            "absolute_error_0.9": most,
            "share_above": found.mean(errors > 0),
        }
    titles = ["Average error", "Half of the errors are within", "Nine in ten are within"]
    *sizes, shares = np.array([list(each.values()) for each in facts.values()]).T
    rows = [[title, *map(words.number, row)] for title, row in zip(titles, sizes, strict=True)]
    table = Tabulation(
        "Errors on held-out rows",
        ["", *_NAMES.values()],
        [*rows, ["Rows above the prediction", *map(words.share, shares)]],
        "An error is the distance from the prediction. With heavy tails a few rows that nobody "
        "could predict make up most of the average, so the other lines say more.",
    )
    own, linear, constant = (words.number(size, 3) for size in sizes[1])
    finding = (
        f"Half of its errors are within {own}, against {linear} (linear) and {constant} (constant)."
    )
    headlines = [
        Headline(
            name, words.number(size[0], 3), f"held out; a constant's is {words.number(size[2], 3)}"
        )
        for name, size in (("Median error", sizes[1]), ("Average error", sizes[0]))
    ]
    return Section([table], finding, facts=facts, headlines=headlines)


def _quantiles(found: HeldOut, predictions: Predictions) -> Section:
    y, coverage, facts = found.table.y.to_numpy(), found.evaluation().coverage, {}
    for name, t in predictions.items():
        each = [Pinball(own.level).value(y, t[:, j]) for j, own in enumerate(coverage)]
        is_above = found.case.denoised(y[:, None] - t) > 0
        facts[name] = {
            "pinball_loss": found.mean(np.transpose(each)),
            "share_above": found.mean(is_above),
        }
    losses: list[list[Cell]] = []
    shares: list[list[Cell]] = []
    off, headlines = [], []
    for j, own in sorted(enumerate(coverage), key=lambda pair: pair[1].level):
        level, expected = percent(own.level), percent(round(1 - own.level, 12))
        ours, *others = (words.share(each["share_above"][j]) for each in facts.values())
        fault = ("too many" if own.above > own.expected else "too few") * own.is_flagged
        tied = own.tied / float(found.weights.values.sum())
        remark = fault or f"and {words.share(tied)} on it" * (tied > 0.005)
        losses.append([level, *(words.number(each["pinball_loss"][j]) for each in facts.values())])
        shares.append([level, expected, Remarked(ours, remark, own.is_flagged), *others])
        off += [f"{fault} lie above the {words.level_name(own.level)}"] * own.is_flagged
        name = f"Above the {words.level_name(own.level)}"
        headlines.append(Headline(name, ours, f"held out; {remark or f'{expected} expected'}"))
    tables = [
        Tabulation(
            "Share of held-out rows above each curve",
            ["Level", "Expected", *_NAMES.values()],
            shares,
            "A share is marked only if chance does not explain it. Rows that lie on a curve, such "
            "as claims of zero, may count on either side.",
        ),
        Tabulation(
            "Loss on held-out rows",
            ["Level", *_NAMES.values()],
            losses,
            "The average pinball loss, which the true quantile makes least. Lower is better.",
        ),
    ]
    finding = words.capital(words.joined(off, 3)) if off else "Its coverage is as expected"
    own_loss, flat_loss = (facts[name]["pinball_loss"].sum() for name in ("model", "constant"))
    gain = Headline("Loss ÷ a constant's", words.ratio(own_loss, flat_loss), "held out")
    headlines = [] if found.case.about.shortfall else [*headlines[-3:], gain]
    levels = [own.level for own in coverage]
    return Section(tables, f"{finding}.", bool(off), {"levels": levels, **facts}, headlines)


def _classes(found: HeldOut, predictions: Predictions, losses: Predictions) -> Section:
    weights, labels = found.weights.values, found.case.model.classes_
    y = np.searchsorted(labels, found.table.y.to_numpy())
    is_right = {name: t.argmax(axis=1) == y for name, t in predictions.items()}
    facts = {name: {"accuracy": found.mean(right)} for name, right in is_right.items()}
    overall = [words.share(each["accuracy"]) for each in facts.values()]
    rows: list[list[Cell]] = [["All rows", f"{len(y):,}", *overall]]
    counts, missed = np.bincount(y), []
    for i in np.argsort(-counts, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(counts))]:
        shares = [np.average(right[y == i], weights=weights[y == i]) for right in is_right.values()]
        rows.append([words.quoted(labels[i]), f"{counts[i]:,}", *map(words.share, shares)])
        if shares[0] < 0.5:
            missed.append(words.quoted(labels[i]))
    table = Tabulation(
        "Share of held-out rows that get the right class",
        ["True class", "Rows", *_NAMES.values()],
        rows,
        "A rare class can be missed often, or always, while the share over all rows looks good.",
    )
    tables = [table]
    if found.case.about.probabilities:
        for name, loss in losses.items():
            facts[name]["log_loss"] = found.mean(loss)
        row = ["Log loss", *(words.number(each["log_loss"]) for each in facts.values())]
        caption = "This judges the chances, not just the likeliest class. Lower is better."
        tables.insert(
            0, Tabulation("Loss on held-out rows", ["", *_NAMES.values()], [row], caption)
        )
    finding = "It gets {} right, against {} (linear) and {} (constant).".format(*overall)
    if missed:
        finding += f" It misses most rows of {words.joined(missed, 4)}."
    headlines = [
        Headline("Right class", overall[0], "of held-out rows"),
        Headline("Always the commonest class", overall[2], "of the same rows"),
    ]
    return Section(tables, finding, bool(missed), facts, headlines)
