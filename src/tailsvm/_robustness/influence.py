"""`Influence`: the questions that can be asked of a fit, in the caller's units."""

import math
from dataclasses import replace
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import describe
from tailsvm._estimators.tariff.policies import PolicyData
from tailsvm._preparation.response import WeightKind, check_weight_kind
from tailsvm._robustness import maxbias, refits
from tailsvm._robustness.bounds import Bounds
from tailsvm._robustness.curve import check_covered, function_index
from tailsvm._robustness.linearisations import Linearisations
from tailsvm._robustness.rates import curve_of
from tailsvm._robustness.results import Band, Effect
from tailsvm._robustness.sample import PrimalDual
from tailsvm._robustness.summaries import confidence_band, ranking
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import serial_blas

CurvatureKind = Literal["exact", "smoothed", "zero"]


class Influence:
    """How one fitted function depends on its data. Scaling, kernel, epsilon and λ stay fixed.

    Parameters
    ----------
    model : a fitted estimator, search or tail model
    X, y, sample_weight
        Its training data, in any order of the rows.
    quantile, label
        The level or class whose function is meant, if there are several. A level's function is
        the one fitted to it, before `predict` sorts curves that cross. For a tail model, the
        default is its threshold.
    weight_kind : "repeats" or "sampling", optional
        Whether a weight counts observations, or only says how much its one observation matters,
        as exposure does. The variance is Σ p_i IF_i² / Σw or Σ p_i² IF_i². The default is a tail
        model's own kind, and else "repeats". Unless "repeats" is given, repeats that chance cannot
        explain count as copies of one observation.
    exposure, offset, groups : optional
        Those with which a `KernelTweedieRegressor` was fitted. Its values, and `y_q`, are then
        rates per exposure. Its cap, loading and balance stay fixed, so a change is that of the
        relativities, and leaves out what a large claim adds to all predictions alike.

    Attributes
    ----------
    classes : array or None
        A classifier's labels.

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import Influence, RobustSVR
    >>> X = np.linspace(0, 1, 40)[:, None]
    >>> y = X[:, 0] + 0.1 * np.sin(50 * X[:, 0])
    >>> y[7] = 1e6
    >>> influence = Influence(RobustSVR("huber").fit(X, y), X, y)
    >>> int(influence.rows()["residual"].argmax())
    7
    >>> bool(np.abs(influence.without([7], X)).max() < 0.1)
    True
    """

    @serial_blas()
    def __init__(
        self,
        model: Any,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        quantile: float | None = None,
        label: Any = None,
        weight_kind: WeightKind | None = None,
        *,
        exposure: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        groups: Any = None,
    ) -> None:
        found = describe(model)
        check_covered(found)
        may_be_copies = weight_kind != "repeats"
        weight_kind = found.weight_kind if weight_kind is None else weight_kind
        check_weight_kind(weight_kind)
        index, self.classes = function_index(found, quantile, label), found.classes
        self._curve = curve = curve_of(
            found, PolicyData(X, y, sample_weight, exposure, offset, groups), index
        )
        self._sample = curve.sample
        squares, self._count = curve.variance_weights(weight_kind, may_be_copies)
        self._linearisations = Linearisations(curve, squares)

    @serial_blas()
    def curve(self, X: Any) -> Array:
        """Evaluate the function that is being studied.

        Parameters
        ----------
        X : rows like those of training

        Returns
        -------
        array
            Values in y's units, or a classifier's decision values.
        """
        curve = self._curve
        return curve.target.inverse(curve.values(curve.function, curve.points(X)))

    @serial_blas()
    def residuals(self) -> Array:
        """Measure how far each training row lies above the curve.

        Returns
        -------
        array
            y less the curve, or for a classifier ±1 less the decision value.
        """
        return self._curve.residuals()

    @serial_blas()
    def function(
        self,
        X_q: Any,
        y_q: ArrayLike,
        weights: ArrayLike | None = None,
        curvature: CurvatureKind = "exact",
    ) -> Effect:
        """The derivative of the fit under (1 − ε)P + εQ at ε = 0+.

        That is the Bouligand influence function, and for one row Hampel's. Raises `InputError`
        where there is no derivative.

        Parameters
        ----------
        X_q, y_q, weights
            The rows of the contaminating distribution Q, and optionally their weights.
        curvature : "exact", "smoothed" or "zero"
            At a kink of the loss, "exact" is how this very fit moves; "smoothed" estimates how the
            population's fit does; "zero" ignores kinks and holds the intercept, as the published
            formula does.

        Returns
        -------
        Effect
            Call it on rows, or take its `norm`.
        """
        points = self._curve.distribution(X_q, y_q, weights)
        linearised = self._linearisations.named(curvature)
        derivative = self._linearisations.derivative(linearised, points)
        return Effect(self._curve, linearised.fit.function, derivative, _is_rate=True)

    @serial_blas()
    def points(
        self, X_q: Any, y_q: ArrayLike, curvature: CurvatureKind = "smoothed"
    ) -> dict[str, Array]:
        """The influence function of each of some rows on its own.

        Parameters
        ----------
        X_q, y_q
            The rows.
        curvature : "exact", "smoothed" or "zero"
            As for `function`.

        Returns
        -------
        dict of arrays
            Each row's "norm", and its "effect" on the prediction at its own x.
        """
        points = self._curve.distribution(X_q, y_q, None)
        linearised = self._linearisations.named(curvature)
        norms, values = self._linearisations.single_points(linearised, points)
        slopes = self._curve.target.slope(self._sample.values(linearised.fit.function, points.X))
        return {"norm": norms, "effect": slopes * values}

    @serial_blas()
    def rows(self, at: Any = None) -> dict[str, Array]:
        """Measure how much each training row matters.

        Parameters
        ----------
        at : rows like X, optional
            Where the change is averaged; by default, over the training inputs.

        Returns
        -------
        dict of arrays, in the order of the training rows
            "residual" is y less the prediction, "multiplier" the dual variable u, and "support"
            whether that is nonzero. "influence" is the row's share of the weight times the root
            mean square of its smoothed influence function: about how far predictions move without
            it, in y's units. "is_estimate" marks the values that are only estimated, as most are
            for over 2,000 rows whose kernel matrix has high rank.
        """
        return ranking(self._linearisations, at)

    @serial_blas()
    def without(self, rows: ArrayLike, X_eval: Any) -> Array:
        """Refit without some training rows.

        Parameters
        ----------
        rows : positions, or a mask
            The rows to leave out.
        X_eval : rows like X

        Returns
        -------
        array
            The change in prediction at each row of `X_eval`.
        """
        kept = refits.without(self._curve, rows)
        after = refits.refit(self._sample, kept, self._linearisations.optimum)
        return self._change_to(after)(X_eval)

    @serial_blas()
    def bias(
        self,
        fraction: float,
        X_q: Any,
        y_q: ArrayLike,
        weights: ArrayLike | None = None,
        hold_intercept: bool = False,
    ) -> Effect:
        """Refit with a fraction of the data replaced by Q.

        Parameters
        ----------
        fraction : float from 0 to 1
        X_q, y_q, weights
            The rows of the contaminating distribution Q, and optionally their weights.
        hold_intercept : bool
            Keep the intercept at its fitted value, as the bounds require.

        Returns
        -------
        Effect
            The change of the fit.
        """
        fraction, points = _fraction(fraction), self._curve.distribution(X_q, y_q, weights)
        fit = self._linearisations.optimum
        if fraction > 0:
            fit = refits.contaminated(self._sample, fit, fraction, points, hold_intercept)
        return self._change_to(fit)

    def sensitivity_curve(self, X_q: Any, y_q: ArrayLike) -> Effect:
        """Tukey's sensitivity curve, by refit.

        Parameters
        ----------
        X_q, y_q
            One row.

        Returns
        -------
        Effect
            n + 1 times the change of the fit when this row joins the n.
        """
        if np.size(y_q) != 1:
            raise InputError(f"The sensitivity curve adds one row; y_q has {np.size(y_q)}.")
        return replace(self.bias(1 / (self._count + 1), X_q, y_q), _factor=self._count + 1)

    @serial_blas()
    def bias_bound(
        self,
        fraction: float,
        X_q: Any = None,
        y_q: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        hold_intercept: bool = False,
    ) -> float:
        """Bound the `norm` of `bias`. Raises `InputError` where the theorem does not apply.

        Parameters
        ----------
        fraction, X_q, y_q, weights, hold_intercept
            As for `bias`, but Q may be left out.

        Returns
        -------
        float
            ε‖v‖ for this Q, where v is its "zero" influence function; or ε ‖k‖∞ |L|₁ / λ for any.
        """
        fraction, failures = _fraction(fraction), self.bound_failures(hold_intercept)
        if failures:
            raise InputError(f"No bias bound applies: {'; '.join(failures)}.")
        if X_q is None and y_q is None and weights is None:
            return fraction * Bounds(self._sample.objective, self._sample.kernel).bias
        points = self._curve.distribution(X_q, y_q, weights)
        v = self._linearisations.derivative(self._linearisations.without_curvature, points)
        return fraction * self._sample.norm(v)

    @serial_blas()
    def gross_error_sensitivity(self, X_q: Any = None, curvature: CurvatureKind = "exact") -> float:
        """The largest norm of the influence function of one point, whatever its y.

        Parameters
        ----------
        X_q : rows like X, optional
            Where the point may lie; by default, at 200 training rows with the most isolated.
        curvature : "exact", "smoothed" or "zero"
            As for `function`.

        Returns
        -------
        float
            Infinite for a loss that is not robust.
        """
        sites, linearised = self._sites(X_q), self._linearisations.named(curvature)
        if maxbias.is_unbounded(self._sample) or self._sample.objective.loss.is_hard_margin:
            return math.inf
        outliers = maxbias.outliers(self._sample, sites)
        return float(self._linearisations.single_points(linearised, outliers)[0].max())

    @serial_blas()
    def largest_bias(
        self, fractions: ArrayLike, X_q: Any = None, hold_intercept: bool = False
    ) -> dict[str, Array]:
        """Search for the worst that one far point can do.

        Four points are refitted for each fraction, so the results bound the worst from below.

        Parameters
        ----------
        fractions : array
            Shares of the data at that point.
        X_q : rows like X, optional
            As for `gross_error_sensitivity`.
        hold_intercept : bool
            Keep the intercept at its fitted value, as the bounds require.

        Returns
        -------
        dict of arrays
            For each "fraction": "bias", the norm of the change; its "bound", or infinity if none
            applies; and "change", the largest change of a prediction in y's units, which is
            infinite once the fit breaks down.
        """
        sample, sites = self._sample, self._sites(X_q)
        shares = np.array([_fraction(share) for share in np.ravel(fractions).tolist()])
        found = maxbias.largest_biases(self._linearisations, shares, sites, hold_intercept)
        bound = np.full(len(shares), math.inf)
        if not self.bound_failures(hold_intercept):
            bound = shares * Bounds(sample.objective, sample.kernel).bias
        return {"fraction": shares, "bias": found[0], "bound": bound, "change": found[1]}

    @serial_blas()
    def confidence_band(self, X_eval: Any, confidence: float = 0.95) -> Band:
        """Pointwise limits for the population's fit at this λ.

        Parameters
        ----------
        X_eval : rows like X
        confidence : float between 0 and 1

        Returns
        -------
        Band
            The pair (lower, upper) in y's units, which also has the `prediction`.
        """
        return confidence_band(self._linearisations, X_eval, confidence)

    def bound_failures(self, hold_intercept: bool = False) -> list[str]:
        """Say why `bias_bound` does not apply.

        Parameters
        ----------
        hold_intercept : bool
            Keep the intercept at its fitted value, as the bounds require.

        Returns
        -------
        list of str
            The conditions that fail; empty if it applies.
        """
        failures = Bounds(self._sample.objective, self._curve.fitted.kernel).failures
        if not failures and self._sample.objective.has_intercept and not hold_intercept:
            return ["the intercept is free. Pass hold_intercept=True, here and to bias()"]
        return list(map(str, failures))

    def _sites(self, X: Any) -> Array:
        return maxbias.default_sites(self._sample) if X is None else self._curve.new_points(X)

    def _change_to(self, fit: PrimalDual) -> Effect:
        before = self._linearisations.optimum.function
        return Effect(self._curve, before, (fit.function + -before).merged(), _is_rate=False)


def _fraction(value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"The fraction of contamination must be from 0 to 1; got {value!r}.")
    return float(value)
