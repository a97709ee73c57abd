"""Shapes of problem on which block methods are apt to stall."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.svm import SVC, SVR

from tailsvm import RobustSVC, RobustSVR
from tailsvm._solvers.working_sets import WorkingSets


@pytest.mark.slow
def test_a_rare_class_whose_violations_all_tie():
    X = np.random.default_rng(0).normal(size=(2500, 20))
    y = np.arange(2500) % 50 == 0
    ours = RobustSVC(gamma=400, C=2, standardize=False, tol=1e-8).fit(X, y)
    theirs = SVC(gamma=400, C=2, tol=1e-6).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("n_values", [3, 40])
def test_many_rows_at_each_x(n_values):
    rng = np.random.default_rng(1)
    X = rng.integers(n_values, size=(3000, 2)) / n_values
    y = np.round(np.sin(5 * X[:, 0]) + rng.standard_t(2, 3000), 1)
    ours = RobustSVR(epsilon=0.03, gamma=300, C=3, standardize=False, tol=1e-9).fit(X, y)
    theirs = SVR(epsilon=0.03, gamma=300, C=3, tol=1e-6).fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize("is_crawling", [False, True])
def test_frozen_rows_and_large_blocks_reach_libsvms_fit(monkeypatch, is_crawling):
    rng = np.random.default_rng(2)
    X = rng.normal(size=(5000, 6))
    y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.3 * rng.standard_t(2, 5000) > 0
    sweep, seen = WorkingSets._sweep, set()

    def watched(self, solver, *arguments):
        gain = sweep(self, solver, *arguments)
        seen.update(["large"] * (solver is self.large), ["frozen"] * bool(self.values._tiers))
        self._switch.spent = np.inf if is_crawling and "frozen" in seen else 0
        return gain

    monkeypatch.setattr(WorkingSets, "_sweep", watched)
    ours = RobustSVC(gamma=0.2, C=3, standardize=False, tol=1e-8).fit(X, y)
    theirs = SVC(gamma=0.2, C=3, tol=1e-6).fit(X, y)
    assert seen == ({"frozen", "large"} if is_crawling else {"frozen"})
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)
