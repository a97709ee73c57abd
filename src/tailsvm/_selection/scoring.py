"""One loss for every candidate, on y's own scale: the shifted pinball or absolute loss, or a
classifier's own. A caller's scorer may take its place."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from tailsvm._errors import InputError
from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.protocol import spec_of
from tailsvm._preparation import statistics
from tailsvm._runtime.arrays import Array
from tailsvm._selection.folds import Data
from tailsvm.losses import Absolute, HardMargin, Hinge, Loss
from tailsvm.metrics import pinball_losses

RISK, SIZE, ERRORS = range(3)  # Positions along the first axis of one candidate's measures.


@dataclass(frozen=True, eq=False)
class Scoring:
    """`losses` has one loss a function. With a `scorer`, `X` is the caller's own."""

    losses: tuple[Loss, ...]
    positives: tuple[int, ...]
    scorer: Any = None
    X: Any = None
    is_weighted: bool = False

    @classmethod
    def of(
        cls, model: Any, positives: tuple[int, ...], scoring: Any, X: Any, is_weighted: bool
    ) -> "Scoring":
        if hasattr(model, "quantile"):
            losses: list[Loss] = list(pinball_losses(model.quantile))
        elif positives:
            own = spec_of(model).fixed_loss or Hinge()
            losses = [Hinge() if isinstance(own, HardMargin) else own] * len(positives)
        else:
            losses = [Absolute()]
        if scoring is None:
            return cls(tuple(losses), positives)
        if not (isinstance(scoring, str) or callable(scoring)):
            raise InputError(f"scoring must be None, or one scorer or its name; got {scoring!r}.")
        return cls(tuple(losses), positives, check_scoring(model, scoring), X, is_weighted)

    @property
    def is_by_level(self) -> bool:
        """Whether there is a risk for each of several levels, rather than one in all."""
        return len(self.losses) > 1 and not self.positives and self.scorer is None

    def measure(self, values: Array, data: Data, rows: Array) -> Array:
        """By candidate, the RISK of each level and its SIZE, from values by row and function.

        A shifted risk has no natural zero. The size is the plain risk with far residuals drawn in,
        which says what a difference in risk is worth at that level. ERRORS is a classifier's share
        of wrong labels.
        """
        p = data.weights[rows] / data.weights[rows].sum()
        typical = _spread_if_tied(data.y[rows])
        out = np.zeros((len(values), 3, len(self.losses)))
        if self.positives:
            chosen = values.argmax(axis=2) if len(self.positives) > 1 else values[:, :, 0] > 0
            out[:, ERRORS] = ((chosen != data.y[rows]) @ p)[:, None]
        with np.errstate(over="ignore", invalid="ignore"):
            for index, loss in enumerate(self.losses):
                y, t = data.y[rows], values[:, :, index]
                if self.positives:
                    y = np.where(y == self.positives[index], 1.0, -1.0)
                out[:, RISK, index] = loss.shifted(y, t) @ p
                high = np.quantile(np.abs(y - t), 0.9, axis=1, keepdims=True, method="lower")
                reach = 10 * np.maximum(high, typical)
                near = y if self.positives else np.clip(y, t - reach, t + reach)
                out[:, SIZE, index] = loss.value(near, t) @ p
        out[~np.isfinite(out)] = np.inf
        return out if self.is_by_level else out.mean(axis=2, keepdims=True)

    def by_scorer(self, fitted: KernelMachine, data: Data, rows: Array) -> Array:
        """The same measures for one fitted candidate: minus the caller's score, and no size."""
        X = self.X if hasattr(self.X, "columns") else np.asarray(self.X)
        extra = {"sample_weight": data.counts[rows]} if self.is_weighted else {}
        score = self.scorer(fitted, _safe_indexing(X, rows), data.labels[rows], **extra)
        return np.array([[np.inf if np.isnan(score) else -score], [0.0], [0.0]])


def _spread_if_tied(y: Array) -> float:
    """Where over half of y is one value, as with many zeros, the typical distance of the rest."""
    sizes = statistics.deviations(y, float(np.quantile(y, 0.5, method="lower")))
    is_tied = np.count_nonzero(sizes) < len(y) / 2
    return statistics.nonzero_quantile(sizes, np.ones(len(y))) if is_tied else 0.0
