"""A caller's kernel matrix, checked, as a kernel on row numbers."""

import numpy as np

from tailsvm._errors import InputError
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.table import Table
from tailsvm._runtime.arrays import Array, slices, spread_rows
from tailsvm.kernels import Kernel
from tailsvm.kernels._standard import Lookup

_SLACK = 1e-6  # Of the largest diagonal entry. It admits a matrix computed in single precision.
_CHECKED_ROWS = 200  # Their eigenvalues take milliseconds.


def lookup_of(matrix: Array) -> Kernel:
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"A precomputed kernel must be a square matrix; X is {matrix.shape}.")
    slack = _SLACK * np.abs(matrix.diagonal()).max()
    for rows in slices(len(matrix), 64):
        if np.abs(matrix[rows] - matrix[:, rows].T).max() > slack:
            raise InputError("A precomputed kernel must be a symmetric matrix; X is not.")
    # The certificate rests on this. All eigenvalues would cost more than the fit.
    some = spread_rows(len(matrix), _CHECKED_ROWS / len(matrix))
    least = np.linalg.eigvalsh(matrix[np.ix_(some, some)])[0]
    if least < -slack * len(some):
        raise InputError(
            "A precomputed kernel must be positive semidefinite; X has an eigenvalue of "
            f"{least:.2g} or less. Give similarities, not distances."
        )
    return Lookup(matrix)


def kernel_values(encoder: Encoder, table: Table) -> Array:
    """The matrix of a table that holds a precomputed kernel."""
    if table.matrix is None or np.isnan(table.matrix.min()):
        table.refuse_gaps("A precomputed kernel needs every value")
    return encoder.encode(table)
