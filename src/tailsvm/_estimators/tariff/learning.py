"""What a tariff learns before it is solved: the cap, the kernel's parts, and λ.

With the dispersion φ and a prior variance σ² for f, the penalty is λ = φ / (2 σ² Σw). Both come
from the evidence, so no rows are held out.
"""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from tailsvm._additive.evidence import Grids
from tailsvm._additive.families import LogLink
from tailsvm._additive.learning import learn
from tailsvm._additive.proposal import Proposal
from tailsvm._errors import InputError
from tailsvm._estimators.problem import Problem, lams, prepare_rows
from tailsvm._estimators.settings import is_word
from tailsvm._estimators.spec import Spec
from tailsvm._estimators.tariff import large_claims
from tailsvm._estimators.tariff.policies import (
    Excess,
    Policies,
    Pooling,
    Rates,
    Risks,
    Total,
    dispersion,
)
from tailsvm._preparation.encoder import Encoder, are_names
from tailsvm._preparation.response import Response
from tailsvm._preparation.rows import Rows, merge
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.centers import choose_centers, restricted_factor
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.problem import Function, Objective
from tailsvm.kernels import Kernel

# Learning sees at most this many cells. Those with a claim tell most, and may take half.
_MOST_CELLS = 250_000
_WIDE, _WIDEST = 25, 100  # Columns, between which that number falls, to bound time and memory.
_LEAST_POOLED = 100  # Cells. The dispersion from so many is good to about 15%.
_CURVE = 4  # The degrees of freedom that a number typically takes.
_EXACT, _CENTRES = 5000, 500  # Claims are so noisy that a tariff has fewer degrees of freedom.
_PILOT_RISKS, _PILOT_CENTRES, _PILOT_STEPS = 20_000, 200, 25  # Enough for λ within a factor of 2.


@dataclass(frozen=True)
class Limits:
    """The estimator's settings for large claims, checked."""

    cap: float | str | None
    excess_weight: float | str

    @classmethod
    def of(cls, model: Any) -> "Limits":
        settings = model.cap, model.excess_weight
        plain: list[Any] = [float(each) if isinstance(each, Real) else each for each in settings]
        return cls(*plain)


@dataclass(frozen=True, eq=False)
class PolicySample:
    """Rows that stand for all, in the caller's units and as risks."""

    rows: Rows
    risks: Risks
    grids: Grids
    pooling: Pooling
    encoder: Encoder
    is_whole: bool


def sample_of(total: Total, encoder: Encoder, spec: Spec, limits: Limits) -> PolicySample:
    """All rows, or of a large table the claims and a share of the others."""
    rows, chances = _drawn(total, encoder)
    policies, (cap, weight) = Policies(rows), vars(limits).values()
    rates = Rates(large_claims.automatic_cap(rows) if isinstance(cap, str) else cap, 1.0, 1.0)
    count, exposure, amount = total(Policies.sums, rates).tolist()
    rates = Rates(rates.cap, amount / count if spec.standardize else 1.0, exposure / count)
    pooling = Pooling(rates, spec.loss.power, encoder.levels, _pools(policies, encoder))

    def with_excess(excess: Excess | None) -> Pooling:
        return replace(pooling, rates=replace(rates, excess=excess))

    risks, excess = policies.risks(pooling), None
    risks = risks.take(order := _by_names(risks.rows.X, encoder.names))
    is_whole, is_open = bool(chances.min() == 1), isinstance(weight, str)
    grids = Grids(replace(risks.rows, is_drawn_by_y=not is_whole), spec.resources)
    if cap is None and (spec.is_additive and pooling.power > 1 if is_open else weight < 1):
        excess = large_claims.automatic_excess(rows, pooling.is_by_cell, 0.0)
    if excess and is_open:
        capped = policies.risks(with_excess(excess)).take(order)
        weight = large_claims.credibility(grids, risks, capped)
    if excess and weight < 1:
        risks = policies.risks(with_excess(replace(excess, weight=weight))).take(order)
        # In a sample, a cell's total stands for others too.
        threshold = excess.threshold * float(chances[1] if excess.is_by_cell else 1)
        pooling = with_excess(replace(excess, weight=weight, threshold=threshold))
    return PolicySample(rows, risks, grids, pooling, encoder, is_whole)


def _by_names(X: Array, names: list[Any]) -> Array | slice:
    """The rows sorted by the columns in the order of their names.

    Learning draws rows by their place, and a frame's layout should not change its tariff.
    """
    return np.lexsort(X.T[np.argsort(names)[::-1]]) if are_names(names) else slice(None)


def _drawn(total: Total, encoder: Encoder) -> tuple[Rows, Array]:
    """Also the chances of a cell without claims, and of one with."""
    counts = total(Policies.cell_counts)
    if not counts[1]:
        raise InputError("Every y is 0, so there is no rate to fit. Rows with claims are needed.")
    counts = np.maximum(counts, 1)
    most = _MOST_CELLS * _WIDE / np.clip(len(encoder.columns), _WIDE, _WIDEST)
    room = np.maximum(most - counts[::-1], most / 2)
    chances = np.minimum(room / counts, 1)
    rows, *others = total(Policies.sample, chances)
    if others:
        X = np.concatenate([each.X for each in (rows, *others)])
        response = Response.concatenate([each.response for each in (rows, *others)])
        rows = merge(X, response, encoder.levels)
    return rows, chances


def _pools(policies: Policies, encoder: Encoder) -> bool:
    """Where a tariff could fit most cells exactly, only the rows within them show the noise."""
    n_cells, n_rows = len(policies.firsts), len(policies.rows.y)
    sizes = sorted(count or _CURVE for count in encoder.levels)
    freedom = sum(sizes) + min(math.prod(sizes[-2:]), n_rows / 10)
    return n_cells == n_rows or n_cells >= max(2 * freedom, _LEAST_POOLED)


def with_centers(spec: Spec, n_cells: int) -> Spec:
    """On a large table a kernel of high rank gets centres, to keep the time linear."""
    is_costly = not (spec.is_additive or is_word(spec.kernel, "linear")) and n_cells > _EXACT
    return replace(spec, n_centers=_CENTRES) if is_costly and spec.n_centers is None else spec


def pose(
    spec: Spec,
    rows: Rows,
    fingerprint: str,
    sample: PolicySample,
    total: Total,
    resources: Resources,
) -> Problem:
    """The problem on these rates, with whatever `spec` leaves open learnt from the sample."""
    if not is_word(spec.kernel, "additive"):
        problem = prepare_rows(spec, rows, sample.encoder, fingerprint)
        if not spec.has_auto_lam:
            return problem
        lam = _penalty(problem.kernel, problem.units, sample.risks, spec) / (2 * rows.total)
        return replace(problem, objectives=(Objective(spec.loss, lam),))
    grids = sample.grids
    fit = learn(grids, sample.risks.family, spec.interactions)
    variance, noise = sum(fit.weights.values()) or 1.0, fit.dispersion
    kernel = grids.kernel({term: float(w / variance) for term, w in fit.weights.items()})
    if not sample.is_whole:  # The sample's own noise is no part of the table's.
        sums = total(_pearson, sample.pooling, fit.function, resources)
        noise = dispersion(sums, fit.freedom.sum())
    lam = noise / (2 * variance * rows.total)
    proposal = Proposal(kernel, (lam,), (fit.function.on(kernel),), ())
    lam = lam if spec.has_auto_lam else lams(spec, [spec.loss], 1.0, rows.total)[0]
    units = Units(sample.encoder, None, TargetScaling())
    posed = units.scaled(rows), units, kernel, (Objective(spec.loss, float(lam)),), fingerprint
    return Problem(spec, *posed, y_range=(rows.y.min(), rows.y.max()), proposal=proposal)


def _pearson(
    policies: Policies, pooling: Pooling, function: Function, resources: Resources
) -> Array:
    risks = policies.risks(pooling)
    return risks.pearson(function(risks.rows.X, resources))[1]


def features(factor: Factor, points: Array, resources: Resources) -> tuple[Array, Array]:
    """The factor's coordinates of some points, then a 1; and what they leave of k(x, x)."""
    Z = np.ones((len(points), factor.rank + 1))
    return Z, factor.residuals(np.ascontiguousarray(points), resources, Z)


def _penalty(kernel: Kernel, units: Units, risks: Risks, spec: Spec) -> float:
    """φ / σ² for one fixed kernel, by MacKay's updates on a few of its features."""
    rows = risks.rows
    some = spread_rows(len(risks.y), _PILOT_RISKS / len(risks.y))
    points, weights, counts = units.points(rows.X[some]), rows.weights[some], rows.counts[some]
    offset = np.broadcast_to(rows.offset, len(risks.y))[some]
    centres = points[choose_centers(np.fmin(points, np.inf), weights, _PILOT_CENTRES)]
    Z = features(restricted_factor(kernel, centres, spec.resources), points, spec.resources)[0]
    family, is_penalised = LogLink(risks.y[some], spec.loss.power), np.arange(Z.shape[1] - 1)
    v = np.zeros(Z.shape[1])
    v[-1] = family.start(weights) - np.log(np.average(np.exp(offset), weights=weights))
    least = float(np.average(np.sum(Z[:, :-1] ** 2, axis=1), weights=weights)) or 1.0
    penalty = 10 * least
    for _ in range(_PILOT_STEPS):
        score, information = (weights * each for each in family(Z @ v + offset, weights))
        hessian = Z.T @ (Z * information[:, None])
        hessian[is_penalised, is_penalised] += penalty
        inverse = np.linalg.inv(hessian)
        step = inverse @ (Z.T @ score - penalty * np.append(v[:-1], 0))
        change = np.abs(Z @ step).max()
        v += step * min(1.0, family.reach / (change + 1e-300))
        freedom = max(len(is_penalised) - penalty * np.trace(inverse[:-1, :-1]), 1e-9)
        sums = np.array([score @ (score / counts), information.sum(), counts.sum()])
        factor = dispersion(sums, freedom + 1) * freedom / (v[:-1] @ v[:-1] + 1e-300) / penalty
        penalty = float(np.clip(penalty * np.clip(factor, 0.1, 10), 1e-4 * least, 1e9 * least))
        if change < 0.01 and 0.95 < factor < 1.05:
            break
    return penalty
