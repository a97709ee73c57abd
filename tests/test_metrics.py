"""The shifted risk against scikit-learn's plain metrics."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import log_loss, mean_absolute_error, mean_pinball_loss
from sklearn.model_selection import GridSearchCV

from tailsvm import KernelQuantileRegressor, RobustSVC, losses
from tailsvm.metrics import shifted_risk, shifted_risk_scorer

rng = np.random.default_rng(0)
y, t, weights = rng.standard_t(2, 50), rng.normal(size=(50, 2)), rng.integers(0, 4, 50)


def test_it_is_the_plain_risk_less_that_of_zero():
    def plain(t):
        return np.mean(
            [
                mean_pinball_loss(y, column, alpha=level, sample_weight=weights)
                for level, column in zip([0.9, 0.2], t.T, strict=True)
            ]
        )

    ours = shifted_risk(y, t, quantile=[0.9, 0.2], sample_weight=weights)
    assert ours == pytest.approx(plain(t) - plain(0 * t))
    assert shifted_risk(y, t[:, 0]) == pytest.approx(
        mean_absolute_error(y, t[:, 0]) - abs(y).mean()
    )


@pytest.mark.parametrize("loss", [None, losses.Huber(), losses.Logistic(), losses.Pinball(0.9)])
def test_a_huge_response_does_not_swamp_it(loss):
    near, far = (shifted_risk(np.append(y[1:], last), t[:, 0], loss=loss) for last in (1e6, 1e308))
    assert far == pytest.approx(near, rel=1e-14)


def test_the_scorer_ranks_as_the_quantile_regressors_score_does():
    model, grid = KernelQuantileRegressor([0.5, 0.9]), {"lam": [1e-4, 1]}
    own, named = (
        GridSearchCV(model, grid, scoring=scoring, cv=2)
        .fit(t, y, sample_weight=weights)
        .best_score_
        for scoring in (None, shifted_risk_scorer(quantile=[0.5, 0.9]))
    )
    assert named == pytest.approx(own)


@pytest.mark.parametrize("names", [["no", "yes"], ["c", "a", "b"]])
def test_the_scorer_takes_any_labels(names):
    X, numbers = make_blobs(50, centers=len(names), cluster_std=4, random_state=0)
    labels = np.array(names)[numbers]
    model = RobustSVC("logistic").fit(X, labels)
    chances = 1 / (1 + np.exp(-model.decision_function(X).reshape(50, -1)))
    pairs = zip(["yes"] if len(names) == 2 else "abc", chances.T, strict=True)
    plain = np.mean([log_loss(labels == name, p, sample_weight=weights) for name, p in pairs])
    scorer = shifted_risk_scorer(loss=losses.LogisticMargin())
    assert scorer(model, X, labels, sample_weight=weights) == pytest.approx(np.log(2) - plain)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"quantile": [0.5, 0.9]}, "shape"),
        ({"quantile": 0.5, "loss": losses.Huber()}, "not both"),
        ({"loss": "huber"}, "tailsvm.losses"),
        ({"loss": losses.Hinge()}, "−1 or 1"),
        ({"sample_weight": -weights}, "negative"),
    ],
)
def test_bad_arguments_are_refused(settings, cause):
    with pytest.raises(ValueError, match=cause):
        shifted_risk(y, t[:, 0], **settings)
