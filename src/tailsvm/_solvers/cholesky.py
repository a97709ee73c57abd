"""The Cholesky factor of a Newton system: by tiles if it is large, so that threads can share it.

SciPy's wrappers hold the interpreter's lock and copy a tile out of its matrix. The same routines,
called through ctypes, do neither. NumPy's upper triangle is their lower one.
"""

import ctypes
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack, lapack

from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.threads import Resources

_TILE = 192  # Wide enough for BLAS to near its peak, and leaves several tiles at 1,000 rows.
_LEAST_TILED = 700  # Rows below which waking a thread costs what it gains.


class Cholesky:
    """Solves with a symmetric matrix, given by its upper triangle, that is positive definite.

    If rounding has spoilt that, the diagonal grows by `jitter` times itself. That shortens a Newton
    step, and leaves the certificate untouched. In place of the matrix, a function may be given
    that makes one to be overwritten.
    """

    def __init__(
        self, matrix: Array | Callable[[], Array], resources: Resources | None = None
    ) -> None:
        make = matrix if callable(matrix) else partial(np.array, matrix, float, order="C")
        self.jitter, self._factor = 0.0, make()
        while not _factorise(self._factor, resources or Resources(1)):
            self.jitter = max(100 * self.jitter, 1e-14)
            if self.jitter > 1:
                raise InputError(
                    "The kernel matrix is not positive semidefinite, or holds values too large "
                    "for floating point. Check the kernel, and the scaling of X."
                )
            self._factor = make()
            self._factor.flat[:: len(self._factor) + 1] *= 1 + self.jitter

    def solve(self, rhs: Any) -> Array:
        return lapack.dpotrs(self._factor.T, rhs, lower=True)[0]

    def inverse(self) -> Array:
        """The whole symmetric inverse, in a third of the work of solving with an identity."""
        upper = np.triu(lapack.dpotri(self._factor.T, lower=True)[0].T)
        return upper + np.triu(upper, 1).T


@cache
def _routine(name: str) -> Any:
    module: Any = cython_lapack if name in vars(cython_lapack)["__pyx_capi__"] else cython_blas
    capsule, api = module.__pyx_capi__[name], ctypes.pythonapi
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))
    address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", api)
    )
    return ctypes.CFUNCTYPE(None)(address_of(capsule, name_of(capsule)))


def call_fortran(name: str, flags: str, *args: Any) -> None:
    """A Fortran routine, which takes its flags, integers and doubles by reference."""
    kinds: dict[type, Any] = {int: ctypes.c_int, float: ctypes.c_double}
    boxed = [ctypes.byref(kinds[type(arg)](arg)) if type(arg) in kinds else arg for arg in args]
    _routine(name)(*(flag.encode() for flag in flags), *boxed)


def _factorise(A: Array, resources: Resources) -> bool:
    """Overwrite the upper triangle with its factor, and say whether there is one."""
    n, start, status = len(A), A.ctypes.data, ctypes.c_int()
    if n < _LEAST_TILED:
        return lapack.dpotrf(A.T, lower=True, clean=False, overwrite_a=True)[1] == 0

    def tile(row: int, column: int) -> tuple[Any, int]:
        return ctypes.c_void_p(start + A.itemsize * (row + column * n)), n

    def divide(k: int, rows: slice) -> None:
        size = rows.stop - rows.start, _TILE
        call_fortran("dtrsm", "RLTN", *size, 1.0, *tile(k, k), *tile(k + _TILE + rows.start, k))

    def update(k: int, columns: slice) -> None:
        j, end = k + _TILE + columns.start, k + _TILE + columns.stop
        call_fortran("dsyrk", "LN", end - j, _TILE, -1.0, *tile(j, k), 1.0, *tile(j, j))
        if end < n:
            size = n - end, end - j, _TILE
            call_fortran("dgemm", "NT", *size, -1.0, *tile(end, k), *tile(j, k), 1.0, *tile(end, j))

    for k in range(0, n, _TILE):
        call_fortran("dpotrf", "L", min(_TILE, n - k), *tile(k, k), ctypes.byref(status))
        if status.value:
            return False
        rest = max(n - k - _TILE, 0)
        resources.map(partial(divide, k), slices(rest, max(-(-rest // 4), _TILE)))
        resources.map(partial(update, k), slices(rest, _TILE))
    return True
