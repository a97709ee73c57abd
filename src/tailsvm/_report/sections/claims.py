"""The rows that pull hardest on a tariff, and what its largest claims and its cap do."""

import numpy as np
from scipy.special import ndtri

from tailsvm._report import words
from tailsvm._report.blocks import Block, Cell, Definitions, Headline, Section, Tabulation
from tailsvm._report.case import Case
from tailsvm._report.sections.rows import MOST_ROWS, named
from tailsvm._report.study import Study
from tailsvm._runtime.arrays import Array

_CANDIDATES = 2_000  # The rows of the largest scores, whose variances are then worked out.
_DOMINANT = 0.05  # A share of all amounts that one row should not have.
_LARGEST = 10  # Claims whose share of the total is given.


def influential(study: Study) -> Section:
    """Rank the rows by Cook's distance."""
    case = study.case
    rows, expected, moves = _pulls(case)
    shares = case.weights[rows] * case.y[rows] / (case.weights @ case.y)
    cells: list[list[Cell]] = [
        [named(study, row), words.number(case.y[row], 7), words.number(mean, 3), f"{move:+.1%}"]
        for row, mean, move in zip(rows.tolist(), expected, moves, strict=True)
    ]
    header = ["Row", words.shortened(case.target, 24), "Expected", "Moves its own rate by"]
    caption = (
        "Ranked by how far the whole tariff would move without the row (Cook's distance). The last "
        "column is a first-order estimate, and holds for rows like that one."
    )
    caption += " A claim counts only up to the cap here." * (case.model.cap_ is not None)
    text = "Rows are numbered as in the file. Look them up: an error in one of these matters most."
    numbers = case.table.rows[rows].to_list()
    finding = f"Row {numbers[0]} of the file pulls hardest, and moves its own rate by about "
    facts = {"rows": numbers, "own_rate_move": moves, "share_of_total": shares}
    table = Tabulation("The rows that pull hardest", header, cells, caption)
    return Section([text, table], f"{finding}{moves[0]:+.1%}.", facts=facts)


def _pulls(case: Case) -> tuple[Array, Array, Array]:
    """The top rows, their means, and each one's rate over that of a fit without it, less 1.

    One Newton step without a row moves its log rate by v·score / (1 − v·information), where v is
    the variance of that log rate.
    """
    model, exposure = case.about.model, case.exposure / case.weights
    means = model.predict(case.X, **case.table.predict_options)
    capped = np.minimum(case.y, model.cap_ or np.inf) - (1 - model.excess_weight_) * _excess(case)
    rates = means / exposure * (case.weights @ capped) / (case.weights @ case.y)
    precision = case.weights * rates ** (1 - model.power) / model.dispersion_
    score, information = precision * (capped - exposure * rates), precision * exposure * rates
    rows = np.argsort(-np.abs(score), kind="stable")[:_CANDIDATES]
    lower, upper = model.predict_interval(case.X[rows])
    variance = (np.log(upper / lower) / (2 * ndtri(0.975))) ** 2
    left = np.maximum(1 - variance * information[rows], 0.05)
    steps = variance * score[rows] / left
    top = np.argsort(-np.abs(steps) / np.sqrt(variance), kind="stable")[:MOST_ROWS]
    return rows[top], means[rows[top]], np.expm1(np.minimum(steps[top], 20))


def _excess(case: Case) -> Array:
    """What the curves see only a share of: a row's amount above its part of the total."""
    share = case.exposure / case.weights * (case.weights @ case.y) / case.exposure.sum()
    return np.maximum(case.y - share - case.model.excess_threshold_, 0)


def cap(study: Study) -> Section:
    """What rests on the largest claims. Counts without a cap need no such section."""
    case, model = study.case, study.case.model
    amounts = case.weights * case.y
    total, top = amounts.sum(), np.argsort(-case.y, kind="stable")[:_LARGEST]
    first, few = amounts[top[0]] / total, amounts[top].sum() / total
    facts = {"cap": model.cap_, "loading": model.loading_, "share_of_largest": first}
    facts["excess_weight"] = model.excess_weight_
    if model.cap_ is None and model.power == 1 and first < _DOMINANT:
        return Section([])
    largest = (
        f"The largest claim, {words.number(case.y[top[0]], 7)} in row "
        f"{case.table.rows[int(top[0])]}, is {words.share(first)} of the total"
    )
    if model.cap_ is None:
        text = (
            f"The {len(top)} largest claims are {words.share(few)} of the total. This loss is not "
            "robust, so one claim can move the relativities without limit. With --cap auto they "
            "see each claim only up to a cap, and the rest comes back as one loading on all rows."
        )
        finding = "There is no cap."
        if model.excess_weight_ < 1:
            finding = (
                f"The relativities see only {model.excess_weight_:.0%} of what the costliest risks "
                f"have above {words.number(model.excess_threshold_, 3)}."
            )
            text = (
                f"{finding} That is the credibility of this excess. The rest is spread over all "
                f"rows, so the total still agrees. {text}"
            )
        return Section([text], f"{finding} {largest}.", first > _DOMINANT, facts)
    excess = case.weights * np.maximum(case.y - model.cap_, 0)
    without = 1 + (excess.sum() - excess[top[0]]) / (total - excess.sum())
    pairs = [
        ("Cap", words.number(model.cap_, 7)),
        ("Claims above it", f"{np.count_nonzero(excess):,} of {np.count_nonzero(case.y):,}"),
        (
            "Amount above it",
            f"{words.number(excess.sum())}, {words.share(excess.sum() / total)} of the total",
        ),
        ("Loading", f"{model.loading_:.4f}"),
        ("With the largest claim cut to the cap", f"{without:.4f}"),
    ]
    blocks: list[Block] = [
        "The relativities see each claim only up to the cap. What lies above it comes back as one "
        "loading, which is part of the base rate. That takes large claims to fall on all rows in "
        "proportion to their capped cost, and it rests on few claims.",
        Definitions("The loading", pairs),
    ]
    loading = f"{model.loading_ - 1:.1%}"
    finding = f"Amounts above {words.number(model.cap_)} add {loading} to every rate. {largest}."
    headline = Headline("Loading", f"+{loading}", f"for amounts above {words.number(model.cap_)}")
    facts["loading_with_largest_capped"] = without
    return Section(blocks, finding, first > _DOMINANT, facts, [headline])
