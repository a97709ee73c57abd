"""Kernels, and their algebra: `2 * Gaussian(0.5).on([0, 1]) + Linear()`."""

from tailsvm.kernels._base import Kernel
from tailsvm.kernels._standard import (
    ExpDot,
    Gaussian,
    Linear,
    Matern12,
    Matern32,
    Matern52,
    Polynomial,
)

__all__ = [
    "ExpDot",
    "Gaussian",
    "Kernel",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "Polynomial",
]
