"""The default search's candidates, each with the λ at which its path is centred.

Where the widths are open, `evidence` proposes them, and its ratio of noise to amplitude gives λ.
The additive kernel is proposed by its own evidence. Anything else starts from the estimator's
automatic values.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from tailsvm._additive.kernel import Additive
from tailsvm._estimators.problem import Problem
from tailsvm._preparation import defaults, statistics
from tailsvm._preparation.binding import bind
from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm._runtime.threads import Resources
from tailsvm._selection import space
from tailsvm._selection.copies import one_of_each
from tailsvm._selection.evidence import (
    BlockedRows,
    Process,
    first_process,
    fit_process,
    winsorized,
)
from tailsvm._selection.paths import Params, rounded, typical_slope
from tailsvm._selection.validation import SearchSample
from tailsvm.kernels._codes import expand
from tailsvm.kernels._standard import BY_NAME

# A block's cost for each row grows with the square of its size, and what it tells far more slowly.
_BLOCK_ROWS, _BLOCKS = 400, 5
# With fewer, widths are fitted to the noise of the very rows that then validate them.
_ROWS_PER_WIDTH = 10
_FAR = 30.0  # In spreads. A cell further out tells no more about widths.
_MOST_INDICATORS = 32  # Of one column. Further categories share them, and so look less useful.
# A quantile is about the centre plus two mean absolute residuals, so variances differ by four.
_SCALE_VARIANCE = 4.0
LEAST_EXPLAINED = 0.05  # Of the variance. A fainter signal is not worth the time of more kernels.


@dataclass(frozen=True, eq=False)
class Candidate:
    """Settings and their `problem`, with a λ for each function or one for all.

    `n_learnt` of its widths or variances were fitted to y, test rows included.
    """

    params: Params
    problem: Problem
    lams: Array | float
    n_learnt: int = 0
    radial: "Radial | None" = None


def as_given(table: SearchSample, settings: Params, stretch: float = 1.0) -> Candidate:
    """The estimator's own kernel. If its width is open, it is so many times the automatic one."""
    problem, params = table.prepare(settings), settings
    if space.has_open_width(problem.spec):
        params = params | {"kernel": problem.spec.kernel, "width": rounded(stretch * problem.width)}
        problem = table.prepare(params)
    first = problem.objectives[0]
    lam = defaults.automatic_lam(first.loss, first.spread, table.n_rows)
    return Candidate(params, problem, lam / 4)  # The rule errs on the smooth side.


def additive(table: SearchSample, transforms: Params) -> Candidate:
    """The additive kernel, with the terms and the λ that it learns."""
    problem = table.prepare(transforms | {"kernel": "additive"}, table.n_observations)
    assert isinstance(problem.kernel, Additive)
    kernel = Additive(problem.kernel.terms, tuple(rounded(problem.kernel.weights)))
    lams = np.array([each.lam for each in problem.objectives])
    return Candidate(transforms | {"kernel": kernel}, problem, lams, len(kernel.terms))


@dataclass(frozen=True, eq=False)
class Radial:
    """A Gaussian process fitted to some of a problem's rows. `units` has that of each width."""

    table: SearchSample
    transforms: Params
    problem: Problem
    rows: BlockedRows
    units: Array
    process: Process
    resources: Resources

    @classmethod
    def of(
        cls,
        table: SearchSample,
        transforms: Params,
        kernel: str,
        resources: Resources,
        has_one_width: bool = False,
    ) -> Candidate:
        problem = table.prepare(transforms)
        rows, units = _blocked(problem, table.risks, has_one_width)
        is_robust = not problem.positives
        start = first_process(rows, kernel, is_robust)
        process = fit_process(rows, start, is_robust, resources, table.job.deadline)
        return cls(table, transforms, problem, rows, units, process, resources).candidate()

    def candidate(self, stretch: float = 1.0, scale: Process | None = None) -> Candidate:
        """With its widths stretched, or with a second kernel for the noise's `scale`."""
        process, first = self.process, self.problem.objectives[0]
        width = rounded((stretch * process.widths * self.units).squeeze())
        kernel, amplitude = BY_NAME[process.kernel](width), process.amplitude
        params = {"kernel": process.kernel, "width": width}
        if scale:
            amplitude += _SCALE_VARIANCE * scale.amplitude
            second = BY_NAME[scale.kernel](rounded((scale.widths * self.units).squeeze()))
            shares = np.array([process.amplitude, _SCALE_VARIANCE * scale.amplitude]) / amplitude
            kernel = rounded(shares[0]) * kernel + rounded(shares[1]) * second
            params = {"kernel": kernel}
        # Laplace noise of this size, under a prior of this amplitude, gives this penalty. The floor
        # leaves the outer levels room to follow what the centre does not. A wider kernel needs a
        # greater amplitude to follow the same curve.
        amplitude = max(amplitude, process.noise / 20) * stretch**2
        lam = typical_slope(first) / first.spread * math.sqrt(process.noise) / (2.5 * amplitude)
        problem = replace(self.problem, kernel=bind(kernel, self.problem.units.encoder.columns))
        n_learnt = len(process.widths) * (2 if scale else 1)
        return Candidate(self.transforms | params, problem, lam / self.table.n_rows, n_learnt, self)

    def gaussian(self) -> Candidate | None:
        """The Gaussian kernel, if its evidence is greater by a factor of e."""
        amplitude = min(self.process.amplitude, 3 * float(self.process.z.var()))
        found = self._fitted(self.rows, replace(self.process, kernel="rbf", amplitude=amplitude))
        is_better = found.log_evidence > self.process.log_evidence + 1
        return replace(self, process=found).candidate() if is_better else None

    def heteroscedastic(self) -> Candidate | None:
        """This plus a kernel for the size of the residuals, if that clearly depends on x."""
        rows = replace(self.rows, y=np.abs(self.process.residuals), blocks=self.rows.blocks[:2])
        scale = self._fitted(rows, first_process(rows, "matern52", False))
        return self.candidate(scale=scale) if scale.explained > LEAST_EXPLAINED else None

    def transformed(self, transform: Params) -> Candidate:
        """The same kernel for y under another transform, begun from these widths."""
        transforms, old = self.transforms | transform, self.process
        problem = self.table.prepare(transforms)
        rows, _ = _blocked(problem, self.table.risks, False)
        z = winsorized(rows.y)
        ratio = float(z.var() / old.z.var()) if old.z.var() else 1.0
        start = replace(old, amplitude=ratio * old.amplitude, noise=ratio * old.noise, z=z)
        process = self._fitted(rows, start, is_robust=True)
        new = replace(self, transforms=transforms, problem=problem, rows=rows, process=process)
        return new.candidate()

    def _fitted(self, rows: BlockedRows, start: Process, is_robust: bool = False) -> Process:
        return fit_process(rows, start, is_robust, self.resources, self.table.job.deadline)


def _blocked(problem: Problem, risks: Array, has_one_width: bool) -> tuple[BlockedRows, Array]:
    """Evenly spread rows of different risks in interleaved blocks, and the unit of each width."""
    rows, units = problem.rows, problem.units
    size = min(_BLOCK_ROWS, math.sqrt(problem.spec.resources.memory / 200))  # Five blocks at once.
    some = one_of_each(risks)
    has_one_width |= len(some) < _ROWS_PER_WIDTH * len(units.encoder.columns)
    some = some[spread_rows(len(some), _BLOCKS * size / len(some))]
    count = min(math.ceil(len(some) / size), _BLOCKS)
    X, weights, levels = (
        rows.X[some],
        rows.weights[some],
        np.minimum(units.levels, _MOST_INDICATORS),
    )
    X[:, levels > 0] %= _MOST_INDICATORS
    X = expand(X, levels.tolist())
    owners = np.repeat(units.owners, np.maximum(levels, 1)) * (not has_one_width)
    scales = np.ones(owners.max() + 1)
    if not problem.spec.standardize:
        centres = [statistics.median(x, weights) for x in X.T]
        spreads = list(map(statistics.feature_spread, X.T, [weights] * len(centres), centres))
        scales = np.bincount(owners, spreads) / np.bincount(owners)
        scales[scales == 0] = 1
        X = (X - centres) / scales[owners]
    X = np.clip(X, -_FAR, _FAR)
    y = np.column_stack([problem.responses(k)[some] for k in range(len(problem.positives) or 1)])
    blocked = BlockedRows(
        X,
        y / problem.objectives[0].spread,
        np.maximum(weights / weights.mean(), 1e-6),
        tuple(slice(k, None, count) for k in range(count)),
        owners,
        defaults.diameter(replace(rows, X=X, response=rows.response.take(some))),
    )
    return blocked, scales
