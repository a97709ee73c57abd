"""The shifted risk: the mean of L(y, t) − L(y, 0).

It ranks predictions as the plain risk does. But it has a mean even under Cauchy noise, and one
huge response cannot swamp it in floating point. It may be negative; lower is better.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import column_or_1d

from tailsvm._errors import InputError
from tailsvm._preparation.response import checked_weights
from tailsvm._preparation.series import read_array, read_numbers, refuse_rows
from tailsvm._runtime.dask_data import refuse_distributed
from tailsvm.losses import Absolute, Loss, Pinball


def shifted_risk(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    loss: Loss | None = None,
    quantile: float | Sequence[float] | None = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Compute the shifted risk, the mean of L(y, t) − L(y, 0). Lower is better.

    It ranks predictions as the plain risk does, but has an expectation even under Cauchy noise,
    and one huge response cannot swamp it.

    Parameters
    ----------
    y_true : array of shape (n_rows,)
        The responses; −1 or 1 for a classifier's loss.
    y_pred : array of shape (n_rows,) or (n_rows, n_levels)
        The predictions, or a classifier's decision values.
    loss : Loss, optional
        By default, the absolute error.
    quantile : float or list of floats, optional
        In place of `loss`, the levels of the pinball loss.
    sample_weight : array of shape (n_rows,), optional
        The rows' weights in the mean.

    Returns
    -------
    float
        The mean over the rows, and over any levels. It may be negative.

    Examples
    --------
    >>> from tailsvm.metrics import shifted_risk
    >>> shifted_risk([1.0, 1e300], [1.0, 3.0])
    -2.0
    """
    refuse_distributed("shifted_risk", y_true, y_pred, sample_weight)
    losses = _losses(loss, quantile)
    y, t = read_numbers(y_true, "y_true"), np.atleast_1d(read_array(y_pred, "y_pred"))
    if t.size == 0:
        raise InputError("y_pred is empty; a risk needs at least one row.")
    t = t.reshape(len(t), -1)
    refuse_rows("y_pred", ~np.isfinite(t).all(axis=1), "NaN, a missing value or infinity")
    if t.shape != (len(y), len(losses)):
        raise InputError(
            f"y_pred has shape {t.shape}, but {len(y)} rows and {len(losses)} level(s) were given."
        )
    if losses[0].is_margin and not np.all(np.abs(y) == 1):
        raise InputError(f"y_true must be −1 or 1 for {losses[0]!r}.")
    weights = checked_weights(sample_weight, len(y))
    used = weights > 0
    values = [each.shifted(y[used], column) for each, column in zip(losses, t[used].T, strict=True)]
    return float(np.average(np.mean(values, axis=0), weights=weights[used]))


def shifted_risk_scorer(
    *, loss: Loss | None = None, quantile: float | Sequence[float] | None = None
) -> Any:
    """Make a scorer of `shifted_risk`, for scikit-learn's `scoring=`.

    A classifier's loss takes any labels here, and several classes one against the rest.

    Parameters
    ----------
    loss : Loss, optional
        By default, the absolute error.
    quantile : float or list of floats, optional
        In place of `loss`, the levels of the pinball loss.

    Returns
    -------
    callable
        A scorer that gives minus the shifted risk, so that higher is better.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from tailsvm.metrics import shifted_risk_scorer
    >>> X, y = [[0], [1], [2]], [1.0, 2.0, 1e300]
    >>> shifted_risk_scorer()(DummyRegressor(strategy="median").fit(X, y), X, y)
    1.3333333333333333
    """
    from sklearn.metrics import make_scorer

    first = _losses(loss, quantile)[0]
    if first.is_margin:
        return _MarginScorer(first)
    return make_scorer(shifted_risk, greater_is_better=False, loss=loss, quantile=quantile)


@dataclass(frozen=True)
class _MarginScorer:
    """Unlike a scorer from `make_scorer`, this sees the classifier, and so knows its classes."""

    loss: Loss

    def __call__(
        self, estimator: Any, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        refuse_distributed("shifted_risk_scorer", X, y, sample_weight)
        labels, values = column_or_1d(y), estimator.decision_function(X)
        values = values.reshape(len(values), -1)
        positives = estimator.classes_[-values.shape[1] :]
        signs = [np.where(labels == label, 1, -1) for label in positives]
        risks = [
            shifted_risk(sign, column, loss=self.loss, sample_weight=sample_weight)
            for sign, column in zip(signs, values.T, strict=True)
        ]
        return -float(np.mean(risks))


def _losses(loss: Loss | None, quantile: float | Sequence[float] | None) -> list[Loss]:
    if quantile is None:
        if not isinstance(loss, Loss | None):
            raise InputError(f"loss must be an object from tailsvm.losses; got {loss!r}.")
        return [loss or Absolute()]
    if loss is not None:
        raise InputError("Give either loss or quantile, not both.")
    return list(pinball_losses(quantile))


def pinball_losses(quantile: Any) -> list[Pinball]:
    levels = np.atleast_1d(np.asarray(quantile, object))
    if levels.ndim > 1 or len(levels) == 0:
        raise InputError(
            f"quantile must be one or more levels strictly between 0 and 1; got {quantile!r}."
        )
    return [Pinball(level) for level in levels]
