"""A check in sentences, each with whether it reports more than chance explains."""

from collections.abc import Iterator, Sequence

from tailsvm._evaluation.chance import ALPHA
from tailsvm._evaluation.groupings import FEWEST_ROWS
from tailsvm._evaluation.results import Evaluation, Group, LayerCheck
from tailsvm._io.tables.limits import count, listing, quote
from tailsvm._report.words import layer, level_name, number, ratio, total

Finding = tuple[str, bool]


def findings(result: Evaluation) -> dict[str, list[Finding]]:
    """The sentences by topic."""
    topics = {
        "table": _table(result),
        "against": _against(result),
        "dislocation": _dislocation(result),
        "overall": _overall(result),
        "layers": of_layers(result.layers),
        "coverage": _levels(result),
        "groups": _parts(result),
        "periods": _periods(result),
        "drift": _drift(result),
    }
    return {key: list(sentences) for key, sentences in topics.items()}


def _table(result: Evaluation) -> Iterator[Finding]:
    if result.has_training_rows:
        yield (
            "This table holds rows that the model was fitted to, so these figures flatter it and "
            "are no measure of its accuracy. Evaluate it on other rows.",
            True,
        )


def _overall(result: Evaluation) -> Iterator[Finding]:
    flat = "The target has one value only, which a constant would predict exactly."
    if result.constant_loss:
        gain = ratio(result.loss, result.constant_loss)
        flat = f"That is {gain} of the best constant's, {total(result.constant_loss)}."
    yield f"The {result.loss_name} is {total(result.loss)}. {flat}", result.is_worse_than_constant
    whole = result.total
    totals = (
        f"Actual {total(whole.actual)} against {total(whole.expected)} expected"
        f"{'' if result.measure == 'mean' else f' ({result.measure})'}: "
        f"{ratio(whole.actual, whole.expected)}."
    )
    if whole.lower is not None:
        yield f"{totals} Chance explains {whole.lower:.3f} to {whole.upper:.3f}.", whole.is_flagged
    elif result.beyond and not result.adds_up:
        yield "The model's mean is infinite, so only limited totals can be tested or priced.", True
    elif result.beyond:
        amount, share = result.beyond
        rest = f"{share:.1%} of it lies above {total(amount)}, where these rows cannot test it."
        yield f"{totals} The expected total rests on the far tail: {rest}", True
    elif result.measure == "mean":
        yield f"{totals} A few claims decide a total, so limited totals are tested.", False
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


def _named(group: Group) -> str:
    """The label of very few rows could be a person's name."""
    return (
        quote(group.label) if group.rows >= FEWEST_ROWS else f"(one of {count(group.rows, 'row')})"
    )


def _parts(result: Evaluation) -> Iterator[Finding]:
    families = {"decile": result.deciles} | {quote(name): own for name, own in result.by.items()}
    for name, groups in families.items():
        if off := [_named(group) for group in groups if group.is_flagged]:
            yield f"By {name}, the model is off in {listing(off)}, beside the others.", True
        elif len(groups) > 1 and groups[0].p_value is not None:
            yield (
                f"By {name}, none of the {len(groups):,} groups stands out by more than chance.",
                False,
            )


def _drift(result: Evaluation) -> Iterator[Finding]:
    if result.drift is None:
        yield "Drift was not checked: the file has no profile of its training rows.", False
    elif drifted := [quote(each.column) for each in result.drift if each.is_flagged]:
        yield f"Drifted from training: {listing(drifted)}.", True
    elif result.drift:
        yield "No column has drifted from training.", False


def of_layers(checks: Sequence[LayerCheck]) -> Iterator[Finding]:
    """The layers whose burning cost is off, overall or in some class."""
    is_off = False
    for each in checks:
        name, whole = layer(each.limit, each.attachment), each.total
        off = [f"{n} {_named(g)}" for n, own in each.by.items() for g in own if g.is_flagged]
        if whole.is_flagged:
            times = ratio(whole.actual, whole.expected)
            yield f"The burning cost of {name} is {times} times the model's.", True
        elif off:
            yield f"The burning cost of {name} is off for {listing(off, 4)}.", True
        is_off |= whole.is_flagged or bool(off)
    if checks and not is_off:
        classes = ", overall and by class" * bool(checks[0].by)
        yield f"Chance explains each layer's burning cost{classes}.", False


def _against(result: Evaluation) -> Iterator[Finding]:
    if not (found := result.comparison):
        return
    name, is_clear = quote(found.against), found.p_value < 10 * ALPHA
    verdict = f"Chance explains the difference between the model and {name}."
    if is_clear:
        verdict = f"The model is {'better' if found.difference < 0 else 'worse'} than {name}."
    yield (
        f"{verdict} Its {result.loss_name} is {total(found.loss)} against "
        f"{total(found.current_loss)}{', with both scaled to the actual total' * found.is_scaled}: "
        f"a difference of {total(found.difference)}, with a standard error of "
        f"{number(found.standard_error, 2)}.",
        is_clear and found.difference > 0,
    )
    if found.is_rate:
        yield (
            f"{name} does not grow with the exposure, so it is taken as a price for one unit.",
            False,
        )
    if lacking := result.rows - found.rows:
        yield f"{lacking:,} rows have no price above 0 in {name}, and are not compared.", False


def _dislocation(result: Evaluation) -> Iterator[Finding]:
    if not (found := result.comparison):
        return
    yield (
        f"The new prices total {ratio(found.new, found.current)} times the current ones. At equal "
        f"totals, {found.share_up:.1%} of the exposure rises by over 10%, and "
        f"{found.share_down:.1%} falls by over 10%.",
        False,
    )
    if found.movers:
        ends = dict.fromkeys([found.movers[0], found.movers[-1]])
        moves = [f"{each.column} {quote(each.label)} ({each.change:+.1%})" for each in ends]
        yield f"Moving most: {' and '.join(moves)}.", False


def _periods(result: Evaluation) -> Iterator[Finding]:
    if not (found := result.periods):
        return
    name = quote(found.column)
    if len(found.levels) < 2:
        yield f"All rows lie in one period of {name}, so there is none to compare it with.", False
    if off := [quote(each.label) for each in found.levels if each.is_flagged]:
        yield f"By {name}, the level is off in {listing(off)}, beside the others.", True
    if changing := [quote(each.column) for each in found.stability if each.is_flagged]:
        yield f"The relativities of {listing(changing)} change from one {name} to another.", True
    elif found.stability:
        yield f"From one {name} to another, no column's relativities change beyond chance.", False
