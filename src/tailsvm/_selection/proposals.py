"""Settings worth validating, each with the λ at which its path is centred.

Where the widths are open, `evidence` proposes them, and its ratio of noise to amplitude gives λ.
The additive kernel is proposed by its own evidence. Anything else starts from the estimator's
automatic values.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np
from scipy.special import ndtri

from tailsvm._additive.kernel import Additive
from tailsvm._estimators.problem import Problem
from tailsvm._preparation import defaults, statistics
from tailsvm._preparation.binding import bind
from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm._runtime.threads import Resources
from tailsvm._selection import evidence, space
from tailsvm._selection.evidence import BlockedRows, Component, Process
from tailsvm._selection.paths import Params, rounded, typical_slope
from tailsvm._selection.validation import SearchSample
from tailsvm.kernels._codes import expand
from tailsvm.kernels._standard import BY_NAME

# A block's cost for each row grows with the square of its size, and what it tells far more slowly.
_BLOCK_ROWS, _BLOCKS = 400, 5
_COLD_STEPS, _WARM_STEPS = 12, 6  # Limits; the descent usually settles in half as many.
_FAR = 30.0  # In spreads. A cell further out tells no more about widths.
_MOST_INDICATORS = 32  # Of one category. Further levels share them, and so look less useful.
# Widths have seen the validation rows, which flatters a small λ, and most where a row tells least.
# So λ starts higher than the evidence says: twofold for the median, and fourfold for level 0.99.
_CAUTION, _CAUTION_POWER = 1.7, 0.35
_MEDIAN_INFORMATION = 2 / math.pi  # The additive kernel's own λ stands for the median.
# A quantile is about the centre plus two mean absolute residuals, so variances differ by four.
_SPREAD_GAIN = 4.0
_LEAST_EXPLAINED = 0.05  # Of the variance of the residuals' sizes, for them to earn a kernel.
_LEAST_GAIN = 1.0  # In log likelihood: with less, a rival is not worth validating.


@dataclass(frozen=True, eq=False)
class ProposedModel:
    """`params` and their `problem`, with a λ for each function. `n_learnt` of them came from y."""

    params: Params
    problem: Problem
    lams: Array
    n_learnt: float = 0


def information(problem: Problem) -> Array:
    """What a row tells of each function's quantile, under Gaussian noise: φ² / τ(1 − τ)."""
    levels = problem.spec.levels if problem.spec.kind == "quantiles" else 0.5
    worth = np.exp(-(ndtri(levels) ** 2)) / (2 * math.pi * levels * (1 - levels))
    return np.broadcast_to(worth, len(problem.objectives))


def as_given(table: SearchSample, transforms: Params, stretch: float = 1.0) -> ProposedModel:
    """The estimator's own kernel. If its width is open, it is so many times the automatic one."""
    problem, params = table.prepare(table.job.spec(transforms)), transforms
    if space.has_open_width(problem.spec):
        params = params | {"kernel": problem.spec.kernel, "width": rounded(stretch * problem.width)}
        problem = table.prepare(table.job.spec(params))
    first = problem.objectives[0]
    lam = defaults.automatic_lam(first.loss, first.spread, table.n_rows) / 4
    return ProposedModel(params, problem, _cautious(problem, lam))


def additive(table: SearchSample, transforms: Params) -> ProposedModel:
    """The additive kernel with its parts learnt, and the λ that it suggests."""
    problem = table.prepare(table.job.spec(transforms | {"kernel": "additive"}), table.n_rows)
    assert isinstance(problem.kernel, Additive)
    terms, lams = problem.kernel.terms, np.array([each.lam for each in problem.objectives])
    params = transforms | {"kernel": Additive(terms, tuple(rounded(problem.kernel.weights)))}
    lams *= (_MEDIAN_INFORMATION / information(problem)) ** _CAUTION_POWER
    # A part of several columns was picked from many, and so has seen more of y than its weight.
    return ProposedModel(params, problem, lams, sum(len(term) for term in terms))


def _cautious(problem: Problem, lam: float) -> Array:
    return lam * _CAUTION / information(problem) ** _CAUTION_POWER


@dataclass(frozen=True, eq=False)
class Radial:
    """A Gaussian process fitted to some of a problem's rows, from which rivals can start.

    `scales` has the unit of each width.
    """

    table: SearchSample
    transforms: Params
    problem: Problem
    design: BlockedRows
    scales: Array
    process: Process
    resources: Resources
    lam_factor: float = 1.0

    @classmethod
    def of(
        cls, table: SearchSample, transforms: Params, name: str, is_tied: bool, resources: Resources
    ) -> "Radial":
        """One kernel, with one width for all columns if `is_tied`."""
        problem = table.prepare(table.job.spec(transforms))
        design, scales = _design(problem, is_tied)
        is_robust, deadline = not problem.positives, table.job.deadline
        start = evidence.first_process(design, name, is_robust)
        process = evidence.fit_process(design, start, is_robust, _COLD_STEPS, resources, deadline)
        return cls(table, transforms, problem, design, scales, process, resources)

    @property
    def proposal(self) -> ProposedModel:
        """One part is a kernel's name and its widths; several are a kernel object."""
        process, problem = self.process, self.problem
        parts, first = process.parts, problem.objectives[0]
        widths = [rounded((part.widths * self.scales).squeeze()) for part in parts]
        kernels = [BY_NAME[part.name](width) for part, width in zip(parts, widths, strict=True)]
        kernel, own = kernels[0], {"kernel": parts[0].name, "width": widths[0]}
        if len(parts) > 1:
            shares = rounded([part.amplitude / process.amplitude for part in parts])
            kernel = reduce(add, (a * k for a, k in zip(shares, kernels, strict=True)))
            own = {"kernel": kernel}
        # Laplace noise of this size, under a prior of this amplitude, gives this penalty. The floor
        # leaves the outer levels room to follow what the centre does not.
        amplitude = max(process.amplitude, process.noise / 20)
        lam = typical_slope(first) / first.spread * math.sqrt(process.noise) / (2.5 * amplitude)
        return ProposedModel(
            self.transforms | own,
            replace(problem, kernel=bind(kernel, problem.units.encoder.columns)),
            _cautious(problem, self.lam_factor * lam / self.table.n_rows),
            sum(len(part.widths) for part in parts if part.name != "linear"),
        )

    def rival(self, kind: str) -> "Radial | None":
        """Another kernel, begun from this one; None unless the evidence prefers it.

        "smooth" is the Gaussian kernel, "detail" adds a rough one, and "trend" has a linear part.
        """
        (part,), variance = self.process.parts, float(self.process.z.var())
        linear = Component("linear", variance, np.full_like(part.widths, 2 * self.design.diameter))
        parts = {
            "smooth": (Component("rbf", min(part.amplitude, 3 * variance), part.widths),),
            "detail": (part, Component("matern12", self.process.noise / 2, part.widths)),
            "trend": (
                linear,
                Component("matern32", min(part.amplitude, variance) / 3, part.widths),
            ),
        }[kind]
        found = self._fitted(self.design, replace(self.process, parts=parts))
        is_better = found.cost < self.process.cost - _LEAST_GAIN
        return replace(self, process=found) if is_better else None

    def retargeted(self, transform: Params) -> "Radial":
        """The same kernel for y under another transform, begun from these widths."""
        transforms = self.transforms | transform
        problem = self.table.prepare(self.table.job.spec(transforms))
        design, _ = _design(problem, False)
        z = evidence.clipped(design.y)
        ratio = float(z.var() / self.process.z.var()) if self.process.z.var() else 1.0
        parts = tuple(
            replace(each, amplitude=ratio * each.amplitude) for each in self.process.parts
        )
        start = Process(parts, ratio * self.process.noise, z, z)
        found = self._fitted(design, start, is_robust=True)
        return replace(self, transforms=transforms, problem=problem, design=design, process=found)

    def stretched(self, factor: float) -> "Radial":
        """Wider kernels need a smaller λ to follow the same curve."""
        parts = tuple(
            part if part.name == "linear" else replace(part, widths=part.widths * factor)
            for part in self.process.parts
        )
        return replace(self, process=replace(self.process, parts=parts), lam_factor=factor**-2)

    def with_spread(self) -> "Radial | None":
        """This plus a kernel for how the noise grows and shrinks, if it clearly does."""
        sizes, blocks = np.abs(self.process.residuals), self.design.blocks[:2]
        design = replace(self.design, y=sizes, blocks=blocks)
        found = self._fitted(design, evidence.first_process(design, "matern52", False))
        left = np.concatenate([found.residuals[rows] for rows in blocks])
        whole = np.concatenate([sizes[rows] for rows in blocks])
        if np.mean(left**2) >= (1 - _LEAST_EXPLAINED) * whole.var():
            return None
        part = replace(found.parts[0], amplitude=_SPREAD_GAIN * found.amplitude)
        return replace(self, process=replace(self.process, parts=(*self.process.parts, part)))

    def _fitted(self, design: BlockedRows, start: Process, is_robust: bool = False) -> Process:
        deadline = self.table.job.deadline
        return evidence.fit_process(design, start, is_robust, _WARM_STEPS, self.resources, deadline)


def _design(problem: Problem, is_tied: bool) -> tuple[BlockedRows, Array]:
    """Evenly spread rows in interleaved blocks, and the unit of each width."""
    rows, units = problem.rows, problem.units
    size = min(_BLOCK_ROWS, math.sqrt(problem.spec.resources.memory / 200))  # Five blocks at once.
    some = spread_rows(len(rows.y), _BLOCKS * size / len(rows.y))
    count = min(math.ceil(len(some) / size), _BLOCKS)
    X, weights, levels = (
        rows.X[some],
        rows.weights[some],
        np.minimum(units.levels, _MOST_INDICATORS),
    )
    X[:, levels > 0] %= _MOST_INDICATORS
    X = expand(X, levels.tolist())
    owners = np.repeat(units.owners, np.maximum(levels, 1)) * (not is_tied)
    scales = np.ones(owners.max() + 1)
    if not problem.spec.standardize:
        centres = [statistics.median(x, weights) for x in X.T]
        spreads = list(map(statistics.feature_spread, X.T, [weights] * len(centres), centres))
        scales = np.bincount(owners, spreads) / np.bincount(owners)
        scales[scales == 0] = 1
        X = (X - centres) / scales[owners]
    X = np.clip(X, -_FAR, _FAR)
    y = np.column_stack([problem.responses(k)[some] for k in range(len(problem.positives) or 1)])
    design = BlockedRows(
        X,
        y / problem.objectives[0].spread,
        np.maximum(weights / weights.mean(), 1e-6),
        tuple(slice(k, None, count) for k in range(count)),
        owners,
        defaults.diameter(replace(rows, X=X, response=rows.response.take(some))),
    )
    return design, scales
