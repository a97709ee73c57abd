"""The caller's rows, read and encoded once, and their division into folds."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from tailsvm._errors import InputError
from tailsvm._estimators import settings
from tailsvm._estimators.problem import class_weighted, read
from tailsvm._estimators.protocol import Estimator, spec_of
from tailsvm._estimators.tariff.policies import read_policies, refuse_exposure
from tailsvm._preparation.dataset import Dataset
from tailsvm._runtime.arrays import Array

_HOLDOUT_FOLDS = 4  # "holdout" validates on one of this many.
_MOST_REPEATS = 3  # Further deals of the same rows add next to nothing.


@dataclass(frozen=True, eq=False)
class Data:
    """A dataset, its `weights` with a classifier's class weights, and its y as given: `labels`."""

    dataset: Dataset
    weights: Array
    labels: Array

    @classmethod
    def of(
        cls,
        model: Estimator,
        X: Any,
        y: Any,
        sample_weight: Any,
        exposure: Any = None,
        offset: Any = None,
        may_restrict: bool = False,
    ) -> "Data":
        """Check the model and the data. A search that `may_restrict` the fit needs less memory."""
        spec = spec_of(model)
        if may_restrict:
            spec = replace(spec, n_centers=spec.n_centers or 1)
        if spec.kind == "mean":
            dataset = read_policies(spec, X, y, sample_weight, exposure, offset)
        else:
            refuse_exposure(model, exposure, offset)
            dataset = read(spec, X, y, sample_weight)
        return cls(dataset, class_weighted(spec, dataset), np.ravel(np.asarray(y)))

    @property
    def X(self) -> Array:
        return self.dataset.X

    @property
    def y(self) -> Array:
        return self.dataset.response.y

    @cached_property
    def places(self) -> Array:
        """Each row's place among the distinct rows, by y and then by X; −1 if it has no weight."""
        response = replace(self.dataset.response, weights=self.weights)
        return response.grouped([self.y, *self.X.T])[2]

    @cached_property
    def order(self) -> Array:
        """The rows that have weight, in an order in which that of the caller plays no part."""
        rows = np.flatnonzero(self.places >= 0)
        return rows[np.lexsort((self.weights[rows], self.places[rows]))]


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
        repeats = min(max(round(least_tested / len(data.order)), 1), _MOST_REPEATS)
        return [fold for _ in range(repeats) for fold in _dealt(count, data, groups, rng)]
    numbers, folds = np.arange(len(data.y)), []
    for split in check_cv(cv).split(X, data.labels, groups):
        train, test = (numbers[part] if len(part) else numbers[:0] for part in split)
        train, test = train[data.places[train] >= 0], test[data.places[test] >= 0]
        if len(train) and len(test):
            folds.append(Fold(train, test))
    if not folds:
        raise InputError("cv gave no split with weight in both its training and its test rows.")
    return folds


def _dealt(count: int, data: Data, groups: Any, rng: np.random.RandomState) -> list[Fold]:
    """Deal the rows like cards, in order of y, so each fold gets its share of classes and tails.

    The order in which the caller listed them plays no part. Groups are dealt whole.
    """
    rows = data.order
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
