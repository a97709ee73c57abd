"""The tail plots draw the right numbers, on the right axes, and leave matplotlib as it was."""

import io

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

from tailsvm import plots
from tailsvm.plots._style import literal
from tailsvm.tails import TailWarning, fit_gpd

VALUES = stats.genpareto.rvs(0.4, size=400, random_state=0)
FIT = fit_gpd(VALUES, n_extremes=80)
LAW = stats.genpareto(FIT.shape, FIT.threshold, FIT.scale)
PLOTS = [
    (plots.plot_excess_distribution, FIT),
    (plots.plot_tail, FIT),
    (plots.plot_tail_residuals, FIT),
    (plots.plot_tail_qq, FIT),
    (plots.plot_mean_excess, VALUES),
    (plots.plot_shape_by_threshold, VALUES),
]


@pytest.fixture(autouse=True)
def _headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def shown_text(figure):
    """Render the figure, and return an SVG that holds its text as the reader sees it."""
    svg = io.StringIO()
    with mpl.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    return svg.getvalue()


def band_at(ax, x):
    points = ax.collections[0].get_paths()[0].vertices
    return np.unique(points[np.isclose(points[:, 0], x), 1])


@pytest.mark.slow
@pytest.mark.parametrize(("plot", "data"), PLOTS)
def test_draws_on_given_or_new_axes_without_changing_settings(plot, data):
    settings = dict(mpl.rcParams)
    given = Figure().subplots()
    assert plot(data, ax=given) is given
    assert not plt.get_fignums()
    ax = plot(data)
    assert all([ax.get_title(), ax.get_xlabel(), ax.get_ylabel(), ax.get_legend()])
    assert dict(mpl.rcParams) == settings


def test_distribution_plots_show_the_sample_and_the_fit():
    ranks = np.arange(1, 81) / 81
    points, curve = plots.plot_excess_distribution(FIT).lines
    assert_allclose(points.get_data(), [np.sort(VALUES)[-80:], ranks])
    assert_allclose(curve.get_ydata(), LAW.cdf(curve.get_xdata()))
    ax = plots.plot_tail(FIT)
    points, curve = ax.lines
    assert ax.get_xscale() == ax.get_yscale() == "log"
    assert_allclose(points.get_ydata(), 0.2 * (1 - ranks))
    assert_allclose(curve.get_ydata(), 0.2 * LAW.sf(curve.get_xdata()))


def test_residual_plots_show_exponential_residuals():
    residuals = -LAW.logsf(VALUES[FIT.threshold < VALUES])
    assert_allclose(plots.plot_tail_residuals(FIT).lines[0].get_ydata(), residuals)
    ax = plots.plot_tail_qq(FIT)
    expected = stats.expon.ppf(np.arange(1, 81) / 81)
    assert_allclose(ax.lines[0].get_data(), [expected, np.sort(residuals)])
    largest_of_80 = stats.expon.ppf(np.array([0.025, 0.975]) ** (1 / 80))
    assert_allclose(band_at(ax, expected[-1]), largest_of_80)


def test_threshold_plots_show_the_estimates_and_their_errors():
    weights = np.random.default_rng(0).integers(0, 3, 400)
    repeated = np.repeat(VALUES, weights)
    excesses, fit = repeated[repeated > 2] - 2, fit_gpd(repeated, 2)
    for plot, estimate, error in [
        (plots.plot_mean_excess, excesses.mean(), stats.sem(excesses, ddof=0)),
        (plots.plot_shape_by_threshold, fit.shape, fit.shape_se),
    ]:
        ax = plot(VALUES, [2, 1], sample_weight=weights, confidence=0.9)
        assert_allclose(ax.lines[0].get_xydata()[1], [2, estimate])
        assert_allclose(band_at(ax, 2), stats.norm.interval(0.9, estimate, error))
        assert ax.child_axes[0].get_xticklabels()[-1].get_text() == str(len(excesses))


@pytest.mark.slow
def test_a_boundary_fit_is_drawn_and_called_so():
    with pytest.warns(TailWarning):
        fit = fit_gpd([1, 2, 3, 4, 5], 0)
    text = shown_text(plots.plot_gpd_diagnostics(fit))
    assert "not an estimate" in text
    assert "Infinite" in text


def test_capped_values_are_drawn_as_doubtful():
    ax = plots.plot_shape_by_threshold(np.minimum(VALUES, 4))
    assert "Doubtful fit" in shown_text(ax.figure)


def test_a_negative_threshold_plots_the_excess():
    ax = plots.plot_tail(fit_gpd(VALUES - 10, -9))
    assert ax.get_xlabel().startswith("Excess of value over -9")
    assert_allclose(ax.lines[0].get_xdata(), np.sort(VALUES[VALUES > 1]) - 1)


@pytest.mark.slow
@pytest.mark.parametrize(("plot", "data"), PLOTS[:2] + PLOTS[4:])
def test_names_stay_text(plot, data):
    assert "$x^$" in shown_text(plot(data, name="$x^$").figure)


@pytest.mark.parametrize("text", ["$x^$", r"\$a$b", "_hidden", "5$"])
def test_literal_text_reaches_a_legend_unchanged(text):
    ax = Figure().subplots()
    ax.plot([0, 1], label=literal(text))
    ax.legend()
    assert f"{text}</text>" in shown_text(ax.figure)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plots.plot_tail(FIT, confidence=95), "confidence"),
        (lambda: plots.plot_tail_qq(FIT, confidence=95), "confidence"),
        (lambda: plots.plot_mean_excess(VALUES, confidence=95), "confidence"),
        (lambda: plots.plot_mean_excess(VALUES, [1, 1e9]), "leaves 0 exceedances"),
        (lambda: plots.plot_shape_by_threshold(VALUES[:10]), "Give thresholds"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert not plt.get_fignums()
