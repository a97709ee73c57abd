"""The exact influence function against difference quotients of cvxpy's refits."""

import warnings
from dataclasses import dataclass

import convex
import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import root
from scipy.special import expit

from tailsvm import Influence, RobustSVC, RobustSVR
from tailsvm.kernels import Gaussian, Linear

KERNEL = Gaussian(1.0)
GRID = np.random.default_rng(9).uniform(-2.5, 2.5, (25, 2))
# Exponential cones give too few digits for a quotient, so SciPy finishes these from their slopes.
SLOPES = {
    "logistic": lambda y, t: np.tanh(t - y),
    "logistic_margin": lambda y, t: -y * expit(-y * t),
    "own_smooth": lambda y, t: expit(t - y) - 0.7,
}


@dataclass
class Trial:
    """A model fitted at the default tol, and the same problem for cvxpy."""

    name: str
    X: np.ndarray
    y: np.ndarray
    p: np.ndarray
    lam: float = 1e-3
    has_intercept: bool = True
    kernel: object = KERNEL

    def __post_init__(self):
        self.case = convex.CASES[self.name]
        kind = RobustSVC if self.case.loss.is_margin else RobustSVR
        self.model = kind(
            self.case.loss,
            kernel=self.kernel,
            lam=self.lam,
            fit_intercept=self.has_intercept,
            standardize=False,
        ).fit(self.X, self.y, self.p)
        self.influence = Influence(self.model, self.X, self.y, self.p)

    def curve(self, X):
        return getattr(self.model, "decision_function", self.model.predict)(X)

    def quotient(self, X_q, y_q, q, step):
        """The values on the grid and the norm of a difference quotient.

        It starts one step out, since an interior-point solver loses half its digits at a tie.
        """
        X, y = np.vstack([self.X, X_q]), np.append(self.y, y_q)
        Z = convex.features(self.kernel(np.vstack([X, GRID])))
        fits = []
        for share in (step, 2 * step):
            p = np.append((1 - share) * self.p / self.p.sum(), share * np.divide(q, np.sum(q)))
            fits.append(self.minimiser(Z[: len(y)], y, p))
        rate = (fits[1] - fits[0]) / step
        return Z[len(y) :] @ rate[:-1] + rate[-1], np.linalg.norm(rate[:-1])

    def minimiser(self, Z, y, p):
        """The coordinates and the intercept, by cvxpy."""
        A = np.column_stack([Z, np.full(len(y), float(self.has_intercept))])
        ridge = self.lam * np.append(np.ones(Z.shape[1]), not self.has_intercept)
        v = cp.Variable(len(ridge))
        goal, tries = p @ self.case.formula(y, A @ v) + ridge @ cp.square(v), []
        for scale in (1e2, 1e4):  # Asked for so many digits, Clarabel now and then stops early.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Solution may be inaccurate")
                cp.Problem(cp.Minimize(scale * goal)).solve(
                    cp.CLARABEL, tol_gap_abs=1e-13, tol_gap_rel=1e-14, tol_feas=1e-13
                )
            tries.append((goal.value, v.value))
        best = min(tries, key=lambda pair: pair[0])[1]
        if self.name not in SLOPES:
            return best
        slope = SLOPES[self.name]
        return root(lambda v: A.T @ (p * slope(y, A @ v)) + 2 * ridge * v, best, tol=1e-14).x

    def check(self, X_q, y_q, q=(1.0,), step=1e-4):
        effect = self.influence.function(X_q, y_q, q)
        values, norm = self.quotient(X_q, y_q, q, step)
        assert np.abs(effect(GRID) - values).max() <= 5e-3 * np.abs(values).max()
        assert effect.norm == pytest.approx(norm, rel=5e-3)
        return effect


def trial(name, n_rows=60, seed=0, **settings):
    X, y, p = convex.sample(n_rows, 2, convex.CASES[name].loss.is_margin, seed)
    return Trial(name, X, y, p, **settings)


@pytest.mark.slow
@pytest.mark.parametrize(("lam", "step"), [(1e-3, 2e-6), (1e-6, 5e-8)])
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize("name", convex.CASES)
def test_derivative_towards_a_distribution(name, has_intercept, lam, step):
    made = trial(name, lam=lam, has_intercept=has_intercept)
    y_q = [-1, 1, -1] if made.case.loss.is_margin else [9.0, -4.0, 0.7]
    made.check([[0.5, 0.3], [-1.0, 1.0], [1.9, -1.5]], y_q, [1, 2, 3], step)


@pytest.mark.slow
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize(("name", "offset"), [("pinball", 0), ("tube", 0.2), ("tube", -0.2)])
def test_points_of_q_on_a_kink(name, offset, has_intercept):
    """Beside a far point, one on the curve resists in one direction and gives way in the other."""
    made = trial(name, has_intercept=has_intercept)
    X_q = np.array([[0.5, 0.3], [0.6, 0.4], [-1.0, 1.0]])
    on_curve = made.curve(X_q) + offset
    effects = [
        made.check(X_q, [far, *on_curve[1:]], weights)(GRID)
        for far in (50.0, -50.0)
        for weights in ([1, 1, 1], [1, 20, 1])
    ]
    off_curve = made.influence.function(X_q, [50.0, *on_curve[1:] + 1e-3], [1, 20, 1])
    other_side = made.influence.function(X_q, [50.0, *on_curve[1:] - 1e-3], [1, 20, 1])
    assert max(np.abs(effects[1] - e(GRID)).max() for e in (off_curve, other_side)) > 1


@pytest.mark.slow
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "offset"), [("pinball", 0), ("absolute", 0), ("tube", 0.2), ("huber", 0.4)]
)
def test_a_row_at_the_edge_of_a_kink(name, offset, has_intercept):
    """A row above the curve is lowered onto the kink, with its multiplier still at the limit."""
    first = trial(name, has_intercept=has_intercept)
    row = np.argmax(first.y - first.curve(first.X))
    y = first.y.copy()
    Z = convex.features(KERNEL(first.X))
    y[row] = np.append(Z[row], 1) @ first.minimiser(Z, y, first.p) + offset
    made = Trial(name, first.X, y, first.p, has_intercept=has_intercept)
    at = made.X[[row]] + 0.05
    up, down = (made.check(at, [far], step=2e-5) for far in (50.0, -50.0))
    assert 0 < up(made.X[[row]])[0] + 1e-6 < 0.99 * first.influence.function(at, [50.0])(at)[0]
    assert down(GRID) == pytest.approx(first.influence.function(at, [-50.0])(GRID), abs=1e-4)


@pytest.mark.parametrize("name", ["pinball", "tube", "hinge"])
def test_each_training_row_as_the_direction(name):
    made = trial(name, n_rows=30)
    distances = np.abs(np.abs(made.y - made.curve(made.X)) - made.case.loss.epsilon)
    for row in np.argsort(distances)[[0, 1, -1]]:
        effect = made.influence.function(made.X[[row]], made.y[[row]])
        values, _ = made.quotient(made.X[[row]], made.y[[row]], [1], 1e-5)
        assert effect(GRID) == pytest.approx(values, abs=5e-3 * np.abs(values).max() + 1e-5)


@pytest.mark.parametrize("name", ["pinball", "tube", "huber", "logistic", "hinge"])
def test_the_sample_itself_has_no_influence(name):
    made = trial(name)
    for curvature in ("exact", "smoothed", "zero"):
        effect = made.influence.function(made.X, made.y, made.p, curvature)
        assert np.abs(effect(GRID)).max() < 1e-3


@pytest.mark.parametrize("name", ["pinball", "huber", "hinge"])
def test_a_linear_kernel_whose_block_is_singular(name):
    made = trial(name, kernel=Linear(1.0), lam=0.01 if name == "pinball" else 1e-3)
    effect = made.influence.function([[1.5, 0.3]], [-1.0])
    values, _ = made.quotient([[1.5, 0.3]], [-1.0], [1], 1e-5)
    assert effect(GRID) == pytest.approx(values, abs=5e-3 * np.abs(values).max() + 1e-5)


def test_responses_that_are_mostly_zero():
    """Many more rows sit on the kink than the fit needs, so its multipliers are not unique."""
    X, y, p = convex.sample(40, 2)
    made = Trial("absolute", X, np.where(X[:, 0] > 1, y + 2, 0), p, lam=0.03)
    made.check([[1.5, 0.0], [-1.0, 0.0]], [9.0, 9.0], [1, 1])


def test_the_published_formula_is_not_this_derivative():
    made = trial("pinball", has_intercept=False)
    X_q = np.array([[0.5, 0.3]])
    formula = made.influence.function(X_q, [9.0], curvature="zero")
    expected = -made.curve(GRID) + 0.9 * KERNEL(GRID, X_q)[:, 0] / 2e-3
    assert formula(GRID) == pytest.approx(expected, abs=1e-5)
    assert formula.norm > 2 * made.check(X_q, [9.0]).norm


def test_an_intercept_that_no_row_holds_has_no_derivative():
    X, y = np.zeros((4, 1)), np.array([1.0, 2.0, 4.0, 8.0])
    influence = Influence(RobustSVR("absolute").fit(X, y), X, y)
    with pytest.raises(ValueError, match="no derivative"):
        influence.function([[0.0]], [9.0])
    assert influence.bias(1e-3, [[0.0]], [9.0])([[0.0]]) == pytest.approx(1.0)


def test_an_intercept_held_only_by_rows_at_their_edges():
    """Two rows on the margin have multipliers at the limit, so each yields in one direction."""
    X, y = np.array([[-1.0, 0.0], [1.0, 0.0]]), np.array([-1.0, 1.0])
    made = Trial("hinge", X, y, np.ones(2), lam=(1 - np.exp(-4)) / 4)
    made.check([[0.2, 0.5]], [1.0])
    made.check([[0.9, 0.2]], [-1.0])


def test_the_hard_margin_ignores_a_safe_point_and_jumps_at_another():
    X, y, _ = convex.sample(30, 2, is_margin=True)
    model = RobustSVC("hard_margin", width=1.0).fit(X, y)
    influence, safest = Influence(model, X, y), [np.argmax(y * model.decision_function(X))]
    assert np.abs(influence.function(X[safest], y[safest])(GRID)).max() < 1e-5
    with pytest.raises(ValueError, match="no derivative"):
        influence.function(X[safest], -y[safest])
