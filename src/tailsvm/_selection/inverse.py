"""The Cholesky factor and the inverse of a positive definite matrix, in place and in its own
precision. Other threads work meanwhile, as they could not under SciPy's wrappers."""

import ctypes
from functools import lru_cache
from typing import Any

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._solvers.cholesky import call_fortran


def _succeeds(name: str, K: Array) -> bool:
    """Fortran's lower triangle is NumPy's upper."""
    name, status = ("s" if K.dtype == np.float32 else "d") + name, ctypes.c_int()
    call_fortran(name, "L", len(K), ctypes.c_void_p(K.ctypes.data), len(K), ctypes.byref(status))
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
