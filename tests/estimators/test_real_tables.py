"""Tables as they come: gaps, new values, many-valued columns and zeros."""

import tracemalloc
import warnings

import convex
import numpy as np
import pandas as pd
import polars as pl
import pytest
from command_line import tailsvm
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from tailsvm import DataWarning, InputError, KernelQuantileRegressor, RobustSVC, RobustSVR, load
from tailsvm._estimators.protocol import describe, frozen_params
from tailsvm.kernels import Gaussian, Linear

SETTINGS = [{}, {"n_centers": 12}, {"kernel": "additive"}]


def table(n_rows=90, seed=0, share=0.2):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.uniform(0, 4, n_rows),
            "region": rng.choice(["east", "north", "west"], n_rows),
            "size": rng.normal(size=n_rows),
        }
    )
    y = np.sin(X["age"]) + (X["region"] == "north") + 0.2 * rng.standard_t(3, n_rows)
    return X.mask(rng.random(X.shape) < [share, share, 0]), y.to_numpy()


def written_out(X):
    """The design that the docs describe, made by pandas."""
    regions = pd.get_dummies(X["region"], dummy_na=True)
    age = X["age"].fillna(X["age"].median())
    return np.column_stack([age, regions, X["size"], X["age"].isna()]).astype(float)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_a_fit_with_gaps_reaches_the_convex_solvers_minimum(settings):
    (X, y), case, lam = table(), convex.CASES["pinball"], 1e-3
    width = {} if "kernel" in settings else {"width": 1.5}
    model = RobustSVR(case.loss, lam=lam, standardize=False, **width, **settings).fit(X, y)
    (function,), p = model.functions_, np.full(len(y), 1 / len(y))

    def gaussian(A, B):
        return np.exp(-cdist(A, B, "sqeuclidean") / 1.5**2)

    K = gaussian(written_out(X), written_out(X))
    if "n_centers" in settings:
        cross = gaussian(written_out(X), function.centers)
        K = cross @ np.linalg.solve(gaussian(function.centers, function.centers), cross.T)
    elif "kernel" in settings:
        K = function.kernel(describe(model).fitted.encode(X)[0])
    least = convex.optimum(case, K, y, p, lam, has_intercept=True).value
    reached = convex.risk(case, y, model.predict(X), p) + lam * function.norm**2
    assert -1e-9 <= reached - least <= model.duality_gap_ + 1e-9
    assert model.n_centers_ == settings.get("n_centers")


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("model", [RobustSVR(), KernelQuantileRegressor([0.3, 0.8])], ids=repr)
def test_weights_equal_repeats_in_any_order_and_container(model, settings):
    (X, y), rng, model = table(), np.random.default_rng(1), clone(model).set_params(**settings)
    counts = rng.integers(0, 4, len(y))
    rows = rng.permutation(np.repeat(np.arange(len(y)), counts))
    repeated = clone(model).fit(pl.from_pandas(X.iloc[rows]), y[rows])
    assert np.array_equal(model.fit(X, y, counts).predict(X), repeated.predict(X))


@pytest.mark.parametrize("settings", [{}, {"n_centers": 60}, {"kernel": "additive"}], ids=str)
@pytest.mark.parametrize("column", ["age", "region"])
def test_an_absence_that_is_the_signal_is_found(column, settings):
    (X, _), (new, _) = table(300), table(200, seed=1)
    y = 5 * X[column].isna() + 0.1 * np.random.default_rng(2).normal(size=300)
    found = KernelQuantileRegressor(**settings).fit(X, y).predict(new)
    is_absent = new[column].isna()
    assert found[is_absent].mean() - found[~is_absent].mean() > 3  # Of 5, untuned.


def test_slopes_reproduce_the_predictions():
    X, y = table()
    model, design = RobustSVR(kernel="linear").fit(X, y), written_out(X)
    design[X["age"].isna(), 0] = 0
    assert design @ model.coef_ + model.intercept_ == pytest.approx(model.predict(X))


def test_a_gap_flag_goes_with_its_column():
    (X, y), plain = table(), RobustSVR("absolute", standardize=False)
    by_name = Gaussian([1, 2]).on(["size", "age"]) + Linear().on("region")
    by_position = Gaussian([1, 2, 2]).on([5, 0, 6]) + Linear().on([1, 2, 3, 4])
    expected = plain.set_params(kernel=by_position).fit(written_out(X), y).predict(written_out(X))
    assert plain.set_params(kernel=by_name).fit(X, y).predict(X) == pytest.approx(
        expected, abs=1e-4
    )


@pytest.mark.parametrize("kernel", ["rbf", "additive"])
def test_one_warning_a_column_gives_the_count_and_an_example(kernel):
    X, y = table(share=0)
    model, new = RobustSVR(kernel=kernel).fit(X, y), X[:4].copy()
    new["region"], new["age"] = ["east", "Mars", None, "Venus"], [None, 1, 2, 400]
    with pytest.warns(DataWarning) as caught:
        assert np.isfinite(model.predict(new)).all()
    age, region = (str(each.message) for each in caught)
    assert "'age' holds a value far outside" in age
    assert "1 of 4 rows, such as 400, and a gap" in age
    assert "not seen in training in 2 of 4 rows, such as 'Mars', and a gap" in region
    for column, fault in (("age", "missing value"), ("region", "'Mars'")):
        with pytest.raises(InputError, match=f"'{column}'.*{fault}"):
            model.set_params(missing="error").predict(X[:2].assign(**{column: new[column][:2]}))


@pytest.mark.parametrize(
    "kernel",
    ["rbf", "linear", "additive", Gaussian().on(["age", "cover"]) * Linear() + 2 * Gaussian()],
    ids=str,
)
def test_an_unseen_category_gets_the_mean_over_those_seen(kernel):
    X, y = table()
    X["cover"] = np.where(np.arange(len(y)) % 4, "basic", "full")
    model, rows = RobustSVR("huber", kernel=kernel).fit(X, y + (X["cover"] == "full")), X[:5]
    regions, covers = (X[name].value_counts(True, dropna=False) for name in ("region", "cover"))
    expected = sum(
        a * b * model.predict(rows.assign(region=region, cover=cover))
        for region, a in regions.items()
        for cover, b in covers.items()
    )
    new = pd.concat([rows.assign(region="Mars", cover=None), rows])
    with pytest.warns(DataWarning):
        found = model.predict(new)
    assert found == pytest.approx([*expected, *model.predict(rows)])


def test_a_new_gap_in_a_number_gets_its_median():
    X, y = table(share=0)
    model = RobustSVR(standardize=False).fit(X, y)
    with pytest.warns(DataWarning):
        found = model.predict(X[:5].assign(age=None))
    assert found == pytest.approx(model.predict(X[:5].assign(age=X["age"].median())))


def test_a_far_date_is_named_and_a_new_record_of_a_long_tail_is_not():
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(200), "D")
    X = pd.DataFrame({"day": days, "amount": rng.pareto(1.5, 200)})
    model = RobustSVR().fit(X, rng.normal(size=200))
    model.predict(X[:1].assign(day=pd.Timestamp("2020-12-01"), amount=4 * X["amount"].max()))
    with pytest.warns(DataWarning, match="'day' .* 2020-01-01 to 2020-07-18 .* 2035-03-13"):
        model.predict(X[:1].assign(day=pd.Timestamp("2035-03-13")))
    with pytest.warns(DataWarning, match="'amount'"):
        model.predict(X[:1].assign(amount=100 * X["amount"].max()))


@pytest.mark.parametrize("kernel", ["rbf", "additive"])
def test_a_column_without_values_is_ignored(kernel):
    X, y = table()
    model = RobustSVR("absolute", kernel=kernel).fit(X.assign(note=None), y)
    expected = clone(model).fit(X, y).predict(X)
    assert model.predict(X.assign(note=None)) == pytest.approx(expected, abs=0.02)
    with pytest.warns(DataWarning, match="'note'"):
        assert model.predict(X.assign(note="filled in")) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("dtype", ["M8[D]", "M8[ns]", "m8[h]", "m8[us]", object])
def test_an_array_of_times_is_read_in_days(dtype):
    days = np.random.default_rng(0).integers(0, 50, (40, 1))
    X = days.astype("m8[D]" if str(dtype).startswith("m") else "M8[D]").astype(dtype)
    X[3], numbers, y = None, np.ma.masked_array(days, np.arange(40) == 3), np.sin(days[:, 0] / 9)
    model = RobustSVR(standardize=False, width=9)
    assert np.array_equal(model.fit(X, y).predict(X), model.fit(numbers, y).predict(numbers))
    assert np.array_equal(
        model.predict(numbers), model.predict(numbers.astype(float).filled(np.nan))
    )


def test_durations_as_y_are_days():
    X, y = table()
    hours = np.round(24 * y)
    expected = RobustSVR().fit(X, hours / 24)
    found = RobustSVR().fit(X, hours.astype("m8[h]").astype("m8[ns]"))
    assert np.array_equal(found.predict(X), expected.predict(X))
    assert found.score(X, pd.Series(hours.astype("m8[h]"))) == expected.score(X, hours / 24)


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", np.nan],
        ["a", "b", None],
        np.ma.array([0, 1, 1], mask=[0, 0, 1]),
        np.array(["2020", "2021", "NaT"], "M8[D]"),
        pd.Series([True, False, None], dtype="boolean"),
        pd.Series(["a", "b", None], dtype="string"),
        pl.Series(["a", "b", None]),
    ],
)
def test_a_missing_label_is_refused(labels):
    with pytest.raises(InputError, match="first in row 2"):
        RobustSVC().fit([[0], [1], [2]], labels)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "--family gamma", "--distribution", "--tail 0.99"])
def test_a_model_of_the_command_line_reads_its_own_table_from_pandas(flags, tmp_path):
    X, y = table(300)
    y = np.exp(y)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(len(y)) * 7 % 50, "D")
    X.assign(smoker=np.where(X["size"] > 0, "Yes", "No"), day=days, y=y).to_csv(
        tmp_path / "t.csv", index=False
    )
    tailsvm(f"fit {tmp_path / 't.csv'} --target y {flags} --no-tune -o {tmp_path / 'm.tsvm'}")
    expected = tailsvm(f"predict {tmp_path / 'm.tsvm'} {tmp_path / 't.csv'}").frame
    expected = expected[:, len(X.columns) + 3]
    found = load(tmp_path / "m.tsvm").predict(pd.read_csv(tmp_path / "t.csv"))
    assert found == pytest.approx(expected.to_numpy())


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"n_centers": 30}, {"kernel": "additive"}], ids=str)
def test_a_hundred_thousand_categories_are_never_written_out(settings):
    rng, n = np.random.default_rng(0), 100_000
    X = pl.DataFrame({"postcode": rng.permutation(n).astype(str), "x": rng.normal(size=n)})
    y, model = (
        X["x"].to_numpy() + 0.3 * rng.normal(size=n),
        RobustSVR("huber", 1.0, tol=1e-3, **settings),
    )
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8
    assert model.score(X[:2000], y[:2000]) > 0.8


@pytest.mark.parametrize("settings", [*SETTINGS, {"target_transform": "asinh"}], ids=str)
def test_curves_on_an_atom_are_exactly_zero(settings):
    rng = np.random.default_rng(0)
    X, y = rng.uniform(size=(5000, 2)), (rng.random(5000) < 0.2) * rng.lognormal(5, 1, 5000)
    model = KernelQuantileRegressor([0.05, 0.5, 0.95], **settings).fit(X[:1500], y[:1500])
    found, y = model.predict(X[1500:]), y[1500:]
    assert np.mean(found[:, :2] == 0) > 0.98
    assert np.mean((found[:, 0] <= y) & (y <= found[:, 2])) > 0.92


def test_a_curve_leaves_the_atom_where_the_quantile_does():
    x = np.random.default_rng(0).uniform(size=(2000, 1))
    y = (np.random.default_rng(1).random(2000) < x[:, 0]) * (10 + x[:, 0])
    low, high = KernelQuantileRegressor().fit(x, y).predict([[0.15], [0.85]])
    assert low == 0
    assert high == pytest.approx(10.85, abs=0.5)


def test_a_warning_names_a_range_of_y_that_no_float_spans():
    X, y = (
        np.arange(60.0)[:, None],
        np.random.default_rng(0).permutation(np.logspace(-300, 300, 60)),
    )
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        RobustSVR("absolute", max_iter=1, tol=1e-14).fit(X, y)
    assert "y runs from 1e-300 to 1e+300" in str(caught[0].message)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_frozen_parameters_give_the_same_fit(settings):
    X, y = table()
    model = RobustSVR("huber", **settings).fit(X, y)
    again = clone(model).set_params(**frozen_params(describe(model))).fit(X, y)
    assert again.predict(X) == pytest.approx(model.predict(X), abs=1e-4)


def test_a_category_of_truth_values_knows_them_as_booleans_too():
    X, y = pd.DataFrame({"is_new": [True, False] * 10}), np.tile([1.0, 5.0], 10)
    assert RobustSVR().fit(X.astype("category"), y).predict(X) == pytest.approx(y, abs=0.1)


def test_a_hard_margin_on_the_additive_kernel():
    X = table()[0]
    labels = X["size"] > 0
    model = RobustSVC("hard_margin", kernel="additive").fit(X, labels)
    assert np.min(model.decision_function(X) * (2 * labels - 1)) == pytest.approx(1, abs=1e-3)
