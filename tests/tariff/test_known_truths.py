"""Default tariffs price ordinary books rightly. `make truth` does the same on many more books."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from tariff_scenarios import SCENARIOS, fit, priced, totals

pytestmark = pytest.mark.filterwarnings("ignore::tailsvm.DataWarning")


def assert_right(draw, factor, width, n_books=3):
    """No price is off by more than the factor and chance, and the 90% intervals are of use."""
    books = [draw(np.random.default_rng(seed)) for seed in range(n_books)]
    price, lower, upper, truth = np.log(np.stack(books, axis=1))
    errors = np.median(upper - lower, axis=0) / (2 * norm.ppf(0.95))
    assert np.median(upper - lower) < np.log(width)
    assert np.all(np.abs(np.mean(price - truth, 0)) < np.log(factor) + 2 * errors / n_books**0.5)
    assert np.mean((lower <= truth) & (truth <= upper)) > 0.6


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_a_scenario_of_the_benchmark(name):
    assert_right(*SCENARIOS[name])


def test_a_class_with_more_large_claims_pays_for_them():
    def draw(rng, n=12_000):
        is_bike = rng.random(n) < 0.25
        chances = np.where(is_bike, 0.05, 0.015)

        def sizes(rows):
            is_injury = rng.random(len(rows)) < chances[rows]
            return rng.gamma(1.5, np.where(is_injury, 20_000, 600))

        X = {"bike": is_bike, "zone": rng.choice(list("abcd"), n)}
        model = fit(1.5, X, totals(rng.poisson(0.6, n), sizes))
        truth = 0.6 * (900 + 29_100 * np.array([0.05, 0.015]))
        return priced(model, {"bike": [True, False], "zone": "a"}, truth)

    assert_right(draw, 1.07, 1.5)


def test_claims_are_in_proportion_to_a_skewed_turnover():
    def draw(rng, n=1500):
        turnover, at = rng.lognormal(14, 1.4, n), np.array([3e5, 5e6, 5e7])
        model = fit(2, {"turnover": turnover}, rng.gamma(3, turnover / 600))
        return priced(model, {"turnover": at}, at / 200)

    assert_right(draw, 1.07, 1.5)


def test_a_summary_of_one_row_a_branch_is_not_flattened():
    def draw(rng):
        X, rates = {"branch": list("abcdefghi")}, np.linspace(0.06, 0.22, 9)
        return priced(fit(1, X, rng.poisson(25_000 * rates), exposure=25_000), X, rates)

    assert_right(draw, 1.02, 1.2)


def test_a_two_way_summary_keeps_its_interaction():
    def draw(rng):
        rates = np.outer([0.05, 0.08, 0.13], [1, 1.3, 1.6, 2])
        rates[0, 3] *= 1.8
        X = {"use": np.repeat(list("abc"), 4), "size": np.tile(list("klmn"), 3)}
        model = fit(1, X, rng.poisson(25_000 * rates.ravel()), exposure=25_000)
        return priced(model, X, rates.ravel())

    assert_right(draw, 1.03, 1.2)


@pytest.mark.slow
def test_the_luck_of_a_panel_without_labels_does_not_reach_new_business():
    def houses(n):
        value, rooms = rng.lognormal(12, 0.4, n).round(), rng.integers(2, 9, n)
        return pd.DataFrame({"value": value, "rooms": rooms, "age": rng.integers(0, 80, n)})

    def rate(X):
        return 0.3 * np.exp(X.age / 100)

    rng = np.random.default_rng(0)
    first, new = houses(2500), houses(500)
    X = pd.concat([first.assign(age=first.age + year) for year in range(5)], ignore_index=True)
    model = fit(1, X, rng.poisson(rate(X) * np.tile(rng.gamma(1, 1, 2500), 5)))
    assert np.std(np.log(model.predict(new) / rate(new))) < 0.3 * np.std(np.log(rate(new)))
    assert model.heterogeneity_ == pytest.approx(1, abs=0.2)


def test_sizes_go_on_rising_after_the_last_year():
    def draw(rng, n=6000):
        year, ahead = rng.integers(2020, 2026, n), np.array([2026, 2027])
        X = {"year": year, "cause": rng.choice(["fire", "theft", "water"], n)}
        model = fit(2, X, 1.08 ** (year - 2020) * rng.lognormal(7, 0.8, n))
        return priced(
            model, {"year": ahead, "cause": "fire"}, 1.08 ** (ahead - 2020) * np.exp(7.32)
        )

    assert_right(draw, 1.04, 1.4)


def test_one_bad_model_of_car_among_many_is_not_shrunk_away():
    def draw(rng, n=30_000):
        car = rng.integers(150, size=n)
        X = {"car": car.astype(str), "age": rng.integers(18, 80, n)}
        model = fit(1, X, rng.poisson(np.where(car == 5, 0.36, 0.12)))
        return priced(model, {"car": ["5", "6"], "age": 40}, [0.36, 0.12])

    assert_right(draw, 1.2, 2)


def test_an_automatic_cap_is_one_for_each_claim_of_a_row():
    def draw(rng, n=4000):
        is_chain = rng.random(n) < 0.15
        counts = np.where(is_chain, rng.integers(2, 10, n), 1)
        y = totals(counts, lambda rows: rng.lognormal(8, 0.9, len(rows)))
        model = fit(2, {"chain": is_chain, "staff": rng.random(n)}, y, "auto", exposure=counts)
        return priced(model, {"chain": [False, True], "staff": 0.5}, [np.exp(8.405)] * 2)

    assert_right(draw, 1.04, 1.3)


@pytest.mark.parametrize("power", [1, 1.5])
@pytest.mark.parametrize("n_claims", [1, 2, 3])
def test_a_few_claims_give_nearly_a_flat_rate(n_claims, power):
    rng = np.random.default_rng(n_claims)
    X = {
        "age": rng.integers(18, 80, 3000),
        "value": rng.lognormal(10, 0.6, 3000),
        "zone": rng.choice(list("abcdefghijkl"), 3000),
    }
    y = np.zeros(3000)
    y[:n_claims] = 1 if power == 1 else rng.gamma(2, 1000, n_claims)
    prices = fit(power, X, y).predict(pd.DataFrame(X))
    assert prices.mean() == pytest.approx(y.mean())
    assert 0.5 < prices.min() / y.mean() <= prices.max() / y.mean() < 2


@pytest.mark.slow
def test_a_table_with_more_columns_than_rows_is_fitted():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1990))
    t = 1 + 0.6 * X[:, 7] - 0.4 * X[:, 1500]
    model = fit(1, X[:300], rng.poisson(np.exp(t[:300])))
    assert model.converged_
    assert np.std(np.log(model.predict(X[300:])) - t[300:]) < 0.3 * np.std(t)
