"""A search as scikit-learn's other tools, and its own estimators' objects, meet it."""

import numpy as np
import pytest
import sklearn
from sklearn.model_selection import GroupKFold, cross_validate

from tailsvm import RobustSVC, RobustSVR, SVMSearchCV
from tailsvm.losses import HardMargin

X = np.random.default_rng(0).uniform(-1, 1, (60, 2))


def test_a_hard_margin_is_searched_alike_by_name_and_as_an_object():
    points, labels = X + 0.3 * np.sign(X), X[:, 0] * X[:, 1] > 0
    named, given = (
        SVMSearchCV(RobustSVC(loss, kernel="rbf"), cv=3).fit(points, labels)
        for loss in ("hard_margin", HardMargin())
    )
    assert not {"lam", "C"} & set(given.best_params_)
    assert given.decision_function(X) == pytest.approx(named.decision_function(X))


def test_weights_and_groups_are_routed():
    rng = np.random.default_rng(1)
    y, weights, groups = X[:, 0] + rng.normal(size=60), rng.integers(1, 9, 60), np.arange(60) % 7
    train, test = np.arange(45), np.arange(45, 60)
    search = SVMSearchCV(RobustSVR("absolute"), {"C": [0.1, 10.0]}, cv=GroupKFold(3))
    direct = sklearn.clone(search).fit(X[train], y[train], weights[train], groups=groups[train])
    with sklearn.config_context(enable_metadata_routing=True):
        search.estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        params = {"sample_weight": weights, "groups": groups}
        found = cross_validate(
            search, X, y, cv=[(train, test)], params=params, return_estimator=True
        )
    (routed,) = found["estimator"]
    assert routed.cv_results_["mean_test_score"] == pytest.approx(
        direct.cv_results_["mean_test_score"]
    )
    assert np.array_equal(routed.predict(X), direct.predict(X))
    assert found["test_score"] == pytest.approx(direct.score(X[test], y[test], weights[test]))
