"""The rows that pull hardest on a tariff, and how it treats its large claims."""

import numpy as np
from scipy.special import logit, ndtri

from tailsvm._report import words
from tailsvm._report.blocks import Block, Cell, Definitions, Headline, Section, Tabulation
from tailsvm._report.sections.rows import MOST_ROWS, named
from tailsvm._report.study import Study
from tailsvm._runtime.arrays import Array

_CANDIDATES = 2_000  # The rows of the largest scores, whose variances are then worked out.
_DOMINANT = 0.05  # A share of all amounts that one row should not have.
_LARGEST = 10  # Claims whose share of the total is given.


def influential(study: Study) -> Section:
    """Rank the rows by Cook's distance."""
    case, found = study.case, study.fitted.found
    (rows, moves), own = _pulls(study), "odds" if case.has_classes else "rate"
    cells: list[list[Cell]] = [
        [named(study, row), words.label(case.y[row]), words.number(mean, 3), f"{move:+.1%}"]
        for row, mean, move in zip(rows.tolist(), found.expected[rows], moves, strict=True)
    ]
    header = ["Row", words.shortened(case.target, 24), "Expected", f"Moves its own {own} by"]
    caption = (
        "Ranked by how far the whole tariff would move without the row (Cook's distance). The last "
        "column is a first-order estimate, and holds for rows like that one."
    )
    text = "Rows are numbered as in the file. Look them up: an error in one of these matters most."
    numbers = case.table.rows[rows].to_list()
    finding = f"Row {numbers[0]} of the file pulls hardest, and moves its own {own} by about "
    shares = case.weights[rows] * found.actual[rows] / (case.weights @ found.actual)
    facts = {"rows": numbers, "own_rate_move": moves, "share_of_total": shares}
    table = Tabulation("The rows that pull hardest", header, cells, caption)
    return Section([text, table], f"{finding}{moves[0]:+.1%}.", facts=facts)


def _pulls(study: Study) -> tuple[Array, Array]:
    """The top rows, and each one's rate or odds over that of a fit without it, less 1.

    One Newton step without a row moves its linear predictor by v·score / (1 − v·information), where
    v is that predictor's posterior variance. A large claim counts up to its threshold.
    """
    case, found, model = study.case, study.fitted.found, study.case.about.model
    score, information = case.weights * found.residual, case.weights * found.variance
    if found.power is not None:
        seen = np.minimum(case.y, (model.large_claims_ or {}).get("threshold", np.inf))
        means = found.expected * (case.weights @ seen) / (case.weights @ case.y)
        precision = (
            case.weights * (means / study.fitted.exposure) ** (1 - found.power) / model.dispersion_
        )
        score, information = precision * (seen - means), precision * means
    rows = np.argsort(-np.abs(score), kind="stable")[:_CANDIDATES]
    ends = model.predict_interval(case.X[rows], **case.table.take(rows).predict_options)
    lower, upper = logit(ends) if case.has_classes else np.log(ends)
    variance = ((upper - lower) / (2 * ndtri(0.975))) ** 2
    steps = variance * score[rows] / np.maximum(1 - variance * information[rows], 0.05)
    top = np.argsort(-np.abs(steps) / np.sqrt(variance + 1e-300), kind="stable")[:MOST_ROWS]
    return rows[top], np.expm1(np.minimum(steps[top], 20))


def large_claims(study: Study) -> Section:
    """The share of the price that rests on large claims. Plain counts need no such section."""
    case, model = study.case, study.case.about.model
    if case.has_classes:
        return Section([])
    amounts, large = case.weights * case.y, model.large_claims_
    total, top = amounts.sum(), np.argsort(-case.y, kind="stable")[:_LARGEST]
    first = amounts[top[0]] / total
    facts = {"cap": model.cap_, "loading": model.loading_, "share_of_largest": first}
    facts |= {"excess_weight": model.excess_weight_, **(large or {})}
    if large is None and model.power == 1 and first < _DOMINANT:
        return Section([])
    largest = (
        f"The largest claim, {words.number(case.y[top[0]], 7)} in row "
        f"{case.table.rows[int(top[0])]}, is {words.share(first)} of the total."
    )
    pairs = [
        (
            f"The {len(top)} largest claims",
            f"{words.share(amounts[top].sum() / total)} of the total",
        )
    ]
    if large is None:
        finding = "Large claims count in full."
        text = "So one claim can move the relativities without limit, unless --cap bounds it."
        if model.excess_weight_ < 1:
            excess = f"what a risk has above {words.number(model.excess_threshold_, 3)}"
            finding = f"The relativities see {model.excess_weight_:.0%} of {excess}."
            text = "The rest is spread over all rows, so the total still agrees."
        blocks: list[Block] = [f"{finding} {text}", Definitions("Figures", pairs)]
        return Section(blocks, f"{finding} {largest}", first > _DOMINANT, facts)
    threshold, share = words.number(large["threshold"], 3), words.share(large["share"])
    if model.loading_ > 1:
        text = (
            "The relativities see each claim only up to the cap. What lies above it comes back as "
            "one loading on all rows, which is part of the base rate and rests on few claims."
        )
        below = total / model.loading_
        rest = (total - amounts[top[0]] + case.weights[top[0]] * model.cap_) / below
        pairs += [("Cap", threshold), ("Loading", f"{model.loading_:.4f}")]
        pairs.append(("With the largest claim cut to the cap", f"{rest:.4f}"))
        facts["loading_with_largest_capped"] = rest
    else:
        text = (
            "Each risk has a threshold, which moves with its expected size. What lies above it "
            "stays in the price: it follows the ordinary claims, and departs from them where the "
            "rows show that some class has more large ones. --large-claims off counts them in full."
        )
        pairs += [("Threshold of the median claim", threshold)]
        pairs.append(("Credibility of their own pattern", f"{model.excess_weight_:.0%}"))
        threshold = f"about {threshold}"
    finding = f"Amounts above {threshold} carry {share} of the price. {largest}"
    blocks = [text, Definitions("Figures", [("Share of the price", share), *pairs])]
    headline = Headline("Large claims", share, f"of the price, above {threshold}")
    return Section(blocks, finding, first > _DOMINANT, facts, [headline])
