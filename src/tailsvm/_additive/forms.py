"""What a caller may demand of a column, as data for the learner and the solver."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tailsvm._additive.axes import Bins
from tailsvm._runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class Form:
    """With `bands`, those are the column's only cells: `n_bands`, and one for missing values.

    If they are ordered, they are smoothed as a number's values are. `fixed` has each band's given
    effect, up to a common constant, or NaN. A `direction` of ±1 makes the column monotone.
    A control is fitted without shrinkage. A column of time has further main effects with the
    shapes in `swings`, which move it about its trend: the years' own luck, and the seasons.
    """

    bands: Bins | None = None
    n_bands: int = 0
    is_ordered: bool = False
    fixed: Array | None = None
    direction: int = 0
    is_control: bool = False
    swings: tuple[str, ...] = ()

    @property
    def is_alone(self) -> bool:
        """Whether the learner seeks no interactions for it."""
        return self.is_control or (self.fixed is not None and self.direction != 0)

    @cached_property
    def offsets(self) -> Array:
        """The `fixed` effects, with a guess for the other bands, and then two 0 for no band."""
        assert self.fixed is not None
        given = np.flatnonzero(~np.isnan(self.fixed))
        values = self.fixed - self.fixed[given].mean()
        if self.is_ordered:
            values = np.interp(np.arange(self.n_bands), given, values[given])
        return np.append(np.nan_to_num(values), [0.0, 0.0])

    def offset(self, x: Array) -> Array:
        """The fixed effect at a column's values."""
        assert self.bands is not None
        return self.offsets[self.bands.cells(x, self.n_bands + 1)]

    def pooled(self, shares: Array) -> tuple[Bins, Array]:
        """The bands and their shares. Fixed ones are a single cell, so their ratios stay."""
        assert self.bands is not None
        if self.fixed is None:
            return self.bands, shares
        is_free = np.append(np.isnan(self.fixed), True)
        cells = np.append(np.cumsum(is_free) * is_free, -1)
        merged = cells if self.bands.merged is None else cells[self.bands.merged]
        return Bins(self.bands.edges, merged), np.bincount(cells[: len(shares)], shares)
