"""Totals against published figures, closed forms and Panjer's recursion."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from tailsvm import DataWarning, Frequency, Treaty, annual_loss
from tailsvm.tails import TailWarning

LOGNORMAL, PARETO = stats.lognorm(2), stats.genpareto(1)
LEVELS = np.array([0.001, 0.1, 0.5, 0.9, 0.995, 0.9999])
# P(the sum of n claims > x)
SUMS = {
    "gamma": (stats.gamma(2), lambda n, x: special.gammaincc(2 * n, x)),
    "skewed gamma": (stats.gamma(0.1), lambda n, x: special.gammaincc(0.1 * n, x)),
    "Lévy": (stats.levy(), lambda n, x: special.erf(n / np.sqrt(2 * x))),
}


def mixed(count, of_sum, amounts):
    """Average a figure of the sum of n claims over n. It is 0 for no claim."""
    n = np.arange(max(count.ppf(1e-14), 1), count.ppf(1 - 1e-14) + 10)
    chances = count.pmf(n) * (count.sf(0) / count.pmf(n).sum())
    return np.array([chances @ of_sum(n, x) for x in amounts])


@pytest.mark.parametrize(
    ("size", "claims", "level", "expected"),
    [
        (LOGNORMAL, 100, 0.999, 5853.1),  # Shevchenko (2010)
        (stats.genpareto(1, 7000, 12_000), 18, 0.9, 3_132_643),  # Schaller and Temnov
        (LOGNORMAL, 0.1, 0.999, 105.36),
        (LOGNORMAL, 10, 0.999, 1779.2),
        (LOGNORMAL, 1000, 0.999, 21_149),
        (PARETO, 0.1, 0.999, 99.35),
        (PARETO, 10, 0.999, 10_081),
        (PARETO, 1000, 0.999, 1_012_800),
    ],
)
def test_reference_quantiles(size, claims, level, expected):
    year = annual_loss(size, claims)
    assert year.quantile(level) == pytest.approx(expected, rel=1e-4)
    assert 0 < year.numerical_error(level) < 1e-4 * expected


@pytest.mark.parametrize(
    ("deductible", "expected"),
    [(0, [27.848, 31.936, 24.980, 24.506]), (100, [4.088, 4.485, 4.309, 4.319])],
)
def test_reference_premiums(deductible, expected):
    year = annual_loss(stats.pareto(1.2, scale=100), 0.5)
    terms = [Treaty(100, 100, deductible, reinstatements=r) for r in ([], [0], [1], [1, 1])]
    assert_allclose([year.premium(treaty) for treaty in terms], expected, atol=6e-4)


@pytest.mark.parametrize("claims", [0.01, 1, 30, 1000, 1e6])
@pytest.mark.parametrize("name", SUMS)
def test_closed_forms_lie_within_the_stated_error(name, claims):
    size, passing = SUMS[name]
    year, count = annual_loss(size, claims), stats.poisson(claims)
    levels = LEVELS[count.pmf(0) < LEVELS]
    found, error = year.quantile(levels), year.numerical_error(levels)
    assert np.all(error < 1e-4 * found)
    assert np.all(mixed(count, passing, found - 2 * error) > 1 - levels)
    assert np.all(mixed(count, passing, found + 2 * error) < 1 - levels)
    assert_allclose(year.exceedance_probability(found), mixed(count, passing, found), rtol=2e-4)
    assert year.cdf(0) == pytest.approx(count.pmf(0), abs=1e-15)
    assert not year.quantile(LEVELS)[: len(LEVELS) - len(levels)].any()


@pytest.mark.parametrize(
    "count",
    [stats.nbinom(0.5, 0.1), stats.nbinom(40, 0.004), stats.binom(20, 0.6), stats.binom(3, 1)],
)
def test_other_counts_and_the_shortfall(count):
    year = annual_loss(stats.gamma(2), Frequency(count.mean(), count.var()))
    levels = np.array([0.5, 0.99, 0.9999])
    found = year.quantile(levels)
    assert_allclose(mixed(count, SUMS["gamma"][1], found), 1 - levels, rtol=3e-4)
    above = mixed(count, lambda n, x: 2 * n * special.gammaincc(2 * n + 1, x), found)
    excess = above - found * mixed(count, SUMS["gamma"][1], found)
    assert_allclose(year.expected_shortfall(levels), found + excess / (1 - levels), rtol=5e-5)


@pytest.mark.parametrize("size", [stats.lognorm(2), stats.pareto(1.05), stats.weibull_min(0.3)])
def test_the_mean_is_exact(size):
    assert annual_loss(size, 100).mean() == pytest.approx(100 * size.mean(), rel=1e-6)


@pytest.mark.parametrize("size", [PARETO, stats.levy(), stats.pareto(0.2)])
def test_an_infinite_mean_leaves_limited_figures_finite(size):
    year, treaty = annual_loss(size, 5), Treaty(100, 10)
    with pytest.warns(TailWarning, match="mean is infinite"):
        assert year.mean() == year.retained(treaty).mean() == math.inf
    with pytest.warns(TailWarning, match="shortfall is infinite"):
        assert year.expected_shortfall(0.9) == math.inf
    amounts = np.linspace(10, 110, 20_001)
    assert year.premium(treaty) == pytest.approx(5 * np.trapezoid(size.sf(amounts), amounts), 1e-6)


def test_no_mass_wraps_round_far_in_either_tail():
    year = annual_loss(stats.levy(), 1000)
    amounts = 10.0 ** np.arange(-3, 22)
    exact = mixed(stats.poisson(1000), SUMS["Lévy"][1], amounts)
    assert_allclose(year.exceedance_probability(amounts), exact, rtol=1e-4)
    assert_allclose(year.cdf([-np.inf, -1, 1e300, np.inf]), [0, 0, 1, 1], atol=1e-11)


@pytest.mark.parametrize("claims", [0.01, 3, 500, 1e6])
def test_a_fixed_benefit_gives_a_poisson_total(claims):
    year, count = annual_loss(stats.rv_discrete(values=([250_000], [1])), claims), stats.poisson
    steps = count.ppf(LEVELS, claims)
    assert np.array_equal(year.quantile(LEVELS), 250_000 * steps)
    assert_allclose(year.cdf(250_000 * steps), count.cdf(steps, claims), atol=1e-7)
    assert_allclose(year.cdf(250_000 * steps - 1000), count.cdf(steps - 1, claims), atol=1e-7)


def test_a_discrete_size_agrees_with_panjer():
    size, claims = stats.nbinom(2, 0.2), 4
    masses, total = size.pmf(np.arange(300)), np.zeros(300)
    total[0] = np.exp(-claims * size.sf(0))
    for k in range(1, 300):
        total[k] = claims / k * (np.arange(1, k + 1) * masses[1 : k + 1]) @ total[k - 1 :: -1]
    year = annual_loss(size, claims)
    assert_allclose(year.cdf(np.arange(300)), np.cumsum(total), atol=1e-9)
    assert np.array_equal(year.quantile(LEVELS), np.searchsorted(np.cumsum(total), LEVELS))


class Capped(stats.rv_continuous):
    """An exponential with a limit, whose atom is not declared."""

    def _cdf(self, x):
        return np.where(x < 1.7, -np.expm1(-x), 1)


def test_an_atom_is_found_and_a_layer_makes_the_same():
    found = annual_loss(Capped(a=0)(), 0.8)
    made = annual_loss(stats.expon(), 0.8).ceded(Treaty(1.7))
    for year in (found, made):
        for k in (1, 2, 3):
            below, at = year.cdf([1.7 * k - 1e-7, 1.7 * k])
            assert at - below == pytest.approx(stats.poisson.pmf(k, 0.8) * np.exp(-1.7 * k), 1e-3)
            assert year.quantile((below + at) / 2) == pytest.approx(1.7 * k, rel=1e-12)
    assert_allclose(found.expected_shortfall(LEVELS), made.expected_shortfall(LEVELS), rtol=1e-5)


def test_atoms_without_a_common_step_give_right_quantiles_and_a_warning_at_an_atom():
    values = np.array([1, math.sqrt(2), math.pi])
    year = annual_loss(stats.rv_discrete(values=(values, [0.5, 0.3, 0.2])), 2)
    counts = np.indices((20, 20, 20)).reshape(3, -1).T
    totals, chances = counts @ values, stats.poisson.pmf(counts, [1, 0.6, 0.4]).prod(axis=1)
    exact = np.quantile(totals, LEVELS, weights=chances, method="inverted_cdf")
    assert_allclose(year.quantile(LEVELS), exact, rtol=1e-4)
    with pytest.warns(DataWarning, match="finest grid"):
        year.cdf(math.pi)


def test_a_remote_layer_and_a_huge_aggregate_limit_keep_their_digits():
    year = annual_loss(stats.pareto(2), 3)
    remote = year.premium(Treaty(1e5, 1e5, reinstatements=[1]))
    assert remote == pytest.approx(3 * (1 / 1e5 - 1 / 2e5), rel=1e-4)
    assert year.premium(Treaty(5, 5, aggregate_limit=1e15)) == pytest.approx(0.3, rel=1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_of_money_does_not_matter(unit):
    year = annual_loss(stats.lognorm(2, scale=unit), 100)
    assert year.quantile(0.999) == pytest.approx(5853.1 * unit, rel=1e-4, abs=0)


def test_no_claims_and_layers_out_of_reach_give_zero():
    bounded = annual_loss(stats.uniform(0, 10), 5)
    for year in (annual_loss(PARETO, 0), bounded.ceded(Treaty(5, 20, reinstatements=[1]))):
        assert year.mean() == year.quantile(0.999) == year.expected_shortfall(0.9) == 0
        assert year.cdf(0) == year.cdf(3) == 1
        assert not year.sample(5).any()
    assert bounded.retained(Treaty(math.inf)).quantile(0.99) == 0
