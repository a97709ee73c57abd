"""The classical strategies, against scikit-learn's own searches and plain refits."""

import pickle

import joblib
import numpy as np
import pytest
from scipy.stats import loguniform
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit
from sklearn.svm import SVR

from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR, SVMSearchCV
from tailsvm.losses import Hinge
from tailsvm.metrics import shifted_risk, shifted_risk_scorer

GRID = {"width": [0.1, 1.0, 10.0], "lam": [1e-4, 1e-2, 1.0]}
FOLDS = KFold(3, shuffle=True, random_state=0)


@pytest.fixture
def wave():
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (120, 1))
    return X, np.sin(2 * X[:, 0]) + 0.2 * rng.standard_t(2, 120)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "scoring"),
    [
        (KernelQuantileRegressor([0.9, 0.2]), None),
        (KernelQuantileRegressor(target_transform="asinh"), None),
        (RobustSVR("huber", epsilon=0.3), shifted_risk_scorer()),
        (RobustSVC(), shifted_risk_scorer(loss=Hinge())),
    ],
)
def test_a_grid_scores_as_scikit_learn_does_by_separate_fits(wave, model, scoring):
    X, y = wave
    y = np.sign(y) if isinstance(model, RobustSVC) else y
    ours = SVMSearchCV(model, GRID, cv=FOLDS).fit(X, y)
    theirs = GridSearchCV(model, GRID, scoring=scoring, cv=FOLDS).fit(X, y)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert (ours.best_params_, ours.best_index_) == (theirs.best_params_, theirs.best_index_)
    for name in ("mean_test_score", "split1_test_score", "std_test_score"):
        np.testing.assert_allclose(ours.cv_results_[name], theirs.cv_results_[name], atol=0.01)
    assert ours.best_score_ == ours.cv_results_["mean_test_score"].max()


def test_a_grid_of_gamma_and_c_agrees_with_libsvm(wave):
    grid = {"gamma": [0.02, 1.0], "C": [0.1, 10], "epsilon": [0.05, 0.5]}
    options = {"scoring": "neg_mean_absolute_error", "cv": FOLDS}
    ours = SVMSearchCV(RobustSVR(standardize=False), grid, **options).fit(*wave)
    theirs = GridSearchCV(SVR(tol=1e-6), grid, **options).fit(*wave)
    assert ours.best_params_ == theirs.best_params_
    np.testing.assert_allclose(
        ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], rtol=0.02
    )
    assert ours.score(*wave) == pytest.approx(theirs.score(*wave), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["grid", "two_stage", "random", "nelder_mead", "pattern"])
@pytest.mark.parametrize("grid", [None, {"width": [0.02, 0.3, 5], "lam": [1e-6, 1e-3, 1.0]}])
def test_every_strategy_finds_the_curve(wave, strategy, grid):
    X, y = wave
    search = SVMSearchCV(RobustSVR("absolute"), grid, strategy, cv=3, n_iter=25).fit(X, y)
    assert np.abs(search.predict(X) - np.sin(2 * X[:, 0])).mean() < 0.12
    again = clone(search.estimator).set_params(**search.best_params_).fit(X, y)
    np.testing.assert_array_equal(again.predict(X), search.predict(X))
    assert search.cv_results_["rank_test_score"][search.best_index_] == 1


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["two_stage", "nelder_mead", "pattern"])
def test_refining_strategies_improve_on_a_coarse_grid(wave, strategy):
    grid = {"width": [0.03, 30.0], "lam": [1e-5, 1.0], "kernel": ["rbf", "matern32"]}
    coarse = SVMSearchCV(RobustSVR("absolute"), grid, cv=FOLDS).fit(*wave)
    fine = SVMSearchCV(RobustSVR("absolute"), grid, strategy, cv=FOLDS, n_iter=20).fit(*wave)
    assert fine.best_score_ > coarse.best_score_ + 0.02


@pytest.mark.slow
def test_random_search_draws_from_distributions_by_its_seed(wave):
    def widths(seed):
        grid = {"width": loguniform(0.1, 3)}
        search = SVMSearchCV(RobustSVR("absolute"), grid, "random", 3, random_state=seed, n_iter=6)
        return search.fit(*wave).cv_results_["param_width"]

    assert len(set(widths(0))) == 6
    assert widths(0) == widths(0) != widths(1)


@pytest.mark.parametrize("splitter", [TimeSeriesSplit(3), GroupKFold(3)])
def test_splitters_and_weights_count_in_fitting_and_scoring(wave, splitter):
    X, y = wave
    weights = np.random.default_rng(1).integers(0, 4, len(y))
    groups = np.arange(len(y)) // 10 if isinstance(splitter, GroupKFold) else None
    model = KernelQuantileRegressor(0.7, width=0.5)
    search = SVMSearchCV(model, {"C": [3.0]}, cv=splitter).fit(X, y, weights, groups)
    for k, (train, test) in enumerate(splitter.split(X, y, groups)):
        curve = clone(model).set_params(C=3.0).fit(X[train], y[train], weights[train])
        risk = shifted_risk(
            y[test], curve.predict(X[test]), quantile=0.7, sample_weight=weights[test]
        )
        assert search.cv_results_[f"split{k}_test_score"][0] == pytest.approx(-risk, abs=0.003)


def test_clear_losers_on_a_large_table_skip_folds_and_keep_comparable_scores():
    rng = np.random.default_rng(0)
    x = np.linspace(-3, 3, 2400)
    X, y = rng.permutation(x)[:, None], np.exp(x) * rng.normal(size=2400) / 20
    y += np.sin(2 * X[:, 0]) * (1 + x / 10)
    model, grid = KernelQuantileRegressor(width=0.5), {"lam": [1e-4, 1e-3, 10]}
    ours = SVMSearchCV(model, grid, cv=TimeSeriesSplit(3)).fit(X, y).cv_results_
    theirs = GridSearchCV(model, grid, cv=TimeSeriesSplit(3)).fit(X, y).cv_results_
    skipped = np.isnan([ours[f"split{k}_test_score"] for k in range(3)])
    assert np.argwhere(skipped).tolist() == [[0, 2]]  # The shortest history, for the loser.
    np.testing.assert_allclose(ours["split2_test_score"], theirs["split2_test_score"], atol=0.002)
    np.testing.assert_allclose(ours["mean_test_score"], theirs["mean_test_score"], atol=0.02)


def test_a_kernel_that_loses_the_heat_still_wins_if_the_favourite_fails_later():
    X = np.random.default_rng(0).uniform(size=(2000, 1))
    y = X[:, 0].copy()
    X[-1] = 1e9
    grid = [{"kernel": ["linear"], "lam": [1e-3]}, {"kernel": ["rbf"], "lam": [1, 10]}]
    splits = [(np.arange(200), test) for test in np.split(np.arange(200, 2000), 3)]
    search = SVMSearchCV(RobustSVR("absolute"), grid, cv=splits).fit(X, y)
    assert search.cv_results_["split0_test_score"].argmax() == 0
    assert search.best_params_ == {"kernel": "rbf", "lam": 1}


def rows_by_fold(y, groups=None, **options):
    """The rows of each test fold, as a scorer sees them."""
    seen = []

    def scorer(model, X, y):
        seen.append(X[:, 0].astype(int))
        return 0.0

    search = SVMSearchCV(RobustSVR(), {"lam": [0.1]}, scoring=scorer, n_jobs=1, **options)
    search.fit(np.arange(len(y))[:, None], y, groups=groups)
    return seen


def test_a_number_of_folds_tests_each_row_once_and_shares_out_the_tail(wave):
    y = wave[1]
    folds = rows_by_fold(y, cv=4)
    assert sorted(np.concatenate(folds)) == list(range(len(y)))
    assert [np.isin(rows, np.argsort(y)[-4:]).sum() for rows in folds] == [1] * 4
    assert [len(rows) for rows in rows_by_fold(y, cv="holdout")] == [30]


def test_a_number_of_folds_keeps_groups_whole(wave):
    groups = np.array([f"policy {k % 11}" for k in range(120)])
    assert sum(len(set(groups[rows])) for rows in rows_by_fold(wave[1], groups)) == 11


def test_a_precomputed_kernel_is_cut_by_rows_and_columns(wave):
    X, y = wave
    grid, options = {"lam": [1e-4, 1e-2]}, {"standardize": False, "loss": "absolute"}
    given = SVMSearchCV(RobustSVR(kernel="precomputed", **options), grid, cv=FOLDS)
    named = SVMSearchCV(RobustSVR(gamma=1.0, **options), grid, cv=FOLDS)
    np.testing.assert_allclose(
        given.fit(rbf_kernel(X, gamma=1.0), y).cv_results_["mean_test_score"],
        named.fit(X, y).cv_results_["mean_test_score"],
        atol=0.003,
    )


def test_a_grid_of_c_replaces_the_estimators_lam(wave):
    search = SVMSearchCV(RobustSVR(lam=5.0), {"C": [10.0]}, cv=2).fit(*wave)
    assert search.best_estimator_.lam_ == pytest.approx(1 / (2 * 10 * 120))


@pytest.mark.slow
@pytest.mark.parametrize("grid", [None, GRID])
def test_the_result_is_the_same_on_any_backend(wave, grid):
    search = SVMSearchCV(KernelQuantileRegressor([0.5, 0.9]), grid, cv=FOLDS)
    alone = clone(search).set_params(n_jobs=1).fit(*wave)
    threaded = clone(search).set_params(n_jobs=3).fit(*wave)
    with joblib.parallel_config(backend=Pickling()):
        copied = clone(search).set_params(n_jobs=2).fit(*wave)
    for other in (threaded, copied):
        assert other.best_params_ == alone.best_params_
        np.testing.assert_array_equal(
            other.cv_results_["mean_test_score"], alone.cv_results_["mean_test_score"]
        )


class Pickling(joblib.parallel.ThreadingBackend):
    """Sends tasks through pickle, as a cluster would, without the cost of new processes."""

    def submit(self, func, callback=None):
        items = pickle.loads(pickle.dumps(func.items))
        return super().submit(lambda: [f(*args, **kw) for f, args, kw in items], callback)


@pytest.mark.parametrize("grid", [None, GRID])
def test_max_time_keeps_the_best_so_far_and_warns(wave, grid):
    search = SVMSearchCV(KernelQuantileRegressor([0.5, 0.9]), grid, max_time=1e-9)
    with pytest.warns(ConvergenceWarning, match="max_time"):
        search.fit(*wave)
    assert search.best_estimator_.converged_
    assert len(search.cv_results_["params"]) < (9 if grid else 16)


@pytest.mark.slow
def test_progress_goes_to_standard_error_only_when_asked(wave, capsys):
    SVMSearchCV(RobustSVR(), GRID).fit(*wave)
    assert capsys.readouterr() == ("", "")
    SVMSearchCV(RobustSVR(), GRID, verbose=True).fit(*wave)
    out, err = capsys.readouterr()
    assert not out
    assert "Tuning: 100%  best of 9 candidates" in err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": SVR()}, "estimator must be"),
        ({"estimator": KernelQuantileRegressor(95)}, "between 0 and 1"),
        ({"strategy": "bayes"}, "strategy must be one of"),
        ({"cv": 1}, "at least 2 folds"),
        ({"cv": "half"}, "holdout"),
        ({"cv": [(np.arange(120), [])]}, "no split"),
        ({"max_time": -1}, "max_time"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"n_iter": 0}, "n_iter"),
        ({"scoring": ["r2", "max_error"]}, "one scorer"),
        ({"param_grid": {"widht": [1]}}, "widht"),
        ({"param_grid": {"lam": [1, -1]}}, "lam must be positive"),
        ({"param_grid": {"quantile": [0.1, 0.5]}}, "cannot vary quantile"),
        ({"param_grid": []}, "empty"),
    ],
)
def test_bad_settings_are_refused_by_name(wave, options, message):
    with pytest.raises(ValueError, match=message):
        SVMSearchCV(**{"estimator": KernelQuantileRegressor()} | options).fit(*wave)
