"""The most influential rows, and a refit without them."""

from typing import Any

import numpy as np
import polars as pl

from tailsvm._evaluation.groupings import FEWEST_ROWS
from tailsvm._report import words
from tailsvm._report.averages import quantile
from tailsvm._report.blocks import Bar, Cell, Remarked, Section, Tabulation
from tailsvm._report.study import MOST_REFITTED_EXACTLY, NamedCurve, Study
from tailsvm._runtime.arrays import Array

MOST_ROWS, _FEATURES = 8, 3  # As many as a reader will look up, and enough to know one by.


def section(study: Study) -> Section:
    """A table for the most central curve, and one for the outermost."""
    case = study.case
    tables, facts = zip(*(_ranking(study, curve) for curve in study.tested), strict=True)
    introduction = (
        "A row's influence is about how far predictions would move without it. Rows are numbered "
        "as in the file. Look them up: an error in one of these matters most."
    )
    if case.is_robust and not case.has_classes:
        introduction += (
            " They need not be the largest, since the curve feels on which side a row lies, but "
            "hardly how far."
        )
    rows, move = facts[0]["rows"], facts[0]["typical_move_without"]
    finding = f"Row {rows[0]} of the file pulls hardest on the {facts[0]['curve']}."
    if move is not None:
        finding += (
            f" Without the top {len(rows)}, it moves by {words.number(move, 2)} at a typical row."
        )
    return Section([introduction, *tables], finding, facts={"curves": facts})


def named(study: Study, row: int) -> Remarked:
    """A row's number in the file, over its main features. A rare category could be a name."""
    case = study.case
    features = [case.X.get_column(name) for name in list(study.reliance)[:_FEATURES]]
    common = (
        c for c in features if c.dtype != pl.String or c.eq_missing(c[row]).sum() >= FEWEST_ROWS
    )
    cells = ", ".join(words.cell(column, row) for column in common)
    return Remarked(f"Row {case.table.rows[row]}", cells, is_wide=True)


def _ranking(study: Study, curve: NamedCurve) -> tuple[Tabulation, dict[str, Any]]:
    case, influence = study.case, study.influence(curve)
    if study.is_large:
        top, sizes = influence.leading_rows(MOST_ROWS)
        caption = (
            "With so many rows, these were screened by an estimate, and others may come close."
        )
    else:
        found, count = influence.rows(), np.clip(len(case.y) // 5, 1, MOST_ROWS)
        top = np.argsort(-found["influence"], kind="stable")[:count]
        sizes, is_rough = found["influence"][top], bool(found["is_estimate"][top].any())
        caption = "With so many rows, some of these figures are estimates." * is_rough
    typical = None
    is_own = np.delete(case.y, top) == curve.label
    is_possible = 0 < is_own.sum() < is_own.size if case.has_classes else is_own.size
    if is_possible and len(case.y) <= MOST_REFITTED_EXACTLY:
        moves = np.abs(case.denoised(influence.without(top, case.X[study.probes])))
        typical = quantile(moves, 0.5, case.weights[study.probes])
        caption = (
            f"A refit without these rows moves the {curve.name} by {words.number(typical, 2)} at "
            f"a typical row, and by up to {words.number(moves.max(), 2)}."
        )
    header = ["Row", words.shortened(case.target, 24), "Fitted", "Influence"]
    table = Tabulation(f"For the {curve.name}", header, _cells(study, curve, sizes, top), caption)
    return table, {
        "curve": curve.name,
        "rows": case.table.rows[top].to_list(),
        "influence": sizes,
        "typical_move_without": typical,
    }


def _cells(study: Study, curve: NamedCurve, sizes: Array, top: Array) -> list[list[Cell]]:
    case, largest = study.case, sizes.max() or 1.0
    fitted = case.values(case.X[top])[:, curve.index]
    return [
        [
            named(study, i),
            words.label(case.y[i]) if case.has_classes else words.number(case.y[i], 7),
            words.number(value),
            Bar(words.number(size, 2), size / largest),
        ]
        for i, value, size in zip(top.tolist(), fitted, sizes, strict=True)
    ]
