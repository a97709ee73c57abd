"""A kernel written for the caller's columns, rewritten for the solver's points.

A column's gap flag shares its width and is chosen with it, and a category's code stands for its
indicators. `functions_` and files of format 1 have those indicators written out.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tailsvm._errors import InputError
from tailsvm._preparation.encoder import Column
from tailsvm._preparation.wide import SparseColumns
from tailsvm._runtime.arrays import Array
from tailsvm.kernels import Kernel
from tailsvm.kernels._base import OnColumns, Product, Scaled, Sum
from tailsvm.kernels._codes import OnCodes
from tailsvm.kernels._standard import WithWidth


def _with_parts(kernel: Kernel, change: Callable[[Kernel], Kernel]) -> Kernel | None:
    """A sum, product or multiple with its parts changed; None for any other kernel."""
    if isinstance(kernel, Sum | Product):
        return replace(kernel, left=change(kernel.left), right=change(kernel.right))
    return replace(kernel, kernel=change(kernel.kernel)) if isinstance(kernel, Scaled) else None


def _with_widths(kernel: Kernel, chosen: Sequence[int] | Array, count: int) -> Kernel:
    """If the kernel has a width for each of `count` columns, it keeps the chosen ones."""
    if not (isinstance(kernel, WithWidth) and isinstance(kernel.width, tuple)):
        return kernel
    if len(kernel.width) != count:
        raise InputError(
            f"width has {len(kernel.width)} values for {count} columns; "
            "give one number, or one for each column."
        )
    return kernel if len(chosen) == count else replace(kernel, width=np.take(kernel.width, chosen))


def bind(kernel: Kernel, columns: Sequence[Column]) -> Kernel:
    """The kernel on the points that `Units` makes of these columns."""
    if isinstance(columns, SparseColumns):
        combined = _with_parts(kernel, lambda part: bind(part, columns))
        return combined or _with_widths(kernel, range(len(columns)), len(columns))
    flagged = [at for at, column in enumerate(columns) if column.has_gaps and not column.n_levels]
    if isinstance(kernel, OnColumns):
        chosen = [_position(wanted, columns) for wanted in kernel.columns]
        flags = [len(columns) + flagged.index(at) for at in chosen if at in flagged]
        return OnColumns(bind(kernel.kernel, [columns[at] for at in chosen]), (*chosen, *flags))
    if combined := _with_parts(kernel, lambda part: bind(part, columns)):
        return combined
    kernel = _with_widths(kernel, [*range(len(columns)), *flagged], len(columns))
    levels = tuple(column.n_levels for column in columns) + (0,) * len(flagged)
    return OnCodes(kernel, levels) if any(levels) else kernel


def _position(wanted: str | int, columns: Sequence[Column]) -> int:
    names = [column.name for column in columns]
    if isinstance(wanted, str) and wanted in names:
        return names.index(wanted)
    if not isinstance(wanted, str) and -len(names) <= wanted < len(names):
        return int(wanted) % len(names)
    raise InputError(f"The kernel asks for column {wanted!r}, but the columns are {names}.")


def indicator_starts(levels: Sequence[int]) -> Array:
    """Where each column begins once the codes are written out, and then where the last ends."""
    return np.cumsum([0, *np.maximum(levels, 1)])


def on_indicators(kernel: Kernel, levels: Sequence[int]) -> Kernel:
    """A bound kernel, for points whose codes are written out."""
    if isinstance(kernel, OnColumns):
        starts, inner = indicator_starts(levels), [levels[at] for at in kernel.columns]
        spread = (j for at in kernel.columns for j in range(starts[at], starts[at + 1]))
        return OnColumns(on_indicators(kernel.kernel, inner), tuple(spread))
    if isinstance(kernel, OnCodes):
        return kernel.expanded
    return _with_parts(kernel, lambda part: on_indicators(part, levels)) or kernel


def on_codes(kernel: Kernel, levels: Sequence[int]) -> Kernel:
    """The inverse of `on_indicators`."""
    *starts, count = indicator_starts(levels).tolist()
    if isinstance(kernel, OnColumns):
        chosen = tuple(starts.index(j) for j in kernel.columns if j in starts)
        return OnColumns(on_codes(kernel.kernel, [levels[at] for at in chosen]), chosen)
    if combined := _with_parts(kernel, lambda part: on_codes(part, levels)):
        return combined
    return OnCodes(_with_widths(kernel, starts, count), tuple(levels)) if any(levels) else kernel
