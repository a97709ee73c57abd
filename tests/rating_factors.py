"""A book that defies the actuary's settings, and a check that all of them hold at once."""

import numpy as np
import pandas as pd
import pytest

from tailsvm import RatingFactor

SIZES = ["small", "medium", "large", "huge"]


def book(seed, n=2500):
    """Its effects break every constraint below, and the ages and powers have gaps."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": np.where(rng.random(n) < 0.05, np.nan, rng.integers(18, 80, n)),
            "power": np.where(rng.random(n) < 0.05, np.nan, rng.lognormal(4, 0.5, n)),
            "excess": rng.choice([0, 100, 250, 500, 1000, 2000], n),
            "size": pd.Categorical(rng.choice(SIZES, n), SIZES, ordered=True),
            "brand": rng.choice(list("abcdefghij"), n),
            "sex": rng.choice(["f", "m"], n),
        }
    )
    age, power = X.age.fillna(30) / 30, np.log(X.power.fillna(50)) - 4
    t = np.cos(2.5 * age) / 2 + np.sin(3 * power) / 2 + (age - 1.6) * power + np.sin(X.excess) / 4
    t += np.array([0, 0.4, 0.2, 0.7])[X["size"].cat.codes] + 0.3 * (X.sex == "m")
    t += np.where(X.brand < "d", 0.5 * age, 0.0)
    return X, rng.poisson(np.exp(t - 0.5)), t.to_numpy()


def along(predict, X, column, values):
    """A row of figures for each row of X, with the column set to each value in turn."""
    rows = X.loc[X.index.repeat(len(values))].assign(**{column: np.tile(values, len(X))})
    return np.log(np.asarray(predict(rows))).reshape(-1, len(values))


MONOTONE = {
    "age": ("decreasing", np.arange(-40, 150, 1.5)),
    "power": ("increasing", np.geomspace(1, 600, 150)),
    "excess": ("decreasing", [0, 50, 100, 250, 400, 500, 1000, 2000, 3000]),
    "size": ("increasing", SIZES),
}

ALL_SETTINGS = {
    "factors": {
        "age": RatingFactor("decreasing", bands=[30, 45, 60], base=50),
        "power": RatingFactor("increasing"),
        "excess": RatingFactor("decreasing", fixed={0: 1, 500: 0.9}),
        "size": RatingFactor("increasing", bands="auto"),
        "brand": RatingFactor(bands=[["a", "j"], ["b", "c"]], base="largest"),
        "sex": RatingFactor(control=True),
    },
    "interactions": [("age", "power"), ("size", "sex")],
}


def panel(power, n=500):
    """Three rows of each policyholder, far apart. Without a power, y is yes or no."""
    (X, _, t), rng, holders = book(5, n), np.random.default_rng(0), np.tile(np.arange(n), 3)
    means = (np.exp(t - 0.5) * rng.gamma(2, 0.5, n))[holders]
    counts = rng.poisson(means)
    y = {1: counts, 1.5: rng.gamma(2 * counts), 2: rng.gamma(2, means), None: counts > 0}[power]
    return X.iloc[holders].reset_index(drop=True), pd.Series(y), pd.Series(holders)


def assert_all_settings_hold(model, X, y):
    """Of a tariff's means, or of a scorecard's odds."""
    is_scorecard, rows = hasattr(model, "classes_"), X[:30].drop(columns="sex")

    def price(rows):
        return np.exp(model.decision_function(rows)) if is_scorecard else model.predict(rows)

    def upper(rows):
        return model.predict_interval(rows)[1]

    assert model.converged_
    assert np.sum(price(X) / (1 + is_scorecard * price(X))) == pytest.approx(y.sum())
    assert np.array_equal(price(rows), price(X[:30]))
    for name, (way, values) in MONOTONE.items():
        inside = values if name == "size" else [v for v in values if 0 <= v <= X[name].max()]
        for figures in (along(price, rows, name, inside), along(upper, rows[:4], name, inside)):
            assert np.min(np.diff(figures) * (1 if way == "increasing" else -1)) > -1e-12, name
    np.testing.assert_allclose(np.diff(along(price, rows, "excess", [0, 500])), np.log(0.9))
    for name, pairs in {"age": [18, 29.9, 45, 59.9], "brand": list("ajbc")}.items():
        figures = along(price, rows, name, pairs)
        assert np.array_equal(figures[:, ::2], figures[:, 1::2]), name
    assert model.relativities("age", at=[50])["relativity"] == pytest.approx(1)
    assert model.relativities("power", at=[120])["relativity"] > 1.05
    assert {frozenset(columns) for columns, _ in model.interactions_} <= {
        frozenset(["age", "power"])
    }
