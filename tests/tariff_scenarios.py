"""Ordinary books with a known truth, priced with default settings.

A scenario draws one book, and returns some prices, their 90% intervals and the truth. It is listed
with the factor within which the median price must lie, and the widest interval allowed.
"""

import numpy as np
import pandas as pd

from tailsvm import KernelTweedieRegressor

SCENARIOS = {}


def scenario(factor, width):
    def add(draw):
        SCENARIOS[draw.__name__] = draw, factor, width
        return draw

    return add


def priced(model, at, truth):
    rows = pd.DataFrame(at)
    return model.predict(rows), *model.predict_interval(rows, 0.9), np.asarray(truth, float)


def fit(power, X, y, cap=None, **columns):
    return KernelTweedieRegressor(power, cap=cap, n_jobs=1).fit(pd.DataFrame(X), y, **columns)


def totals(counts, draw):
    """Each row's total of so many claims, where `draw` takes the rows that they belong to."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return np.bincount(rows, draw(rows), len(counts))


@scenario(1.1, 1.8)
def more_large_fires_in_sawmills(rng, n=40_000):
    trade = rng.choice(["shop", "office", "sawmill", "farm"], n, p=[0.4, 0.3, 0.15, 0.15])
    is_large = np.where(trade == "sawmill", 0.1, 0.02)

    def sizes(rows):
        large = rng.lognormal(np.log(50_000) - 0.5, 1, len(rows))
        return np.where(
            rng.random(len(rows)) < is_large[rows], large, rng.exponential(2000, len(rows))
        )

    y = totals(rng.poisson(0.12, n), sizes)
    model = fit(1.5, {"trade": trade, "floor": rng.lognormal(5, 1, n).round()}, y)
    return priced(model, {"trade": ["sawmill", "shop"], "floor": 150}, [0.12 * 6800, 0.12 * 2960])


@scenario(1.1, 1.8)
def the_tail_grows_with_the_engine(rng, n=8000):
    power, sigma = rng.uniform(50, 250, n), lambda power: 0.6 + power / 300
    y = rng.lognormal(7, sigma(power))
    model, at = (
        fit(2, {"power": power, "zone": rng.choice(list("abcdef"), n)}, y),
        np.array([70, 230]),
    )
    return priced(model, {"power": at, "zone": "a"}, np.exp(7 + sigma(at) ** 2 / 2))


@scenario(1.12, 2)
def sums_insured_beyond_the_largest(rng, n=3000):
    insured = np.exp(rng.uniform(np.log(2e4), np.log(2e6), n))
    y, at = rng.gamma(1.5, insured**0.8 / 1.5), np.array([1e4, 3e5, 5e6])
    return priced(fit(2, {"insured": insured}, y), {"insured": at}, at**0.8)


@scenario(1.03, 1.2)
def totals_by_age_band(rng):
    ages, rates = np.array([21, 30, 42, 57, 72]), np.array([0.25, 0.15, 0.12, 0.1, 0.11])
    years = np.array([6, 25, 50, 40, 20]) * 1000
    return priced(
        fit(1, {"age": ages}, rng.poisson(years * rates), exposure=years), {"age": ages}, rates
    )


@scenario(1.04, 1.25)
def totals_with_one_odd_cell(rng):
    cells = pd.MultiIndex.from_product([list("abcd"), list("klm"), list("xy")]).to_frame(
        index=False
    )
    a, b, c = np.indices((4, 3, 2)).reshape(3, -1)
    rates = 0.06 * 1.3**a * 0.8**b * 1.2**c * np.where((a == 3) & (b == 0) & (c == 1), 1.7, 1)
    return priced(
        fit(1, cells, rng.poisson(30_000 * rates), exposure=30_000), cells[18:21], rates[18:21]
    )


@scenario(1.05, 1.4)
def overdispersed_policies_in_few_cells(rng, n=6000):
    zone, use, rates = rng.integers(6, size=n), rng.integers(3, size=n), np.geomspace(1, 4, 6)
    y = rng.poisson(rates[zone] * rng.gamma(0.7, 1 / 0.7, n))
    model = fit(1, {"zone": zone.astype(str), "use": use.astype(str)}, y)
    return priced(model, {"zone": ["0", "2", "5"], "use": "1"}, rates[[0, 2, 5]])


def _panel(rng, n, step, has_ids):
    def book(n):
        value = step * np.ceil(rng.lognormal(9.7, 0.6, n) / step)
        X = pd.DataFrame(
            {"age": rng.integers(20, 70, n), "car": rng.integers(0, 15, n), "value": value}
        )
        return X.assign(area=rng.choice(list("abcdefghijkl"), n), km=rng.integers(1, 9, n) * 5000)

    def rate(X):
        return 0.25 * (1 + np.exp((20 - X.age) / 8)) * (X.km / 20_000) ** 0.3

    first, stays, new = book(n), rng.integers(1, 7, n), book(300)
    holder, year = np.nonzero(np.arange(6) < stays[:, None])
    X = first.iloc[holder].assign(age=lambda X: X.age + year, car=lambda X: X.car + year)
    y = rng.poisson(rng.gamma(1, 1, n)[holder] * rate(X))
    found = np.array(priced(fit(1, X, y, groups=holder if has_ids else None), new, rate(new)))
    return found[:, np.argsort(found[0] / found[3])[[60, 150, 240]]]


@scenario(1.1, 1.4)
def new_business_after_a_panel_with_round_values(rng):
    return _panel(rng, 6000, 1000, has_ids=False)


@scenario(1.1, 1.4)
def new_business_after_a_panel_with_ids(rng):
    return _panel(rng, 6000, 10_000, has_ids=True)


@scenario(1.1, 1.6)
def fleets_of_every_size(rng, n=1500):
    """A large fleet's own luck must not set its trade's price."""
    cars, trade, rates = (
        rng.pareto(1.1, n) * 5 + 1,
        rng.integers(5, size=n),
        np.geomspace(0.1, 0.3, 5),
    )
    y = rng.poisson(cars * rates[trade] * rng.gamma(3, 1 / 3, n))
    model = fit(1, {"trade": trade.astype(str), "km": rng.lognormal(10, 0.4, n)}, y, exposure=cars)
    return priced(model, {"trade": ["0", "2", "4"], "km": 22_000}, rates[::2])


@scenario(1.04, 1.4)
def frequency_falls_by_the_day(rng, n=40_000):
    day, start = rng.integers(5 * 365, size=n), np.datetime64("2019-01-01")
    y, ahead = rng.poisson(0.4 * 0.93 ** (day / 365.25)), np.array([2000, 2500])
    model = fit(1, {"start": start + day, "zone": rng.choice(list("abc"), n)}, y)
    return priced(model, {"start": start + ahead, "zone": "a"}, 0.4 * 0.93 ** (ahead / 365.25))


@scenario(1.05, 1.4)
def inflation_from_two_years(rng, n=12_000):
    year = rng.integers(2024, 2026, n)
    model = fit(
        2, {"year": year, "age": rng.integers(18, 80, n)}, rng.gamma(2, 1.1 ** (year - 2024))
    )
    return priced(model, {"year": [2026], "age": 40}, [2 * 1.1**2])


@scenario(1.3, 2.2)
def three_odd_postcodes_among_300(rng, n=60_000):
    code, rates = rng.integers(300, size=n), 0.2 * np.exp(rng.normal(0, 0.1, 300))
    rates[:3] = 0.7, 0.55, 0.04
    model = fit(
        1, {"code": code.astype(str), "age": rng.integers(18, 80, n)}, rng.poisson(rates[code])
    )
    return priced(model, {"code": ["0", "1", "9"], "age": 40}, rates[[0, 1, 9]])


@scenario(1.05, 1.3)
def averages_of_many_claims_under_a_cap(rng, n=5000):
    is_group = rng.random(n) < 0.2
    counts = np.where(is_group, rng.integers(3, 15, n), 1)
    y = totals(counts, lambda rows: rng.lognormal(6, 1.1, len(rows)))
    model = fit(2, {"group": is_group, "km": rng.random(n)}, y, cap="auto", exposure=counts)
    return priced(model, {"group": [False, True], "km": 0.5}, [np.exp(6 + 1.1**2 / 2)] * 2)


@scenario(1.15, 2)
def sums_insured_spread_evenly(rng, n=2000):
    """Nothing in the column says that its trend is on a log scale."""
    insured, at = rng.uniform(5e4, 1e6, n), np.array([3e5, 2.5e6, 5e6])
    return priced(
        fit(2, {"insured": insured}, rng.gamma(2, insured / 20)), {"insured": at}, at / 10
    )


@scenario(1.05, 1.4)
def months_counted_from_one(rng, n=10_000):
    """Here it is not, though the column could be an amount."""
    month, at = rng.integers(1, 61, n), np.array([66, 84])
    return priced(fit(2, {"month": month}, rng.gamma(2, 1.01**month)), {"month": at}, 2 * 1.01**at)


@scenario(1.05, 1.5)
def the_year_after_eight_of_uneven_weather(rng, n=12_000):
    day, start, weather = (
        rng.integers(2922, size=n),
        np.datetime64("2016-01-01"),
        rng.normal(0, 0.06, 9),
    )
    y = rng.poisson(np.exp(weather[(day / 365.25).astype(int)] + 1e-4 * day))
    model = fit(1, {"start": start + day, "zone": rng.choice(list("abc"), n)}, y)
    return priced(
        model,
        {"start": [start + np.timedelta64(3100, "D")], "zone": "a"},
        [np.exp(weather[8] + 0.31)],
    )


@scenario(1.08, 1.6)
def next_winter_and_next_summer(rng, n=20_000):
    """The data end at the winter's peak, which must not go on."""
    day, start, at = rng.integers(1461, size=n), np.datetime64("2021-01-01"), np.array([1475, 1655])

    def rate(day):
        return 0.5 * np.exp(0.25 * np.cos(2 * np.pi * day / 365.25) + 0.03 * day / 365.25)

    model = fit(
        1, {"start": start + day, "zone": rng.choice(list("abc"), n)}, rng.poisson(rate(day))
    )
    return priced(model, {"start": start + at, "zone": "a"}, rate(at))


@scenario(1.05, 1.4)
def small_risks_beside_a_few_huge_ones(rng, n=1500):
    """The total that the prices must meet is mostly the luck of the huge ones."""
    insured, at = rng.lognormal(11, 1.7, n), np.array([2e4, 2e5])
    return priced(
        fit(2, {"insured": insured}, rng.gamma(2, insured / 50)), {"insured": at}, at / 25
    )
