"""A check in sentences, each with whether it reports more than chance explains."""

from collections.abc import Iterator

from tailsvm._evaluation import Evaluation
from tailsvm._io.tables.limits import listing, quote
from tailsvm._report.words import level_name, ratio, total

Finding = tuple[str, bool]


def findings(result: Evaluation) -> dict[str, list[Finding]]:
    """The sentences by topic."""
    topics = {"table": _table, "overall": _overall, "coverage": _levels, "groups": _parts}
    return {key: list(find(result)) for key, find in (topics | {"drift": _drift}).items()}


def _table(result: Evaluation) -> Iterator[Finding]:
    if result.has_training_rows:
        yield (
            "This table holds rows that the model was fitted to, so these figures flatter it and "
            "are no measure of its accuracy. Evaluate it on other rows.",
            True,
        )


def _overall(result: Evaluation) -> Iterator[Finding]:
    yield (
        f"The {result.loss_name} is {total(result.loss)}, against "
        f"{total(result.constant_loss)} for the best constant: "
        f"{ratio(result.loss, result.constant_loss)} of it.",
        result.is_worse_than_constant,
    )
    whole = result.total
    totals = (
        f"Actual {total(whole.actual)} against {total(whole.expected)} expected"
        f"{'' if result.measure == 'mean' else f' ({result.measure})'}: "
        f"{ratio(whole.actual, whole.expected)}."
    )
    if whole.lower is not None:
        yield f"{totals} Chance explains {whole.lower:.3f} to {whole.upper:.3f}.", whole.is_flagged
    elif result.measure == "mean":
        yield f"{totals} A few claims decide a total, so it is not tested.", False
    elif whole.share_above is None:
        yield totals, False
    if whole.share_above is not None:
        sentence = f"{whole.share_above:.1%} of the rows lie above the {result.centre}."
        verdict = " Chance does not explain how high the rows lie among their predictions."
        yield sentence + verdict * whole.is_flagged, whole.is_flagged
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


def _levels(result: Evaluation) -> Iterator[Finding]:
    for each in result.coverage:
        if each.is_flagged:
            yield (
                f"{total(each.above)} rows lie above the {level_name(each.level)}, "
                f"where {total(each.expected)} were expected.",
                True,
            )
    if result.coverage and not any(each.is_flagged for each in result.coverage):
        yield "Every quantile is exceeded about as often as it should be.", False


def _parts(result: Evaluation) -> Iterator[Finding]:
    families = {"decile": result.deciles} | {quote(name): own for name, own in result.by.items()}
    for name, groups in families.items():
        if off := [quote(group.label) for group in groups if group.is_flagged]:
            yield f"By {name}, the model is off in {listing(off)}.", True
        elif len(groups) > 1 and groups[0].p_value is not None:
            yield (
                f"By {name}, none of the {len(groups):,} groups is off by more than chance.",
                False,
            )


def _drift(result: Evaluation) -> Iterator[Finding]:
    if result.drift is None:
        yield "Drift was not checked: the model file has no profile of its training rows.", False
    elif drifted := [quote(each.column) for each in result.drift if each.is_flagged]:
        yield f"Drifted from training: {listing(drifted)}.", True
    elif result.drift:
        yield "No column has drifted from training.", False
