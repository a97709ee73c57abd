"""Treaties and allocations on seeded books, against their identities and plain simulation."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from tailsvm import Frequency, InputError, Treaty, annual_loss

YEARS = 100_000


def random_case(seed):
    """Return a book of three unlike policies, a tower with gaps, and simulated claims."""
    rng = np.random.default_rng(seed)
    shapes, scales = rng.uniform(0.5, 1.2, 3), rng.uniform(0.5, 3, 3)
    rates, contagion = rng.uniform(0.2, 3, 3), [0, 0.3][seed % 2]
    tower, start = [], 0
    for _ in range(1 + seed % 3):
        start, limit = start + rng.uniform(0, 3) * rng.integers(2), rng.uniform(1, 5)
        terms = {
            "aggregate_deductible": rng.choice([0, limit / 2]),
            "aggregate_limit": rng.choice([None, 1.5 * limit]),
            "reinstatements": [None, [], [0, 1.0], [0.5]][rng.integers(4)],
        }
        tower.append(Treaty(limit, start, **terms))
        start += limit
    claims = Frequency(rates, rates.sum() + contagion * rates.sum() ** 2)
    swings = rng.gamma(1 / contagion, contagion, YEARS) if contagion else np.ones(YEARS)
    counts = rng.poisson(np.outer(swings, rates))
    years, rows = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 3)
    amounts = scales[rows] * rng.lognormal(0, shapes[rows])
    return annual_loss(stats.lognorm(shapes, scale=scales), claims), tower, (years, rows, amounts)


def settle(treaty, years, amounts):
    """Return each claim's recovery, with the annual terms shared pro rata, and each year's."""
    losses = np.clip(amounts - treaty.attachment, 0, treaty.limit)
    sums = np.bincount(years, losses, YEARS)
    paid = np.clip(sums - treaty.aggregate_deductible, 0, treaty.aggregate_limit)
    if treaty.reinstatements is not None:
        paid = np.minimum(paid, treaty.limit * (1 + len(treaty.reinstatements)))
    return losses * (paid / np.maximum(sums, 1e-300))[years], paid


def assert_like(year, totals):
    error = 4.5 / np.sqrt(len(totals))
    assert year.mean() == pytest.approx(totals.mean(), abs=error * totals.std())
    for level in (0.3, 0.9, 0.99):
        found, slack = year.quantile(level), 1.3 * error * np.sqrt(level * (1 - level))
        below, at = (np.mean(totals <= found + step) for step in (-1e-9, 1e-9))
        assert below - slack <= level <= at + slack
        assert year.cdf(found) == pytest.approx(at, abs=1.3 * error * np.sqrt(at * (1 - at)) + 1e-9)
        excess = np.maximum(totals - found, 0) / (1 - level)
        shortfall = pytest.approx(found + excess.mean(), abs=1.3 * error * excess.std() + 1e-9)
        assert year.expected_shortfall(level) == shortfall


def assert_allocated(year, years, rows, amounts, level=0.95):
    by_row = np.bincount(3 * years + rows, amounts, 3 * YEARS).reshape(-1, 3)
    # Rounding leaves ties, which a stable sort keeps in random order.
    worst = by_row[np.argsort(by_row.sum(axis=1).round(9), kind="stable")[round(level * YEARS) :]]
    found = year.allocation(level)["expected_shortfall"]
    assert found.sum() == pytest.approx(year.expected_shortfall(level), rel=1e-12)
    assert np.all(np.abs(found - worst.mean(axis=0)) < 5 * worst.std(axis=0) / len(worst) ** 0.5)


@pytest.mark.parametrize("seed", range(12))
def test_means_and_layers_add(seed):
    year, tower, _ = random_case(seed)
    ceded, table = year.ceded(tower), year.layers(tower)
    assert ceded.mean() + year.retained(tower).mean() == pytest.approx(year.mean(), rel=1e-7)
    assert ceded.mean() == pytest.approx(table["expected"].sum(), rel=1e-7)
    assert year.premium(tower) == pytest.approx(sum(map(year.premium, tower)), rel=1e-12)
    assert year.premium_interval(tower) == (year.premium(tower),) * 2


@pytest.mark.parametrize("seed", range(6))
def test_gross_totals_layers_and_premiums_agree_with_simulation(seed):
    year, tower, (years, rows, amounts) = random_case(seed)
    assert_like(year, np.bincount(years, amounts, YEARS))
    assert_like(year, year.sample(20_000, seed))
    assert_allocated(year, years, rows, amounts)
    plain = Treaty(tower[0].limit, tower[0].attachment)
    assert_allocated(year.ceded(plain), years, rows, settle(plain, years, amounts)[0])
    assert_allocated(year.retained(plain), years, rows, amounts - settle(plain, years, amounts)[0])
    for treaty in tower:
        paid, limit = settle(treaty, years, amounts)[1], treaty.limit
        assert_like(year.ceded(treaty), paid)
        refills = [
            price * np.clip(paid / limit - at, 0, 1)
            for at, price in enumerate(treaty.reinstatements or ())
        ]
        result = year.premium(treaty) * (1 + sum(refills)) - paid
        assert abs(result.mean()) < 4.5 * result.std() / np.sqrt(YEARS)


@pytest.mark.slow
def test_towers_and_what_they_leave_agree_with_simulation():
    year, tower, (years, rows, amounts) = random_case(5)
    recovered = sum(settle(treaty, years, amounts)[0] for treaty in tower)
    for total, parts in [
        (year.ceded(tower), recovered),
        (year.retained(tower), amounts - recovered),
    ]:
        assert_like(total, np.bincount(years, parts, YEARS))
    assert_allocated(total, years, rows, parts)
    stop, kept = Treaty(math.inf, 0, 15, 10), np.bincount(years, parts, YEARS)
    assert_like(total.ceded(stop), np.clip(kept - 15, 0, 10))
    assert_like(total.retained(stop), kept - np.clip(kept - 15, 0, 10))
    with pytest.raises(InputError, match="after annual terms"):
        total.ceded(Treaty(1, 1))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "claims", "attachment"),
    [(stats.pareto(1.1), 0.02, 2), (stats.lognorm(1.5), 300, 1), (stats.pareto(1.3), 1e6, 1e4)],
)
def test_a_simulated_total_agrees_with_the_exact_one_where_the_terms_never_bind(
    size, claims, attachment
):
    year, levels = annual_loss(size, claims), [0.99, 0.999, 0.99999]
    exact = year.retained(Treaty(2 * attachment, attachment))
    simulated = year.retained(Treaty(2 * attachment, attachment, aggregate_limit=1e4 * attachment))
    errors = simulated.numerical_error(levels)
    assert np.all(
        (errors > exact.numerical_error(levels)) & (errors < 0.02 * exact.quantile(levels))
    )
    assert np.all(np.abs(simulated.quantile(levels) - exact.quantile(levels)) < 4 * errors)
    assert_allclose(simulated.expected_shortfall(levels), exact.expected_shortfall(levels), 0.02)
    assert_allclose(simulated.quantile(levels[:2]), exact.quantile(levels[:2]), 0.005)


def test_treaties_apply_to_what_others_leave():
    year, _, (years, _, amounts) = random_case(0)
    kept = amounts - np.clip(amounts - 2, 0, 3)
    net = year.retained(Treaty(3, 2))
    assert_like(net.ceded(Treaty(4, 1)), np.bincount(years, np.clip(kept - 1, 0, 4), YEARS))
    stopped = np.minimum(np.bincount(years, kept, YEARS), 12)
    assert_like(net.retained(Treaty(math.inf, aggregate_deductible=12)), stopped)


def test_adjoining_layers_make_one_although_their_ends_are_rounded():
    year = annual_loss(stats.expon(), 2)
    tower, whole = year.ceded([Treaty(0.4, 0.3), Treaty(0.2, 0.1)]), year.ceded(Treaty(0.6, 0.1))
    assert_allclose(tower.quantile([0.5, 0.99]), whole.quantile([0.5, 0.99]), rtol=1e-9)


def test_the_chances_that_a_layer_pays_and_is_exhausted():
    year = annual_loss(stats.rv_discrete(values=([1, 30], [0.9, 0.1])), 8)
    table = year.layers([Treaty(10, 5, aggregate_deductible=10, reinstatements=[1]), Treaty(2, 15)])
    assert_allclose(table["pays"], stats.poisson.sf([1, 0], 0.8))
    assert_allclose(table["exhausted"], [stats.poisson.sf(2, 0.8), 0])


def test_a_large_book_is_pooled_closely():
    rng = np.random.default_rng(0)
    kind = rng.random(5000) < 0.1
    shapes, scales = np.where(kind, 1.8, 2.8), rng.lognormal(0, 0.7, 5000)
    rates = rng.gamma(2, 0.005, 5000) * (rng.random(5000) < 0.9)
    year = annual_loss(stats.lomax(shapes, scale=scales), rates)
    assert year.mean() == pytest.approx(rates @ (scales / (shapes - 1)), rel=1e-6)
    for start in (1, 10, 300):
        ends = [
            scales * (1 + at / scales) ** (1 - shapes) / (shapes - 1) for at in (start, 2 * start)
        ]
        assert year.premium(Treaty(start, start)) == pytest.approx(rates @ np.subtract(*ends), 1e-3)
    table = year.allocation(1e-6, by=np.where(kind, "heavy", "light"))
    assert list(table["group"]) == ["heavy", "light"]
    means = np.bincount(~kind, rates * scales / (shapes - 1))
    assert_allclose(table["expected_shortfall"], means, rtol=5e-3)


SIZE, ROWS = stats.expon(), stats.expon(scale=[1, 2, 3])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: annual_loss(SIZE, -1), "claims must be one finite number, 0 or more; got -1"),
        (lambda: annual_loss(SIZE, math.nan), "claims must be .* got nan"),
        (lambda: annual_loss(SIZE, None), "claims must be .* got None"),
        (lambda: annual_loss(SIZE, "ten"), "claims must be numbers"),
        (lambda: annual_loss(SIZE, []), "claims is empty"),
        (lambda: annual_loss(SIZE, 1e10), "the limit is a billion"),
        (lambda: annual_loss(ROWS, [1, -2, 1]), "claims contains a negative number .* row 1"),
        (lambda: annual_loss(ROWS, [1, 2, None]), "claims contains NaN or a missing .* row 2"),
        (lambda: annual_loss(ROWS, [1, 2]), "severity has 3 rows, but claims has 2"),
        (lambda: annual_loss(ROWS, 5), "severity has 3 rows, but claims is one number"),
        (lambda: annual_loss(stats.norm(1), 5), "severity is negative with probability 0.16"),
        (lambda: annual_loss(stats.lognorm, 5), "frozen SciPy distribution"),
        (lambda: annual_loss(stats.lognorm(-1), 5), "severity's parameters"),
        (lambda: annual_loss([1.0, 2.0], 5), "severity must be a Distribution"),
        (lambda: annual_loss(stats.geom(1e-7), 5), "severity is discrete with over"),
        (lambda: annual_loss(SIZE, 5, "no"), "parameter_error must be"),
        (lambda: annual_loss(SIZE, 5).quantile(99.5), "levels must lie strictly between"),
        (lambda: annual_loss(SIZE, 5).quantile(1 - 1e-12), "levels must be at most"),
        (lambda: annual_loss(SIZE, 5).cdf(math.nan), "value must not be NaN"),
        (lambda: annual_loss(SIZE, 5).sample(0), "n must be a whole number"),
        (lambda: annual_loss(SIZE, 5).ceded((5, 5)), "treaty must be a Treaty"),
        (lambda: annual_loss(SIZE, 5).ceded([]), "treaty must be a Treaty"),
        (
            lambda: annual_loss(SIZE, 5).ceded([Treaty(5, 3), Treaty(4)]),
            "4 xs 0 and 5 xs 3 overlap",
        ),
        (lambda: annual_loss(SIZE, 5).premium_interval(Treaty(1), 90), "confidence must lie"),
        (lambda: annual_loss(ROWS, [1, 2, 1]).allocation(0.9, list("ab")), "by has 2 labels"),
        (lambda: annual_loss(ROWS, [1, 2, 1]).allocation(0.9, ["a", None, "b"]), "by contains"),
        (lambda: Treaty(0), "limit is a layer's width, so one number above 0; got 0"),
        (lambda: Treaty(math.nan), "limit is a layer's width"),
        (lambda: Treaty(5, -1), "attachment must be"),
        (lambda: Treaty(5, aggregate_deductible=-1), "aggregate_deductible must be"),
        (lambda: Treaty(5, aggregate_limit=0), "aggregate_limit is a layer's width"),
        (lambda: Treaty(5, reinstatements=2), "reinstatements must be a list"),
        (lambda: Treaty(5, reinstatements=[-1]), "reinstatements must be a list"),
        (lambda: Treaty(math.inf, reinstatements=[1]), "takes no reinstatements"),
        (lambda: Frequency(-1), "mean must be"),
        (lambda: Frequency(5, -1), "variance must be"),
        (lambda: Frequency.from_counts([3, -1]), "counts contains a negative number .* row 1"),
        (lambda: Frequency.from_counts([3, math.nan]), "counts contains NaN"),
        (lambda: Frequency.from_counts([]), "counts is empty"),
        (lambda: Frequency.from_counts([3, 4], [1]), "exposure has 1 years"),
        (lambda: Frequency.from_counts([3, 4], [1, 0]), "claims without exposure"),
        (lambda: Frequency.from_counts([3, 4], next_exposure=-1), "next_exposure must be"),
        (lambda: Frequency.from_counts([3], trend=True), "needs 2 or more years"),
        (lambda: Frequency.from_history(SIZE), "fitted with dates"),
        (lambda: Frequency.from_tariff(SIZE, [[1]]), "tariff of claim counts"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
