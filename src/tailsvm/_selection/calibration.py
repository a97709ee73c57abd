"""The shift that makes a quantile curve keep its level on new rows.

A curve passes through as many training rows as it has degrees of freedom, and those count as
covered whichever way they would have fallen. So outer curves lie too far in. Their out-of-fold
residuals show by how much.
"""

import numpy as np

from tailsvm._runtime.arrays import Array

_TIED = 0.01  # In spreads of y: a rough fit wobbles by this much about an atom that it lies on.
_ATOM = 0.05  # So great a share of the rows on the curve is no accident.


def shifts(residuals: Array, weights: Array, levels: Array, n_rows: float) -> Array:
    """By candidate and level, from residuals in spreads of y, by candidate, level and row.

    The k-th of n residuals exceeds a new one with chance k / (n + 1). A shift is outward, and at
    most the residuals' interdecile range, so that no single row moves a curve without limit.
    """
    found = np.zeros(residuals.shape[:2])
    for at in np.ndindex(found.shape):
        order, level = np.argsort(residuals[at]), levels[at[1]]
        values, p = residuals[at][order], weights[order] / weights.sum()
        below = np.append(0, np.cumsum(p))
        places = np.array([0.1, (level * (n_rows + 1) - 0.5) / n_rows, 0.9])
        low, shift, high = np.interp(places, below[1:] - p / 2, values)
        under, through = below[np.searchsorted(values, [-_TIED, _TIED])]
        if not (through - under > _ATOM and under <= level <= through):
            outward = np.sign(level - 0.5)
            found[at] = outward * np.clip(outward * shift, 0, high - low)
    return np.nan_to_num(found, posinf=0, neginf=0) + 0.0
