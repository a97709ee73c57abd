"""An evaluation in words and in tables of text, for a terminal or a page."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tailsvm._evaluation.results import Coverage, Evaluation, Group
from tailsvm._io.tables.limits import listing, quote

_MOST_GROUPS = 30  # In a table, which should fit on a page.


@dataclass(frozen=True)
class TextTable:
    """The first column holds labels, and the others figures. `flags` has an entry for each row."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    flags: Sequence[bool]
    caption: str = ""


def _amount(value: float) -> str:
    if not math.isfinite(value):
        return "infinite"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def _ratio(above: float, below: float) -> str:
    return f"{above / below:.3f}" if 0 < below < math.inf else "-"


def findings(result: Evaluation) -> list[tuple[str, bool]]:
    """The check in a few sentences.

    Parameters
    ----------
    result : Evaluation

    Returns
    -------
    list of (str, bool)
        Each sentence, and whether it reports more than chance explains.
    """
    return [each for some in findings_by_topic(result).values() for each in some]


def findings_by_topic(result: Evaluation) -> dict[str, list[tuple[str, bool]]]:
    """The `findings` under "table", "overall", "coverage", "groups" and "drift"."""
    topics = {"table": _table, "overall": _overall, "coverage": _levels, "groups": _parts}
    return {key: list(find(result)) for key, find in (topics | {"drift": _drift}).items()}


def _table(result: Evaluation) -> Iterator[tuple[str, bool]]:
    if result.has_training_rows:
        yield (
            "This table holds rows that the model was fitted to, so these figures flatter it and "
            "are no measure of its accuracy. Evaluate it on other rows.",
            True,
        )


def _overall(result: Evaluation) -> Iterator[tuple[str, bool]]:
    yield (
        f"The {result.loss_name} is {_amount(result.loss)}, against "
        f"{_amount(result.constant_loss)} for the best constant: "
        f"{_ratio(result.loss, result.constant_loss)} of it.",
        result.is_worse_than_constant,
    )
    total = result.total
    totals = (
        f"Actual {_amount(total.actual)} against {_amount(total.expected)} expected"
        f"{'' if result.measure == 'mean' else f' ({result.measure})'}: "
        f"{_ratio(total.actual, total.expected)}."
    )
    if total.lower is not None:
        yield f"{totals} Chance explains {total.lower:.3f} to {total.upper:.3f}.", total.is_flagged
    elif result.measure == "mean":
        yield f"{totals} A few claims decide a total, so it is not tested.", False
    elif total.share_above is None:
        yield totals, False
    if total.share_above is not None:
        curve = "median" if result.task == "distribution" else result.measure
        sentence = f"{total.share_above:.1%} of the rows lie above the {curve}."
        verdict = " Chance does not explain how high the rows lie among their predictions."
        yield sentence + verdict * total.is_flagged, total.is_flagged
    if sizes := result.sizes:
        yield (
            f"A typical claim is {sizes.ratio:.3f} times what it was in training "
            f"({sizes.lower:.3f} to {sizes.upper:.3f}).",
            sizes.is_flagged,
        )
    if result.lift is not None:
        yield (
            f"Lift: the rows predicted highest have {result.lift:.2f} times the average. "
            f"The Gini index is {result.gini:.3f}.",
            False,
        )


def _levels(result: Evaluation) -> Iterator[tuple[str, bool]]:
    for each in result.coverage:
        if each.is_flagged:
            yield (
                f"{_amount(each.above)} rows lie above the {100 * each.level:.10g}% quantile, "
                f"where {_amount(each.expected)} were expected.",
                True,
            )
    if result.coverage and not any(each.is_flagged for each in result.coverage):
        yield "Every quantile is exceeded about as often as it should be.", False


def _parts(result: Evaluation) -> Iterator[tuple[str, bool]]:
    families = {"decile": result.deciles} | {quote(name): own for name, own in result.by.items()}
    for name, groups in families.items():
        if off := [quote(group.label) for group in groups if group.is_flagged]:
            yield f"By {name}, the model is off in {listing(off)}.", True
        elif len(groups) > 1 and groups[0].p_value is not None:
            yield (
                f"By {name}, none of the {len(groups):,} groups is off by more than chance.",
                False,
            )


def _drift(result: Evaluation) -> Iterator[tuple[str, bool]]:
    if result.drift is None:
        yield "Drift was not checked: the model file has no profile of its training rows.", False
    elif drifted := [quote(each.column) for each in result.drift if each.is_flagged]:
        yield f"Drifted from training: {listing(drifted)}.", True
    elif result.drift:
        yield "No column has drifted from training.", False


def tables(result: Evaluation) -> list[TextTable]:
    """The check's figures.

    Parameters
    ----------
    result : Evaluation

    Returns
    -------
    list of TextTable
    """
    found = [
        _groups("By decile of the prediction", "Decile", result.deciles, result),
        *(_groups(f"By {name}", name, groups, result) for name, groups in result.by.items()),
        _coverage(result.coverage),
    ]
    drifted = [each for each in result.drift or () if each.is_flagged][:_MOST_GROUPS]
    rows = [
        [f"{d.column}: {d.values}", f"{d.share_in_training:.1%}", f"{d.share:.1%}"] for d in drifted
    ]
    found.append(TextTable("Drift", ["Rows with", "In training", "Here"], rows, [True] * len(rows)))
    return [table for table in found[len(result.deciles) == 1 :] if table.rows]


def _coverage(levels: Sequence[Coverage]) -> TextTable:
    cells = {
        "Quantile": [f"{100 * each.level:.10g}%" for each in levels],
        "At or below": [f"{each.share_below:.2%}" for each in levels],
        "Above": [_amount(each.above) for each in levels],
        "Expected above": [_amount(each.expected) for each in levels],
    }
    if any(each.tied for each in levels):
        cells["Tied"] = [_amount(each.tied) for each in levels]
    rows = list(zip(*cells.values(), strict=True))
    return TextTable("Coverage", list(cells), rows, [each.is_flagged for each in levels])


def _groups(title: str, name: str, groups: Sequence[Group], result: Evaluation) -> TextTable:
    ranked = sorted(groups, key=lambda group: (not group.is_flagged, -group.exposure))
    kept = {group.label for group in ranked[:_MOST_GROUPS]}
    shown = [group for group in groups if group.label in kept]
    cells = {"Rows": [f"{group.rows:,}" for group in shown]}
    if not math.isclose(result.total.exposure, result.rows):
        cells["Exposure"] = [_amount(group.exposure) for group in shown]
    if result.total.share_above is None or result.measure == "mean":
        cells["Actual"] = [_amount(group.actual) for group in shown]
        cells["Expected"] = [_amount(group.expected) for group in shown]
        cells["A/E"] = [_ratio(group.actual, group.expected) for group in shown]
    else:  # A quantile does not add up to a total.
        cells["Mean actual"] = [_amount(group.actual / group.exposure) for group in shown]
        cells["Mean predicted"] = [_amount(group.expected / group.exposure) for group in shown]
    if result.total.lower is not None:
        cells["Chance explains"] = [f"{group.lower:.2f} to {group.upper:.2f}" for group in shown]
    if result.total.share_above is not None:
        curve = "median" if result.task == "distribution" else result.measure
        cells[f"Above {curve}"] = [f"{group.share_above:.1%}" for group in shown]
    rows = list(zip([group.label for group in shown], *cells.values(), strict=True))
    caption = f"{len(shown)} of {len(groups):,} groups: the flagged, and then the largest."
    flags = [group.is_flagged for group in shown]
    return TextTable(title, [name, *cells], rows, flags, caption * (len(shown) < len(groups)))
