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
from tailsvm._preparation.groups import codes_of, read_groups
from tailsvm._preparation.rows import sort_keys
from tailsvm._runtime.arrays import Array
from tailsvm._selection import copies

_HOLDOUT_FOLDS = 4  # "holdout" validates on one of this many.
_MOST_REPEATS = 3  # Further folds of the same rows add next to nothing.


@dataclass(frozen=True, eq=False)
class Data:
    """A dataset, its `weights` with a classifier's class weights, and its y as given: `labels`.

    `groups` has a code for each of the caller's groups.
    """

    dataset: Dataset
    weights: Array
    labels: Array
    groups: Array | None = None

    @classmethod
    def of(
        cls,
        model: Estimator,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any = None,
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
        codes = None
        if groups is not None:
            codes = codes_of(ids := read_groups(groups, len(dataset)))
            if spec.kind == "mean" or _are_risks(codes):
                dataset = replace(dataset, response=replace(dataset.response, groups=ids))
        return cls(dataset, class_weighted(spec, dataset), np.ravel(np.asarray(y)), codes)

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
        return response.grouped([self.y, *sort_keys(self.X)])[2]

    @cached_property
    def n_distinct(self) -> int:
        return int(self.places.max()) + 1

    @cached_property
    def order(self) -> Array:
        """The rows that have weight, in an order in which that of the caller plays no part."""
        rows = np.flatnonzero(self.places >= 0)
        return rows[np.lexsort((self.weights[rows], self.places[rows]))]

    @cached_property
    def risks(self) -> Array:
        """A code that a risk's rows share: from the caller's groups if those are small."""
        if self.groups is not None and _are_risks(self.groups):
            return self.groups
        response = replace(self.dataset.response, weights=self.weights, groups=None)
        return copies.risks_of(replace(self.dataset, response=response))


def _are_risks(groups: Array) -> bool:
    return len(groups) <= copies.MOST_ROWS * (groups.max() + 1)


@dataclass(frozen=True, eq=False)
class Fold:
    train: Array
    test: Array


def folds_of(
    cv: Any, data: Data, X: Any, groups: Any, rng: np.random.RandomState, least_tested: int = 0
) -> list[Fold]:
    """The folds that `cv` asks for, without rows of weight zero.

    A number of folds is repeated up to three times, until about `least_tested` risks are tested.
    """
    if isinstance(cv, str):
        settings.check_choice("cv", cv, ["holdout"], ", a number of folds, a splitter or splits")
        return _stratified(_HOLDOUT_FOLDS, data, rng)[:1]
    if cv is None or isinstance(cv, Integral):
        count = 5 if cv is None else int(cv)
        if count < 2:
            raise InputError(f'cv must be at least 2 folds, or "holdout"; got {cv!r}.')
        n_risks = len(np.unique(data.risks[data.order])) if least_tested else 1
        repeats = min(max(round(least_tested / n_risks), 1), _MOST_REPEATS)
        return [fold for _ in range(repeats) for fold in _stratified(count, data, rng)]
    numbers, folds = np.arange(len(data.y)), []
    for split in check_cv(cv).split(X, data.labels, groups):
        train, test = (numbers[part] if len(part) else numbers[:0] for part in split)
        train, test = train[data.places[train] >= 0], test[data.places[test] >= 0]
        if len(train) and len(test):
            folds.append(Fold(train, test))
    if not folds:
        raise InputError("cv gave no split with weight in both its training and its test rows.")
    return folds


def _stratified(count: int, data: Data, rng: np.random.RandomState) -> list[Fold]:
    """Folds of whole groups or risks. Each `count` of them in order of y go to different folds, so
    that every fold gets its share of classes and tails, whatever the order of the caller's rows."""
    rows, codes = data.order, data.risks if data.groups is None else data.groups
    _, firsts, units = np.unique(codes[rows], return_index=True, return_inverse=True)
    if len(firsts) < 2:
        kind = "sample" if data.groups is None else "group"
        raise InputError(f"A search holds rows out, so it needs more than 1 {kind} with weight.")
    count, ranks = min(count, len(firsts)), firsts.argsort().argsort()
    shuffles = rng.random_sample((-(-len(firsts) // count), count)).argsort(axis=1)
    folds = shuffles.ravel()[ranks[units]]
    return [Fold(rows[folds != fold], rows[folds == fold]) for fold in range(count)]
