"""Everything that takes a caller's rows to the solver's, frozen at the time of the fit."""

from dataclasses import dataclass, replace

import numpy as np

from tailsvm._preparation.columns import Encoder, Table
from tailsvm._preparation.rows import Rows, merge
from tailsvm._preparation.scaling import FeatureScaling, TargetScaling
from tailsvm._runtime.arrays import Array


@dataclass(frozen=True)
class Recipe:
    """An estimator's wishes for its data. A classifier's y holds class numbers, left unscaled."""

    standardize: bool
    asinh_features: bool = False
    asinh_target: bool = False
    is_classifier: bool = False
    is_precomputed: bool = False


@dataclass(frozen=True, eq=False)
class Units:
    """With a precomputed kernel, `features` is None and a row's point is its number."""

    encoder: Encoder
    features: FeatureScaling | None
    target: TargetScaling

    def points(self, table: Table, rows: slice = slice(None)) -> Array:
        encoded = self.encoder.encode(table, rows)
        return encoded if self.features is None else self.features(encoded)

    def scaled(self, rows: Rows) -> Rows:
        X = rows.X if self.features is None else self.features(rows.X)
        return replace(rows, X=X, y=self.target(rows.y))


def merged_rows(
    table: Table, y: Array, weights: Array, encoder: Encoder, is_precomputed: bool
) -> Rows:
    """The distinct rows, encoded but still in the caller's units."""
    if is_precomputed:
        return merge(np.arange(len(y), dtype=float)[:, None], y, weights)
    return merge(encoder.encode(table, is_used=weights > 0), y, weights)


def units_of(rows: Rows, encoder: Encoder, recipe: Recipe) -> Units:
    features, target = None, TargetScaling()
    if not recipe.is_precomputed:
        features = FeatureScaling.of(
            rows.X, rows.weights, encoder.is_indicator, recipe.standardize, recipe.asinh_features
        )
    if not recipe.is_classifier:
        target = TargetScaling.of(rows.y, rows.weights, recipe.standardize, recipe.asinh_target)
    return Units(encoder, features, target)
