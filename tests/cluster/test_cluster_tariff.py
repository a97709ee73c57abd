"""A tariff on distributed rows, against the same one in memory."""

import dask.dataframe as dd
import numpy as np
import pytest
from portfolios import portfolio
from rating_factors import ALL_SETTINGS, assert_all_settings_hold, panel
from sklearn.base import clone

from tailsvm import InputError, KernelLogisticRegression, KernelTweedieRegressor
from tailsvm._estimators.tariff import risks

BOOK = portfolio(1500)
FRAME = BOOK.X.assign(
    cost=BOOK.costs * (BOOK.X.index % 50 > 0),
    years=BOOK.exposure * (BOOK.X.index % 50 > 0),
    offset=np.sin(BOOK.X.index) / 4,
).sort_values("region", ignore_index=True)
COLUMNS = list(BOOK.X)


def fitted(model, frame):
    return clone(model).fit(frame[COLUMNS], frame.cost, exposure=frame.years, offset=frame.offset)


@pytest.mark.parametrize("settings", [{"cap": "auto"}, {"kernel": "linear", "excess_weight": 0.5}])
def test_the_fit_and_its_tables_are_those_in_memory(client, settings):
    model, lazy = KernelTweedieRegressor(1.5, **settings), dd.from_pandas(FRAME, npartitions=4)
    here, there = fitted(model, FRAME), fitted(model, lazy)
    assert there.converged_
    assert there.loading_ == pytest.approx(here.loading_)
    for name, values in here.relativities("age").items():
        assert np.allclose(there.relativities("age")[name], values, rtol=2e-3), name
    given = {"exposure": lazy.years, "offset": lazy.offset}
    assert there.predict(lazy[COLUMNS], **given).compute().sum() == pytest.approx(FRAME.cost.sum())
    upper = there.predict_interval(lazy[COLUMNS], 0.9, 2.0, FRAME.offset.to_numpy())[1].compute()
    assert np.allclose(upper, here.predict_interval(FRAME[COLUMNS], 0.9, 2, FRAME.offset)[1], 2e-3)
    score = there.score(FRAME[COLUMNS], FRAME.cost, exposure=FRAME.years, offset=FRAME.offset)
    assert there.score(lazy[COLUMNS], lazy.cost, **given) == pytest.approx(score)


@pytest.mark.parametrize("power", [1, None])
def test_the_actuarys_settings_and_groups_across_partitions(client, power):
    X, y, holders = panel(power)
    model = KernelTweedieRegressor(power) if power else KernelLogisticRegression()
    lazy_X, lazy_y, lazy_holders = (dd.from_pandas(each, npartitions=4) for each in (X, y, holders))
    here = clone(model.set_params(**ALL_SETTINGS)).fit(X, y, groups=holders)
    there = model.fit(lazy_X, lazy_y, groups=lazy_holders)
    assert_all_settings_hold(there, X, y)
    assert there.heterogeneity_ == pytest.approx(here.heterogeneity_, rel=0.01)
    assert here.heterogeneity_ > 0.2
    if power:
        found, expected = (
            there.predict(lazy_X, groups=lazy_holders),
            here.predict(X, groups=holders),
        )
    else:
        found, expected = there.predict_proba(lazy_X.drop(columns="sex")), here.predict_proba(X)
    np.testing.assert_allclose(found.compute(), expected, rtol=0.01)


def test_learning_from_a_sample_of_the_workers_rows(client, monkeypatch):
    here = fitted(KernelTweedieRegressor(1.5), FRAME)
    monkeypatch.setattr(risks, "_MOST_RISKS", 800)
    there = fitted(KernelTweedieRegressor(1.5), dd.from_pandas(FRAME, npartitions=4))
    assert there.lam_ != here.lam_
    assert np.std(np.log(there.predict(BOOK.X, 1, 0) / here.predict(BOOK.X, 1, 0))) < 0.1


def test_a_claim_without_exposure_is_refused_by_partition(client):
    lazy = dd.from_pandas(FRAME.assign(cost=1.0), npartitions=2)
    with pytest.raises(InputError, match=r"In partition \d: y must be 0 where the exposure is 0"):
        fitted(KernelTweedieRegressor(), lazy)
