"""The plots of a search and of its curves draw the numbers that the models give."""

import datetime

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.exceptions import NotFittedError

from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR, SVMSearchCV
from tailsvm.plots import plot_curves, plot_validation_surface

RNG = np.random.default_rng(0)
COLUMNS = {
    "$age$": RNG.uniform(0, 3, 61),
    "region": ["north", "$x^$", "north"] * 20 + ["south"],
    "day": [datetime.date(2020, 1, 1) + datetime.timedelta(k) for k in range(61)],
}
X = np.column_stack([COLUMNS["$age$"], RNG.normal(size=61)])
Y = np.sin(2 * X[:, 0]) + 0.2 * RNG.normal(size=61)


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def drawn(ax):
    ax.figure.canvas.draw()
    return {line.get_label(): line.get_data() for line in ax.lines}


@pytest.mark.parametrize("library", [pd, pl])
def test_curves_are_predictions_with_the_other_columns_typical(library):
    frame = library.DataFrame(COLUMNS)
    model = KernelQuantileRegressor([0.9, 0.1]).fit(frame, Y)
    lines = drawn(plot_curves(model, frame, Y, column="$age$"))
    x = lines["90%"][0]
    rows = {"$age$": x, "region": ["north"] * len(x), "day": [COLUMNS["day"][30]] * len(x)}
    expected = model.predict(library.DataFrame(rows))
    np.testing.assert_allclose(np.column_stack([lines["90%"][1], lines["10%"][1]]), expected)
    assert (x.min(), x.max()) == (X[:, 0].min(), X[:, 0].max())
    np.testing.assert_array_equal(lines["Data"][1], Y)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(("column", "row"), [("region", 1), ("day", 0)])
def test_curves_along_categories_and_dates_pass_through_a_given_row(library, column, row):
    frame = library.DataFrame(COLUMNS)
    model, at = RobustSVR().fit(frame, Y), frame[row : row + 1]
    x, curve = drawn(plot_curves(model, frame, Y, column=column, at=at))["Fit"]
    assert len(x) == len(set(COLUMNS[column]))
    assert curve[0] == pytest.approx(model.predict(at)[0])


def test_a_huge_claim_is_counted_and_does_not_flatten_the_curve():
    y = np.append(Y[:-1], 1e12)
    search = SVMSearchCV(KernelQuantileRegressor(), {"lam": [1e-3]}, cv=2).fit(X, y)
    ax = plot_curves(search, X, y, column=0)
    assert set(drawn(ax)) == {"50%", "Data (1 out of view)"}
    assert ax.get_ylim()[1] < 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": None}, "column must be one of"),
        ({"y": Y[:5]}, "each of 61 rows"),
        ({"at": X[:2]}, "one row"),
        ({"at": X[:1, :1]}, "same columns"),
        ({"model": RobustSVC().fit(X, Y > 0)}, "classifier"),
    ],
)
def test_bad_arguments_for_curves_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        plot_curves(**{"model": RobustSVR().fit(X, Y), "X": X, "column": 0} | options)


def searched(grid):
    return SVMSearchCV(KernelQuantileRegressor([0.2, 0.8]), grid, cv=2).fit(X, Y)


def test_one_number_gives_a_line_of_shortfalls():
    search = searched({"C": [10, 0.1, 1]})
    ax = plot_validation_surface(search)
    x, shortfalls = ax.lines[0].get_data()
    np.testing.assert_allclose(x, [0.1, 1, 10])
    scores = search.cv_results_["mean_test_score"][[1, 2, 0]]
    np.testing.assert_allclose(shortfalls, search.best_score_ - scores, atol=1e-12)


def test_two_numbers_give_a_surface_with_the_best_marked():
    search = searched({"width": [0.1, 1, 10], "lam": [1e-4, 1e-2, 1]})
    ax = plot_validation_surface(search)
    best = search.best_params_
    np.testing.assert_allclose(np.ravel(drawn(ax)["Chosen"]), [best["lam"], best["width"]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("λ", "width")


def test_the_default_search_gives_a_row_for_each_kernel():
    search = searched(None)
    ax = plot_validation_surface(search)
    (lam,), (row,) = drawn(ax)["Chosen"]
    labels = [label.get_text() for label in ax.get_yticklabels()]
    assert lam == pytest.approx(np.sqrt(np.prod(search.best_params_["lam"])))
    assert ("asinh y" in labels[row]) == (search.best_params_["target_transform"] == "asinh")
    assert any("additive" in label for label in labels)
    assert any("matern52" in label for label in labels)
    assert len(ax.collections[0].get_offsets()) == len(search.cv_results_["params"])


def test_a_surface_needs_a_fitted_search_that_varied_a_number():
    with pytest.raises(NotFittedError):
        plot_validation_surface(SVMSearchCV(RobustSVR()))
    with pytest.raises(ValueError, match="must be a fitted SVMSearchCV"):
        plot_validation_surface(RobustSVR())
    with pytest.raises(ValueError, match="no positive number"):
        plot_validation_surface(searched({"kernel": ["rbf", "matern12"]}))
