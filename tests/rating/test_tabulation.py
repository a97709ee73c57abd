"""Tables made from random terms, against those terms looked up row by row."""

import datetime as dt
import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tailsvm import InputError
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.table import read_table
from tailsvm._rating.banding import reach_of
from tailsvm._rating.tabulation import Term, Treatment, tabulate
from tailsvm._runtime.rounding import roundest

pytestmark = pytest.mark.filterwarnings("ignore::tailsvm.DataWarning")


class Tariff:
    """Terms whose cells hold a function's values at their middles."""

    def __init__(self, frame):
        self.frame, table = frame, read_table(frame)
        self.encoder = Encoder.of(table, np.ones(len(frame), bool))
        self.X, self.terms = self.encoder.encode(table), []

    def cells(self, X, columns, edges):
        return tuple(
            X[:, at].astype(int) if own is None else np.digitize(X[:, at], own) + np.isnan(X[:, at])
            for at, own in zip(columns, edges, strict=True)
        )

    def add(self, function, **cells):
        """`cells` has a count or the edges for each column. The function takes places in [0, 1]."""
        columns, edges, places = [self.frame.columns.index(name) for name in cells], [], []
        for at, own in zip(columns, cells.values(), strict=True):
            column = self.encoder.columns[at]
            if isinstance(own, int):
                own = np.linspace(column.low, column.high, own + 1)[1:-1]
            edges.append(own)
            count = column.n_levels or len(own) + 1
            places.append(np.append(np.linspace(0, 1, count), [0.4] * (own is not None)))
        values = function(*np.meshgrid(*places, indexing="ij"))
        exposure = np.zeros(values.shape)
        np.add.at(exposure, self.cells(self.X, columns, edges), 1)
        self.terms.append(Term(tuple(columns), tuple(edges), values, exposure))
        return self

    def predict(self, frame):
        X = self.encoder.encode(read_table(frame))
        return np.exp(sum(t.values[self.cells(X, t.columns, t.edges)] for t in self.terms) - 2)

    def table(self, tolerance, link="log", **treatments):
        treatments = {self.frame.columns.index(name): own for name, own in treatments.items()}
        return tabulate(self.encoder.columns, -2.0, self.terms, treatments, tolerance, link)


def book(seed, n_rows=3000):
    rng = np.random.default_rng(seed)
    age = rng.integers(18, 90, n_rows)
    frame = pl.DataFrame(
        {
            "age": age,
            "value": np.where(rng.random(n_rows) < 0.05, np.nan, rng.gamma(3, 100 * age)),
            "start": np.datetime64("2020-01-01") + rng.integers(0, 1500, n_rows).astype("m8[D]"),
            "region": rng.choice(["low", "middle", "high", None], n_rows).tolist(),
            "seen": np.datetime64("2020-01-01", "ms")
            + rng.integers(0, 10**7, n_rows).astype("m8[s]"),
        }
    )
    return Tariff(frame), rng


WHOLE = {"age": Treatment(values=np.arange(18.0, 90)), "start": Treatment(decimals=0)}


@pytest.mark.parametrize("seed", range(3))
def test_every_training_row_is_within_the_tolerance_and_little_of_it_is_left(seed):
    tariff, rng = book(seed)
    a, b, c = rng.uniform(1, 6, 3)
    tariff.add(lambda x: np.sin(a * x) / 3, age=200).add(lambda x: x / 9, age=31)
    tariff.add(lambda x: np.cos(b * x) / 4, value=1000).add(lambda x: x / 5, start=500)
    tariff.add(lambda x: x / 2, region=None).add(lambda x: x / 20, seen=300)
    tariff.add(lambda x, y: np.sin(c * x * y) / 9, value=64, age=40)
    tariff.add(lambda x, y, z: x * y * z / 9, region=None, start=24, age=24)
    tariff.add(lambda x, y: x * y * 1e-7, start=24, seen=24)
    sizes = []
    for tolerance in (0, 0.005, 0.05):
        table = tariff.table(tolerance, **WHOLE if seed else {})
        error = np.abs(np.log(table.predict(tariff.frame) / tariff.predict(tariff.frame))).max()
        assert tolerance / 2 <= error <= max(np.log1p(tolerance), 1e-12)
        assert ("start × seen" in table.factors) == (tolerance == 0)
        sizes.append(table.n_cells)
    assert sizes[0] > 1.5 * sizes[1] > 6 * sizes[2]


def test_one_curve_gets_the_fewest_bands_with_round_ends():
    tariff, _ = book(0)
    table = tariff.add(lambda x: 0.71 * x, age=np.arange(18.5, 89)).table(0.023, **WHOLE)
    # A year adds 0.01, so a band holds at most five, and the 72 ages need 15 bands.
    assert table.factors["age"].axes[0].ends.tolist() == list(range(20, 90, 5))
    tariff, _ = book(0)
    table = tariff.add(lambda x: x, value=1000).table(0.05, **WHOLE)
    assert (table.factors["value"].axes[0].ends % 100 == 0).all()
    table = book(0)[0].add(lambda x: x / 9, start=999).table(0.013, **WHOLE)
    assert {end.day for end in table.relativities("start")["start"][1:-1]} == {1}


def test_banded_columns_are_exact_at_any_value_and_the_base_is_one():
    tariff, _ = book(1)
    ends = np.array([21, 25, 100 / 3, 200])
    tariff.add(lambda x: np.minimum(x, 0.5), age=ends).add(lambda x: x, region=None)
    tariff.add(lambda x, y: x * y / 1e4, age=ends, region=None)
    table = tariff.table(0.1, age=Treatment(is_exact=True, base=22), region=Treatment(base=1))
    assert all(
        factor.axes[0].ends.tolist() == ends.tolist() for factor in table.perils[0].factors[::2]
    )
    rows = tariff.frame.with_columns(pl.col("age") * 3 - 50)
    assert_allclose(table.predict(rows), tariff.predict(rows), rtol=1e-13)
    parts = table.explain({"age": 24, "region": "low"})
    assert (parts["age"], parts["region"]) == (1, 1)


@pytest.mark.parametrize("seed", range(4))
def test_prices_stay_monotone_though_no_interaction_is_so_by_itself(seed):
    tariff, rng = book(seed, 400)
    a, b = rng.uniform(2, 9, 2)
    tariff.add(lambda x: 0.4 * x, age=32).add(lambda x: -x / 5, value=32)
    tariff.add(lambda x, y: x * (np.sin(a * y) - y) / 5, age=32, start=20)
    tariff.add(lambda x: x[[2, 0, 1, 3]], region=None)
    tariff.add(lambda x, y: (x[[2, 0, 1, 3]] - 0.5) * np.cos(b * y), region=None, value=32)
    tariff.add(lambda x: -b / 2 * x, value=32)
    if seed == 3:  # These two cancel, so the terms are monotone only together.
        tariff.add(lambda x, y: x * (y - 0.5), age=32, seen=8)
        tariff.add(lambda x, y, z: -x * (y - 0.5) + 0 * z, age=32, seen=8, start=2)
    treatments = {
        "age": Treatment(1),
        "value": Treatment(-1),
        "region": Treatment(1, order=[1, 2, 0]),
    }
    table, rows = tariff.table(0.05, **treatments), tariff.frame
    assert_allclose(table.predict(rows), tariff.predict(rows), rtol=0.05)
    paths = {
        "age": range(10, 99),
        "value": range(10**5, 0, -500),
        "region": ["low", "middle", "high"],
    }
    for name, path in paths.items():
        grid = rows.drop(name).join(pl.DataFrame({name: path}), how="cross", maintain_order="left")
        prices = table.predict(grid).reshape(len(rows), -1)
        assert (np.diff(prices) >= (-1e-14 if seed == 3 else 0)).all()


def test_a_trend_goes_on_beyond_the_data_in_a_few_bands():
    tariff, _ = book(0)
    low, high = tariff.encoder.columns[2].low, tariff.encoder.columns[2].high
    table = tariff.add(lambda x: x, start=np.arange(low, 3 * high - 2 * low, 5)).table(
        0.005, **WHOLE
    )
    later = tariff.frame.with_columns(pl.col("start") + dt.timedelta(days=1500))
    trend = tariff.predict(later) / tariff.predict(tariff.frame).max()
    error = np.abs(np.log(table.predict(later) / tariff.predict(later)))
    assert (error <= 0.01 + 0.1 * np.log(trend)).all()
    assert (table.factors["start"].axes[0].ends > high).sum() < 20


def test_no_band_lies_below_zero_or_has_more_digits_than_a_spreadsheet_keeps():
    tariff, _ = book(0)
    tariff.add(lambda x: x, age=np.arange(-99.5, 200)).add(lambda x, y: 9 * x * y, value=30, age=9)
    table = tariff.table(0.005, **WHOLE)
    assert 0 < table.factors["age"].axes[0].ends[0] < 18
    ends = table.factors["age × value"].axes[1].ends.tolist()
    assert ends == [float(f"{end:.15g}") for end in ends]


def test_a_scorecard_keeps_both_probabilities_within_the_tolerance():
    tariff, _ = book(0)
    found = tariff.add(lambda x: 6 * x, value=1000).table(0.01, "logit").predict(tariff.frame)
    odds = tariff.predict(tariff.frame)
    assert_allclose([found, 1 - found], [odds / (1 + odds), 1 / (1 + odds)], rtol=0.01)


@pytest.mark.parametrize("tolerance", [-0.1, 5, np.nan, "1%", None])
def test_the_tolerance_is_checked(tolerance):
    with pytest.raises(InputError, match="tolerance must be"):
        book(0, 10)[0].table(tolerance)


def test_the_roundest_number_of_an_interval():
    above, most = np.array([[23, 28], [-3, 0.4], [0.281, 0.29], [-1290, -1210], [94, 5e9]]).T
    assert roundest(above, most)[0].tolist() == [25, 0, 0.29, -1250, 5e9]


def test_the_reach_of_a_band_agrees_with_trying_every_one():
    rng = np.random.default_rng(0)
    for n, width in itertools.product([1, 2, 3, 16, 17, 33], [0, 2, 6, 99]):
        walk = rng.normal(size=(n, 2)).cumsum(axis=0)
        tried = [
            max(j for j in range(i, n) if np.ptp(walk[i : j + 1], 0).max() <= width)
            for i in range(n)
        ]
        assert reach_of(walk, walk, width).tolist() == tried
