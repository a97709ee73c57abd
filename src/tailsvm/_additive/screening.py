"""Which pairs of columns interact, from one matrix product for all of them.

Two columns may matter only together. A wide table has too many pairs to assess each, so a few
features of each column, U, give every pair's scores at once as Uᵀ diag(score) U.
"""

import numpy as np

from tailsvm._additive.columns import GENTLE
from tailsvm._additive.evidence import Fit
from tailsvm._runtime.arrays import Array, slices, spread_rows

_FEATURES = 3  # Of a number: a slope, a bend and a wave.
_WORK = 2e9  # Multiplications, a tenth of a second. Fewer rows are used if all would take more.
_MOST_COLUMNS = 400  # The strongest. Their products take 12 MB.
_LEAST_ROWS, _ROWS_AT_ONCE = 5000, 8192
_SUSPECT = 12.0  # A pair's Σ(z² − 1). One pair of noise columns in a hundred reaches it.


def suspect_pairs(fit: Fit, columns: list[int]) -> list[tuple[int, int]]:
    """The pairs of these columns whose products the scores follow, the clearest first."""
    axes = [fit.grids.columns[at].axis(GENTLE, 1) for at in columns[:_MOST_COLUMNS]]
    axes = [axis for axis in axes if axis.basis is not None]
    if len(axes) < 2:
        return []
    width, n_rows = len(axes) * _FEATURES, len(fit.score)
    rows = spread_rows(n_rows, max(_WORK / width**2, _LEAST_ROWS) / n_rows)
    bases = [_leading(axis.basis) for axis in axes if axis.basis is not None]
    (g, variances), squares = np.zeros((2, width, width)), fit.squares
    for some in (rows[piece] for piece in slices(len(rows), _ROWS_AT_ONCE)):
        pairs = zip(bases, axes, strict=True)
        U = np.hstack([basis[fit.grids.cells(axis)[some]] for basis, axis in pairs])
        g += U.T @ (U * fit.score[some, None])
        U *= U * (np.sqrt(np.maximum(squares[some], 0)))[:, None]
        variances += U.T @ U
    excess = np.divide(g**2 - variances, variances, out=np.zeros_like(g), where=variances > 0)
    excess = np.triu(excess.reshape(len(axes), _FEATURES, len(axes), -1).sum(axis=(1, 3)), 1)
    found = sorted(zip(*np.nonzero(excess > _SUSPECT), strict=True), key=lambda ij: -excess[ij])
    return [(axes[i].column, axes[j].column) for i, j in found]


def _leading(basis: Array) -> Array:
    return np.pad(basis, ((0, 0), (0, _FEATURES)))[:, :_FEATURES]
