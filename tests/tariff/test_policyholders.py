"""A policyholder's own factor, against Bühlmann and Straub's credibility."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_poisson_deviance

import tailsvm
from tailsvm import InputError, KernelTweedieRegressor

N, VARIANCE = 2500, 0.5
RNG = np.random.default_rng(0)
HOLDERS = pd.DataFrame({"age": RNG.integers(18, 80, N), "zone": RNG.choice(list("abcd"), N)})
LABELS = np.char.add("P", np.arange(N).astype(str))
RATES = (0.5 * np.exp((50 - HOLDERS.age) / 60 + 0.3 * (HOLDERS.zone == "a"))).to_numpy()
LUCK = RNG.gamma(1 / VARIANCE, VARIANCE, N)
OWNER = RNG.permutation(np.repeat(np.arange(N), RNG.integers(1, 7, N)))
YEARS = RNG.uniform(0.3, 1, len(OWNER))
CLAIMS = RNG.poisson(YEARS * (RATES * LUCK)[OWNER])


def fit(y):
    model = KernelTweedieRegressor()
    return model.fit(HOLDERS.iloc[OWNER], y, exposure=YEARS, groups=LABELS[OWNER])


@pytest.fixture(scope="module")
def model():
    return fit(CLAIMS)


def own_factors(model):
    return model.predict(HOLDERS, groups=LABELS) / model.predict(HOLDERS)


def test_a_known_policyholders_factor_is_buhlmann_and_straubs(model):
    expected, observed = np.bincount(OWNER, YEARS) * RATES, np.bincount(OWNER, CLAIMS)
    credibility = expected / (expected + 1 / VARIANCE)
    classical = credibility * observed / expected + 1 - credibility
    assert model.heterogeneity_ == pytest.approx(VARIANCE, rel=0.15)
    assert np.std(np.log(own_factors(model) / classical)) < 0.1 * np.std(np.log(classical))
    assert np.abs(np.log(own_factors(model) / classical)).max() < 0.15


def test_renewals_are_priced_better_with_their_experience(model):
    next_year = np.random.default_rng(1).poisson(RATES * LUCK)
    new, renewed = (
        mean_poisson_deviance(next_year, model.predict(HOLDERS, groups=groups))
        for groups in (None, LABELS)
    )
    assert renewed < 0.95 * new
    scores = [model.score(HOLDERS, next_year, exposure=1, groups=g) for g in (None, LABELS)]
    assert (1 - scores[1]) / (1 - scores[0]) == pytest.approx(renewed / new)


def test_a_stranger_gets_the_price_of_a_new_risk(model):
    prices = model.predict(HOLDERS[:3], groups=["stranger", None, "P2"])
    assert list(prices == model.predict(HOLDERS[:3])) == [True, True, False]


def test_without_any_luck_experience_counts_for_next_to_nothing():
    model = fit(np.random.default_rng(1).poisson(YEARS * RATES[OWNER]))
    assert model.heterogeneity_ < 0.05
    assert np.std(own_factors(model)) < 0.05


def test_the_factors_are_saved(model, tmp_path):
    tailsvm.save(model, tmp_path / "model.tsvm")
    assert np.array_equal(own_factors(tailsvm.load(tmp_path / "model.tsvm")), own_factors(model))


def test_a_tariff_that_had_no_groups_refuses_them():
    model = KernelTweedieRegressor().fit(HOLDERS[:200], CLAIMS[:200])
    with pytest.raises(InputError, match="fitted without groups"):
        model.predict(HOLDERS, groups=LABELS)
