"""`DistributionRegressor` recovers known distributions from awkward claims."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator

from tailsvm import DataWarning, DistributionRegressor, InputError, KernelQuantileRegressor
from tailsvm.tails import TailWarning

CLAIMS = Path(__file__).parents[3] / "shared/data/claims"
NOISE = stats.burr12(2, 1.4)
POINTS = np.array([[0.2], [0.8]])


def quick(**settings):
    return DistributionRegressor(KernelQuantileRegressor(kernel="linear"), n_jobs=1, **settings)


def draw(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(size=(n, 1))
    return X, 10 * np.exp(X[:, 0]) * NOISE.rvs(n, random_state=rng), rng


@pytest.mark.slow
def test_the_default_model_finds_the_quantiles():
    X, y, _ = draw(1000)
    found = DistributionRegressor(n_jobs=1).fit(X, y).predict_distribution(POINTS)
    levels = [0.1, 0.5, 0.9, 0.99]
    assert_allclose(found.quantile(levels), 10 * np.exp(POINTS) * NOISE.ppf(levels), rtol=0.25)


@pytest.mark.slow
def test_limits_and_deductibles_that_depend_on_x_are_undone():
    X, y, rng = draw(8000)
    low = rng.choice([0, 10], len(y), p=[0.3, 0.7]) * (X[:, 0] > 0.5)
    high = rng.choice([25, 40, 200], len(y))
    rows = y > low
    seen, flags = (
        np.minimum(y, high)[rows],
        {"censored": (y >= high)[rows], "truncated_at": low[rows]},
    )
    d = quick().fit(X[rows], seen, **flags).predict_distribution(POINTS)
    assert_allclose(
        d.quantile([0.25, 0.5, 0.9]), 10 * np.exp(POINTS) * NOISE.ppf([0.25, 0.5, 0.9]), rtol=0.08
    )
    truth = integrate.quad(lambda v: NOISE.sf(v / 10 / np.exp(POINTS)).mean(), 40, 140)[0]
    assert d.pooled().layer(100, 40) == pytest.approx(truth, rel=0.15)
    with pytest.warns(TailWarning, match="round amounts"):
        naive = quick().fit(X[rows], seen).predict_distribution(POINTS)
    assert naive.pooled().layer(100, 40) < 0.7 * truth


def test_the_distribution_is_given_the_least_deductible():
    _, y, rng = draw(20_000)
    low = rng.choice([5, 20], len(y))
    d = (
        DistributionRegressor()
        .fit(None, y[y > low], truncated_at=low[y > low])
        .predict_distribution()
    )
    assert d.cdf(5) == 0
    assert_allclose(
        d.quantile([0.1, 0.5, 0.95])[0], np.quantile(y[y > 5], [0.1, 0.5, 0.95]), rtol=0.03
    )


@pytest.mark.slow
def test_mostly_zero_costs():
    X, y, rng = draw(20_000)
    y *= rng.random(len(y)) < expit(3 * X[:, 0] - 3.1)
    model = quick().fit(X, y)
    d, chances = model.predict_distribution(POINTS), expit(3 * POINTS[:, 0] - 3.1)
    assert model.has_atom_
    assert_allclose(d.cdf(0), 1 - chances, atol=0.02)
    assert_allclose(d.mean(), chances * 10 * np.exp(POINTS[:, 0]) * NOISE.mean(), rtol=0.15)
    assert np.all(d.quantile([1e-9, 0.05, 0.5]) == 0)
    assert d.sample(1000, 0).min() == 0 == d.cdf(-1e-300).max()
    assert np.min(d.quantile_interval(0.9)) == 0


@pytest.mark.slow
def test_wild_claims_are_listed_with_their_effect():
    X, y, _ = draw(4000)
    clean = quick().fit(X, y)
    assert len(clean.suspects()["row"]) == 0
    wild = np.append(100 * y[:10], y[10:])
    with pytest.warns(TailWarning, match="Check the suspects"):
        model = quick().fit(X, wild)
    listed = pd.DataFrame(model.suspects())
    assert set(np.flatnonzero(wild > 2 * y.max())) <= set(listed.row)
    # The very largest true claims lie among the wild ones, and cannot be told from them.
    assert set(listed.row) <= {*range(10), *np.argsort(y / np.exp(X[:, 0]))[-3:]}
    assert_allclose(listed.value, wild[listed.row])
    assert listed.probability.is_monotonic_increasing

    def mean(fitted):
        return fitted.predict_distribution(X).pooled().mean()[0]

    kept = np.arange(4000) != listed.row[0]
    with pytest.warns(TailWarning, match="Check the suspects"):
        refit = quick().fit(X[kept], wild[kept])
    assert listed.effect[0] == pytest.approx(mean(model) - mean(refit), rel=0.35)
    robust = quick(tail_method="robust").fit(X, wild)
    for mended in (model.without_suspects(), robust):
        assert abs(mean(mended) - mean(clean)) < (mean(model) - mean(clean)) / 3


def test_a_tail_ends_only_on_clear_evidence():
    y = np.random.default_rng(0).beta(2, 3, 20_000)
    ended = DistributionRegressor().fit(None, y).predict_distribution()
    assert ended.exceedance_probability(y.max()) > 1e-7 > 1e-15 > ended.exceedance_probability(1.2)
    for model, rows in [
        (DistributionRegressor(min_shape=0), 20_000),
        (DistributionRegressor(), 100),
    ]:
        assert model.fit(None, y[:rows]).predict_distribution().exceedance_probability(1.2) > 0


@pytest.mark.slow
@pytest.mark.skipif(not CLAIMS.exists(), reason="needs ../shared")
def test_no_year_rules_out_the_largest_reinsured_claim():
    table = pd.read_parquet(CLAIMS / "besecura.parquet")
    model = quick(threshold_quantile=0.9).fit(table[["Year"]], table.Loss, truncated_at=1.2e6)
    d = model.predict_distribution(table[["Year"]])
    assert d.exceedance_probability(table.Loss.max()).min() > 0
    assert d.quantile(1e-9).min() >= 1.2e6


def test_weights_are_repeats_and_the_order_of_rows_does_not_matter():
    X, y, rng = draw(300)
    weights = rng.integers(0, 3, 300)
    rows = rng.permutation(np.repeat(np.arange(300), weights))
    weighted, repeated = quick().fit(X, y, weights), quick().fit(X[rows], y[rows])
    assert_allclose(*(m.predict_distribution(POINTS).mean() for m in (weighted, repeated)))


def test_sampling_weights_and_y_have_no_units():
    X, y, rng = draw(300)
    weights = rng.uniform(0.5, 1, 300)
    small, large = (
        quick(weight_kind="sampling").fit(X, unit * y, weights / unit).predict_distribution(POINTS)
        for unit in (1, 2.0**30)
    )
    assert_allclose(large.mean(), 2.0**30 * small.mean(), rtol=1e-4)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_with_gaps_and_categories_that_only_zeros_have(library):
    X, y, rng = draw(400)
    kinds = rng.choice(["car", "van", "bike"], 400).tolist()
    y[np.equal(kinds, "bike") | (rng.random(400) < 0.3)] = 0
    frame = library.DataFrame({"age": [None, *X[1:, 0]], "kind": kinds})
    model = pickle.loads(pickle.dumps(clone(quick()).fit(frame, y)))
    assert list(model.feature_names_in_) == ["age", "kind"]
    chances = model.predict_distribution(frame).exceedance_probability(0)
    assert chances[np.equal(kinds, "bike")].max() < 0.1
    with pytest.warns(DataWarning, match="'kind' holds a category not seen"):
        model.predict(library.DataFrame({"age": [0.5], "kind": ["boat"]}))
    with pytest.raises(ValueError, match="was fitted with X"):
        model.predict_distribution(None)


def test_an_absurd_claim_leaves_the_robust_fit_alone():
    X, y, _ = draw(500)
    near, far = (quick(tail_method="robust").fit(X, np.append(top, y[1:])) for top in (1e9, 1e300))
    assert far.suspects()["row"].tolist() == [0]
    assert_allclose(
        *(m.predict_distribution(POINTS).quantile([0.5, 0.99]) for m in (near, far)), rtol=0.01
    )


def test_a_tail_of_few_rows_says_so():
    with pytest.warns(TailWarning, match="rests on only 10 uncensored rows"):
        DistributionRegressor().fit(None, draw(40)[1])


class OnDraws(DistributionRegressor):
    """scikit-learn's checks fit a few labels, which have no tail. Here each row becomes four."""

    def fit(self, X, y, sample_weight=None):
        try:
            return super().fit(X, y, sample_weight)
        except InputError as error:
            if "A distribution with a tail needs" not in str(error):
                raise
        rows = np.repeat(np.arange(len(labels := np.ravel(np.asarray(y, float)))), 4)
        draws = (1 + labels[:, None]) * NOISE.ppf(np.linspace(0.05, 0.95, 4))
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        X = X.iloc[rows] if isinstance(X, pd.DataFrame) else np.asarray(X)[rows]
        return super().fit(X, draws.ravel(), weights)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tailsvm.tails.TailWarning", "ignore::tailsvm.DataWarning")
def test_scikit_learns_interface_checks_pass_where_y_has_a_tail():
    model = OnDraws(KernelQuantileRegressor(kernel="linear"), n_jobs=1)
    results = check_estimator(model, on_skip=None, on_fail=None, legacy=False)
    assert len(results) > 10
    assert {r["check_name"]: r["exception"] for r in results if r["status"] != "passed"} == {}


def test_threads_change_nothing_and_progress_is_shown(capsys):
    X, y, _ = draw(200)
    serial, parallel = quick().fit(X, y), quick().set_params(n_jobs=2, verbose=True).fit(X, y)
    assert np.array_equal(serial.predict(X), parallel.predict(X))
    assert "Distribution: 100%" in capsys.readouterr().err


Y = draw(100)[1]


@pytest.mark.parametrize(
    ("settings", "y", "options", "message"),
    [
        ({}, Y, {"censored": True}, "Every row is censored"),
        ({}, Y, {"censored": Y < 5, "truncated_at": 5 * (Y < 5)}, "under its truncated_at"),
        ({}, Y[:8], {}, "at least 12 rows"),
        ({}, 0 * Y, {}, "at least 12 rows"),
        ({}, 1 + (Y > 10), {}, "4 distinct values of y .* got 2"),
        ({}, Y, {"sample_weight": 0.01}, 'weight_kind="sampling"'),
        ({}, np.append(Y, np.nan), {}, "missing value"),
        ({"threshold_quantile": 0.999}, Y, {}, "lower threshold_quantile"),
        ({"threshold_quantile": 0.98}, Y, {}, "lower threshold_quantile"),
        ({"threshold_quantile": 90}, Y, {}, "threshold_quantile must be"),
        ({"tail_method": "mle"}, Y, {}, "tail_method must be"),
        ({"estimator": "rbf"}, Y, {}, "estimator must be"),
    ],
)
def test_what_cannot_be_fitted_is_refused(settings, y, options, message):
    with pytest.raises(ValueError, match=message):
        DistributionRegressor(**settings).fit(None, y, **options)
