"""What a compiled loop is written with: `compiled`, `inlined`, and the operations on vectors.

A vector holds four of the processor's widest registers of one float type. Written out like this,
a loop keeps its sums in registers and has a vectorised `exp`, neither of which the compiler finds
by itself. `+ - * /` work between vectors, and with a number on the right. Offsets count elements
from the start of a C-contiguous array, and nothing checks them.

The operations, such as `simd.load`, are defined in `intrinsics`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.loops import compiled as compiled
from tailsvm._runtime.loops import inlined as inlined

# With AVX-512 there are registers for four vectors of sums. Otherwise more than two would spill.
IS_WIDE = bool(binding.get_host_cpu_features().get("avx512vl"))
VECTOR_BYTES = 256 if IS_WIDE else 128
PADDING = 64  # Every vector's length divides this.


def lanes_of(dtype: Any) -> int:
    return VECTOR_BYTES // np.dtype(dtype).itemsize


def aligned(size: int, dtype: Any, make: Callable[..., Any] = np.zeros) -> Array:
    """A flat array that starts on a cache line, so that no register's load straddles two."""
    raw = make(size + 16, dtype)
    skip = -raw.ctypes.data % 64 // raw.itemsize
    return raw[skip : skip + size]


def __getattr__(name: str) -> Any:
    if name.startswith("_"):  # Such as `__path__`, which every import asks for.
        raise AttributeError(name)
    from tailsvm._runtime import intrinsics

    return getattr(intrinsics, name)
