"""Loss and coverage on held-out rows, against a linear model and a constant."""

from dataclasses import replace

import numpy as np
from scipy.stats import binom

from tailsvm._report import words
from tailsvm._report.averages import quantile
from tailsvm._report.blocks import Cell, Remarked, Section, Table
from tailsvm._report.case import Case
from tailsvm._report.held_out import FOLDS, HeldOut
from tailsvm._report.study import Study
from tailsvm._runtime.arrays import Array
from tailsvm.losses import Pinball
from tailsvm.plots._style import percent

_NAMES = {"model": "This model", "linear": "Linear", "constant": "Constant"}
_BASELINES = {"linear": "a linear model", "constant": "a constant"}
_CLEAR = 2.0  # standard errors
_MOST_CLASSES = 20


def section(study: Study) -> Section:
    case, found = study.case, study.held_out
    if case.task == "classification":
        own = _classes(case, found)
    else:
        own = _errors(found) if case.task == "regression" else _quantiles(found)
    losses = {name: _losses(case, found, t) for name, t in found.predictions.items()}
    scores = {name: found.standard_score(losses["model"] - losses[name]) for name in _BASELINES}
    verdict, is_beaten = _verdict(scores), max(scores.values()) > _CLEAR
    return replace(
        own,
        blocks=[f"{_method(case, found)} {verdict}", *own.blocks],
        finding=f"{verdict} {own.finding}",
        is_worrying=own.is_worrying or is_beaten or scores["constant"] > -_CLEAR,
        facts={"rows": len(found.y), **own.facts, "standard_errors_above": scores},
    )


def _method(case: Case, found: HeldOut) -> str:
    linear, constant = "linear quantile regression", "the same quantile of all rows"
    if case.task == "regression":
        linear, constant = "linear median regression", "the median of all rows"
    elif case.task == "classification":
        linear, constant = "logistic regression", "the classes' shares of all rows"
    refitted = "once" if found.n_folds == 1 else f"{found.n_folds} times"
    tuned = " The settings were tuned on all rows, which flatters the model a little."
    return (
        f"The model was refitted {refitted} with one row in {FOLDS} left out, and tested on the "
        f"{len(found.y):,} rows that it had not seen. So were two baselines: {linear}, and "
        f"{constant}.{tuned * case.is_tuned}"
    )


def _losses(case: Case, found: HeldOut, t: Array) -> Array:
    """Each row's loss. It is shifted, so that an outlier's size cancels from a difference."""
    if case.has_chances:
        return -np.log(np.maximum(t[np.arange(len(t)), found.y.astype(int)], 1e-300))
    if case.task == "classification":
        return (t.argmax(axis=1) != found.y).astype(float)
    each = [Pinball(level).shifted(found.y, t[:, j]) for j, level in enumerate(found.levels)]
    return np.mean(each, axis=0)


def _verdict(scores: dict[str, float]) -> str:
    groups: dict[str, list[str]] = {}
    for name, score in sorted(scores.items(), key=lambda item: item[1]):
        word = "clearly better than" if score < -_CLEAR else "about as well as"
        groups.setdefault("worse than" if score > _CLEAR else word, []).append(_BASELINES[name])
    clauses = [f"{word} {' and '.join(names)}" for word, names in groups.items()]
    moral = ", so the features tell it little" * (max(map(abs, scores.values())) <= _CLEAR)
    return f"On held-out rows the model predicts {', and '.join(clauses)}{moral}."


def _errors(found: HeldOut) -> Section:
    facts = {}
    for name, predictions in found.predictions.items():
        errors = found.y - predictions[:, 0]
        errors[np.abs(errors) < found.slack / 10] = 0
        half, most = quantile(np.abs(errors), [0.5, 0.9], found.weights)
        facts[name] = {
            "mean_absolute_error": found.mean(np.abs(errors)),
            "median_absolute_error": half,
            "absolute_error_0.9": most,
            "share_above": found.mean(errors > 0),
        }
    titles = ["Average error", "Half of the errors are within", "Nine in ten are within"]
    *sizes, shares = np.array([list(each.values()) for each in facts.values()]).T
    rows = [[title, *map(words.number, row)] for title, row in zip(titles, sizes, strict=True)]
    table = Table(
        "Errors on held-out rows",
        ["", *_NAMES.values()],
        [*rows, ["Rows above the prediction", *map(words.share, shares)]],
        "An error is the distance from the prediction. With heavy tails a few rows that nobody "
        "could predict make up most of the average, so the other lines say more.",
    )
    own, linear, constant = (words.number(size, 3) for size in sizes[1])
    against = f"against {linear} (linear) and {constant} (constant)"
    return Section([table], f"Half of its errors are within {own}, {against}.", facts=facts)


def _quantiles(found: HeldOut) -> Section:
    facts, covered = {}, {}
    for name, t in found.predictions.items():
        each = [Pinball(level).value(found.y, t[:, j]) for j, level in enumerate(found.levels)]
        shares, covered[name] = _coverage(found, t)
        facts[name] = {"pinball_loss": found.mean(np.transpose(each)), "share_above": shares}
    losses: list[list[Cell]] = []
    coverage: list[list[Cell]] = []
    for j in np.argsort(found.levels):
        level = found.levels[j]
        low, high = map(words.share, _expected(found, level))
        expected = Remarked(percent(round(1 - level, 12)), f"{low} to {high}")
        losses.append(
            [percent(level), *(words.number(f["pinball_loss"][j]) for f in facts.values())]
        )
        coverage.append([percent(level), expected, *(cells[j] for cells in covered.values())])
    tables = [
        Table(
            "Loss on held-out rows",
            ["Level", *_NAMES.values()],
            losses,
            "The average pinball loss, which the true quantile makes least. Lower is better.",
        ),
        Table(
            "Share of held-out rows above each curve",
            ["Level", "Expected", *_NAMES.values()],
            coverage,
            "By chance alone, a true curve falls outside the expected range one time in twenty.",
        ),
    ]
    pairs = zip(found.levels, covered["model"], strict=True)
    off = [f"{cell.remark} lie above the {words.level_name(q)}" for q, cell in pairs if cell.remark]
    finding = words.capital(words.joined(off, 3)) if off else "Its coverage is as expected"
    return Section(tables, f"{finding}.", bool(off), {"levels": found.levels, **facts})


def _expected(found: HeldOut, level: float) -> Array:
    count = max(round(found.n_effective), 1)
    return np.array(binom.interval(0.95, count, 1 - level)) / count


def _coverage(found: HeldOut, t: Array) -> tuple[Array, list[Remarked]]:
    """Rows tied with the curve, such as claims of zero, may count on either side of it."""
    excess = found.y[:, None] - t
    above, with_ties = found.mean(excess > found.slack), found.mean(excess >= -found.slack)
    cells = []
    for level, strict, loose in zip(found.levels, above, with_ties, strict=True):
        low, high = _expected(found, level)
        remark = "too many" if strict > high + 1e-12 else "too few" * int(loose < low - 1e-12)
        cells.append(Remarked(words.share(strict), remark, is_worrying=True))
    return above, cells


def _classes(case: Case, found: HeldOut) -> Section:
    is_right = {name: t.argmax(axis=1) == found.y for name, t in found.predictions.items()}
    facts = {name: {"accuracy": found.mean(right)} for name, right in is_right.items()}
    overall = [words.share(each["accuracy"]) for each in facts.values()]
    rows: list[list[Cell]] = [["All rows", f"{len(found.y):,}", *overall]]
    labels, counts, missed = case.machine.classes_, np.bincount(found.y.astype(int)), []
    for i in np.argsort(-counts, kind="stable")[: min(_MOST_CLASSES, np.count_nonzero(counts))]:
        own = found.y == i
        shares = [np.average(right[own], weights=found.weights[own]) for right in is_right.values()]
        rows.append([words.quoted(labels[i]), f"{counts[i]:,}", *map(words.share, shares)])
        if shares[0] < 0.5:
            missed.append(words.quoted(labels[i]))
    table = Table(
        "Share of held-out rows that get the right class",
        ["True class", "Rows", *_NAMES.values()],
        rows,
        "A rare class can be missed often, or always, while the share over all rows looks good.",
    )
    tables = [table]
    if case.has_chances:
        for name, t in found.predictions.items():
            facts[name]["log_loss"] = found.mean(_losses(case, found, t))
        row = ["Log loss", *(words.number(each["log_loss"]) for each in facts.values())]
        caption = "This judges the chances, not just the likeliest class. Lower is better."
        tables.insert(0, Table("Loss on held-out rows", ["", *_NAMES.values()], [row], caption))
    finding = "It gets {} right, against {} (linear) and {} (constant).".format(*overall)
    if missed:
        finding += f" It misses most rows of {words.joined(missed, 4)}."
    return Section(tables, finding, bool(missed), facts)
