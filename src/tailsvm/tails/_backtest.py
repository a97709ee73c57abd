"""Compare the exceedances of predicted quantiles with the binomial number expected."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from tailsvm._preparation.response import Response
from tailsvm._runtime.arrays import Array
from tailsvm.tails._exceedances import effective_weights


@dataclass(frozen=True, eq=False)
class Backtest:
    """What `ParetoTailRegressor.backtest` found, one entry for each level. It prints as a table.

    Attributes
    ----------
    levels : ndarray
    n_rows : float
        Σw for repeats, and the effective number (Σw)² / Σw² for sampling weights.
    observed, expected : ndarray
        How many of `n_rows` lie strictly above their quantile, and `n_rows` times (1 − level).
    p_value : ndarray
        Twice the binomial chance of a count this far out on its side, at most 1.
    """

    levels: Array
    n_rows: float
    observed: Array
    expected: Array
    p_value: Array

    def __str__(self) -> str:
        rows = zip(self.levels, self.observed, self.expected, self.p_value, strict=True)
        lines = ["{:>8.10g} {:>10,.6g} {:>10,.6g} {:>9.2g}".format(*row) for row in rows]
        return "\n".join(["   level   observed   expected   p-value", *lines])


def count_exceedances(sample: Response, quantiles: Array, levels: Array) -> Backtest:
    """Test a column of quantiles for each level against the sample's values."""
    weights = effective_weights(sample)
    is_above = sample.y[:, None] > quantiles
    above, others = weights @ is_above, weights @ ~is_above
    # The incomplete beta function extends the binomial tails to fractional counts.
    at_least = np.where(above > 0, betainc(above, others + 1, 1 - levels), 1)
    at_most = np.where(others > 0, betainc(others, above + 1, levels), 1)
    p_value = np.minimum(2 * np.minimum(at_least, at_most), 1)
    total = float(weights.sum())
    return Backtest(levels, total, above, total * (1 - levels), p_value)
