"""What 1% of wrong rows does to the fit: measured by refits, and beside the theorem's bounds."""

from dataclasses import asdict, dataclass, replace

import numpy as np
import polars as pl

from tailsvm._evaluation.groupings import numbers
from tailsvm._report import words
from tailsvm._report.averages import commonest, is_categorical, quantile
from tailsvm._report.blocks import Block, Caution, Cell, Remarked, Section, Tabulation
from tailsvm._report.case import Case
from tailsvm._report.panels import MOST_CATEGORIES
from tailsvm._report.study import NamedCurve, Study
from tailsvm._robustness.bounds import Bounds
from tailsvm._runtime.arrays import Array

FRACTION = 0.01
_SITES = 50  # Places for scattered rows: enough that none weighs much.
_WILDNESS = 10  # times the distance from the median to the farthest row


@dataclass(frozen=True)
class Harm:
    """The moves are those of predictions, with a free intercept. `norm` is measured with the
    intercept held, as the bounds require; all three are None where no bound applies."""

    curve: str
    placing: str
    typical_move: float
    largest_move: float
    share_switched: float | None = None  # of a classifier's rows, to the boundary's other side
    norm: float | None = None
    bound: float | None = None
    worst_bound: float | None = None


def section(whole: Study) -> Section:
    """Two placings of the wrong rows, for each tested curve and for least squares."""
    if whole.case.loss.is_hard_margin:
        text = "The hard margin allows no wrong label: a single one can make the fit impossible."
        return Section([text], text, is_worrying=True)
    study = whole.small
    case = study.case
    placings = {"scattered": study.spread(_SITES), "in one place": _central_row(study)}
    trials = [
        _trial(study, curve, *each, has_bounds=study is whole)
        for curve in study.tested[: 2 if study is whole else 1]
        for each in placings.items()
    ]
    lines = []
    if not case.has_classes:
        lines = [_least_squares(study, *each) for each in placings.items()]
    blocks: list[Block] = [_introduction(study, whole), _moves([*trials, *lines])]
    blocks += _cautions(whole)
    blocks += _bounds(study, trials)
    first, *outer = trials[:: len(placings)]
    which = "the rows" if study is whole else f"a sample of {len(case.y):,} rows"
    finding = f"If a scattered 1% of {which} had {_wrongness(study)}, "
    if first.share_switched is not None:
        finding += f"the {first.curve} would change sign for {words.share(first.share_switched)}"
        finding += " of all rows."
    else:
        others = [f"the {t.curve} by {words.number(t.typical_move, 2)}" for t in (*outer, lines[0])]
        own = f"the {first.curve} would move by {words.number(first.typical_move, 2)}"
        finding += words.joined([f"{own} at a typical row", *others]) + "."
    facts = {"rows": len(case.y), "trials": [asdict(trial) for trial in (*trials, *lines)]}
    return Section(blocks, finding, not case.is_robust, facts)


def _as_numbers(study: Study) -> Array:
    """Numbers with the median for a gap, and an indicator for each of the commonest categories."""
    case, parts = study.case, []
    for column in case.X:
        if is_categorical(column):
            levels = commonest(column, case.weights).head(MOST_CATEGORIES)
            parts += [column.eq_missing(level).to_numpy() for level in levels]
        elif not column.is_null().all():
            parts.append(np.nan_to_num(numbers(column), nan=np.nanmedian(numbers(column))))
    return np.column_stack([np.ones(len(case.y)), *parts])


def _central_row(study: Study) -> Array:
    """The row whose features are the nearest, by rank, to their medians."""
    X = _as_numbers(study)[study.probes]
    ranks = [np.searchsorted(np.sort(x), x, side) for x in X.T for side in ("left", "right")]
    offsets = np.abs(np.array(ranks) - len(X) / 2).sum(axis=0)
    return study.probes[[np.argmin(offsets)]]


def _wild(study: Study, curve: NamedCurve) -> float:
    """A round value far above all rows; for a level under one half, far below them."""
    study.case.check_range()
    y = study.case.y
    centre = quantile(y, 0.5, study.case.weights)
    reach = _WILDNESS * (np.abs(y - centre).max() or abs(centre) or 1.0)
    unit = 10 ** np.floor(np.log10(reach))
    return float(unit * round((centre + (-reach if (curve.level or 0.5) < 0.5 else reach)) / unit))


def _wrong_targets(study: Study, curve: NamedCurve, rows: Array) -> Array:
    case = study.case
    if not case.has_classes:
        return np.full(len(rows), _wild(study, curve))
    # Wrong, that is, on the side that the curve holds to be the less likely.
    classes = case.model.classes_
    own = classes.tolist().index(curve.label)
    return classes[np.where(case.values(case.X[rows])[:, curve.index] > 0, own - 1, own)]


def _wrongness(study: Study) -> str:
    if study.case.has_classes:
        return "the less likely class"
    return f"{study.case.target} = {words.number(_wild(study, study.tested[0]), 12)}"


def _sizes(study: Study, moves: Array) -> tuple[float, float]:
    sizes = np.abs(study.case.denoised(moves))
    return float(quantile(sizes, 0.5, study.case.weights[study.probes])), float(sizes.max())


def _failures(study: Study) -> list[str]:
    fitted = study.case.about.fitted
    return [*Bounds(fitted.objectives[0], fitted.kernel).failures]


def _refitted(study: Study, curve: NamedCurve, rows: Array) -> Case:
    """The curve, with these rows given wrong targets and `FRACTION` of the weight."""
    case, count = study.case.of_curves, len(study.case.y)
    table, y = case.table.take(np.append(np.arange(count), rows)), case.table.y
    wrong = pl.Series(_wrong_targets(study, curve, rows).tolist()).cast(y.dtype)
    share = np.full(len(rows), FRACTION * case.weights.sum() / len(rows))
    weights = pl.Series(np.append((1 - FRACTION) * case.weights, share))
    case = replace(
        case,
        origin=replace(case.origin, weight_kind="repeats"),
        table=replace(case.table, weights=pl.Series(case.weights)),
    )
    return case.refitted(
        replace(table, y=pl.concat([y, wrong]), weights=weights), only=[curve.index]
    )


def _trial(study: Study, curve: NamedCurve, placing: str, rows: Array, has_bounds: bool) -> Harm:
    case, probes = study.case, study.case.X[study.probes]
    # A fit of several levels sorts them where they cross, so this one is fitted alone.
    alone = (
        case.of_curves.refitted(case.table, only=[curve.index])
        if len(case.about.levels) > 1
        else case
    )
    at = curve.index if case.has_classes else 0
    before, after = (each.values(probes)[:, at] for each in (alone, _refitted(study, curve, rows)))
    trial = Harm(curve.name, placing, *_sizes(study, after - before))
    if case.has_classes:
        share = np.average((before > 0) != (after > 0), weights=case.weights[study.probes])
        trial = replace(trial, share_switched=float(share))
    if _failures(study) or not has_bounds:
        return trial
    influence, wrong = (
        study.influence(curve),
        (FRACTION, case.X[rows], _wrong_targets(study, curve, rows)),
    )
    norm = influence.bias(*wrong, hold_intercept=True).norm
    bound = influence.bias_bound(*wrong, hold_intercept=True)
    worst = influence.bias_bound(FRACTION, hold_intercept=True)
    return replace(trial, norm=norm, bound=bound, worst_bound=worst)


def _least_squares(study: Study, placing: str, rows: Array) -> Harm:
    X, y, p = _as_numbers(study), study.case.y, study.case.weights / study.case.weights.sum()
    X = X / np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)

    def line(X: Array, y: Array, p: Array) -> Array:
        return np.linalg.lstsq(X * np.sqrt(p)[:, None], y * np.sqrt(p))[0]

    after = line(
        np.vstack([X, X[rows]]),
        np.append(y, _wrong_targets(study, study.tested[0], rows)),
        np.append((1 - FRACTION) * p, np.full(len(rows), FRACTION / len(rows))),
    )
    moves = X[study.probes] @ (after - line(X, y, p))
    return Harm("least-squares line", placing, *_sizes(study, moves))


def _introduction(study: Study, whole: Study) -> str:
    text = (
        f"The model was refitted, with the same settings, after 1% of the data had been replaced "
        f"by rows with {_wrongness(study)}. First those rows were scattered through the data, and "
        "then they were all put in one place, near its centre."
    )
    if not study.case.has_classes:
        wilds = [_wild(study, curve) for curve in study.tested]
        if wilds[-1] != wilds[0]:
            text += f" For the {study.tested[-1].name} the value was {words.number(wilds[-1], 12)}."
    if study is not whole:
        text += (
            f" To save time, all this was done on a sample of {len(study.case.y):,} rows, with the "
            "penalty that suits so many."
        )
    return text


def _named(trial: Harm) -> Remarked:
    return Remarked(words.capital(trial.curve), f"wrong rows {trial.placing}")


def _moves(trials: list[Harm]) -> Tabulation:
    rows: list[list[Cell]] = [
        [_named(t), words.number(t.typical_move, 2), words.number(t.largest_move, 2)]
        for t in trials
    ]
    header = ["", "At a typical row", "At most"]
    if trials[0].share_switched is not None:
        header.append("Rows that change side")
        rows = [
            [*row, words.share(t.share_switched or 0)] for row, t in zip(rows, trials, strict=True)
        ]
    return Tabulation("How far predictions moved", header, rows)


def _cautions(study: Study) -> list[Caution]:
    return [
        Caution(
            f"Only {words.percent(round(min(curve.level, 1 - curve.level), 12))} of the rows lie "
            f"beyond the {curve.name}, so 1% of wrong rows can be all of them. No method could "
            "then tell them from a real tail."
        )
        for curve in study.tested
        if curve.level and abs(curve.level - 0.5) > 0.5 - FRACTION - 1e-9
    ]


def _bounds(study: Study, trials: list[Harm]) -> list[Block]:
    if failures := _failures(study):
        text = f"No theorem limits these moves, because {words.joined(failures)}."
        kernel = study.case.about.fitted.kernel
        if study.case.is_robust:
            text = (
                f"No theorem limits these moves: the kernel ({words.kernel_name(kernel)}) is "
                "unbounded, so a row with wild features could pull without limit. A fit with "
                "--kernel matern52 has a bound."
            )
        return [Caution(text)]
    if trials[0].norm is None:  # A sample's bounds would not be the model's.
        return []
    sizes = np.array([[t.norm, t.bound, t.worst_bound] for t in trials], float)
    table = Tabulation(
        "What the bound says of it",
        ["", "Measured", "Bound for these rows", "Bound for any rows"],
        [
            [_named(t), *(words.number(x, 2) for x in row)]
            for t, row in zip(trials, sizes, strict=True)
        ],
        "The size of the change is its norm in the kernel's space, on the scaled data. The theorem "
        "needs the intercept to be held, so these are refits of their own, not those above.",
    )
    text = (
        "The bounds hold however wild the wrong values are. They are worst cases, and the measured "
        f"change reached at most {words.share(np.max(sizes[:, 0] / sizes[:, 2]))} of the bound "
        "for any rows."
    )
    return [table, text]
