"""Whether an amount's trend is linear in the amount or in its logarithm.

Within the data a curve makes up the difference, but beyond them it decides the price. So each scale
is regressed on the column's partial residuals, and the likelihood ratio chooses.
"""

import numpy as np

from tailsvm._additive.columns import LINEAR, LOG
from tailsvm._additive.evidence import Fit
from tailsvm._runtime.arrays import Array

# The log likelihood by which a scale must beat the one that x suggests. A linear trend is the
# bolder, since beyond the data it makes the price grow exponentially.
_CLEAR = {LOG: 1.0, LINEAR: 5.0}


def better_trends(fit: Fit) -> dict[int, str]:
    """The columns that the fit has on the worse scale, each with the better one."""
    found, grids, function = {}, fit.grids, fit.function
    for at in sorted({term[0][0] for term in fit.weights}):
        column = grids.columns[at]
        if column.log_shift is None or column.form.bands or column.form.is_control:
            continue
        knots = column.knots()
        axis = column.axis(column.trend, 0)
        places = axis.bins.cells(knots, len(axis))
        g, h = (
            np.bincount(grids.cells(axis), each, len(axis))[places]
            for each in (fit.score, fit.information)
        )
        pulls = g.astype(float)
        for table in function.within([at]).tables:
            pulls += h * table.values[table.axes[0].bins.cells(knots, len(table.values))]
        scales = {LINEAR: knots / knots[-1], LOG: np.log(knots + column.log_shift)}
        gains = {trend: _gain(x, pulls, h) for trend, x in scales.items()}
        best = max(gains, key=gains.__getitem__)
        if gains[best] > gains[column.trend] + _CLEAR[best]:
            found[at] = best
    return found


def _gain(x: Array, pulls: Array, information: Array) -> float:
    """The log likelihood that a slope in x adds to a constant."""
    centred = x - x @ information / (information.sum() + 1e-300)
    return float((centred @ pulls) ** 2 / (2 * centred**2 @ information + 1e-300))
