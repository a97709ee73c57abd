"""The default search on tables as they come: weak signals, idle columns, gaps and many rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import KFold, cross_val_predict

from tailsvm import DataWarning, InputError, KernelQuantileRegressor, SVMSearchCV
from tailsvm._estimators.protocol import describe
from tailsvm._selection import race, validation
from tailsvm._selection.search import fit_search

pytestmark = pytest.mark.slow
LEVELS = np.array([0.1, 0.5, 0.9, 0.99])


def tuned(X, y, levels=LEVELS, **settings):
    return SVMSearchCV(KernelQuantileRegressor(list(levels), **settings)).fit(X, y)


def pinball(y, curves, levels=LEVELS):
    residuals = y[:, None] - curves
    return np.maximum(levels * residuals, (levels - 1) * residuals).mean(axis=0)


def weak_signal(n_rows, seed, slope=0.3):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows, 14))
    return X, 1000 * np.exp(slope * X[:, 0]) * rng.exponential(size=n_rows)


@pytest.mark.parametrize(
    ("n_rows", "slope", "kernel"),
    [(12_000, 0.3, "rbf"), (3000, 0.3, "matern52"), (1000, 0.3, "rbf"), (1000, 0.0, "rbf")],
)
def test_noisy_curves_keep_their_levels_and_do_not_lose_to_a_constant(n_rows, slope, kernel):
    (X, y), (new, truth) = weak_signal(n_rows, 0, slope), weak_signal(40_000, 1, slope)
    curves = tuned(X, y, kernel=kernel).predict(new)
    errors = np.sqrt(LEVELS * (1 - LEVELS) * (1 / n_rows + 1 / len(new)))
    assert np.all(np.abs(np.mean(truth[:, None] <= curves, axis=0) - LEVELS) < 3 * errors)
    ratios = pinball(truth, curves) / pinball(truth, np.quantile(y, LEVELS))
    assert ratios.max() < (1.0 if n_rows > 10_000 else 1.02)


def test_belgian_claim_sizes_do_not_lose_to_a_constant(outside_data):
    claims = pd.read_parquet(outside_data / "claims" / "beMTPL97.parquet").query("nclaims > 0")
    columns = "coverage ageph sex bm power agec fuel use fleet postcode long lat"
    X, y = claims[columns.split()], claims["average"].to_numpy()
    train, test = np.split(np.random.RandomState(0).permutation(len(y)), [2 * len(y) // 3])
    with pytest.warns(DataWarning, match="postcode"):
        curves = tuned(X.iloc[train], y[train]).predict(X.iloc[test])
    assert np.all(pinball(y[test], curves) < pinball(y[test], np.quantile(y[train], LEVELS)))


def test_out_of_fold_values_are_those_of_the_returned_model(monkeypatch):
    monkeypatch.setattr(race, "_SCREEN_RANK", 60)
    monkeypatch.setattr(race, "_FINAL_RANK", 150)
    monkeypatch.setattr(race, "_MOST_CENTERS", 150)
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (900, 6))
    y = np.sin(3 * X).sum(axis=1) + 0.5 * rng.normal(size=900)
    folds, levels = KFold(3), np.array([0.5, 0.9])
    model = KernelQuantileRegressor(list(levels), kernel="matern32", tol=1e-4)
    search = SVMSearchCV(model, cv=folds)
    approximate = fit_search(search, X, y)
    assert search.best_estimator_.n_centers_ == 150
    refitted = cross_val_predict(clone(search.best_estimator_), X, y, cv=folds)
    # Each refit picks its own centres, from its own rows.
    assert pinball(y, approximate, levels) == pytest.approx(pinball(y, refitted, levels), rel=0.05)


def test_centres_are_added_only_while_they_pay(monkeypatch):
    monkeypatch.setattr(race, "_SCREEN_RANK", 15)
    monkeypatch.setattr(race, "_FINAL_RANK", 30)
    monkeypatch.setattr(race, "_NEGLIGIBLE_LIFT", 0.0)
    rng = np.random.default_rng(0)
    X, noise = rng.uniform(-1, 1, (600, 3)), rng.normal(size=600)
    fine, plain = (
        tuned(X, y, [0.5], kernel="matern32").best_params_["n_centers"]
        for y in (np.sin(3 * X).prod(axis=1) + 0.1 * noise, np.sin(4 * X[:, 0]) + X[:, 1] + noise)
    )
    assert plain == 30
    assert fine >= 120


def policies(n_rows, seed):
    rng = np.random.default_rng(seed)
    age, value = rng.uniform(18, 80, n_rows), rng.lognormal(9, 0.5, n_rows)
    region, is_unknown = rng.integers(40, size=n_rows), rng.random(n_rows) < 0.2
    mean = 6 + ((age - 50) / 35) ** 2 + 0.3 * np.sin(region) + is_unknown
    columns = {"age": age, "value": np.where(is_unknown, np.nan, value), "region": region}
    return pd.DataFrame(columns).astype({"region": str}), rng.lognormal(mean, 0.5)


def with_noise(X, seed):
    rng = np.random.default_rng(seed)
    numbers = dict(zip("abcd", rng.standard_t(3, (4, len(X))), strict=True))
    return X.assign(**numbers, text=rng.integers(2000, size=len(X)).astype(str))


def test_a_gap_is_a_signal_and_columns_of_noise_cost_little():
    (X, y), (new, truth) = policies(3000, 0), policies(20_000, 1)
    search = tuned(X, y)
    known, unknown = (search.predict(new.assign(value=each))[:, 1] for each in (8000, np.nan))
    assert np.median(unknown / known) == pytest.approx(np.e, rel=0.1)
    with pytest.warns(DataWarning):
        curves = tuned(with_noise(X, 2), y).predict(with_noise(new, 3))
    assert np.mean(pinball(truth, curves) / pinball(truth, search.predict(new))) < 1.01


@pytest.mark.parametrize("kernel", ["rbf", "matern52"])
def test_a_large_table_is_searched_on_a_sample_and_fitted_whole(monkeypatch, kernel):
    monkeypatch.setattr(validation, "MOST_ROWS", 600)
    (X, y), (new, truth) = policies(5000, 0), policies(20_000, 1)
    search = SVMSearchCV(KernelQuantileRegressor([0.5, 0.9], kernel=kernel))
    assert np.isfinite(fit_search(search, X, y)[:, 0]).sum() == 600
    assert search.best_params_["kernel"] == "additive" or search.best_estimator_.n_centers_
    curves, on_sample = search.predict(new), clone(search).fit(X[:600], y[:600]).predict(new)
    assert np.mean(truth[:, None] <= curves, axis=0) == pytest.approx([0.5, 0.9], abs=0.025)
    assert np.all(pinball(truth, curves, LEVELS[1:3]) < pinball(truth, on_sample, LEVELS[1:3]))


@pytest.mark.parametrize("n_real", [1, 60])
def test_few_rows_a_column_are_not_fitted_by_their_widths(n_real):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1100, 60))
    truth = 2 * X[:, :n_real].sum(axis=1) / np.sqrt(n_real)
    curves = tuned(X[:100], truth[:100] + rng.normal(size=100), [0.5]).predict(X[100:])
    assert np.std(curves.ravel() - truth[100:]) < (0.2 if n_real == 1 else 0.7) * np.std(truth)


def test_a_straight_line_gets_a_bounded_kernel():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (300, 3))
    search = tuned(X, X.sum(axis=1) + rng.normal(size=300), [0.5])
    assert np.isfinite(describe(search).fitted.kernel.bound)


def test_an_interrupted_search_stays_as_it_was():
    def interrupt(model, X, y):
        raise KeyboardInterrupt

    X, y = policies(100, 0)
    search = tuned(X, y, [0.5])
    before = search.best_estimator_
    with pytest.raises(KeyboardInterrupt):
        search.set_params(scoring=interrupt).fit(X, -y)
    assert search.best_estimator_ is before


def test_skewed_noise_on_many_rows_is_not_taken_for_a_pattern():
    rng = np.random.default_rng(0)
    X = rng.integers(60, size=(45_000, 3)).astype(float)
    centre = np.sin(X / 15).sum(axis=1)
    model = KernelQuantileRegressor(kernel="additive").fit(X, centre + rng.exponential(size=len(X)))
    assert np.abs(model.predict(X) - centre - np.log(2)).mean() < 0.03


def test_a_table_too_large_for_the_full_kernel_is_still_searched(monkeypatch):
    monkeypatch.setattr(validation, "MOST_ROWS", 300)
    X, y = weak_signal(5000, 0)
    with pytest.raises(InputError, match="max_memory"):
        KernelQuantileRegressor(max_memory=8e6).fit(X, y)
    assert tuned(X, y, [0.5], max_memory=8e6).best_estimator_.converged_
