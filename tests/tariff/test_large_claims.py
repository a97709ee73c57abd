"""The cap, the credibility of the excess, and the warnings of wild claims."""

import numpy as np
import pandas as pd
import pytest
from portfolios import portfolio
from sklearn.base import clone

import tailsvm
from tailsvm import DataWarning, InputError, KernelTweedieRegressor

BOOK = portfolio(6000)
HEAVY = BOOK.costs * np.random.default_rng(0).lognormal(-1.125, 1.5, 6000)


def fit(y, **settings):
    return KernelTweedieRegressor(1.5, **settings).fit(BOOK.X, y, exposure=BOOK.exposure)


def wild(rows):
    y = BOOK.costs.copy()
    y[rows] *= 1000
    return y


@pytest.mark.slow
@pytest.mark.parametrize("rows", [np.flatnonzero(BOOK.costs)[:5], np.argsort(BOOK.costs)[-5:]])
def test_five_wild_claims_change_the_loading_and_not_the_relativities(rows):
    y, clean = wild(rows), fit(BOOK.costs, cap="auto")
    with pytest.warns(DataWarning, match=r"5 largest claims.*% of the amounts above") as caught:
        dirty = fit(y, cap="auto")
    assert all(str(row) in str(caught[0].message) for row in rows)
    assert dirty.loading_ == pytest.approx(y.sum() / np.minimum(y, dirty.cap_).sum(), rel=0.01)
    assert dirty.large_claims_["share"] == pytest.approx(1 - 1 / dirty.loading_)
    for name in BOOK.X:
        before, after = (model.relativities(name)["relativity"] for model in (clean, dirty))
        assert np.abs(after / before - 1).max() < 0.02


def test_without_a_cap_they_are_named():
    rows = np.flatnonzero(BOOK.costs)[:1]
    with pytest.warns(DataWarning, match=rf"largest claim \(row {rows[0]};.*dominates the fit"):
        model = fit(wild(rows))
    assert (model.cap_, model.loading_) == (None, 1)


def test_a_cap_is_a_fit_to_capped_amounts_times_the_loading():
    capped, plain = fit(BOOK.costs, cap=1500), fit(np.minimum(BOOK.costs, 1500), excess_weight=1)
    assert np.allclose(capped.predict(BOOK.X), capped.loading_ * plain.predict(BOOK.X))


@pytest.mark.filterwarnings("ignore::tailsvm.DataWarning")
def test_an_excess_without_a_pattern_gets_little_weight_and_the_fit_gains(tmp_path):
    model, plain = fit(HEAVY), fit(HEAVY, excess_weight=1)
    assert model.excess_weight_ < 0.5 < plain.excess_weight_
    errors = [np.std(np.log(each.predict(BOOK.X) / BOOK.rate)) for each in (model, plain)]
    assert errors[0] < 0.9 * errors[1]
    assert model.predict(BOOK.X, BOOK.exposure).sum() == pytest.approx(HEAVY.sum())
    halves = clone(model).fit(
        pd.concat([BOOK.X] * 2),
        np.append(0.3 * HEAVY, 0.7 * HEAVY),
        exposure=np.append(0.3 * BOOK.exposure, 0.7 * BOOK.exposure),
    )
    tailsvm.save(halves, tmp_path / "model.tsvm")
    halves = tailsvm.load(tmp_path / "model.tsvm")
    assert halves.excess_weight_ == pytest.approx(model.excess_weight_)
    assert np.allclose(halves.predict(BOOK.X), model.predict(BOOK.X), rtol=5e-3)


def test_an_excess_with_a_pattern_keeps_its_weight():
    is_hit = (BOOK.X.region == "west") & (BOOK.X.index % 6 == 0)
    y = BOOK.costs * np.where(is_hit, 25, 1)
    model = fit(y)
    table = model.relativities("region", at=["west"])
    assert model.excess_weight_ > 0.8
    assert table["expected"] == pytest.approx(table["observed"], rel=0.1)


def test_light_claims_and_counts_are_fitted_as_they_are():
    assert fit(BOOK.costs).excess_weight_ == 1
    assert KernelTweedieRegressor().fit(BOOK.X, BOOK.counts).excess_threshold_ == np.inf
    with pytest.raises(InputError, match=r"excess_weight must lie from 0 to 1.*got 2"):
        fit(BOOK.costs, excess_weight=2)


@pytest.mark.filterwarnings("ignore::tailsvm.DataWarning")
@pytest.mark.parametrize("cap", [None, "auto", 5000.0])
def test_the_threshold_and_the_share_above_it_are_those_of_the_claims(cap):
    y = np.random.default_rng(0).lognormal(7, 1.5, 6000)
    model = KernelTweedieRegressor(2, cap=cap).fit(BOOK.X, y)
    threshold = 5000 if cap == 5000 else np.quantile(y, 0.95)
    share = 1 - np.minimum(y, threshold).sum() / y.sum()
    assert model.large_claims_ == pytest.approx({"threshold": threshold, "share": share}, rel=0.03)
    assert fit(BOOK.costs).large_claims_ is None
