"""The scorecard, against a known truth and statsmodels' logistic regression."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import tailsvm
from tailsvm import InputError, KernelLogisticRegression, RatingFactor


def loans(seed=0, n=6000):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "debt": rng.uniform(0, 1, n),
            "home": rng.choice(["owned", "rented", "shared"], n),
            "noise": rng.normal(size=n),
        }
    )
    t = 2.5 * X.debt**2 - 2.5 + X.home.map({"owned": 0, "rented": 0.9, "shared": 0.4})
    chances = expit(t.to_numpy(float))
    return X, np.where(rng.random(n) < chances, "late", "good"), chances


X, Y, CHANCES = loans()


@pytest.fixture(scope="module")
def model():
    return KernelLogisticRegression().fit(X, Y)


def test_the_probabilities_are_near_the_truth_and_add_up_to_the_events(model):
    chances = model.predict_proba(X)
    assert list(model.classes_) == ["good", "late"]
    least = np.sqrt(4 / (CHANCES @ (1 - CHANCES)))  # The error of the true form's four parameters.
    assert np.std(logit(chances[:, 1]) - logit(CHANCES)) < 2 * least
    assert chances[:, 1].sum() == pytest.approx(np.sum(Y == "late"))
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    np.testing.assert_allclose(model.decision_function(X), logit(chances[:, 1]), atol=1e-9)
    assert np.array_equal(model.predict(X) == "late", chances[:, 1] > 0.5)
    assert model.importances_["noise"] < 0.01


def test_relativities_are_the_odds_ratios_of_a_logistic_regression():
    model = KernelLogisticRegression({"home": RatingFactor(base="owned")}).fit(X, Y)
    design = np.column_stack([X.home == "rented", X.home == "shared", X.debt**2, np.ones(len(X))])
    plain = sm.Logit(Y == "late", design).fit(disp=False)
    table = model.relativities("home", at=["rented", "shared"])
    found = np.log([table["lower"], table["upper"]]).T
    np.testing.assert_allclose(found, plain.conf_int()[:2], atol=plain.bse[0] / 2)


def test_contributions_multiply_to_the_odds(model):
    odds = np.prod([*model.contributions(X).values()], axis=0)
    np.testing.assert_allclose(odds / (1 + odds), model.predict_proba(X)[:, 1])


@pytest.mark.slow
def test_intervals_cover_the_true_chances():
    covered = []
    for seed in range(25):
        X, y, chances = loans(seed, 1500)
        lower, upper = KernelLogisticRegression().fit(X, y).predict_interval(X[:200])
        covered.append((lower < chances[:200]) & (chances[:200] < upper))
    assert 0.92 < np.mean(covered) < 0.985


def test_a_column_that_separates_the_classes_gives_finite_odds():
    model = KernelLogisticRegression().fit(X[:400], X.debt[:400] > 0.5)
    assert model.converged_
    assert np.isfinite(model.decision_function(X)).all()
    assert model.score(X, X.debt > 0.5) > 0.98


def test_a_saved_scorecard_gives_all_the_same(model, tmp_path):
    tailsvm.save(model, tmp_path / "model.tsvm")
    for other in (tailsvm.load(tmp_path / "model.tsvm"), pickle.loads(pickle.dumps(model))):
        assert other.get_params() == model.get_params()
        assert np.array_equal(other.predict(X), model.predict(X))
        assert np.array_equal(other.predict_interval(X), model.predict_interval(X))
        np.testing.assert_equal(other.relativities("debt"), model.relativities("debt"))


@pytest.mark.parametrize(("y", "words"), [(X.home, "binary"), (np.zeros(len(X)), "class")])
def test_other_than_two_classes_are_refused(y, words):
    with pytest.raises(InputError, match=words):
        KernelLogisticRegression().fit(X, y)


@pytest.mark.slow
def test_every_estimator_check_passes(monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Or one check is skipped.
    results = check_estimator(KernelLogisticRegression(), on_skip=None, on_fail=None)
    assert len(results) > 50
    assert {r["check_name"]: r["exception"] for r in results if r["status"] != "passed"} == {}
    check_dataframe_column_names_consistency("KernelLogisticRegression", KernelLogisticRegression())
