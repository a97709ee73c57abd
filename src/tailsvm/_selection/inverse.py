"""The Cholesky factor and the inverse of a positive definite matrix, in place.

SciPy's wrappers hold the interpreter's lock, which would let only one thread work. The same LAPACK
routines, called through ctypes, release it.
"""

import ctypes
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import cython_lapack

from tailsvm._runtime.arrays import Array

_INT = ctypes.POINTER(ctypes.c_int)
_ROUTINE = ctypes.CFUNCTYPE(None, ctypes.c_char_p, _INT, ctypes.c_void_p, _INT, _INT)
_NAME = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_ADDRESS = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _succeeds(name: str, K: Array) -> bool:
    capsule = cython_lapack.__pyx_capi__[("s" if K.dtype == np.float32 else "d") + name]
    routine = _ROUTINE(_ADDRESS(capsule, _NAME(capsule)))
    size, status = ctypes.c_int(len(K)), ctypes.c_int()
    routine(b"L", size, K.ctypes.data, size, status)  # Fortran's lower triangle is NumPy's upper.
    return status.value == 0


@lru_cache(maxsize=4)
def _upper_half(size: int, dtype: Any) -> Array:
    return (np.tri(size).T - np.eye(size) / 2).astype(dtype, order="C")


def factorize(K: Array) -> float | None:
    """Put R, with K = RᵀR, in a contiguous K's upper triangle. Return ln det K, or None."""
    return 2 * float(np.log(K.diagonal()).sum(dtype=float)) if _succeeds("potrf", K) else None


def invert(R: Array, spare: Array) -> None:
    """Replace the result of `factorize` by the inverse of K."""
    _succeeds("potri", R)
    np.multiply(R, _upper_half(len(R), R.dtype), out=spare)
    np.add(spare, spare.T, out=R)
