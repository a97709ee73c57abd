"""One loss for every candidate, on y's own scale: the shifted pinball or absolute loss, or a
classifier's own. A caller's scorer may take its place."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from tailsvm._errors import InputError
from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.problem import positives_of
from tailsvm._estimators.protocol import spec_of
from tailsvm._preparation import statistics
from tailsvm._preparation.response import Response
from tailsvm._preparation.table import is_frame
from tailsvm._runtime.arrays import Array
from tailsvm._selection.folds import Data
from tailsvm.losses import Absolute, Hinge, Loss
from tailsvm.metrics import pinball_losses

RISK, SIZE, ERRORS = range(3)  # The kinds of measure.
_FAR = 10  # A residual is far beyond so many times the size that nine in ten stay within.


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
        cls, model: KernelMachine, data: Data, scoring: Any, X: Any, is_weighted: bool
    ) -> "Scoring":
        spec, positives = spec_of(model), positives_of(data.dataset.classes)
        losses: tuple[Loss, ...] = (Absolute(),)
        if spec.kind == "quantiles":
            losses = tuple(pinball_losses(spec.quantile))
        elif spec.kind == "mean":
            losses = (spec.loss,)
        elif positives:
            own = None if spec.is_hard_margin else spec.fixed_loss
            losses = (own or Hinge(),) * len(positives)
        if scoring is None:
            return cls(losses, positives)
        if not (isinstance(scoring, str) or callable(scoring)):
            raise InputError(f"scoring must be None, or one scorer or its name; got {scoring!r}.")
        X = X.tocsr() if issparse(X) else X if is_frame(X) else np.asarray(X)
        return cls(losses, positives, check_scoring(model, scoring), X, is_weighted)

    @property
    def is_by_level(self) -> bool:
        """Whether there is a risk for each of several levels, rather than one in all."""
        return len(self.losses) > 1 and not self.positives and self.scorer is None

    def measure(self, values: Array, test: Response, starts: Array) -> Array:
        """Measures by fold, candidate, kind and level, of values by candidate, function and row.

        The folds' rows follow each other, from `starts`. A shifted RISK has no natural zero. Its
        SIZE is the plain risk with far residuals winsorized, which says what a difference in risk
        is worth at that level. ERRORS is a classifier's share of wrong labels.
        """
        out, typical = (
            np.zeros((len(starts), len(values), 3, len(self.losses))),
            _tied_spread(test.y),
        )

        def by_fold(losses: Array) -> Array:
            sums = np.add.reduceat(losses * test.weights, starts, axis=1)
            return (sums / np.add.reduceat(test.weights, starts)).T

        if self.positives:
            chosen = values.argmax(axis=1) if len(self.positives) > 1 else values[:, 0] > 0
            out[:, :, ERRORS] = by_fold(chosen != test.y)[:, :, None]
        with np.errstate(over="ignore", invalid="ignore"):
            for index, loss in enumerate(self.losses):
                y, t = test.y, values[:, index]
                if self.positives:
                    y = near = np.where(y == self.positives[index], 1.0, -1.0)
                else:
                    rank = int(0.9 * (len(y) - 1))
                    high = np.partition(np.abs(y - t), rank, axis=1)[:, rank, None]
                    reach = _FAR * np.maximum(high, typical)
                    near = np.clip(y, t - reach, t + reach)
                out[:, :, RISK, index] = by_fold(loss.shifted(y, t))
                out[:, :, SIZE, index] = by_fold(loss.value(near, t))
        out[~np.isfinite(out)] = np.inf
        return out if self.is_by_level else out.mean(axis=3, keepdims=True)

    def by_scorer(self, fitted: KernelMachine, data: Data, rows: Array) -> Array:
        """The same measures for one fitted candidate: minus the caller's score, and no size."""
        extra = {"sample_weight": data.dataset.response.weights[rows]} if self.is_weighted else {}
        score = self.scorer(fitted, _safe_indexing(self.X, rows), data.labels[rows], **extra)
        return np.array([[np.inf if np.isnan(score) else -score], [0.0], [0.0]])


def _tied_spread(y: Array) -> float:
    """Where over half of y is one value, as with many zeros, the typical distance of the rest."""
    sizes = statistics.deviations(y, float(np.quantile(y, 0.5, method="lower")))
    is_tied = np.count_nonzero(sizes) < len(y) / 2
    return statistics.nonzero_quantile(sizes, np.ones(len(y))) if is_tied else 0.0
