"""One set of tests for every loss, against its textbook formula in 350-digit arithmetic."""

import itertools
import math
import pickle

import mpmath
import numpy as np
import pytest
from convex import LopsidedTube

from tailsvm import losses

mp = mpmath.mp.clone()
mp.dps = 350
STEP = mp.mpf(10) ** -60


def huber(r, c):
    return r**2 / 2 if abs(r) <= c else c * abs(r) - mp.mpf(c) ** 2 / 2


def lopsided(r):
    beyond, slope = max(abs(r) - 0.1, 0), 2.0 if r > 0 else 0.5
    return huber(beyond, slope * mp.mpf(0.3)) / 0.3


FORMULAS = {
    losses.Absolute(): lambda y, t: abs(y - t),
    losses.EpsilonInsensitive(0.5): lambda y, t: max(abs(y - t) - 0.5, 0),
    losses.Pinball(0.875): lambda y, t: max(0.875 * (y - t), 0.125 * (t - y)),
    losses.Huber(0.5): lambda y, t: huber(y - t, 0.5),
    losses.Squared(): lambda y, t: (y - t) ** 2,
    losses.Logistic(1.0): lambda y, t: 2 * mp.log(mp.cosh((y - t) / 2)),
    losses.Logistic(1 / 1024): lambda y, t: mp.log(mp.cosh((y - t) * 512)) / 512,
    losses.Hinge(): lambda y, t: max(0, 1 - y * t),
    losses.SquaredHinge(): lambda y, t: max(0, 1 - y * t) ** 2,
    losses.LogisticMargin(): lambda y, t: mp.log1p(mp.exp(-y * t)),
    LopsidedTube(): lambda y, t: lopsided(y - t),
}
every_loss = pytest.mark.parametrize("loss", FORMULAS, ids=repr)

# Exact in binary, so that some pairs fall on a kink.
ORDINARY = [0.0, 0.25, -0.5, 0.5, 1.0, -1.0, 3.0, -40.0]


def pairs(loss, responses, predictions):
    y, t = np.array(
        list(itertools.product([-1, 1] if loss.is_margin else responses, predictions))
    ).T
    return y, t


def exactly(function, y, t):
    return np.array([float(function(mp.mpf(a), mp.mpf(b))) for a, b in zip(y, t, strict=True)])


@pytest.mark.slow
@every_loss
def test_values_keep_their_digits_at_the_extremes(loss):
    far = 1e300 if loss.lipschitz < math.inf else 1e150
    y, t = pairs(loss, [*ORDINARY, 1e-9, 1e6, far, -far], [*ORDINARY, 1e-20, -1e-9, 700.0, -1e9])
    formula = FORMULAS[loss]
    edge = 1e-16 * getattr(loss, "epsilon", 0)  # At a tube's edge, the rounding of y − t remains.
    assert loss.value(y, t) == pytest.approx(exactly(formula, y, t), rel=1e-13, abs=edge)
    shifted = exactly(lambda y, t: formula(y, t) - formula(y, 0), y, t)
    # Where L(y, t) = L(y, 0) by symmetry, the error can only be small against t.
    allowed = 1e-13 * np.abs(shifted) + 1e-15 * np.abs(t)
    assert np.all(np.abs(loss.shifted(y, t) - shifted) <= allowed)


@every_loss
@pytest.mark.parametrize("side", [-1, 1])
def test_slopes_and_curvature_are_one_sided_derivatives(loss, side):
    y, t = pairs(loss, [0.0, 1.0, -0.25, 1e6], ORDINARY)
    formula, h = FORMULAS[loss], side * STEP
    slope = exactly(lambda y, t: (formula(y, t + h) - formula(y, t)) / h, y, t)
    curvature = exactly(
        lambda y, t: (formula(y, t + 2 * h) - 2 * formula(y, t + h) + formula(y, t)) / h**2, y, t
    )
    assert loss.slopes(y, t)[side > 0] == pytest.approx(slope, rel=1e-12, abs=1e-50)
    assert loss.curvature(y, t, side) == pytest.approx(curvature, rel=1e-12, abs=1e-50)


@every_loss
def test_constants_are_the_largest_slope_and_curvature(loss):
    y, t = pairs(loss, [0.0], [*np.linspace(-4, 4, 257), 1e200, -1e200])
    steepest = np.abs(loss.slopes(y, t)).max()
    assert loss.lipschitz == (steepest if steepest < 1e100 else math.inf)
    assert loss.max_curvature == pytest.approx(loss.curvature(y, t).max())


@every_loss
def test_takes_numbers_and_broadcasts(loss):
    y, t = np.array([[1], [-1]]), [0, 2, 3]
    for method in (loss.value, loss.shifted, loss.curvature, lambda y, t: loss.slopes(y, t)[0]):
        assert method(y, t).shape == (2, 3)
        assert method(-1, 2) == method(y, t)[1, 1]


@every_loss
def test_equals_its_own_copy_only(loss):
    copy = pickle.loads(pickle.dumps(loss))
    assert [other for other in FORMULAS if other == copy] == [loss]


def test_hard_margin_is_zero_or_infinite():
    y, t = [1, 1, 1, -1, -1], [2.0, 1.0, 0.999, -1.0, 0.0]
    expected = [0, 0, math.inf, 0, math.inf]
    assert losses.HardMargin().value(y, t).tolist() == expected
    assert losses.HardMargin().shifted(y, t).tolist() == expected
    assert np.array(losses.HardMargin().slopes(1, 1.0)).tolist() == [-math.inf, 0]


@pytest.mark.parametrize(
    ("kind", "value", "cause"),
    [
        (losses.EpsilonInsensitive, -1, "epsilon"),
        (losses.Huber, 0, "Huber's c"),
        (losses.Logistic, math.inf, "scale"),
        (losses.Logistic, "1", "scale"),
        (losses.Pinball, math.nan, "between 0 and 1"),
    ],
)
def test_bad_settings_are_refused(kind, value, cause):
    with pytest.raises(ValueError, match=cause):
        kind(value)
