"""A fit as one value: its functions, their way to and from the caller's units, and its record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import log_expit, softmax

from tailsvm._additive.design import AdditiveFunction, values_of
from tailsvm._errors import InputError
from tailsvm._estimators.problem import Problem, merged, positives_of
from tailsvm._estimators.spec import Kind, Spec
from tailsvm._preparation.binding import on_indicators
from tailsvm._preparation.dataset import Dataset, read_response, row_numbers
from tailsvm._preparation.encoder import ColumnWarning
from tailsvm._preparation.precomputed import kernel_values, lookup_of
from tailsvm._preparation.rows import DISTRIBUTED, Rows
from tailsvm._preparation.table import Table, is_frame, read_table
from tailsvm._preparation.units import Units
from tailsvm._preparation.wide import read_sparse
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.dask_data import refuse_distributed
from tailsvm._runtime.sparse import SparseRows, row_size
from tailsvm._runtime.threads import Resources, serial_blas
from tailsvm._solvers.problem import Objective
from tailsvm.kernels import Kernel, Linear
from tailsvm.kernels._codes import OnCodes, expand, linear_coef
from tailsvm.kernels._standard import Lookup
from tailsvm.kernels._wide import BLAS_ROWS

_MOST_INDICATORS = 1000  # Of one column. With more, `functions_` keeps codes, to save memory.
_MOST_CELLS = 2**20  # Of points made at once.


def uncrossed(values: Array, levels: Array) -> Array:
    """Each row's values sorted into the order of the levels. That never raises the summed loss."""
    ordered = np.empty_like(values)
    ordered[:, np.argsort(levels, kind="stable")] = np.sort(values, axis=1)
    return ordered


@dataclass(frozen=True, eq=False)
class FittedModel:
    """Functions of the solver's points, one for each objective.

    `quantile` is one level or an array, as given. A function's values within its column of
    `zero_ranges` mean y = 0 exactly. `multipliers` has an array for each function, over the merged
    rows, or is empty. `reader` makes a frame into one with the columns of training.
    """

    kind: Kind
    units: Units
    functions: tuple[Any, ...]
    objectives: tuple[Objective, ...]
    fingerprint: str
    total_weight: float
    classes: Array | None = None
    quantile: Any = None
    width: Any = None
    epsilon: float | None = None
    gap: float = np.inf
    is_converged: bool = False
    n_iter: int = 0
    n_centers: int | None = None
    jitter: float = 0.0
    zero_ranges: Array | None = None
    multipliers: tuple[Array, ...] = ()
    support: Array | None = None
    reader: Callable[[Any], Any] | None = None
    tariff: Any = None  # A `tariff.tables.Tariff`, for a model of the mean.

    @classmethod
    def of(cls, problem: Problem, functions: Sequence[Any]) -> Self:
        """A model that predicts by these functions, without a certificate."""
        spec, quantile = problem.spec, None
        if spec.is_precomputed:  # The training matrix is of no use for predictions.
            functions = [replace(f, kernel=Lookup(np.empty((0, 0)))) for f in functions]
        if spec.kind == "quantiles":
            quantile = spec.levels if np.ndim(spec.quantile) else float(spec.levels[0])
        return cls(
            spec.kind,
            problem.units,
            tuple(functions),
            problem.objectives,
            problem.fingerprint,
            problem.rows.total,
            problem.classes,
            quantile,
            problem.width,
            problem.epsilon,
        )

    @property
    def kernel(self) -> Kernel:
        return self.functions[0].kernel

    @property
    def is_distributed(self) -> bool:
        return self.fingerprint == DISTRIBUTED

    @property
    def is_precomputed(self) -> bool:
        return isinstance(self.kernel, Lookup)

    @property
    def is_sparse(self) -> bool:
        return self.units.is_sparse

    @property
    def positives(self) -> tuple[int, ...]:
        return positives_of(self.classes)

    @property
    def levels(self) -> Array:
        return np.empty(0) if self.quantile is None else np.atleast_1d(self.quantile)

    def per_function(self, values: Sequence[Any]) -> Any:
        """An array with an entry for each level or class, or else the one value."""
        return np.array(values) if len(values) > 1 or np.ndim(self.quantile) else values[0]

    def table(self, X: Any, name: str = "the model") -> Table:
        """A caller's X, with its columns checked against those of training."""
        table = read_table(self.reader(X) if self.reader and is_frame(X) else X)
        self.units.encoder.check_names([series.name for series in table.columns], name)
        return table

    def encode(
        self, X: Any, missing: str = "model", name: str = "the model"
    ) -> tuple[Array, list[ColumnWarning]]:
        """A caller's X encoded, and a warning for each column that is unlike training."""
        if self.is_sparse or issparse(X):
            return self.sparse_rows(X, name), []
        table, encoder = self.table(X, name), self.units.encoder
        if self.is_precomputed:
            return kernel_values(encoder, table), []
        return encoder.encode_new(table, missing, isinstance(self.functions[0], AdditiveFunction))

    def sparse_rows(self, X: Any, name: str = "the model") -> Any:
        """A caller's X where it is sparse, or the training rows were."""
        encoder = self.units.encoder
        if not issparse(X):
            table = self.table(X, name)
            if any(series.kind != "number" for series in table.columns):
                raise InputError(
                    f"X must hold only numbers, since {name} was fitted to sparse rows."
                )
            if table.matrix is not None:
                return read_sparse(table.matrix)
            return read_sparse(np.column_stack([series.values for series in table.columns]))
        if not self.is_sparse and (
            self.units.features is None or self.tariff or any(encoder.levels)
        ):
            raise InputError("This model cannot take a sparse X; pass X.toarray(), or a frame.")
        rows = read_sparse(X)
        encoder.check_names(range(rows.n_columns), name)
        return rows

    def values(self, X: Array, resources: Resources) -> Array:
        """A column for each function, in the solver's units, at encoded rows."""
        out = np.empty((len(X), len(self.functions)))
        size = row_size(X) if self.is_sparse else len(self.units.levels)
        cells = min(resources.memory / 64, max(_MOST_CELLS, 2 * BLAS_ROWS * size))
        with serial_blas(), np.errstate(over="ignore", invalid="ignore"):
            for rows in slices(len(X), cells // size):
                points = self.units.points(X[rows])
                if isinstance(self.functions[0], AdditiveFunction):
                    out[rows] = values_of(self.functions, points, resources)
                    continue
                for j, f in enumerate(self._for_new_points):
                    if self.is_precomputed:
                        out[rows, j] = points[:, f.centers[:, 0].astype(int)] @ f.coef + f.intercept
                    else:
                        out[rows, j] = f(points, resources)
        if not np.isfinite(out).all():
            row = int(np.argmin(np.isfinite(out).all(axis=1)))
            raise InputError(f"Row {row} of X is so far out that the unbounded kernel overflows.")
        return out

    @cached_property
    def _for_new_points(self) -> tuple[Any, ...]:
        kernel = self.units.for_new_points(self.kernel)
        if kernel is self.kernel:
            return self.functions
        return tuple(replace(f, kernel=kernel) for f in self.functions)

    def predict(self, X: Array, resources: Resources) -> Array:
        """What the estimator predicts at encoded rows."""
        return self.predictions(self.values(X, resources))

    def predictions(self, values: Array) -> Array:
        """Labels or numbers in y's units, from the functions' values."""
        if self.classes is not None:
            return self.classes[self._by_class(values).argmax(axis=1)]
        found = self.units.target.inverse(values)
        if self.zero_ranges is not None:
            found[(values >= self.zero_ranges[0]) & (values <= self.zero_ranges[1])] = 0
        found = found if self.quantile is None else uncrossed(found, self.levels)
        return found if np.ndim(self.quantile) else found[:, 0]

    def decisions(self, values: Array) -> Array:
        return values[:, 0] if len(self.functions) == 1 else values

    def probabilities(self, values: Array) -> Array:
        return softmax(log_expit(self._by_class(values)), axis=1)

    def _by_class(self, values: Array) -> Array:
        return np.hstack([-values, values]) if len(self.functions) == 1 else values

    @cached_property
    def functions_on_indicators(self) -> list[Any]:
        """The functions with their codes written out, unless they need codes or have too many."""
        levels = self.units.levels
        if isinstance(getattr(self.functions[0], "centers", None), SparseRows):
            return [replace(f, centers=f.centers.scipy) for f in self.functions]
        if self.units.features is None or not 0 < max(levels) <= _MOST_INDICATORS + 1:
            return list(self.functions)
        kernel = on_indicators(self.kernel, levels)
        return [
            replace(f, kernel=kernel, centers=expand(f.centers, levels)) for f in self.functions
        ]

    def linear_parts(self) -> tuple[Array, Array]:
        """Each function's slopes and intercept in the caller's units, with a gap counted as 0."""
        units, kernel = self.units, self.kernel
        features, target, sizes = units.features, units.target, np.maximum(units.levels, 1)
        kernel = kernel.expanded if isinstance(kernel, OnCodes) else kernel
        if (
            type(kernel) is not Linear
            or not (features and features.is_linear)
            or target.asinh_scale
        ):
            raise AttributeError("coef_ and intercept_ need the linear kernel, and no transform.")
        slopes = np.array([linear_coef(f.centers, units.levels, f.coef) for f in self.functions])
        flagged, flags = list(units.flagged), np.zeros(len(units.flagged))
        scale, centre = np.append(features.scale, flags + 1), np.append(features.centre, flags)
        slopes = slopes / np.square(kernel.width) / np.repeat(scale, sizes)
        intercepts = [f.intercept for f in self.functions] - slopes @ np.repeat(centre, sizes)
        if flagged:  # A gap was filled with the median, whose effect belongs to its flag.
            medians = (features.centre + features.fill)[flagged]
            slopes[:, -len(flagged) :] += slopes[:, (np.cumsum(sizes) - 1)[flagged]] * medians
        return slopes * target.scale, target.inverse(intercepts)


def check_local(fitted: FittedModel, *data: Any) -> None:
    refuse_distributed("Influence, and whatever rests on it,", *data)
    if fitted.is_distributed:
        raise InputError(
            "Influence, and whatever rests on it, cannot run on a model of distributed rows. "
            "Fit the same settings to rows that fit in memory."
        )


def check_same_rows(fitted: FittedModel, rows: Rows) -> None:
    if not rows.has_fingerprint(fitted.fingerprint, fitted.units.encoder):
        names = (
            "X, y, sample_weight, exposure and offset"
            if fitted.tariff
            else "X, y and sample_weight"
        )
        raise InputError(f"{names} are not the data that the model was fitted to.")


def training_problem(
    spec: Spec, fitted: FittedModel, X: Any, y: Any, sample_weight: Any = None, offset: Any = None
) -> tuple[Problem, Dataset]:
    """The problem that was solved, with all its settings frozen, from the same training data."""
    check_local(fitted, X, y, sample_weight)
    units, classes, kernel = fitted.units, fitted.classes, fitted.kernel
    if fitted.is_sparse or issparse(X):
        encoded = fitted.sparse_rows(X)
        encoded = encoded if fitted.is_sparse else encoded.scipy.toarray()
    else:
        encoded = units.encoder.encode(fitted.table(X))
    response = read_response(y, sample_weight, len(encoded), classes is not None, classes, offset)[
        0
    ]
    data = Dataset(encoded, response, units.encoder, classes)
    rows = merged(spec, replace(data, X=row_numbers(len(data))) if fitted.is_precomputed else data)
    check_same_rows(fitted, rows)
    kernel = lookup_of(encoded) if fitted.is_precomputed else kernel
    rows = units.scaled(rows)
    return Problem(spec, rows, units, kernel, fitted.objectives, fitted.fingerprint, classes), data
