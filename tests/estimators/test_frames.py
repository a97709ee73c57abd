"""pandas and polars frames, with every kind of column, against the same numbers in an array."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tailsvm import DataWarning, RobustSVC, RobustSVR
from tailsvm.kernels import Gaussian, Linear

rng = np.random.default_rng(0)
COUNTS, OTHER = rng.integers(0, 3, 40), rng.normal(size=40)
Y = COUNTS**2 + OTHER + 0.1 * rng.normal(size=40)
WORDS = [["east", "north", "west"][k] for k in COUNTS]
SPANS = [datetime.timedelta(days=k) for k in COUNTS.tolist()]
MOMENTS = [datetime.datetime(1970, 1, 1) + span for span in SPANS]
DATES = [moment.date() for moment in MOMENTS]
ZONED = [moment.replace(tzinfo=datetime.UTC) for moment in MOMENTS]
DECIMALS = [Decimal(k) for k in COUNTS.tolist()]
INDICATORS = COUNTS[:, None] == np.arange(3)

# A column, and the numbers that it should be read as.
COLUMNS = {
    "pandas uint8": (pd.Series(COUNTS, dtype="uint8"), COUNTS),
    "pandas nullable": (pd.Series(COUNTS, dtype="Int64"), COUNTS),
    "pandas float32": (pd.Series(COUNTS, dtype="float32"), COUNTS),
    "pandas sparse": (pd.Series(COUNTS, dtype="Sparse[int]"), COUNTS),
    "pandas object numbers": (pd.Series(COUNTS / 2, dtype=object), COUNTS / 2),
    "pandas decimal": (pd.Series(DECIMALS), COUNTS),
    "pandas bool": (pd.Series(COUNTS > 0), COUNTS > 0),
    "pandas nullable bool": (pd.Series(COUNTS > 0, dtype="boolean"), COUNTS > 0),
    "pandas object bool": (pd.Series(COUNTS > 0, dtype=object), COUNTS > 0),
    "pandas text": (pd.Series(WORDS, dtype="string"), INDICATORS),
    "pandas object text": (pd.Series(WORDS, dtype=object), INDICATORS),
    "pandas category": (
        pd.Series(pd.Categorical(WORDS, ["west", "x", "east", "north"])),
        INDICATORS,
    ),
    "pandas number category": (pd.Series(COUNTS, dtype="category"), INDICATORS),
    "pandas bins": (pd.Series(pd.cut(COUNTS, 3)), INDICATORS),
    "pandas seconds": (pd.Series(MOMENTS, dtype="datetime64[s]"), COUNTS),
    "pandas nanoseconds": (pd.Series(MOMENTS, dtype="datetime64[ns]"), COUNTS),
    "pandas time zone": (pd.Series(ZONED).dt.tz_convert("Europe/Copenhagen"), COUNTS),
    "pandas object dates": (pd.Series(DATES), COUNTS),
    "pandas period": (pd.Series(MOMENTS).dt.to_period("D"), COUNTS),
    "pandas duration": (pd.Series(SPANS), COUNTS),
    "polars int": (pl.Series(COUNTS), COUNTS),
    "polars decimal": (pl.Series(DECIMALS), COUNTS),
    "polars bool": (pl.Series(COUNTS > 0), COUNTS > 0),
    "polars text": (pl.Series(WORDS), INDICATORS),
    "polars category": (pl.Series(WORDS, dtype=pl.Categorical), INDICATORS),
    "polars enum": (pl.Series(WORDS, dtype=pl.Enum(["west", "x", "east", "north"])), INDICATORS),
    "polars date": (pl.Series(DATES), COUNTS),
    "polars time zone": (pl.Series(ZONED).dt.convert_time_zone("Europe/Copenhagen"), COUNTS),
    "polars duration": (pl.Series(SPANS), COUNTS),
}
either_library = pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame], ids=["pd", "pl"])


def framed(column):
    Frame = pd.DataFrame if isinstance(column, pd.Series) else pl.DataFrame
    return Frame({"tested": column, "other": OTHER[: len(column)]})


@pytest.mark.parametrize("kind", COLUMNS)
def test_every_kind_of_column(kind):
    column, numbers = COLUMNS[kind]
    frame, array = framed(column), np.column_stack([numbers, OTHER])
    model = RobustSVR("absolute", width=2.0, standardize=False)
    expected = model.fit(array, Y).predict(array)
    assert model.fit(frame, Y).predict(frame) == pytest.approx(expected, abs=1e-9)
    assert model.feature_names_in_.tolist() == ["tested", "other"]


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([1.0, np.nan]),
        pd.Series([1, None], dtype="Int64"),
        pd.Series(["a", None]),
        pd.Series(["a", None], dtype="category"),
        pd.Series([MOMENTS[0], pd.NaT]),
        pd.Series([1, np.inf], dtype=object),
        pd.Series(["a", 1]),
        pd.Series([1j, 2]),
        pl.Series([1.0, np.nan]),
        pl.Series([True, None]),
        pl.Series([DATES[0], None]),
        pl.Series([[1], [2]]),
    ],
    ids=lambda column: str(column.dtype),
)
def test_a_column_that_cannot_be_used_is_named(column):
    with pytest.raises(ValueError, match="Column 'tested'"):
        RobustSVR(missing="error").fit(framed(column), Y[:2])


@either_library
def test_frames_at_prediction(Frame):
    model = RobustSVR(missing="error").fit(Frame({"region": WORDS, "x": OTHER}), Y)
    everything = model.predict(pd.DataFrame({"region": WORDS, "x": OTHER}))
    alone = pd.DataFrame({"region": pd.Categorical(WORDS[5:6]), "x": OTHER[5:6]})
    assert model.predict(alone) == pytest.approx(everything[5], rel=1e-12)
    for columns, cause in [
        ({"x": OTHER, "region": WORDS}, "same order"),
        ({"region": ["south"], "x": [0.0]}, "'region' holds a category not seen .* 'south'"),
        ({"region": ["east"], "x": ["1.5"]}, "'x' was a number"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.predict(Frame(columns))


@either_library
def test_widths_and_kernels_refer_to_the_callers_columns(Frame):
    frame, array = Frame({"region": WORDS, "x": OTHER}), np.column_stack([INDICATORS, OTHER])
    by_name = Gaussian(2.0).on("x") + Linear().on("region")
    by_position = Gaussian(2.0).on(3) + Linear().on([0, 1, 2])
    for on_frame, on_array in [
        ({"width": [3, 1]}, {"width": [3, 3, 3, 1]}),
        ({"kernel": by_name}, {"kernel": by_position}),
    ]:
        settings = {"standardize": False, "tol": 1e-13, "epsilon": 0.1}
        ours = RobustSVR(**settings, **on_frame).fit(frame, Y).predict(frame)
        expected = RobustSVR(**settings, **on_array).fit(array, Y).predict(array)
        assert ours == pytest.approx(expected, abs=1e-9)


def test_a_category_of_weight_zero_is_unseen_and_an_identifier_is_refused():
    frame = pd.DataFrame({"region": WORDS})
    model = RobustSVR().fit(frame, Y, COUNTS != 1)
    with pytest.warns(DataWarning, match="a category not seen .* 'north'"):
        model.predict(frame)
    with pytest.raises(ValueError, match="'policy' has 100,001 distinct"):
        model.fit(pd.DataFrame({"policy": [f"P{k}" for k in range(100_001)]}), np.arange(100_001))


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(WORDS, dtype="category"),
        pd.Series(WORDS, dtype="string"),
        pd.Series(COUNTS > 0, dtype="boolean"),
        pd.Series(COUNTS, dtype="Int64"),
        pl.Series(WORDS, dtype=pl.Categorical),
        pl.Series(DATES),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_in_a_series(labels):
    X = COUNTS[:, None]
    assert RobustSVC().fit(X, labels).predict(X).tolist() == labels.to_list()
