"""A table of totals gives the tariff of the policies that it sums."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from tailsvm import KernelTweedieRegressor


def policies(power, n=20_000):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.choice([20, 25, 30, 40, 50, 60, 70], n),
            "zone": rng.choice(list("abcde"), n, p=[0.4, 0.3, 0.15, 0.1, 0.05]),
            "diesel": rng.random(n) < 0.4,
        }
    )
    zones = X.zone.map({"a": 0, "b": 0.2, "c": -0.3, "d": 0.4, "e": 0.1})
    rate = 0.2 * (1 + np.exp((20 - X.age) / 8)) * np.exp(zones + 0.15 * X.diesel)
    years = rng.uniform(0.2, 1, n)
    counts = rng.poisson(years * rate)
    if power == 2:
        return X.assign(y=rng.gamma(2 * counts, 2000 * rate), exposure=counts)[counts > 0]
    return X.assign(y=counts if power == 1 else rng.gamma(2 * counts, 500), exposure=years)


def tariff(power, rows, columns):
    return KernelTweedieRegressor(power).fit(rows[columns], rows.y, exposure=rows.exposure)


@cache
def from_policies(power, *columns):
    return tariff(power, policies(power), [*columns])


def assert_within_a_standard_error(summed, whole, columns):
    for name in columns:
        found, expected = summed.relativities(name), whole.relativities(name)
        errors = np.log(expected["upper"] / expected["lower"]) / (2 * norm.ppf(0.975))
        assert np.all(np.abs(np.log(found["relativity"] / expected["relativity"])) < errors), name


@pytest.mark.parametrize("power", [1, 1.5, 2])
@pytest.mark.parametrize("columns", ["age", "zone", "age zone", "age zone diesel"])
@pytest.mark.parametrize("n_parts", [1, 3, 40])  # Branches, say, that each send their own totals.
def test_summing_rows_moves_no_relativity_by_its_error(n_parts, columns, power, request):
    if (n_parts, columns, power) == (1, "age", 1.5):
        reason = "Seven totals of costs cannot show their noise, so they are smoothed less."
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    rows, columns = policies(power), columns.split()
    parts = rows.assign(part=rows.index % n_parts).groupby([*columns, "part"])
    summed = tariff(power, parts[["y", "exposure"]].sum().reset_index(), columns)
    assert_within_a_standard_error(summed, from_policies(power, *columns), columns)


def test_the_belgian_book_in_five_age_bands(outside_data):
    book = pd.read_parquet(outside_data / "claims" / "beMTPL97.parquet")
    band = pd.cut(book.ageph, [0, 25, 35, 50, 65, 120]).astype(str)
    rows = pd.DataFrame({"band": band, "y": book.nclaims, "exposure": book.expo})
    cells = rows.groupby("band").sum().reset_index()
    summed = tariff(1, cells, ["band"])
    assert_within_a_standard_error(summed, tariff(1, rows, ["band"]), ["band"])
    np.testing.assert_allclose(summed.predict(cells[["band"]], cells.exposure), cells.y, rtol=0.01)
    assert summed.dispersion_ < 1.5
