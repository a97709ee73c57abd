"""The metrics of expected amounts, and the plots of a tariff."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from portfolios import portfolio

from tailsvm import InputError, KernelTweedieRegressor, RobustSVR
from tailsvm.metrics import actual_vs_expected, gini, lift
from tailsvm.plots import plot_interaction, plot_lift, plot_relativities

BOOK = portfolio(3000, frequency=1.0, interaction=1.0)
Y, EXPOSURE, MEANS = BOOK.counts, BOOK.exposure, BOOK.rate * BOOK.exposure


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def model():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(3000) % 900, "D")
    X = BOOK.X.assign(noise=BOOK.X.noise.where(BOOK.X.index % 7 > 0), start=days)
    X = X.assign(postcode=[f"${k % 2000}^$" for k in range(3000)], value=np.exp(3 * BOOK.X.noise))
    return KernelTweedieRegressor().fit(X.assign(one=1.0, empty=np.nan), Y, exposure=EXPOSURE)


def test_totals_by_group_are_those_of_pandas():
    by, weights = BOOK.X.region.where(BOOK.X.index % 10 > 0), np.arange(3000) % 3
    table = actual_vs_expected(Y, MEANS, by, exposure=EXPOSURE, sample_weight=weights)
    frame = pd.DataFrame({"exposure": EXPOSURE, "actual": Y, "expected": MEANS}).mul(
        weights, axis=0
    )
    sums = frame.groupby(by, dropna=False).sum()
    assert list(table["group"][:4]) == list(sums.index[:4])
    assert np.allclose(pd.DataFrame(table)[list(sums)], sums)


def test_standard_errors_are_poissons_even_in_groups_of_a_few_rows():
    rng = np.random.default_rng(0)
    means = rng.uniform(20, 200, 400)
    table = actual_vs_expected(rng.poisson(means), means, (np.arange(400) // 4).astype(str))
    assert np.all(np.abs(table["standard_error"] * np.sqrt(table["expected"]) - 1) < 0.4)


def test_lift_has_bands_of_equal_exposure_in_the_order_of_the_rates():
    table = lift(Y, MEANS, exposure=EXPOSURE, n_groups=5)
    assert np.allclose(table["exposure"], EXPOSURE.sum() / 5, rtol=0.01)
    assert np.all(np.diff(table["expected_rate"]) > 0)
    assert np.average(table["lift"], weights=table["exposure"]) == pytest.approx(1)


def test_gini_is_its_sum_over_pairs():
    y, exposure, rates = Y[:300], EXPOSURE[:300], BOOK.rate[:300].round(1)
    pairs = y @ np.sign(rates[:, None] - rates) @ exposure / y.sum() / exposure.sum()
    assert gini(y, rates * exposure, exposure=exposure) == pytest.approx(pairs)
    assert gini(y, 0.3 * exposure, exposure=exposure) == pytest.approx(0)


@pytest.mark.parametrize(
    ("y", "exposure", "words"),
    [([1, -1], 1, "negative"), ([1, 1], [1, 0], "no exposure"), ([0, 0], 1, "0 in every row")],
)
def test_what_cannot_be_ranked_is_refused(y, exposure, words):
    with pytest.raises(InputError, match=words):
        gini(y, [1, 2], exposure=exposure)


@pytest.mark.slow
@pytest.mark.parametrize(
    "column", ["region", "noise", "start", "postcode", "value", "one", "empty"]
)
def test_a_plot_shows_all_relativities_and_all_exposure_under_few_labels(model, column):
    ax, table = plot_relativities(model, column), model.relativities(column)
    ax.figure.canvas.draw()
    drawn = np.concatenate([line.get_ydata() for line in ax.lines if line.get_label() == "Fitted"])
    assert np.allclose(np.sort(drawn), np.sort(table["relativity"]))
    bars = ax.figure.axes[1].patches
    assert sum(bar.get_height() for bar in bars) == pytest.approx(EXPOSURE.sum())
    assert len(bars) < 35
    assert len(ax.get_xticks()) < 15


def test_observed_points_allow_for_the_other_columns(model):
    table = model.relativities("region")
    (points,) = (c for c in plot_relativities(model, "region").lines if c.get_label() == "Observed")
    assert np.allclose(
        points.get_ydata(), table["relativity"] * table["observed"] / table["expected"]
    )


def test_the_strongest_interaction_is_drawn_the_right_way_round(model):
    ax = plot_interaction(model)
    factors = ax.images[0].get_array()
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "power")
    assert factors[-1, 0] > 1.5 > 1 / 1.5 > factors[-1, -1]  # Young and old, with much power.
    assert plot_interaction(model, ["postcode", "start", "region"]).images[0].get_size() == (40, 20)


def test_the_lift_plot_draws_the_table():
    line = plot_lift(Y, MEANS, exposure=EXPOSURE).lines[0]
    assert np.array_equal(line.get_ydata(), lift(Y, MEANS, exposure=EXPOSURE)["expected_rate"])


def test_plots_refuse_what_they_cannot_draw():
    X = BOOK.X[["age"]][:100]
    with pytest.raises(InputError, match="got RobustSVR"):
        plot_relativities(RobustSVR().fit(X, Y[:100]), "age")
    with pytest.raises(InputError, match="no interactions_"):
        plot_interaction(KernelTweedieRegressor().fit(X, Y[:100]))
