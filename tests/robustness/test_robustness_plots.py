"""The plots draw what `Influence` measures, on the caller's axes, and keep text as text."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

from tailsvm import Influence, RobustSVC, RobustSVR, plots

X = np.random.default_rng(0).uniform(-2, 2, (80, 1))
Y = np.sin(2 * X[:, 0]) + 0.3 * np.random.default_rng(1).standard_cauchy(80)
GRID, ODD = np.linspace(2, -2, 15)[:, None], "$x^$"


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()  # Fails if a user's text is read as a formula.


@pytest.fixture(scope="module")
def influence():
    return Influence(RobustSVR("huber").fit(X, Y), X, Y)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_the_band_along_the_column_that_varies(ax, frame):
    table = frame({"region": ["a", "b"] * 40, ODD: X[:, 0]})
    grid = frame({"region": ["a"] * 15, ODD: GRID[:, 0]})
    model = RobustSVR().fit(table, Y)
    influence = Influence(model, table, Y)
    assert plots.plot_confidence_band(influence, grid, ax=ax, name=ODD, label=ODD) is ax
    assert ax.lines[0].get_ydata() == pytest.approx(model.predict(grid)[::-1])
    heights, band = ax.collections[0].get_paths()[0].vertices[:, 1], influence.confidence_band(grid)
    assert (heights.min(), heights.max()) == pytest.approx((band.lower.min(), band.upper.max()))
    with pytest.raises(ValueError, match="2 columns of X vary"):
        plots.plot_confidence_band(influence, table, ax=ax)


def test_the_surface(ax, influence):
    plots.plot_influence_surface(influence, GRID, [-9.0, 9.0], ax=ax, name=ODD)
    expected = influence.function([[-2.0]], [9.0], curvature="smoothed")([[-2.0]]) / 100
    assert ax.collections[0].get_array()[1, 0] == pytest.approx(expected[0])


def test_a_classifiers_surface_is_a_line_for_each_class(ax):
    labels = np.where(Y > 0, ODD, "b")
    plots.plot_influence_surface(
        Influence(RobustSVC("logistic").fit(X, labels), X, labels), GRID, ax=ax
    )
    assert [np.sign(line.get_ydata().mean()) for line in ax.lines] == [-1, 1]


def test_the_leading_rows(ax, influence):
    plots.plot_influential_rows(influence, count=3, labels=[ODD] * 80, ax=ax)
    widths = sorted(bar.get_width() for bar in ax.patches)
    assert widths == pytest.approx(np.sort(influence.rows()["influence"])[-3:])
    with pytest.raises(ValueError, match="labels has 1 entries"):
        plots.plot_influential_rows(influence, labels=["a"], ax=ax)


@pytest.mark.parametrize(("question", "n_lines"), [((), 2), (([[0.0]], [1e9]), 3)])
def test_bias_lies_under_its_bounds(ax, influence, question, n_lines):
    plots.plot_bias(influence, *question, fractions=[0.01, 0.1], ax=ax)
    assert len(ax.lines) == n_lines
    assert np.all(np.diff([line.get_ydata() for line in ax.lines], axis=0) < 0)


def test_bias_without_a_bound(ax):
    influence = Influence(RobustSVR("squared").fit(X, Y), X, Y)
    plots.plot_bias(influence, [[0.0]], [1e3], ax=ax)
    assert len(ax.lines) == 1
    assert "not Lipschitz" in ax.get_legend().get_title().get_text()
    with pytest.raises(ValueError, match="without limit"):
        plots.plot_bias(influence, ax=ax)
