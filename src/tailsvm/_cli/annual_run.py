"""`tailsvm annual`: from saved models and a book to the year's total."""

import io
import sys
import warnings
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from tailsvm._annual.frequency import Frequency
from tailsvm._annual.total import annual_loss
from tailsvm._annual.treaty import Treaty, read_tower
from tailsvm._cli.annual import AnnualRequest, CountFlags, TreatyFlags
from tailsvm._cli.outputs import print_json, table_name, write_page
from tailsvm._cli.predict import Results, watched
from tailsvm._cli.requests import Reading
from tailsvm._cli.saved import Saved, open_model
from tailsvm._cli.terminal import ignoring_column_warnings, say, show, working
from tailsvm._errors import InputError
from tailsvm._io.tables import Options, read_pieces
from tailsvm._io.tables.names import find_name, label_key, tidy
from tailsvm._io.tables.rules import role_rule
from tailsvm._rating.table import RatingTable
from tailsvm._report import words
from tailsvm._report.annual import Outlook, sections
from tailsvm._report.blocks import Section, Tabulation, Topic, as_text, html
from tailsvm._runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class _Rows:
    """The book, as one model reads it. `options` are the keywords that go with X."""

    X: pl.DataFrame | None
    options: dict[str, Array]
    groups: dict[str, Array]
    n_rows: int


def run(request: AnnualRequest, count: CountFlags, terms: TreatyFlags, reading: Reading) -> None:
    """Print the year's figures, and write them as a page if asked."""
    tower = [Treaty(**settings) for settings in terms.settings()]
    tower = tower and read_tower(tower)
    sizes = open_model(request.model, request.missing, maximum=request.maximum)
    if not sizes.about.distribution:
        raise InputError(f"{sizes.path} holds no claim sizes. Fit them with --distribution.")
    with ignoring_column_warnings(), warnings.catch_warnings(record=True) as caught:
        severity, frequency, source, groups = _book(request, count, sizes, reading)
        with working() as step:
            step("Adding up the year")
            plain = annual_loss(severity, frequency, parameter_error=False)
            year = plain if request.no_parameter_error else annual_loss(severity, frequency)
            outlook = Outlook(
                year=year,
                plain=None if request.no_parameter_error else plain,
                frequency=frequency,
                source=source,
                tower=tower,
                levels=request.quantiles,
                confidence=request.confidence,
                history=sizes.model.history_,
                groups=groups,
            )
            found = sections(outlook, with_curve=request.report is not None)
    doubts = list(dict.fromkeys(str(each.message) for each in caught))
    say(*(f"Warning: {doubt}" for doubt in doubts))
    title = f"A year's total of {words.shortened(sizes.origin.rules.target.name or 'claims', 60)}"
    if request.report is not None:
        book = f", for the policies of {table_name(request.data)}" if request.data else ""
        noted = {Topic("warnings", "Warnings", ""): Section([], " ".join(doubts), True)}
        write_page(html(title, f"From {sizes.path.name}{book}.", found | noted), request.report)
    if request.as_json:
        print_json({topic.key: each.facts for topic, each in found.items() if each.facts})
    else:
        findings = [f"  {each.finding}" for each in found.values()]
        blocks = [block for each in found.values() for block in each.blocks]
        tables = [as_text(block) for block in blocks if isinstance(block, Tabulation)]
        show("\n\n".join(["\n".join([title, *findings]), *tables]))


def _book(
    request: AnnualRequest, count: CountFlags, sizes: Saved, reading: Reading
) -> tuple[Any, Frequency, str, dict[str, Array]]:
    """Return the rows' sizes, their counts, where those came from, and the rows' groups."""
    rules, options = sizes.origin.rules, Options(**asdict(reading))
    if request.data is None:
        if rules.features or rules.maximum:
            raise InputError(
                f"Claim sizes in {sizes.path} differ by row, so give a table of next year's "
                f"policies, or of typical claims: annual {sizes.path} TABLE."
            )
        return sizes.model.predict_distribution(None), *_whole_count(count, sizes), {}
    # Each model reads the table by its own rules, and a pipe can be read only once.
    data = sys.stdin.buffer.read() if request.data == "-" else request.data
    if count.frequency is None:
        frequency, source = _whole_count(count, sizes)
        if count.exposure not in (None, "1"):
            rules = replace(rules, exposure=role_rule("exposure", str(count.exposure)))
        reader = replace(sizes, origin=replace(sizes.origin, rules=rules))
        rows = book = _read(reader, data, options, request.by)
        frequency = frequency.spread(rows.options.pop("exposure", np.ones(rows.n_rows)))
    else:
        roles = {"exposure": count.exposure, "offset": count.offset}
        tariff = open_model(count.frequency, request.missing, None, None, **roles)
        if getattr(tariff.model, "power", None) != 1:
            raise InputError(f"{tariff.path} holds no counts. Fit them with --family poisson.")
        book = _read(tariff, data, options, request.by)
        source = f" by {tariff.path.name}, from {book.n_rows:,} policies"
        if isinstance(tariff.model, RatingTable):
            frequency = Frequency(tariff.model.predict(book.X, **book.options))
            source += ". A rating table knows no error of its own, and no swings between years"
        else:
            frequency = Frequency.from_tariff(tariff.model, book.X, **book.options)
        is_by_row = rules.features or rules.maximum
        rows = _read(sizes, data, options, (), True) if is_by_row else _Rows(None, {}, {}, 1)
    return sizes.model.predict_distribution(rows.X, **rows.options), frequency, source, book.groups


def _whole_count(count: CountFlags, sizes: Saved) -> tuple[Frequency, str]:
    if count.claims is not None:
        return Frequency(count.claims, count.variance), ", as given"
    growth, trend = 1.0 if count.growth is None else count.growth, not count.no_trend and "auto"
    grown = f" and a book {growth:g} times as large" * (growth != 1)
    if count.counts:
        found = Frequency.from_counts(count.counts, next_exposure=growth, trend=trend)
        return found, f", from the counts of {len(count.counts)} years{grown}"
    if (past := sizes.model.history_) is None:
        raise InputError(
            "Give the number of claims, by --claims, --counts or --frequency. Or fit the sizes "
            "with --date COLUMN, which keeps their counts by year."
        )
    found = Frequency.from_history(sizes.model, growth, trend=trend)
    first, last = past.years[[0, -1]]
    return found, f" in {last + 1}, from the counts of {first} to {last}{grown}"


def _read(
    saved: Saved, data: str | bytes, options: Options, by: tuple[str, ...], is_again: bool = False
) -> _Rows:
    """Every row counts in a total, so one that cannot be priced is an error."""
    source = io.BytesIO(data) if isinstance(data, bytes) else data
    pieces = read_pieces(source, saved.origin.rules, options)
    quiet: Results = ((replace(piece, notes=()) if is_again else piece, {}) for piece in pieces)
    frames, given, labels, n_rows = [], [], [], 0
    for piece, _ in watched(saved, quiet):
        if not piece.complete.all():
            raise InputError(
                f"Row {piece.rows.filter(~piece.complete)[0]} lacks a value that {saved.path} "
                "needs, such as its exposure. Fill it in, or take the policy out of the book."
            )
        frames.append(piece.X)
        given.append(piece.options)
        labels.append([piece.cells.to_series(find_name(name, piece.names)) for name in by])
        n_rows += len(piece.rows)
    if n_rows == 0:
        raise InputError("The table has no policies.")
    columns = map(pl.concat, zip(*labels, strict=True))
    return _Rows(
        pl.concat(frames) if saved.origin.rules.features else None,
        {name: np.concatenate([each[name] for each in given]) for name in given[0]},
        dict(zip(by, map(_groups, columns), strict=True)),
        n_rows,
    )


def _groups(cells: pl.Series) -> Array:
    """Labels that differ only in case or padding are one group, as they are one category."""
    cells = cells.cast(pl.String).fill_null("")
    spellings: dict[str, str] = {}
    labels = {
        text: spellings.setdefault(label_key(text), tidy(text) or "(empty)")
        for text in cells.unique(maintain_order=True)
    }
    return cells.replace(labels).to_numpy().astype(str)
