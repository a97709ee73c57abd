"""A tariff under `Influence` and `SVMSearchCV`, against refits."""

import numpy as np
import pytest
import statsmodels.api as sm
from portfolios import portfolio
from sklearn.base import clone
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import KFold

import tailsvm
from tailsvm import Influence, InputError, KernelTweedieRegressor, RobustSVR, SVMSearchCV

BOOK = portfolio(400, frequency=1.0)
X, OFFSET, WEIGHTS = BOOK.X[["age", "power"]], np.sin(np.arange(400)) / 3, 1 + np.arange(400) % 2
GIVEN = {"exposure": 365 * BOOK.exposure, "offset": OFFSET}


def glm(y, weights, power):
    family = sm.families.Tweedie(sm.families.links.Log(), power)
    exposure = GIVEN["exposure"]
    model = sm.GLM(y / exposure, sm.add_constant(X), family, OFFSET, var_weights=weights * exposure)
    with np.errstate(divide="ignore", invalid="ignore"):
        return model.fit(tol=1e-12)


@pytest.mark.parametrize("power", [1, 1.5])
def test_leaving_rows_out_and_the_band_are_those_of_the_glm(power):
    y = BOOK.response(power)[0]
    model = KernelTweedieRegressor(power, kernel="linear", lam=1e-10).fit(X, y, WEIGHTS, **GIVEN)
    influence, design = Influence(model, X, y, WEIGHTS, **GIVEN), sm.add_constant(X).to_numpy()
    assert np.allclose(influence.curve(X), model.predict(X, offset=0))
    assert np.allclose(influence.residuals(), y - model.predict(X, **GIVEN))
    worst = influence.rows()["influence"].argmax()
    whole, less = (
        glm(y, WEIGHTS, power),
        glm(y, WEIGHTS * np.where(X.index == worst, 1e-12, 1), power),
    )
    change = model.balance_ * (np.exp(design @ less.params) - np.exp(design @ whole.params))
    assert np.allclose(influence.without([worst], X), change, rtol=1e-3, atol=1e-4 * change.std())
    assert influence.rows()["influence"][worst] == pytest.approx(np.sqrt(np.mean(change**2)), 0.2)
    band, bread = (
        influence.confidence_band(X),
        np.linalg.inv(whole.model.hessian(whole.params, 1.0, True)),
    )
    scores = whole.model.score_obs(whole.params, 1.0)
    errors = np.linalg.norm(design @ bread @ scores.T, axis=1)  # A row's copies move together.
    assert np.allclose(np.log(band.upper / band.lower) / 2, 1.96 * errors, rtol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", ["additive", "rbf"])
def test_the_influence_function_is_the_slope_of_refits_and_a_cap_bounds_it(kernel, tmp_path):
    model = KernelTweedieRegressor(1.5, kernel=kernel, cap="auto").fit(BOOK.X, BOOK.costs, **GIVEN)
    tailsvm.save(model, tmp_path / "model.tsvm")
    influence = Influence(tailsvm.load(tmp_path / "model.tsvm"), BOOK.X, BOOK.costs, **GIVEN)
    slope = influence.function(BOOK.X[:1], [1e3])(BOOK.X)
    assert np.abs(slope).max() > 0
    refit = influence.bias(1e-5, BOOK.X[:1], [1e3])(BOOK.X) / 1e-5
    assert np.allclose(refit, slope, atol=0.01 * np.abs(slope).max())
    assert np.allclose(influence.function(BOOK.X[:1], [1e9])(BOOK.X), slope)
    assert not tailsvm.guarantees(model)["bias"].holds


def test_other_data_is_refused():
    model = KernelTweedieRegressor(kernel="linear").fit(X, BOOK.counts, **GIVEN)
    with pytest.raises(InputError, match="exposure and offset are not the data"):
        Influence(model, X, BOOK.counts)
    with pytest.raises(InputError, match="negative"):
        Influence(model, X, BOOK.counts, **GIVEN).function(X[:1], [-1])
    with pytest.raises(InputError, match="not for RobustSVR"):
        SVMSearchCV(RobustSVR()).fit(X, BOOK.counts, **GIVEN)


@pytest.mark.parametrize("scoring", [None, "neg_mean_poisson_deviance"])
def test_a_search_scores_the_deviance_of_refits(scoring):
    model, y, exposure = KernelTweedieRegressor(kernel="linear"), BOOK.counts, GIVEN["exposure"]
    search = SVMSearchCV(model, {"lam": [1e-3, 10.0]}, cv=KFold(2), scoring=scoring, n_jobs=1)
    search.fit(X, y, **GIVEN)
    fold = clone(model).set_params(lam=10.0)
    fold.fit(X[200:], y[200:], exposure=exposure[200:], offset=OFFSET[200:])
    rates = (y / exposure)[:200], fold.predict(X[:200], offset=OFFSET[:200])
    deviance = mean_tweedie_deviance(*rates, sample_weight=exposure[:200], power=1)
    if scoring:  # Its weights hold the offset.
        deviance /= np.average(np.exp(OFFSET[:200]), weights=exposure[:200])
    assert search.cv_results_["split0_test_score"][1] == pytest.approx(-deviance)
    assert search.best_params_ == {"lam": 1e-3}
    assert search.predict(X, **GIVEN).sum() == pytest.approx(y.sum())
    assert (search.score(X, y, **GIVEN) > 0) == (scoring is None)


@pytest.mark.slow
def test_the_default_search_keeps_a_real_interaction(tmp_path):
    book = portfolio(2000, frequency=1.0, interaction=1.0)
    search = SVMSearchCV(KernelTweedieRegressor(), cv=2, n_jobs=1)
    search.fit(book.X, book.counts, exposure=book.exposure)
    assert search.best_params_ == {"interactions": "auto"}
    tailsvm.save(search, tmp_path / "search.tsvm")
    loaded = tailsvm.load(tmp_path / "search.tsvm")
    assert np.array_equal(loaded.predict(book.X, 2.0), search.predict(book.X, 2.0))


@pytest.mark.parametrize(("kernel", "strategy"), [("rbf", "auto"), ("linear", "pattern")])
def test_other_kernels_have_a_grid_of_their_own(kernel, strategy):
    model = KernelTweedieRegressor(kernel=kernel)
    search = SVMSearchCV(model, strategy=strategy, cv="holdout", n_iter=3, n_jobs=1)
    search.fit(X[:100], BOOK.counts[:100])
    assert list(search.best_params_) == ["width" if kernel == "rbf" else "lam"]
