"""Double lift and dislocation against pandas, and ties among rates."""

import numpy as np
import pandas as pd
import pytest

from tailsvm import InputError
from tailsvm.metrics import dislocation, double_lift, gini, lift

RNG = np.random.default_rng(0)
YEARS = RNG.uniform(0.1, 1, 2000)
NEW, CURRENT = YEARS * RNG.lognormal(0, 0.3, (2, 2000))
Y = RNG.poisson(NEW)
FRAME = pd.DataFrame({"exposure": YEARS, "actual": Y, "new": NEW, "current": CURRENT})


def test_double_lift_sums_bands_of_equal_exposure_by_the_ratio():
    ordered = FRAME.iloc[np.argsort(NEW / CURRENT)]
    middles = ordered.exposure.cumsum() - ordered.exposure / 2
    sums = ordered.groupby((5 * middles / YEARS.sum()).astype(int)).sum()
    table = pd.DataFrame(double_lift(Y, NEW, CURRENT, YEARS, 5))
    assert np.allclose(table[list(sums)], sums)
    assert np.allclose(table.actual_rate, sums.actual / sums.exposure)
    assert np.allclose(table.standard_error, np.sqrt(sums.new) / sums.exposure, rtol=0.15)
    assert len(double_lift(Y, 1.1 * CURRENT, CURRENT, YEARS)["group"]) == 1


def test_dislocation_gives_the_exposure_by_change_and_the_change_by_group():
    change, sizes = NEW / CURRENT - 1, np.array([0.02, 0.05, 0.1, 0.25, 0.5])
    sums = FRAME.groupby(np.digitize(change, np.append(-sizes[::-1], sizes))).sum()
    assert np.allclose(dislocation(NEW, CURRENT, YEARS)["share"], sums.exposure / YEARS.sum())
    by = np.where(YEARS > 0.5, "long", "short")
    sums = FRAME.assign(up=YEARS * (change > 0.1), down=YEARS * (change < -0.1)).groupby(by).sum()
    table = dislocation(NEW, CURRENT, YEARS, by)
    assert table["group"].tolist() == ["long", "short"]
    assert np.allclose(table["change"], sums.new / sums.current - 1)
    assert np.allclose(
        [table["share_up"], table["share_down"]], sums[["up", "down"]].T / sums.exposure
    )
    assert dislocation([110, 90], [100, 100])["group"].tolist() == ["-10% to -5%", "+5% to +10%"]


@pytest.mark.parametrize(
    ("new", "current", "fault"),
    [
        ([1, 1], [1, 0], "current.*price of 0"),
        ([1, -1], [1, 1], "new.*negative"),
        ([1, 1], [1, np.nan], "current"),
    ],
)
def test_a_price_that_cannot_be_compared_is_named(new, current, fault):
    with pytest.raises(InputError, match=fault):
        double_lift([0, 1], new, current)
    with pytest.raises(InputError, match=fault):
        dislocation(new, current)


@pytest.mark.parametrize("exposure", [YEARS, YEARS.astype(np.float32)])
def test_a_flat_rate_in_single_precision_ranks_nothing(exposure):
    prices = np.float32(0.137) * exposure.astype(np.float32)
    assert gini(Y, prices, exposure=exposure) == pytest.approx(0, abs=1e-12)
    assert len(lift(Y, prices, exposure=exposure)["group"]) == 1


def test_rates_that_lie_densely_keep_their_order():
    dense = 1 + 1e-8 * np.argsort(np.argsort(NEW))
    assert gini(Y, dense) == pytest.approx(gini(Y, NEW), abs=1e-5)
