"""Each setting of a `RatingFactor` holds exactly, alone and with the others."""

import datetime

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from rating_factors import ALL_SETTINGS, MONOTONE, along, assert_all_settings_hold, book, panel
from scipy.special import expit

import tailsvm
from tailsvm import InputError, KernelLogisticRegression, KernelTweedieRegressor
from tailsvm import RatingFactor as Factor
from tailsvm._additive.design import Design
from tailsvm._estimators.tariff import fitting
from tailsvm._runtime.threads import Resources


@pytest.mark.filterwarnings("ignore::tailsvm.DataWarning")
@pytest.mark.parametrize(
    ("seed", "interactions", "more"),
    [
        (0, "auto", {}),
        (1, [("age", "power"), ("age", "brand"), ("size", "power", "sex")], {}),
        (2, [("age", "power")], {"age": {"bands": "auto"}, "power": {"bands": [30, 60, 90]}}),
        (3, "auto", {"excess": {"fixed": {100: 1, 1000: 0.8}}, "size": {"bands": "auto"}}),
    ],
)
def test_every_price_and_limit_is_monotone(seed, interactions, more):
    X, y, _ = book(seed)
    factors = {name: Factor(way, **more.get(name, {})) for name, (way, _) in MONOTONE.items()}
    model = KernelTweedieRegressor(factors=factors, interactions=interactions).fit(X, y)
    assert model.converged_
    assert model.predict(X).sum() == pytest.approx(y.sum())
    assert model.interactions_
    rows, table = (
        pd.concat([X[:25], X[:3].assign(brand="new")], ignore_index=True),
        model.rating_table(),
    )
    for name, (way, values) in MONOTONE.items():
        sign, found = 1 if way == "increasing" else -1, model.relativities(name, at=values)
        for figures in (
            along(model.predict, rows, name, values),
            along(table.predict, rows, name, values),
            along(model.predict_interval, rows[-6:], name, values),
            np.log([found["relativity"], found["lower"], found["upper"]]),
        ):
            assert np.min(sign * np.diff(figures)) > -1e-12
    assert np.ptp(np.log(model.relativities("size")["relativity"])) > 0.3
    assert np.abs(table.predict(X) / model.predict(X) - 1).max() <= 0.005


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("power", [1, 1.5, None])
def test_the_constrained_fit_is_a_convex_solvers_and_its_gap_is_never_too_small(power, monkeypatch):
    X, y, _ = book(4, 400)
    factors = {name: Factor(way) for name, (way, _) in MONOTONE.items()}
    factors["excess"] = Factor("decreasing", fixed={0: 1, 500: 0.9})
    solved, solve = [], fitting.solve

    def watched(problem, *args, **options):
        solved.append((problem, solve(problem, *args, **options)))
        return solved[-1][1]

    monkeypatch.setattr(fitting, "solve", watched)
    model = KernelTweedieRegressor(power) if power else KernelLogisticRegression()
    model.set_params(factors=factors, interactions=[("age", "size")])
    for max_iter in (1, 2, None):
        model.set_params(max_iter=max_iter).fit(X, y if power else y > 0)
    rows, kernel, (objective,) = solved[0][0].rows, solved[0][0].kernel, solved[0][0].objectives
    size = kernel.limits.shape[1] + 1
    Z, v = (
        Design.of(kernel, rows.X, True, Resources(1)).features(np.arange(size)),
        cp.Variable(size),
    )
    t = Z @ v + rows.response.offset
    if power is None:
        risk = rows.p @ cp.logistic(cp.multiply(1 - 2 * rows.y, t))
    elif power == 1:
        risk = rows.p @ cp.exp(t) - (rows.p * rows.y) @ t
    else:
        risk = 2 * rows.p @ cp.exp(t / 2) + 2 * (rows.p * rows.y) @ cp.exp(-t / 2)
    goal, (low, high) = risk + objective.lam * cp.sum_squares(v[:-1]), kernel.limits
    lows, highs = np.flatnonzero(low > -np.inf), np.flatnonzero(high < np.inf)
    limits = [v[lows] >= low[lows], v[highs] <= high[highs]]
    least = cp.Problem(cp.Minimize(goal), limits).solve(cp.CLARABEL)
    assert np.sum(np.abs(v.value[lows] - low[lows]) < 1e-6) > 5
    for _, fitted in solved:
        v.value = fitted.functions[0].v
        assert all(np.max(limit.violation()) == 0 for limit in limits)
        assert -1e-7 < goal.value - least <= fitted.gap + 1e-7
    assert solved[0][1].gap > 1e-6 > fitted.gap


def test_bands_include_their_lower_ends_and_levels_share_theirs():
    X, y, _ = book(0)
    factors = {
        "age": Factor(bands=[25, 45.5, 200]),
        "brand": Factor(bands=[["a", "j"], ["b", "c"]]),
    }
    model = KernelTweedieRegressor(factors=factors).fit(X, y)
    prices = along(model.predict, X[:9], "age", [18, 24.999, 25, 45.499, 45.5, 79])
    assert np.array_equal(prices[:, ::2], prices[:, 1::2])
    assert np.all(np.diff(prices[:, ::2]) != 0)
    prices = along(model.predict, X[:9], "brand", list("ajbcde"))
    assert np.array_equal(prices[:, 0:4:2], prices[:, 1:4:2])
    assert np.all(prices[:, 4] != prices[:, 5])


def test_automatic_bands_are_few_and_round_and_lose_little():
    (X, y, _), (new, _, truth) = book(0, 6000), book(1)
    free = KernelTweedieRegressor().fit(X, y)
    banded = KernelTweedieRegressor(factors=dict.fromkeys(X, Factor(bands="auto"))).fit(X, y)
    errors = [np.std(np.log(each.predict(new)) - truth) for each in (free, banded)]
    assert errors[1] < 1.5 * errors[0] < 0.4 * np.std(truth)
    powers = np.arange(100, 2000) / 10
    steps = np.flatnonzero(np.diff(banded.relativities("power", at=powers)["relativity"]))
    assert 3 < len(steps) < 20
    assert np.all(powers[steps + 1] % 0.5 == 0)
    assert len({*banded.relativities("brand")["relativity"]}) <= 4
    table = banded.rating_table()
    np.testing.assert_allclose(table.predict(X), banded.predict(X), rtol=1e-12)


@pytest.mark.parametrize(
    ("name", "fixed", "more"),
    [
        ("excess", {0: 1.0, 500: 0.9, "2000": 0.5}, {}),
        ("excess", {0: 2.0, 500: 1.8}, {"monotone": "decreasing"}),
        ("brand", {"a": 1.0, "j": 3.0}, {}),
        ("age", {20: 1.5, 50: 1.0}, {"bands": [25, 40, 60]}),
        ("sex", {"f": 1.0, "m": 1.0}, {}),
    ],
)
def test_fixed_levels_stand_in_their_ratios_in_every_row(name, fixed, more):
    X, y, _ = book(1)
    levels = [float(key) if name == "excess" else key for key in fixed]
    factor = Factor(fixed=fixed, base=levels[0], **more)
    model = KernelTweedieRegressor(factors={name: factor}).fit(X, y)
    ratios = np.array([*fixed.values()]) / fixed[next(iter(fixed))]
    prices = along(model.predict, X[:40], name, levels)
    np.testing.assert_allclose(np.exp(prices - prices[:, :1]) / ratios, 1, rtol=1e-12)
    found = model.relativities(name, at=levels)
    np.testing.assert_allclose(
        [found[k] / ratios for k in ("relativity", "lower", "upper")], 1, 1e-6
    )
    assert model.predict(X).sum() == pytest.approx(y.sum())


def test_the_rest_is_fitted_around_fixed_relativities():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"old": rng.random(20_000) < 0.5})
    X["excess"] = np.where(rng.random(20_000) < np.where(X.old, 0.9, 0.1), 500, 0)
    y = rng.poisson(np.where(X.excess > 0, 0.5, 1.0))
    model = KernelTweedieRegressor(factors={"excess": Factor(fixed={0: 1, 500: 1})}).fit(X, y)
    young, old = model.relativities("old")["relativity"]
    assert old / young == pytest.approx(0.55 / 0.95, rel=0.04)


def test_a_base_changes_no_price():
    X, y, _ = book(2)
    plain = KernelTweedieRegressor().fit(X, y)
    factors = {"age": Factor(base=40), "brand": Factor(base="largest")}
    based = KernelTweedieRegressor(factors=factors).fit(X, y)
    np.testing.assert_allclose(based.predict(X), plain.predict(X), rtol=1e-12)
    for name, value in (("age", 40), ("brand", X.brand.mode()[0])):
        found = based.relativities(name, at=[value])
        np.testing.assert_allclose([found[k] for k in ("relativity", "lower", "upper")], 1, 1e-6)
    np.testing.assert_allclose(np.prod([*based.contributions(X).values()], 0), plain.predict(X))


@pytest.mark.parametrize("kind", [KernelTweedieRegressor, KernelLogisticRegression])
def test_no_column_stands_in_for_a_control(kind):
    rng = np.random.default_rng(0)
    is_male = rng.random(20_000) < 0.5
    job = np.where(rng.random(20_000) < np.where(is_male, 0.85, 0.15), "miner", "nurse")
    X = pd.DataFrame({"sex": np.where(is_male, "m", "f"), "job": job, "km": rng.random(20_000)})
    y = 1 * (rng.random(20_000) < expit(-2 + is_male + X.km))
    model = kind(factors={"sex": Factor(control=True)}).fit(X, y)
    price = getattr(model, "predict_proba", model.predict)
    np.testing.assert_allclose(
        model.relativities("job")["relativity"], 1, atol=0.045
    )  # Three errors.
    assert kind().fit(X[["job", "km"]], y).relativities("job")["relativity"][0] > 1.2
    for other in (X.drop(columns="sex"), X.assign(sex="other")):
        assert np.array_equal(price(other), price(X))
    assert price(X).reshape(len(X), -1)[:, -1].sum() == pytest.approx(y.sum())
    assert [column.name for column in model.rating_table().columns if column.name == "sex"] == []


@pytest.mark.parametrize("power", [1, 1.5, 2, None])
def test_all_settings_hold_together_with_groups(power):
    X, y, holders = panel(power)
    model = KernelTweedieRegressor(power) if power else KernelLogisticRegression()
    assert_all_settings_hold(model.set_params(**ALL_SETTINGS).fit(X, y, groups=holders), X, y)


def test_an_ordered_category_borrows_from_its_neighbours():
    rng = np.random.default_rng(0)
    labels, grade = [f"g{k}" for k in rng.permutation(25)], rng.integers(25, size=1500)
    y, text = (
        rng.poisson(np.exp(np.sin(grade / 6))),
        pd.DataFrame({"grade": np.take(labels, grade)}),
    )
    errors = [
        np.std(np.log(KernelTweedieRegressor().fit(X, y).predict(X)) - np.sin(grade / 6))
        for X in (text, text.astype(pd.CategoricalDtype(labels, ordered=True)))
    ]
    assert errors[1] < 0.7 * errors[0]


def test_a_constrained_model_is_saved_whole(tmp_path):
    X, y, _ = book(0, 600)
    X["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(X.index, "D")
    factors = {
        "age": Factor("decreasing", base=40),
        "excess": Factor(fixed={0: 1, 500: 0.9}),
        "day": Factor("increasing", bands=[datetime.date(2024, 7, 1), "2025-01-01"]),
        "sex": Factor(control=True),
    }
    model = KernelTweedieRegressor(factors=factors, interactions=[("age", "power")]).fit(X, y)
    tailsvm.save(model, tmp_path / "model.tsvm")
    loaded, X = tailsvm.load(tmp_path / "model.tsvm"), X.drop(columns="sex")
    assert np.array_equal(loaded.predict_interval(X), model.predict_interval(X))
    assert np.array_equal(loaded.rating_table().predict(X), model.rating_table().predict(X))


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("ages", {}, "no column 'ages', which factors names"),
        ("age", {"monotone": "up"}, "monotone must be.*'up'"),
        ("age", {"bands": [30, 25]}, "'age' needs bands whose ends rise"),
        ("age", {"bands": [["a"]]}, "'age' holds numbers, but bands has"),
        ("age", {"bands": [30], "fixed": {20: 1, 25: 2}}, "20 and 25 in one of its bands"),
        ("power", {"fixed": {50: 0}}, "positive relativities; 50 has 0"),
        ("excess", {"fixed": {300: 1}}, "'excess' has no value 300, which fixed names"),
        ("excess", {"monotone": "decreasing", "fixed": {0: 1, 500: 1.1}}, "0 and 500 go the other"),
        ("brand", {"monotone": "increasing"}, "'brand' is a category without an order"),
        ("brand", {"base": "z"}, "'brand' has no level 'z', which base names"),
        ("brand", {"bands": [["a", "b"], ["b"]]}, "level 'b' twice"),
        ("brand", {"bands": [1, 2]}, "its bands are lists of levels"),
        ("size", {"monotone": "increasing", "bands": [["small", "huge"]]}, "neighbouring levels"),
        ("sex", {"control": True, "base": "f"}, "'sex' is a control"),
    ],
)
def test_a_refusal_says_which_setting(name, settings, words):
    X, y, _ = book(0, 200)
    with pytest.raises(InputError, match=words):
        KernelTweedieRegressor(factors={name: Factor(**settings)}).fit(X, y)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"interactions": [("age", "km")]}, "no column 'km', which interactions names"),
        ({"interactions": [("age", "age")]}, "two or three different columns"),
        ({"interactions": [("age", "sex")], "kernel": "rbf"}, 'need kernel="additive"'),
        ({"factors": {"age": "increasing"}}, "factors must be a dict of a RatingFactor"),
    ],
)
def test_other_refusals(settings, words):
    X, y, _ = book(0, 200)
    with pytest.raises(InputError, match=words):
        KernelTweedieRegressor(**settings).fit(X, y)
