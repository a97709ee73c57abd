"""A kernel written for the caller's columns, rewritten for the encoded ones.

A category becomes several indicators, which all share its width and are chosen together.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tailsvm._errors import InputError
from tailsvm._preparation.columns import Column
from tailsvm.kernels import Kernel
from tailsvm.kernels._base import OnColumns, Product, Scaled, Sum
from tailsvm.kernels._standard import WithWidth


def bind(kernel: Kernel, columns: Sequence[Column]) -> Kernel:
    sizes = [column.size for column in columns]
    if isinstance(kernel, Sum | Product):
        return replace(kernel, left=bind(kernel.left, columns), right=bind(kernel.right, columns))
    if isinstance(kernel, Scaled):
        return replace(kernel, kernel=bind(kernel.kernel, columns))
    if isinstance(kernel, OnColumns):
        chosen = [_position(wanted, columns) for wanted in kernel.columns]
        starts = np.cumsum([0, *sizes]).tolist()
        encoded = tuple(j for at in chosen for j in range(starts[at], starts[at + 1]))
        return OnColumns(bind(kernel.kernel, [columns[at] for at in chosen]), encoded)
    if isinstance(kernel, WithWidth) and isinstance(kernel.width, tuple):
        if len(kernel.width) != len(columns):
            raise InputError(
                f"width has {len(kernel.width)} values for {len(columns)} columns; "
                "give one number, or one for each column."
            )
        if max(sizes) > 1:
            return replace(kernel, width=np.repeat(kernel.width, sizes))
    return kernel


def _position(wanted: str | int, columns: Sequence[Column]) -> int:
    names = [column.name for column in columns]
    if isinstance(wanted, str) and wanted in names:
        return names.index(wanted)
    if not isinstance(wanted, str) and -len(names) <= wanted < len(names):
        return int(wanted) % len(names)
    raise InputError(f"The kernel asks for column {wanted!r}, but the columns are {names}.")
