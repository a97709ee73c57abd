"""Every way in which a container says "missing", "date" or "duration"."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tailsvm import InputError
from tailsvm._preparation.response import Response
from tailsvm._preparation.series import read_numbers, read_series

HOURS = np.array([24, "NaT", 36], "m8[h]")
DATES = np.array(["1970-01-02", "NaT", "1970-01-02T12"], "M8[h]")
# Each is 1, a gap and 1.5.
COLUMNS = {
    "list": [1, None, 1.5],
    "NA in a list": [1, pd.NA, 1.5],
    "decimals": [Decimal(1), Decimal("NaN"), Decimal("1.5")],
    "mask": np.ma.array([1, 99, 1.5], mask=[0, 1, 0]),
    "masked objects": np.ma.array([1, "x", 1.5], object, mask=[0, 1, 0]),
    "nullable": pd.Series([1, None, 1.5], dtype="Float64"),
    "arrow": pd.Series([1, None, 1.5], dtype="float64[pyarrow]"),
    "sparse": pd.Series(pd.arrays.SparseArray([1, np.nan, 1.5])),
    "objects": pd.Series([1, None, 1.5], dtype=object),
    "null": pl.Series([1, None, 1.5], dtype=pl.Float32),
    "polars decimals": pl.Series([Decimal(1), None, Decimal("1.5")], dtype=pl.Decimal(5, 1)),
    "hours": HOURS,
    "nanoseconds": HOURS.astype("m8[ns]"),
    "duration scalars": np.fromiter(HOURS, object),
    "timedeltas": [dt.timedelta(1), None, dt.timedelta(1.5)],
    "pandas durations": pd.Series(HOURS),
    "arrow durations": pd.Series(HOURS).astype("duration[s][pyarrow]"),
    "polars durations": pl.Series(HOURS.astype("m8[ms]")),
    "dates": DATES,
    "dates in nanoseconds": DATES.astype("M8[ns]"),
    "datetimes": [dt.date(1970, 1, 2), pd.NaT, dt.datetime(1970, 1, 2, 12)],
    "pandas dates": pd.Series(DATES),
    "zoned dates": pd.Series(DATES).dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata"),
    "periods": pd.Series(DATES).dt.to_period("h"),
    "polars dates": pl.Series(DATES.astype("M8[ms]")),
}


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_a_column_is_read_in_days_with_its_gap(column):
    np.testing.assert_array_equal(read_numbers(column, "v", allow_missing=True), [1, np.nan, 1.5])
    with pytest.raises(InputError, match=r"^y contains .*missing value in 1 of 3 rows, .* row 1"):
        Response.read(column)
    with pytest.raises(InputError, match=r"^sample_weight contains .*missing"):
        Response.read([1, 2, 3], column)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([True, None, False], dtype="boolean"),
        pd.Series([1, None, 0], dtype="Int8"),
        pd.Series([1, None, 0], dtype="category"),
        pd.Series([dt.date(1970, 1, 2), None, dt.date(1970, 1, 1)], dtype="date32[pyarrow]"),
        pl.Series([True, None, False]),
        pl.Series([1, None, 0]).cast(pl.Date),
    ],
)
def test_whole_values_keep_their_gap(column):
    np.testing.assert_array_equal(read_numbers(column, "v", allow_missing=True), [1, np.nan, 0])


def test_a_response_merges_only_rows_that_agree_in_every_column():
    given = {"censored": [0, 1, 0, 0, 0], "truncated_at": 1}
    merged = Response.read([5, 5, 5, 2, 9], [1, 2, 3, 4, 0], **given).merged()
    assert merged.y.tolist() == [2, 5, 5]
    assert merged.weights.tolist() == [4, 4, 2]
    assert merged.censored.tolist() == [False, False, True]
    assert merged.count == 10
    sampled = Response.read([5, 5], [1, 3], weight_kind="sampling").merged()
    assert sampled.count == pytest.approx(16 / 10)


@pytest.mark.parametrize("value", [Decimal(1), dt.date(1970, 1, 2), True])
def test_objects_have_their_type_however_many_gaps_come_first(value):
    found = read_numbers(pd.Series([None] * 150 + [value], dtype=object), "v", allow_missing=True)
    np.testing.assert_array_equal(found, [np.nan] * 150 + [1])


def test_integers_above_two_to_the_53_are_numbers():
    cells = [2**53 + 1, None, 2**62]
    arrow = pd.Series(cells, dtype="int64[pyarrow]")
    for column in (pa.chunked_array([cells]), arrow, arrow.astype("Int64"), pl.Series(cells)):
        found = read_numbers(column, "v", allow_missing=True)
        np.testing.assert_array_equal(found, [2.0**53, np.nan, 2.0**62])


@pytest.mark.parametrize("times", [1, 100])
def test_text_is_the_same_in_every_container(times):
    cells = ["b", None, "a", "b"] * times
    arrow = pa.chunked_array([cells[:2], cells[2:]])
    columns = [pd.Series(cells, dtype=kind) for kind in (object, "string", "category")]
    columns += [
        arrow,
        arrow.dictionary_encode(),
        pl.Series(cells),
        pl.Series(cells, dtype=pl.Categorical),
    ]
    for column in columns:
        found = read_series(column, "v")
        assert [(*found.labels, None)[code] for code in found.values] == cells
