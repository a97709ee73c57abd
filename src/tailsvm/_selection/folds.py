"""The caller's rows, read and encoded once, and their division into folds."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from tailsvm._errors import InputError
from tailsvm._estimators import settings
from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.problem import Problem, class_weighted, prepare, read
from tailsvm._estimators.protocol import spec_of
from tailsvm._preparation.dataset import Dataset
from tailsvm._preparation.encoder import Encoder
from tailsvm._runtime.arrays import Array, spread_rows

_HOLDOUT_FOLDS = 4  # "holdout" validates on one of this many.


@dataclass(frozen=True, eq=False)
class Data:
    """Encoded rows in the caller's units and order.

    Categories are learnt from all rows, so that a fold may lack one. `y` holds a classifier's class
    numbers, and `weights` its class weights too; `labels` and `counts` are those two as given.
    With a precomputed kernel, that is `lookup`, and X holds row numbers.
    """

    X: Array
    y: Array
    weights: Array
    labels: Array
    counts: Array
    encoder: Encoder
    dataset: Dataset

    @classmethod
    def of(cls, model: KernelMachine, X: Any, y: Any, sample_weight: Any) -> "Data":
        """Check the model and the data."""
        spec = spec_of(model)
        data, labels = read(spec, X, y, sample_weight), np.ravel(np.asarray(y))
        response, weights = data.response, class_weighted(spec, data)
        return cls(data.X, response.y, weights, labels, response.weights, data.encoder, data)

    @property
    def effective_rows(self) -> float:
        """Kish's count: the number of rows if their weights are equal, in whatever unit."""
        return float(self.counts.sum() ** 2 / (self.counts @ self.counts))

    def in_order(self, rows: Array) -> Array:
        """Those of these rows that have weight, sorted by y and then by X."""
        rows = rows[self.weights[rows] > 0]
        return rows[np.lexsort((self.weights[rows], *self.X[rows].T, self.y[rows]))]

    def thinned(self, rows: Array, most: float) -> Array:
        """About `most` of these rows, spread evenly over y."""
        if len(rows) <= most:
            return rows
        return self.in_order(rows)[spread_rows(len(rows), most / len(rows))]

    def pose(self, model: KernelMachine, rows: Array) -> Problem:
        """The problem that `model` would solve, given these rows alone."""
        return prepare(spec_of(model), self.dataset.take(rows))


@dataclass(frozen=True, eq=False)
class Fold:
    train: Array
    test: Array


def folds_of(
    cv: Any, data: Data, X: Any, groups: Any, rng: np.random.RandomState, least_tested: int = 0
) -> list[Fold]:
    """The folds that `cv` asks for, without rows of weight zero.

    A number of folds is dealt up to three times, until about `least_tested` rows are tested.
    """
    if groups is not None and len(groups) != len(data.y):
        raise InputError(f"groups has {len(groups)} values, but X has {len(data.y)} rows.")
    if isinstance(cv, str):
        settings.check_choice("cv", cv, ["holdout"], ", a number of folds, a splitter or splits")
        return _dealt(_HOLDOUT_FOLDS, data, groups, rng)[:1]
    if cv is None or isinstance(cv, Integral):
        count = 5 if cv is None else int(cv)
        if count < 2:
            raise InputError(f'cv must be at least 2 folds, or "holdout"; got {cv!r}.')
        repeats = min(max(round(least_tested / np.count_nonzero(data.weights)), 1), 3)
        return [fold for _ in range(repeats) for fold in _dealt(count, data, groups, rng)]
    numbers, folds = np.arange(len(data.y)), []
    for split in check_cv(cv).split(X, data.labels, groups):
        train, test = (numbers[part] if len(part) else numbers[:0] for part in split)
        train, test = train[data.weights[train] > 0], test[data.weights[test] > 0]
        if len(train) and len(test):
            folds.append(Fold(train, test))
    if not folds:
        raise InputError("cv gave no split with weight in both its training and its test rows.")
    return folds


def _dealt(count: int, data: Data, groups: Any, rng: np.random.RandomState) -> list[Fold]:
    """Deal the rows like cards, in order of y, so each fold gets its share of classes and tails.

    The order in which the caller listed them plays no part. Groups are dealt whole.
    """
    rows = data.in_order(np.arange(len(data.y)))
    if groups is None:
        cards = np.arange(len(rows))
    else:
        cards = np.unique(np.asarray(groups)[rows], return_inverse=True)[1]
        cards = rng.permutation(cards.max() + 1)[cards]
    size = int(cards.max()) + 1
    if size < 2:
        kind = "sample" if groups is None else "group"
        raise InputError(f"A search holds rows out, so it needs more than 1 {kind} with weight.")
    count = min(count, size)
    hands = rng.random_sample((-(-size // count), count)).argsort(axis=1).ravel()[cards]
    return [Fold(rows[hands != hand], rows[hands == hand]) for hand in range(count)]
