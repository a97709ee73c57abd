"""Columns that look like something else: short years, counters, durations, Parquet's rare types."""

import datetime as dt
import io
import random
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tailsvm import InputError
from tailsvm._io.tables import Options, conform, read_pieces, read_training
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.table import read_table

N = 40
RNG = np.random.default_rng(0)
BASE = {"age": RNG.integers(18, 30, N), "loss": RNG.gamma(2, 100, N).round(2)}


def as_csv(**columns):
    return io.BytesIO(pl.DataFrame(columns).write_csv().encode())


def read(columns, **arguments):
    return read_training(as_csv(**BASE | columns), "loss", **arguments)


def predicted(table, **columns):
    (piece,) = read_pieces(as_csv(**columns), table.rules)
    return piece.X


@pytest.mark.parametrize("pattern", ["%d-%b-%y", "%d/%m/%y", "%y-%m-%d"])
@pytest.mark.parametrize(("first", "last"), [(1935, 1979), (1928, 2006), (1998, 2031)])
def test_two_digit_years_keep_a_column_in_one_piece(pattern, first, last):
    days = [
        dt.date(int(year), 3, 13 + i % 15) for i, year in enumerate(np.linspace(first, last, N))
    ]
    table = read({"born": [f"{day:{pattern}}" for day in days]})
    assert table.X["born"].to_list() == days
    assert any("two-digit years" in note and "--last-year" in note for note in table.notes)


def test_a_later_file_takes_its_century_from_training_or_from_the_flag():
    table = read({"born": [dt.date(1925 + i, 1, 2) for i in range(N)]})
    assert predicted(table, age=[20], born=["13-Mar-35"])["born"][0] == dt.date(1935, 3, 13)
    short = {"born": [f"13-Mar-{i % 9 + 30}" for i in range(N)]}
    assert read(short).X["born"][0].year == 2030
    assert read(short, options=Options(last_year=2000)).X["born"][0].year == 1930


RISING = np.cumsum(RNG.integers(1, 50, N))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Index", np.arange(N)),
        ("obs", RNG.permutation(N) + 1),
        ("CASENUM", RISING),
        ("CASENUM", RNG.permutation(RISING)),
        ("dossier", RISING + 100_000),
        ("dossier", RISING[::-1]),
    ],
)
def test_a_counter_or_a_case_number_is_left_out_with_a_note(name, values):
    table = read({name: values})
    assert table.X.columns == ["age"]
    assert any(note.startswith(f"Left out column '{name}'") for note in table.notes)
    assert read({name: values}, features=[name]).X.columns == [name]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("cover", RNG.permutation(RISING)),
        ("cover", np.round(1000 * 1.2 ** np.arange(N))),
        ("cover", RISING + 0.5),
        ("sum insured", RISING),
        ("pay per annum", RNG.permutation(RISING)),
        ("year", np.arange(1980, 1980 + N)),
        ("claim number", RNG.integers(0, 4, N)),
    ],
)
def test_an_amount_or_a_time_that_happens_to_be_distinct_stays(name, values):
    assert name in read({name: values}).X.columns


def test_a_counter_that_is_the_only_feature_is_a_time_axis():
    assert read_training(as_csv(i=np.arange(N), loss=BASE["loss"]), "loss").X.columns == ["i"]


def test_free_text_is_left_out_but_a_column_of_many_codes_stays():
    codes = [f"P{code}" for code in RNG.integers(0, 20_000, 40_000)]
    prose = [f"rear ended at junction {i}" for i in RNG.integers(0, 50_000, 40_000)]
    table = read_training(as_csv(code=codes, remark=prose, loss=np.ones(40_000)), "loss")
    assert table.X.to_dict(as_series=False) == {"code": codes}
    assert any("Left out column 'remark'" in note for note in table.notes)


def test_a_tick_box_that_is_filled_or_empty_is_a_feature():
    assert read({"lawyer": ["x", None] * (N // 2)}).X["lawyer"].null_count() == N // 2


def test_a_code_is_known_without_its_leading_zeros_and_a_new_na_is_a_gap():
    table = read({"zip": ["0150", "2000"] * (N // 2)}, categorical=["zip"])
    found = predicted(table, age=[20] * 4, zip=["150", "2000.0", "NA", " 77 "])
    assert found["zip"].to_list() == ["0150", "2000", None, "77"]


SPANS = [dt.timedelta(minutes=95 * i) for i in range(N)]
DAYS = [span / dt.timedelta(1) for span in SPANS]


def workbook(values):
    book = openpyxl.Workbook()
    book.active.append(["span", "loss"])
    for value, loss in zip(values, BASE["loss"], strict=True):
        book.active.append([value, loss])
        book.active.cell(book.active.max_row, 1).number_format = "[h]:mm"
    book.save(out := io.BytesIO())
    return out.getvalue()


def parquet(table, **options):
    pq.write_table(table, out := io.BytesIO(), **options)
    return io.BytesIO(out.getvalue())


def test_durations_are_days_however_they_were_saved():
    frame = pd.DataFrame({"span": SPANS, "loss": BASE["loss"]})
    clock = [f"{95 * i // 60}:{95 * i % 60:02}" for i in range(N)]
    for source in (
        io.BytesIO(workbook(DAYS)),
        as_csv(span=clock, loss=BASE["loss"]),
        io.BytesIO(frame.to_csv(index=False).encode()),
        parquet(pa.table(frame)),
    ):
        table = read_training(source, "loss")
        np.testing.assert_allclose(table.X["span"], DAYS, atol=1e-9)
        assert any("'span' was read in days" in note for note in table.notes)
    negative = ["-36:00", "-2 days, 12:00:00", "-2 days +12:00:00", "-P1DT12H"]
    assert predicted(table, span=negative)["span"].to_list() == [-1.5] * 4


def test_no_level_of_an_unnamed_index_is_a_feature():
    frame = pd.DataFrame(BASE, pd.MultiIndex.from_arrays([np.arange(N) % 3, np.arange(N) % 5]))
    assert read_training(parquet(pa.table(frame)), "loss").X.columns == ["age"]


def test_an_int96_timestamp_keeps_its_year():
    days = [dt.datetime(9999, 12, 31), dt.datetime(1500, 1, 1), dt.datetime(2020, 1, 1)]
    table = pa.table({"end": days, "loss": [1, 2, 4]})
    source = parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read_training(source, "loss").X["end"].to_list() == [day.date() for day in days]


NOON = dt.datetime(2020, 1, 1, 12)
ORDINARY = {
    "month": (pd.period_range("2020-02", periods=2, freq="M"), dt.date(2020, 2, 1)),
    "quarter": (pd.period_range("1969-07", periods=2, freq="Q"), dt.date(1969, 7, 1)),
    "json": (pa.array(['{"a": 1}', "{}"], pa.json_()), '{"a": 1}'),
    "zone": (pa.array([NOON, None], pa.timestamp("us", "+05:30")), NOON),
    "nanoseconds": (pa.array([NOON, None], pa.timestamp("ns")), NOON),
}
UNREADABLE = {
    "wide": pa.array([Decimal("1.5"), None], pa.decimal256(50, 4)),
    "list": pa.array([[1], [2]]),
    "bytes": pa.array([b"\xff", b"a"]),
    "interval": pd.interval_range(0, 2),
}


def with_column(values):
    column = values if isinstance(values, pa.Array) else pa.table(pd.DataFrame({"c": values}))["c"]
    return parquet(pa.table({"odd": column, "x": [1, 3], "loss": [1, 2]}))


@pytest.mark.parametrize("name", ORDINARY)
def test_parquets_rarer_types_are_read(name):
    values, first = ORDINARY[name]
    assert read_training(with_column(values), "loss").X["odd"][0] == first


def test_128_bit_integers_are_numbers():
    frame = pl.DataFrame({"x": pl.Series([1, 2**100], dtype=pl.Int128), "loss": [1, 2]})
    frame.write_parquet(out := io.BytesIO())
    assert read_training(io.BytesIO(out.getvalue()), "loss").X["x"].to_list() == [1, 2.0**100]


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_unreadable_column_is_named_and_harms_no_other(name):
    table = read_training(with_column(UNREADABLE[name]), "loss")
    assert "Left out column 'odd': its type cannot be read." in table.notes
    (piece,) = read_pieces(with_column(UNREADABLE[name]), table.rules)
    assert piece.X.rows() == [(1,), (3,)]
    assert "'odd'" in piece.notes[-1]
    with pytest.raises(InputError, match="Column 'odd' has a type that cannot be read"):
        read_training(with_column(UNREADABLE[name]), "loss", ["odd"])


def test_a_date_beyond_any_calendar_is_refused_by_row_if_it_is_used():
    far = pa.array([1, 10**9], pa.int32()).cast(pa.date32())
    assert read_training(with_column(far), "loss", ["x"]).X.columns == ["x"]
    with pytest.raises(InputError, match="Column 'odd', row "):
        read_training(with_column(far), "loss")


@pytest.mark.slow
def test_a_damaged_workbook_is_read_or_refused_but_never_crashes():
    with zipfile.ZipFile(io.BytesIO(workbook(DAYS))) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    rng, sheet, refused = random.Random(0), "xl/worksheets/sheet1.xml", 0
    edits = [(b"<v>0</v>", b"<v>%s</v>" % v) for v in (b"1e300", b"-1e300", b"9e9", b"nan")]
    edits += [(b't="n"', b't="s"'), (b'r="A2"', b'r="A0"'), (b'r="B3"', b'r="B99999999999"')]
    edits += [(bytes([rng.choice(members[sheet])]), rng.randbytes(2)) for _ in range(40)]
    for old, new in edits:
        with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
            for name, data in members.items():
                archive.writestr(name, data.replace(old, new, 3) if name == sheet else data)
        try:
            read_training(io.BytesIO(out.getvalue()), "loss")
        except InputError:
            refused += 1
    assert refused > 10


def test_a_frame_from_pandas_is_read_as_its_file_is():
    columns = BASE | {
        "smoker": ["Yes", "No", None, "yes"] * 10,
        "region": ["NA", "EU", "eu ", "EU"] * 10,
        "zip": ["0150", "2000"] * 20,
        "start": [f"{13 + i % 9}/01/2020" for i in range(N)],
    }
    table = read(columns, categorical=["zip"])
    encoder = Encoder.of(read_table(table.X), np.ones(N, bool))
    found = encoder.encode(conform(pd.read_csv(as_csv(**columns)), table.rules))
    np.testing.assert_array_equal(found, encoder.encode(read_table(table.X)))
    frame = pd.read_csv(as_csv(**columns))
    quotes = [encoder.encode(conform(frame.iloc[[at]], table.rules)) for at in range(4)]
    np.testing.assert_array_equal(np.vstack(quotes), found[:4])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.234", "€ 2.500,5", "NA"], [1234, 2500.5, np.nan]),
        (["1.234", "2.5"], [1.234, 2.5]),
        (["1.234"], [1234]),
        ([7, "36"], [7, 36]),
        (["36:00"], [1.5]),
    ],
)
def test_text_in_a_frame_follows_its_own_decimal_mark_or_that_of_training(cells, expected):
    rules = read_training(io.BytesIO(b"x;loss\n1,5;1\n"), "loss").rules
    (found,) = conform(pd.DataFrame({"X ": cells}), rules).columns
    np.testing.assert_array_equal(found.values, expected)


def test_text_in_a_frame_that_is_doubtful_or_wrong_is_refused_by_row():
    rules = read({"start": [dt.date(2020, 1, 1 + i % 9) for i in range(N)]}).rules
    for age, start, message in [
        ("old", "2020-01-01", "'age', row 0: 'old' is not a number"),
        (30, "03/04/2020", "'start', row 0: '03/04/2020' can be read in two ways"),
    ]:
        with pytest.raises(InputError, match=message):
            conform(pd.DataFrame({"age": [age], "start": [start]}), rules)
