"""A distribution's mean, value at risk and layers, with its suspect claims and without them."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from tailsvm._evaluation.layers import layer_checks, tower
from tailsvm._report import check, words
from tailsvm._report.blocks import Block, Caution, Cell, Headline, Remarked, Section, Tabulation
from tailsvm._report.findings import of_layers
from tailsvm._report.sections.rows import MOST_ROWS, named
from tailsvm._report.study import Study
from tailsvm._runtime.arrays import Array
from tailsvm.plots._style import percent

_LEVELS = (0.5, 0.9, 0.99, 0.999)  # The usual return periods, besides those asked for.
_MATERIAL = 0.05  # A change in a figure, for which suspects deserve care.


@dataclass(frozen=True)
class Priced:
    """A figure with its 95% interval."""

    name: str
    value: float
    lower: float
    upper: float

    @property
    def cell(self) -> Remarked:
        """The value over its interval."""
        ends = words.span([self.lower, self.upper]) * math.isfinite(self.lower)
        return Remarked(words.number(self.value, 3), ends)

    @property
    def headline(self) -> Headline:
        """The same in large type."""
        return Headline(self.name, self.cell.text, self.cell.remark)


def section(study: Study) -> Section:
    """Figures for one claim drawn from the table."""
    case, claim = study.case, study.pooled
    levels, (limits, starts) = _levels(study), _layers(study)
    (mean,) = priced(["Mean"], claim.mean(), claim.mean_interval())
    risks, shortfalls = risk_measures(claim, levels)
    ends = claim.layer_interval(limits, starts)
    layers = priced(_layer_names(limits, starts), claim.layer(limits, starts), ends)
    by_layer = zip(layers, claim.exceedance_probability(starts), strict=True)
    blocks: list[Block] = [
        _introduction(study, mean),
        risk_table("Value at risk and expected shortfall", levels, risks, shortfalls),
        Tabulation(
            "Layers",
            ["Limit xs attachment", "Chance of a loss to it", "Expected cost"],
            [[layer.name, words.share(chance), layer.cell] for layer, chance in by_layer],
            "Multiply a cost by the expected number of rows to price the layer."
            + " --layer prices any other." * (not case.origin.layers),
        ),
    ]
    if (beyond := int(np.sum(starts > case.y.max()))) > 0:
        text = "the largest loss seen, so the price rests on the tail's shape alone."
        blocks.append(Caution(f"{beyond} of these layers start{'s' * (beyond == 1)} above {text}"))
    at = levels.index(max(case.origin.tail_levels, default=0.99))
    finding = (
        f"The mean is {mean.cell.text} and the {shortfalls[at].name} is {shortfalls[at].cell.text}."
        + " The data do not rule out a tail so heavy that it has no mean." * (mean.upper == np.inf)
    )
    facts: dict[str, Any] = {"mean": asdict(mean), "levels": levels}
    lists = {"value_at_risk": risks, "expected_shortfall": shortfalls, "layers": layers}
    facts |= {key: list(map(asdict, figures)) for key, figures in lists.items()}
    headlines = [each.headline for each in (mean, risks[at], *layers[:2])]
    return Section(blocks, finding, mean.upper == np.inf or beyond > 0, facts, headlines)


def priced(names: list[str], values: Array, ends: Any) -> list[Priced]:
    columns = (np.ravel(each).tolist() for each in (values, *ends))
    return [Priced(*each) for each in zip(names, *columns, strict=True)]


def risk_measures(source: Any, levels: list[float]) -> tuple[list[Priced], list[Priced]]:
    """The values at risk and the expected shortfalls of one distribution, or of a `GPDFit`."""
    risks = source.quantile(levels), source.quantile_interval(levels)
    shortfalls = source.expected_shortfall(levels), source.expected_shortfall_interval(levels)
    return (
        priced([f"{percent(level)} value at risk" for level in levels], *risks),
        priced([f"{percent(level)} expected shortfall" for level in levels], *shortfalls),
    )


def risk_table(title: str, levels: list[float], *measures: list[Priced], note: str = "") -> Block:
    """Those figures, with a line for each level."""
    cells: list[list[Cell]] = [
        [percent(q), *(each[j].cell for each in measures)] for j, q in enumerate(levels)
    ]
    caption = (
        "The 99% value at risk is exceeded one time in a hundred, and the expected shortfall is "
        f"the average when that happens. The small figures are 95% confidence intervals. {note}"
    )
    return Tabulation(title, ["Level", "Value at risk", "Expected shortfall"], cells, caption)


def _levels(study: Study) -> list[float]:
    return sorted({*_LEVELS, *study.case.origin.levels, *study.case.origin.tail_levels})


def _layers(study: Study) -> tuple[Array, Array]:
    """The limits and attachments asked for, or else a tower between round amounts."""
    limits, starts = np.transpose(study.case.origin.layers or tower(study.pooled))
    return limits, starts


def _layer_names(limits: Array, starts: Array) -> list[str]:
    return list(map(words.layer, limits, starts))


def burning_costs(study: Study) -> Section:
    """The same layers beside what they paid in the table."""
    case, layers = study.case, list(zip(*_layers(study), strict=True))
    checks = layer_checks(case.about, case.table, layers, case.origin.weight_kind)
    sentences = dict(list(of_layers(checks))[:3])
    text = (
        "A model is fitted to all amounts at once, so it can miss a single layer. These are its "
        "own rows: where a layer has seen many claims, the burning cost is the safer figure."
    )
    facts = {"layers": [asdict(replace(each, by={})) for each in checks]}
    return Section(
        [text, *check.burning_costs(checks)], " ".join(sentences), any(sentences.values()), facts
    )


def _introduction(study: Study, mean: Priced) -> str:
    case, table = study.case, study.case.table
    text = (
        f"These figures are for the {case.target} of one row drawn from this table. Its mean is "
        f"{mean.cell.text} ({mean.cell.remark}); the table's own average is "
        f"{words.number(np.average(case.y, weights=case.weights), 3)}."
    )
    if table.limit is not None:
        count = int(table.fit_options["censored"].sum())
        text += f" The figures are before policy limits, which {count:,} of the rows reached."
    text += " No loss exceeds its row's maximum." * (table.maximum is not None)
    if table.deductible is not None:
        least = words.number(table.fit_options["truncated_at"].min(), 7)
        text += f" They are for a loss that exceeds the least deductible, {least}."
    return text


def kinds(study: Study) -> Section:
    """The amounts that have a chance of their own, and claims that are a kind of their own."""
    model = study.case.model
    atoms, total, large = model.atoms_, model.total_loss_share_, model.large_claims_
    commonest = np.argsort(-atoms["share"], kind="stable")
    shares = {
        f"exactly {words.number(atoms['value'][at], 12)}": atoms["share"][at] for at in commonest
    }
    if total:
        shares = {"a total loss": total} | shares
    if large:
        shares = {
            f"a large claim, of about {words.number(large['median'], 2)}": large["share"]
        } | shares
    if not shares:
        return Section([])
    rows = [[words.capital(name), words.share(share)] for name, share in shares.items()]
    clauses = [f"{words.share(share)} are {name}" for name, share in shares.items()]
    text = "Each has a chance of its own. The features may change that, but not a fixed amount."
    rest = f"{len(rows) - 2 * MOST_ROWS:,} rarer amounts are left out." * (
        len(rows) > 2 * MOST_ROWS
    )
    table = Tabulation("Kinds of claim", ["Kind", "Share of the rows"], rows[: 2 * MOST_ROWS], rest)
    facts = {"atoms": atoms, "total_loss_share": total, "large_claims": large}
    return Section([text, table], f"Of the rows, {words.joined(clauses, 4)}.", facts=facts)


def suspects(study: Study) -> Section:
    """The rows that the tail of the others cannot explain, and the figures without them."""
    case, found = study.case, study.case.model.suspects()
    if len(found["row"]) == 0:
        return Section([], "No claim is too large for the tail of the others.", facts={"rows": []})
    both = [
        _values(study, each) for each in (study.pooled, study.pool(case.model.without_suspects()))
    ]
    with np.errstate(all="ignore"):
        changes = {name: np.divide(both[1][name], value) - 1 for name, value in both[0].items()}
    figures: list[list[Cell]] = [
        [
            name,
            *(words.number(each[name], 3) for each in both),
            f"{change:+.0%}" * math.isfinite(change),
        ]
        for name, change in changes.items()
    ]
    listed: list[list[Cell]] = [
        [named(study, row), words.number(value, 7), f"{chance:.1g}", words.number(effect, 2)]
        for row, value, chance, effect in zip(
            *(v[: 2 * MOST_ROWS].tolist() for v in found.values()), strict=True
        )
    ]
    count, numbers = len(found["row"]), case.table.rows[found["row"]].to_list()
    header = ["Row", words.shortened(case.target, 24), "Chance of one as large", "Adds to the mean"]
    blocks: list[Block] = [
        "The tail of the other rows cannot explain these. Look them up by their number in the "
        "file: if they are errors, correct them and fit again. If they are real, keep them.",
        Tabulation(
            "Suspect claims",
            header,
            listed,
            f"{count - len(listed):,} more are in --json." * (count > len(listed)),
        ),
        Tabulation("The figures without them", ["", "With", "Without", "Change"], figures),
    ]
    before, after = (words.number(each["Mean"], 3) for each in both)
    finding = (
        f"The tail of the others cannot explain {count:,} claim{'s' * (count > 1)}: "
        f"row{'s' * (count > 1)} {words.joined(list(map(str, numbers)), 4)}. Without "
        f"{'it' if count == 1 else 'them'} the mean is {after}, not {before}."
    )
    is_material = any(abs(change) > _MATERIAL for change in changes.values())
    return Section(
        blocks, finding, is_material, {"rows": numbers, "with": both[0], "without": both[1]}
    )


def _values(study: Study, claim: Any) -> dict[str, float]:
    levels, layers = [level for level in _levels(study) if level > 0.9], _layers(study)
    names = [f"{percent(q)} {m}" for m in ("value at risk", "expected shortfall") for q in levels]
    figures = claim.mean(), claim.quantile(levels), claim.expected_shortfall(levels)
    values = np.concatenate([np.ravel(each) for each in (*figures, claim.layer(*layers))])
    return dict(zip(["Mean", *names, *_layer_names(*layers)], values.tolist(), strict=True))
