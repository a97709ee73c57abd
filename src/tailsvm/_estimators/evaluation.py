"""Fitted functions read in the caller's terms: their values at rows, and their slopes."""

import numpy as np

from tailsvm._errors import InputError
from tailsvm._preparation.columns import Table
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources, serial_blas
from tailsvm._solvers.problem import Expansion
from tailsvm.kernels import Linear


def values(functions: list[Expansion], units: Units, table: Table, resources: Resources) -> Array:
    """A column for each function, in the solver's units."""
    out = np.empty((len(table), len(functions)))
    cells = min(resources.memory / 64, 2**20)
    with serial_blas():
        for rows in slices(len(table), int(cells) // len(units.encoder.owners)):
            points = units.points(table, rows)
            for j, f in enumerate(functions):
                if units.features is None:
                    out[rows, j] = points[:, f.centers[:, 0].astype(int)] @ f.coef + f.intercept
                else:
                    with np.errstate(over="ignore", invalid="ignore"):
                        out[rows, j] = f(points, resources)
    if not np.isfinite(out).all():
        row = int(np.argmin(np.isfinite(out).all(axis=1)))
        raise InputError(f"Row {row} of X is so far out that the unbounded kernel overflows.")
    return out


def linear_parts(functions: list[Expansion], units: Units) -> tuple[Array, Array]:
    """Each function's slopes and intercept, in the caller's units."""
    features, target, kernel = units.features, units.target, functions[0].kernel
    if type(kernel) is not Linear or features is None or not features.is_linear or target.bend:
        raise AttributeError("coef_ and intercept_ need the linear kernel, and no transform.")
    slopes = np.array([f.coef @ f.centers for f in functions])
    slopes = slopes / np.square(kernel.width) / features.scale
    intercepts = np.array([f.intercept for f in functions]) - slopes @ features.centre
    return slopes * target.scale, target.inverse(intercepts)
