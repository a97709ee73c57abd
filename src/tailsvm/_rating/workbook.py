"""A rating table as a workbook: a sheet for each factor, and one that prices a row from them."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xlsxwriter.utility import xl_rowcol_to_cell

from tailsvm._preparation.encoder import Column
from tailsvm._rating.document import column_entry
from tailsvm._rating.factors import Bands, distinct
from tailsvm._rating.layout import RATIO, Layout, on_sheet
from tailsvm._rating.rules import FORMAT, VERSION, date_of, kinds_of, rules_of
from tailsvm._rating.sql import KNOWN_FACTOR
from tailsvm._runtime.workbooks import Cell, Sheet, headings, sheet_names, write_workbook

if TYPE_CHECKING:
    from tailsvm._rating.table import RatingTable

QUOTE, BASES, CONTENTS, COLUMNS, RULES = FIXED = ("Quote", "Base", "Contents", "Columns", "Rules")
HEADINGS = {
    BASES: ("peril", "base", "has offset"),
    CONTENTS: ("sheet", "peril", "columns"),
    COLUMNS: ("name", "kind", "lowest", "highest", "mean", "had missing"),
    RULES: ("rule", "value"),
}
_AMOUNT = "[>=10]#,##0.00;0.000000"
_ADVICE = {
    "quotes": f"Type a risk into the yellow cells of {QUOTE}. Copy that row down for more risks.",
    "editing": f"Change any relativity, band end, or base. Insert rows or columns for more bands "
    f"or levels. Leave the sheets' names, the headings and {CONTENTS} as they are.",
}


def write(table: "RatingTable", path: Path) -> None:
    kinds = kinds_of(table)
    names = iter(sheet_names([*FIXED, *_wanted_names(table)])[len(FIXED) :])
    layouts = [[Layout.of(next(names), f, kinds) for f in peril.factors] for peril in table.perils]
    pairs = list(zip(table.peril_names, table.perils, strict=True))
    rows: dict[str, list[list[Any]]] = {
        BASES: [[name, Cell(peril.base, _AMOUNT), peril.has_offset] for name, peril in pairs],
        CONTENTS: [
            [layout.sheet, name, *layout.factor.columns]
            for name, own in zip(table.peril_names, layouts, strict=True)
            for layout in own
        ],
        COLUMNS: [list(column_entry(column).values()) for column in table.columns],
        RULES: [[Cell(k, style="prose"), Cell(v, style="prose")] for k, v in _facts(table).items()],
    }
    bases, *last = (Sheet(name, [headings(*HEADINGS[name]), *rows[name]]) for name in rows)
    factors = [layout.as_sheet() for own in layouts for layout in own]
    write_workbook(path, [_quote(table, layouts), bases, *factors, *last])


def _wanted_names(table: "RatingTable") -> list[str]:
    """A peril's number leaves more of a sheet's short name to its columns."""
    if len(table.perils) == 1:
        return list(table.factors)
    return [f"{n} {f.name}" for n, peril in enumerate(table.perils, 1) for f in peril.factors]


def _facts(table: "RatingTable") -> dict[str, Any]:
    no, yes = table.classes or (None, None)
    facts = {
        "format": FORMAT,
        "version": VERSION,
        "link": table.link,
        "factors": len(table.factors),
        "offset column": table.offset_column,
        "fitted with exposure": table.has_exposure or None,
        "power": table.power,
        "probability of": yes,
        "other outcome": no,
    }
    return rules_of(table) | _ADVICE | {k: v for k, v in facts.items() if v is not None}


def _quote(table: "RatingTable", layouts: list[list[Layout]]) -> Sheet:
    """One row: the inputs, the price, and each of its parts. The example's results are stored."""
    example = {str(column.name): _example(table, column) for column in table.columns}
    with warnings.catch_warnings(action="ignore"):
        values, price = table.explain(example), table.predict(example, offset=0).item()
    choices = {each.factor.name: each.choices() for own in layouts for each in own}
    cells = [
        Cell(value, "@" if value is None else None, "input", choices=choices.get(name))
        for name, value in example.items()
    ]
    extras = ["exposure", *[table.offset_column or KNOWN_FACTOR] * table.has_offset]
    cells += [Cell(1, style="input")] * len(extras)
    inputs = {name: _address(at) for at, name in enumerate(example)}
    exposure, known = _address(len(example)), _address(len(example) + 1)
    parts: list[Cell] = []
    rates, stored = [], (each.item() for each in values.values())
    for row, (peril, own) in enumerate(zip(table.perils, layouts, strict=True), 2):
        first = len(cells) + 1 + len(parts)
        parts.append(Cell(next(stored), _AMOUNT, formula=on_sheet(BASES, f"$B${row}")))
        parts += [Cell(next(stored), RATIO, formula=layout.formula(inputs)) for layout in own]
        addresses = [_address(first + at) for at in range(len(own) + 1)]
        rates.append("*".join(addresses + [known] * peril.has_offset))
    rate = "+".join(rates) if table.link == "log" else f"1/(1+1/({rates[0]}))"
    cells.append(Cell(price, _AMOUNT, "result", f"{exposure}*({rate})"))
    titles = [f"{name} factor" if name in table.factors else name for name in values]
    titles = distinct([*example, *extras, "price", *titles])
    return Sheet(QUOTE, [headings(*titles), cells + parts])


def _example(table: "RatingTable", column: Column) -> Any:
    """A category's first label, or the lower end of a number's middle band."""
    if column.kind == "category":
        return next(filter(None, column.categories), None)
    axes = (axis for factor in table.factors.values() for axis in factor.axes)
    ends = next(a.ends for a in axes if a.column == column.name and isinstance(a, Bands))
    value = float(ends[len(ends) // 2]) if len(ends) else float(round(column.mean))
    return date_of(value) if column.kind == "date" else value


def _address(column: int) -> str:
    return xl_rowcol_to_cell(1, column, col_abs=True)
