"""The plots of distributions draw the figures that the distribution gives."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from tailsvm import DistributionRegressor, KernelQuantileRegressor, metrics, plots

X = np.linspace(0, 1, 400)[:, None]
Y = np.exp(X[:, 0]) * np.random.default_rng(0).lognormal(size=400)


@pytest.fixture(scope="module")
def d():
    model = DistributionRegressor(KernelQuantileRegressor(kernel="linear"), n_jobs=1)
    plt.switch_backend("agg")
    yield model.fit(X, Y).predict_distribution(X)
    plt.close("all")


def test_the_fan_draws_the_quantiles_against_dates(d):
    days = pd.date_range("2020-01-01", periods=400).to_series()
    ax = plots.plot_quantile_fan(d, days, [0.1, 0.5, 0.9], name="$ or $")
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[0].get_ydata(), d.quantile(0.5))
    assert ax.lines[0].get_xdata()[0] == np.datetime64("2020-01-01")
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([heights.min(), heights.max()], [d.quantile(0.1).min(), d.quantile(0.9).max()])
    assert np.all(np.diff(plots.plot_quantile_fan(d).lines[0].get_ydata()) >= 0)


def test_the_calibration_plot_falls_under_the_diagonal_when_quantiles_are_too_low(d):
    levels, shares = plots.plot_pit(2 * Y, d).lines[1].get_data()
    inner = (shares > 0.1) & (shares < 0.9)
    assert np.all(shares[inner] < levels[inner])
    observed = np.mean(metrics.pit(2 * Y, d)[:, None] <= levels[inner], axis=0)
    assert_allclose(shares[inner], observed, atol=0.005)


@pytest.mark.slow
def test_the_layer_plot_draws_pooled_prices_in_their_band(d):
    ax = plots.plot_layer_prices(d, 10, [2, 8, 30], confidence=0.9, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_ydata(), d.layer(10, [[2, 8, 30]]).mean(axis=0))
    band = ax.collections[0].get_paths()[0].vertices
    at_eight = np.unique(band[band[:, 0] == 8, 1])
    assert_allclose(at_eight, np.ravel(d.pooled().layer_interval(10, 8, 0.9)))
