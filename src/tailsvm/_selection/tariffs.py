"""A tariff in a search. It learns its terms from y, so each candidate is fitted whole in each fold.

Candidates are scored by the mean deviance of their rates, at the estimator's own power.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing

from tailsvm._estimators.base import KernelMachine
from tailsvm._estimators.fitted import FittedModel
from tailsvm._estimators.protocol import describe, spec_of, with_fit
from tailsvm._estimators.tariff.fitting import fit_policies
from tailsvm._estimators.tariff.policies import PolicyData, with_exposure
from tailsvm._estimators.tariff.settings import Settings
from tailsvm._estimators.tariff.tables import exp
from tailsvm._preparation.dataset import Dataset, read_response
from tailsvm._runtime.arrays import Array
from tailsvm._selection.folds import Data, Fold
from tailsvm._selection.scoring import Scoring


def fitted_to(
    model: Any, dataset: Dataset, threads: int | None = None, X: Any = None
) -> FittedModel:
    """The caller's X tells the order of its ordered categories."""
    return fit_policies(replace(spec_of(model), n_jobs=threads), Settings.of(model, X), dataset)[0]


def measures(model: KernelMachine, data: Data, scoring: Scoring, fold: Fold, threads: int) -> Array:
    """As from `Scoring.measure`. The size of a risk is what it gains over a constant rate."""
    fitted = fitted_to(model, data.dataset.take(fold.train), threads, scoring.X)
    test = data.dataset.response.take(fold.test)
    assert test.exposure is not None
    if scoring.scorer:
        book = PolicyData(
            _safe_indexing(scoring.X, fold.test), test.y, test.weights, test.exposure, test.offset
        )
        found = score(with_fit(model, fitted), scoring.scorer, book)
        return np.array([[np.inf if np.isnan(found) else -found], [0.0], [0.0]])
    rates, weights = test.y / test.exposure, test.weights * test.exposure
    offset = 0.0 if test.offset is None else test.offset
    t = fitted.values(data.X[fold.test], spec_of(model).resources)[:, 0] + fitted.tariff.log_level
    constant = np.log(np.average(exp(t + offset), weights=weights))
    risk, null = (
        2 * np.average(scoring.losses[0].value(rates, each), weights=weights)
        for each in (t + offset, constant)
    )
    return np.array([[risk], [abs(null - risk)], [0.0]])


def score(model: Any, scoring: Any, book: PolicyData) -> float:
    """A scorer knows no exposure or offset, so it gets the rates and weights of the same loss."""
    given = read_response(book.y, book.sample_weight, len(book.X), False, offset=book.offset)[0]
    rows = with_exposure(given, book.exposure, model.power)
    known, exposure = np.exp(0.0 if rows.offset is None else rows.offset), np.asarray(rows.exposure)
    rates = rows.y / known / np.where(exposure > 0, exposure, 1)
    weights = rows.weights * exposure * known ** (2 - model.power)
    extra = {"sample_weight": weights} if np.ptp(weights) else {}
    fitted = describe(model).fitted
    model = with_fit(model, replace(fitted, tariff=replace(fitted.tariff, has_offset=False)))
    return check_scoring(model, scoring)(model, book.X, rates, **extra)
