"""The inverse of a positive definite matrix, in place.

SciPy's wrappers hold the interpreter's lock, which would let only one thread work. The same LAPACK
routines, called through ctypes, release it.
"""

import ctypes
from functools import lru_cache

import numpy as np
from numba.extending import get_cython_function_address

from tailsvm._runtime.arrays import Array

_INT = ctypes.POINTER(ctypes.c_int)
_MATRIX = np.ctypeslib.ndpointer(np.float64, 2, flags=("C", "W"))
_ROUTINE = ctypes.CFUNCTYPE(None, ctypes.c_char_p, _INT, _MATRIX, _INT, _INT)


def _succeeds(name: str, K: Array) -> bool:
    routine = _ROUTINE(get_cython_function_address("scipy.linalg.cython_lapack", name))
    size, status = ctypes.c_int(len(K)), ctypes.c_int()
    routine(b"L", size, K, size, status)  # Fortran's lower triangle is NumPy's upper one.
    return status.value == 0


@lru_cache(maxsize=4)
def _upper_half(size: int) -> Array:
    return np.tri(size).T.copy() - np.eye(size) / 2


def invert(K: Array, spare: Array) -> float | None:
    """Replace K by its inverse and return ln det K; None if K is not positive definite."""
    if not _succeeds("dpotrf", K):
        return None
    log_det = 2 * float(np.log(K.diagonal()).sum())
    _succeeds("dpotri", K)
    np.multiply(K, _upper_half(len(K)), out=spare)
    np.add(spare, spare.T, out=K)
    return log_det
