"""A tariff or a distribution on held-out rows, checked as `tailsvm evaluate` would."""

from dataclasses import asdict, replace

from tailsvm._evaluation import Evaluation
from tailsvm._report import check, words
from tailsvm._report.blocks import Block, Footnote, Headline, Section
from tailsvm._report.findings import findings
from tailsvm._report.study import Study

MOST_COLUMNS = 6  # Whose charts fill a page.


def of_mean(study: Study) -> Section:
    """Lift, and actual against expected by decile and by the main columns."""
    found, flat = study.held_out, "a flat rate" if study.case.table.offset is None else "the offset"
    rated = [name for name in study.reliance if name not in study.case.about.model.controls_]
    result = found.evaluation(rated[:MOST_COLUMNS])
    section = of_totals(
        result, found.method, *found.verdict({flat: found.own.constant_loss}), "held out"
    )
    return replace(section, facts=section.facts | {"what": found.split.what})


def of_totals(result: Evaluation, method: str, finding: str, is_weak: bool, where: str) -> Section:
    """`method` opens the section, and `finding` its summary. `where` names the rows in short."""
    headlines, total = [], result.total
    if result.lift is not None:
        finding += f" The tenth rated highest had {result.lift:.2f} times the average."
        headlines = [
            Headline("Lift", f"{result.lift:.2f}", f"top tenth ÷ average, {where}"),
            Headline("Gini index", f"{result.gini:.3f}", where),
        ]
    gain = 1 - result.loss / (result.constant_loss or result.loss or 1)
    headlines.append(Headline("Deviance explained", f"{gain:.1%}", where))
    level = check.ratio_cell(total)
    overall = f"In all, actual ÷ expected is {level.text}; chance explains {level.remark}."
    off = " ".join(filter(None, [overall * total.is_flagged, _flagged(result, "groups")]))
    finding += f" {off or 'Chance explains actual ÷ expected in every group.'}"
    blocks = [f"{method} {overall}", *check.by_decile(result), *check.column_charts(result)]
    return Section(blocks, finding, is_weak or bool(off), _facts(result), headlines)


def of_distribution(study: Study) -> Section:
    """How often each quantile is exceeded, overall and by decile of the mean."""
    found = study.held_out
    result = found.evaluation()
    off = _flagged(result, "coverage", "groups")
    finding = f"On held-out rows: {off}"
    if not off:
        top = result.coverage[-1]
        finding = (
            f"Held-out rows exceed each quantile about as often as they should: "
            f"{top.above:,.0f} lie above the {words.level_name(top.level)}, where "
            f"{words.number(top.expected, 3)} were expected."
        )
    if study.case.X.width:
        finding += " " + found.verdict({"one distribution for all": found.own.constant_loss})[0]
    blocks: list[Block] = [found.method, *check.coverage(result)]
    if study.case.table.limit is not None or len(study.case.model.atoms_["value"]):
        blocks.append(
            Footnote(
                "A row at its limit, or at an amount that many share, counts in part on each side."
            )
        )
    blocks += check.by_decile(result)[:1]
    return Section(
        blocks,
        finding,
        bool(off) or result.is_worse_than_constant,
        _facts(result) | {"what": found.split.what},
    )


def _flagged(result: Evaluation, *topics: str) -> str:
    sentences = findings(result)
    return " ".join([text for topic in topics for text, flag in sentences[topic] if flag][:3])


def _facts(result: Evaluation) -> dict[str, object]:
    """The groups of each column may be thousands, and `evaluate --by` gives them."""
    names = ("rows", "loss", "constant_loss", "total", "deciles", "lift", "gini", "coverage")
    return {name: value for name, value in asdict(replace(result, by={})).items() if name in names}
