"""A rating table on some rows: its factors beside what was observed, and its totals."""

import numpy as np
import polars as pl
from scipy.special import logit

from tailsvm._evaluation.assessment import assess
from tailsvm._report import words
from tailsvm._report.blocks import Block, Charts, Section
from tailsvm._report.panels import grid_of
from tailsvm._report.sections import calibration, relativities
from tailsvm._report.study import Study
from tailsvm._runtime.arrays import Array

_ROWS = 20_000  # Enough for a variance.


def factors(study: Study) -> Section:
    """The price along each column, and each factor's share in its variation."""
    case, table, rows = study.case, study.case.model, study.spread(_ROWS)
    X, weights = case.X[rows], case.exposure[rows]
    parts = {name: v for name, v in table.explain(X).items() if name in table.factors}
    spreads = {name: _variance(np.maximum(v, 1e-300), weights) for name, v in parts.items()}
    shares = [
        (
            words.shortened(name, 50),
            relativities.factor_range(parts[name]),
            spread / (sum(spreads.values()) or 1),
        )
        for name, spread in spreads.items()
    ]
    charts = []
    for name in _ranked(study)[: relativities.MOST_PANELS]:
        grid = grid_of(case.X.get_column(name), case.exposure)
        ends = np.full((2, len(grid)), np.nan)
        charts.append(relativities.chart(study, grid, _relative(study, grid), ends))
    caption = (
        f"Each chart gives the {'odds' if case.has_classes else 'price'} as one column changes, "
        f"over that of a typical row. {relativities.OBSERVED}"
    )
    main = [f"{name} ({ends})" for name, ends, _ in sorted(shares, key=lambda each: -each[2])[:3]]
    finding = f"The table has {table.n_cells:,} relativities."
    finding += f" Its prices depend most on {words.joined(main)}." if main else ""
    blocks: list[Block] = (
        [Charts(charts, caption, relativities.LEGEND), relativities.ranking(shares)]
        if charts
        else []
    )
    return Section(
        blocks, finding, facts={"cells": table.n_cells, "importances": {n: s for n, _, s in shares}}
    )


def _ranked(study: Study) -> list[str]:
    """The columns, by how far each moves a typical row's price."""
    case, rows = study.case, study.spread(_ROWS)
    moves = {c.name: _variance(_relative(study, c), case.exposure[rows]) for c in case.X[rows]}
    return sorted(moves, key=lambda name: -moves[name])


def _variance(values: Array, weights: Array) -> float:
    return float(np.cov(np.log(values), aweights=weights, ddof=0))


def _relative(study: Study, column: pl.Series) -> Array:
    """The typical row's price or odds with each of these values, over its own."""
    table, row = study.case.model, study.typical
    varied = row[[0] * len(column)].with_columns(column)
    prices = [np.maximum(table.predict(X, offset=0), 1e-300) for X in (varied, row)]
    return (
        np.exp(logit(prices[0]) - logit(prices[1]))
        if study.case.has_classes
        else prices[0] / prices[1]
    )


def totals(study: Study) -> Section:
    """A table cannot be refitted, so it is checked on the rows as they are."""
    rows = study.fitted
    result = assess(rows, _ranked(study)[: calibration.MOST_COLUMNS])
    text = (
        "A rating table cannot be refitted, so these figures come from all the rows. If it was "
        "made from them, they flatter it: use later rows, or the report of its model."
    )
    return calibration.of_totals(
        result,
        text,
        f"The {result.rows:,} rows may be those that it was made from.",
        False,
        "these rows",
    )
