"""Default fits against a known truth: quick versions of `make truth` and of the simulations."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from tailsvm import DistributionRegressor

ROOT = Path(__file__).parents[2]
OWN, OUTSIDE = ROOT / "benchmarks/truth_distributions.py", ROOT.parent / "shared/truth.py"
SCENARIOS = {
    name: scenario
    for path in (OWN, OUTSIDE)
    if path.exists()
    for name, scenario in runpy.run_path(str(path))["SCENARIOS"].items()
    if "means" not in scenario[0].__code__.co_names  # Those are the tariffs'.
}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::tailsvm.tails.TailWarning", "ignore::tailsvm.DataWarning"),
]


def plain(y):
    return DistributionRegressor(n_jobs=1).fit(None, y).predict_distribution()


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_scenarios_price_is_within_three_standard_errors_of_the_truth(name):
    draw, _, width = SCENARIOS[name]
    price, lower, upper, truth = np.reshape(draw(np.random.default_rng(0)), (4, -1))
    reach = 3 / stats.norm.ppf(0.95)
    assert np.all(price * (lower / price) ** reach <= truth)
    assert np.all(truth <= price * (upper / price) ** reach)
    assert np.median(upper / lower) < 1.5 * width


def test_the_interval_of_a_books_mean_is_as_wide_as_its_sample_means():
    rng = np.random.default_rng(0)
    day, delay, is_nil = rng.uniform(0, 4000, 1200), rng.gamma(2, 50, 1200), rng.random(1200) < 0.15
    X = np.column_stack([day, np.where(is_nil | (day + delay > 4000), np.nan, day + delay)])
    y = rng.lognormal(5.5 + 0.008 * delay.clip(max=300), 0.8) * ~is_nil
    book = DistributionRegressor(n_jobs=1).fit(X, y).predict_distribution(X).pooled()
    sides = np.abs(book.mean_interval(0.9) - book.mean()) / (1.645 * stats.sem(y))
    assert np.all((sides > 0.6) & (sides < 1.6))


def test_a_features_effect_on_small_counts_reaches_those_that_few_rows_have():
    group, means = np.arange(4000) % 2, np.array([0.8, 2.5])
    y = stats.poisson(means[group]).ppf((np.arange(4000) + 0.5) / 4000)
    d = DistributionRegressor(n_jobs=1).fit(group[:, None], y).predict_distribution([[0], [1]])
    assert d.exceedance_probability(4) == pytest.approx(stats.poisson(means).sf(4), rel=0.35)


def test_90_percent_intervals_cover_85_to_96():
    covered = []
    for law in (stats.burr12(2, 1.4), stats.lognorm(1.0)):
        start, truth = law.isf(0.05), law.isf(0.01)
        cost = law.sf(start * np.linspace(1, 3, 2001)).mean() * 2 * start
        for seed in range(50):
            d = plain(law.rvs(2000, random_state=seed))
            for ends, figure in [
                (d.pooled().quantile_interval(0.99, 0.9), truth),
                (d.pooled().layer_interval(2 * start, start, 0.9), cost),
            ]:
                covered.append(ends[0] <= figure <= ends[1])
    assert 0.85 <= np.mean(covered) <= 0.96


def test_a_far_layer_from_150_pareto_claims_is_nearly_as_steady_as_hills():
    samples = stats.pareto(1.5).rvs((60, 150), random_state=0)
    ours = [plain(y).layer(50, 50)[0] for y in samples]
    powers = 1 - 1 / np.log(samples).mean(axis=1)
    hills = (100**powers - 50**powers) / powers
    assert np.std(np.log(ours)) < 1.5 * np.std(np.log(hills))
