"""Settings worth trying, each with the λ at which its path is centred.

Where the widths are open, `evidence` proposes them, and its ratio of noise to amplitude gives λ.
Otherwise both are the estimator's own starting values.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from tailsvm._estimators import settings
from tailsvm._estimators.problem import Problem
from tailsvm._preparation import defaults, statistics
from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm._runtime.threads import serial_blas
from tailsvm._selection import evidence
from tailsvm._selection.evidence import Guess, Part, Sample
from tailsvm._selection.paths import Job, Params, configured, typical_slope
from tailsvm.kernels._codes import expand
from tailsvm.kernels._standard import BY_NAME

_BLOCK_ROWS, _BLOCKS, _POSED_ROWS = 500, 4, 20_000
_LARGEST_C = 3e5  # Beyond this, fits are slow and gain little.
_LEAST_LAM = 5e-9  # Below this, rounding alone can keep the refit's gap above the default `tol`.
_FAR = 30.0  # In spreads. A cell further out tells no more about widths.
# A quantile is about the centre plus two mean absolute residuals, so variances differ by four.
_SPREAD_GAIN = 4.0
_LEAST_EXPLAINED = 0.02  # Of the variance of the residuals' sizes, for them to earn a kernel.


@dataclass(frozen=True, eq=False)
class Proposal:
    """Transforms and a kernel. `parts` is empty if the estimator's own kernel stays.

    `sizes` has each sampled row's absolute residual, in units of y's spread.
    """

    transforms: Params
    parts: tuple[Part, ...]
    lam: float
    least_lam: float
    sizes: Array | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(part.name for part in self.parts)

    @property
    def params(self) -> Params:
        """One part is a kernel's name and its widths; several are a kernel object."""
        widths = [rounded(p.widths if len(p.widths) > 1 else p.widths[0]) for p in self.parts]
        if len(self.parts) < 2:
            own = {"kernel": self.names[0], "width": widths[0]} if self.parts else {}
            return self.transforms | own
        total = sum(part.amplitude for part in self.parts)
        terms = (
            rounded(part.amplitude / total) * BY_NAME[part.name](width)
            for part, width in zip(self.parts, widths, strict=True)
        )
        return self.transforms | {"kernel": reduce(add, terms)}

    def stretched(self, factor: float) -> "Proposal":
        """Wider kernels need a smaller λ to follow the same curve."""
        parts = tuple(
            part if part.name == "linear" else replace(part, widths=part.widths * factor)
            for part in self.parts
        )
        return replace(self, parts=parts, lam=self.lam / factor**2)


def rounded(values: Any) -> Any:
    """Plain numbers of three digits: easy to read, and the same on machines that round apart."""
    if np.ndim(values):
        return [float(f"{value:.3g}") for value in np.asarray(values)]
    return float(f"{values:.3g}")


def propose(job: Job, transforms: Params, names: tuple[str, ...], is_tied: bool) -> Proposal:
    """A sum of the named kernels, with one width for all columns if `is_tied`."""
    with serial_blas():
        problem, n_rows = _posed(job, transforms), job.data.effective_rows
        objective = problem.objectives[0]
        slope = typical_slope(objective) / objective.spread
        least = slope * max(1 / (2 * _LARGEST_C * n_rows), _LEAST_LAM)
        if not all(name in evidence.RADIAL or name == "linear" for name in names) or not names:
            parts = tuple(Part(name, 1.0, np.array([2 * problem.width])) for name in names)
            lam = defaults.automatic_lam(objective.loss, objective.spread, n_rows) / 4
            return Proposal(transforms, parts, lam, least)
        sample, scales = _sample(job, problem, transforms, is_tied)
        found = evidence.guess(sample, names, not problem.positives, job.deadline)
    # Laplace noise of this size, under a prior of this amplitude, gives this penalty. The floor
    # leaves the outer levels room to follow what the centre does not.
    lam = slope * math.sqrt(found.noise) / (2.5 * max(found.amplitude, found.noise / 20) * n_rows)
    return Proposal(
        transforms, _scaled(found, scales), max(lam, least), least, np.abs(found.residuals)
    )


def with_spread(job: Job, proposal: Proposal) -> Proposal | None:
    """The proposal plus a kernel for how the noise grows and shrinks, if it clearly does."""
    assert proposal.sizes is not None
    with serial_blas():
        sample, scales = _sample(job, _posed(job, proposal.transforms), proposal.transforms, False)
        found = evidence.guess(
            replace(sample, y=proposal.sizes), ("matern52",), False, job.deadline
        )
    if np.mean(found.residuals**2) >= (1 - _LEAST_EXPLAINED) * proposal.sizes.var():
        return None
    (part,) = _scaled(found, scales)
    parts = (*proposal.parts, replace(part, amplitude=_SPREAD_GAIN * part.amplitude))
    before, after = (sum(each.amplitude for each in some) for some in (proposal.parts, parts))
    return replace(proposal, parts=parts, lam=proposal.lam * before / after)


def _posed(job: Job, transforms: Params) -> Problem:
    rows = job.data.thinned(np.flatnonzero(job.data.weights), _POSED_ROWS)
    return job.data.pose(configured(job.model, transforms), rows)


def _sample(job: Job, problem: Problem, transforms: Params, is_tied: bool) -> tuple[Sample, Array]:
    """Evenly spread rows in interleaved blocks, and the unit of each width."""
    rows, units = problem.rows, problem.units
    size = min(_BLOCK_ROWS, math.sqrt(settings.resources(job.model).memory / 200))
    some = spread_rows(len(rows.y), _BLOCKS * size / len(rows.y))
    count = min(math.ceil(len(some) / size), _BLOCKS)
    X, weights = expand(rows.X[some], units.levels), rows.weights[some]
    owners = np.repeat(units.owners, np.maximum(units.levels, 1)) * (not is_tied)
    scales = np.ones(owners.max() + 1)
    if not configured(job.model, transforms).standardize:
        centres = [statistics.median(x, weights) for x in X.T]
        spreads = list(map(statistics.feature_spread, X.T, [weights] * len(centres), centres))
        scales = np.bincount(owners, spreads) / np.bincount(owners)
        scales[scales == 0] = 1
        X = (X - centres) / scales[owners]
    X = np.clip(X, -_FAR, _FAR)
    y = np.column_stack([problem.responses(k)[some] for k in range(len(problem.positives) or 1)])
    sample = Sample(
        X,
        y / problem.objectives[0].spread,
        np.maximum(weights / weights.mean(), 1e-6),
        tuple(slice(k, None, count) for k in range(count)),
        owners,
        defaults.diameter(replace(rows, X=X, response=rows.response.take(some))),
    )
    return sample, scales


def _scaled(found: Guess, scales: Array) -> tuple[Part, ...]:
    return tuple(replace(part, widths=part.widths * scales) for part in found.parts)
