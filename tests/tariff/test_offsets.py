"""A tariff never prices or scores without the offset or exposure that it was fitted with."""

import numpy as np
import pytest
import sklearn
from portfolios import portfolio
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import tailsvm
from tailsvm import InputError, KernelTweedieRegressor

BOOK = portfolio(900, frequency=1.5)
X, Y, OFFSET = BOOK.X, BOOK.counts, np.log(np.linspace(0.5, 1, 900))
GIVEN = {"exposure": BOOK.exposure, "offset": OFFSET}
LAMS = [1e-2, 1e2]


@pytest.fixture(scope="module", params=["fitted", "loaded"])
def model(request, tmp_path_factory):
    fitted = KernelTweedieRegressor().fit(X, Y, **GIVEN)
    tailsvm.save(fitted, path := tmp_path_factory.mktemp("offsets") / "model.tsvm")
    return fitted if request.param == "fitted" else tailsvm.load(path)


def test_no_figure_is_given_without_the_offset(model):
    for call in (
        lambda: model.predict(X),
        lambda: model.predict_interval(X),
        lambda: model.draw_means(X, 2),
        lambda: model.score(X, Y, exposure=BOOK.exposure),
    ):
        with pytest.raises(InputError, match=r"fitted with an offset.*0 if there is none"):
            call()
    assert model.predict(X, **GIVEN).sum() == pytest.approx(Y.sum())
    np.testing.assert_allclose(
        model.predict(X, offset=OFFSET), model.predict(X, 1, 0) * np.exp(OFFSET)
    )


def test_no_score_is_given_without_the_exposure(model):
    with pytest.raises(InputError, match="fitted with an exposure"):
        model.score(X, Y, offset=OFFSET)


@pytest.mark.parametrize("name", GIVEN)
def test_cross_validation_without_routing_says_how_to_route(name):
    model, given = KernelTweedieRegressor(kernel="linear"), {name: GIVEN[name]}
    with pytest.raises(InputError, match="enable_metadata_routing=True"):
        cross_val_score(model, X, Y, cv=2, params=given, error_score="raise")
    # By default scikit-learn passes a failed score on as a warning, and records NaN.
    with pytest.warns(UserWarning, match="enable_metadata_routing=True|non-finite") as caught:
        search = GridSearchCV(model, {"lam": LAMS}, cv=2).fit(X, Y, **given)
    assert "enable_metadata_routing=True" in str(caught[0].message)
    assert np.isnan(search.best_score_)


def test_with_routing_on_the_scores_are_those_by_hand():
    def by_hand(lam, train, test):
        model = KernelTweedieRegressor(kernel="linear", lam=lam)
        model.fit(X.iloc[train], Y[train], **{k: v[train] for k, v in GIVEN.items()})
        return model.score(X.iloc[test], Y[test], **{k: v[test] for k, v in GIVEN.items()})

    expected = np.array([[by_hand(lam, *fold) for fold in KFold(2).split(X)] for lam in LAMS])
    model = KernelTweedieRegressor(kernel="linear", lam=LAMS[0])
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_val_score(model, X, Y, cv=2, params=GIVEN)
        search = GridSearchCV(model, {"lam": LAMS}, cv=2).fit(X, Y, **GIVEN)
    np.testing.assert_allclose(scores, expected[0])
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], expected.mean(axis=1))
    assert search.best_params_ == {"lam": LAMS[0]}
