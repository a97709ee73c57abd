"""What a tariff learns before it is solved: its large claims, its noise, its terms and λ.

With the dispersion φ and a prior variance σ² for f, the penalty is λ = φ / (2 σ² Σw). Both come
from the evidence, so no rows are held out.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tailsvm._additive.evidence import Fit, Grids
from tailsvm._additive.forms import Form
from tailsvm._additive.learning import learn
from tailsvm._additive.monotone import monotone_kernel
from tailsvm._additive.noise import CountedRows, Dispersion
from tailsvm._additive.proposal import Proposal
from tailsvm._errors import InputError
from tailsvm._estimators.problem import Problem, lams, prepare_rows
from tailsvm._estimators.settings import is_word
from tailsvm._estimators.spec import Spec
from tailsvm._estimators.tariff import banding, kernel_effects
from tailsvm._estimators.tariff.book import Policies, Total, fixed_offsets, summed_by_id
from tailsvm._estimators.tariff.factors import Factor
from tailsvm._estimators.tariff.large_claims import (
    FEWEST_CLAIMS,
    Claims,
    Excess,
    learn_large_claims,
)
from tailsvm._estimators.tariff.policies import power_of
from tailsvm._estimators.tariff.rates import Credibility, Rates, family_of
from tailsvm._estimators.tariff.risks import Layout, Risks
from tailsvm._estimators.tariff.settings import Settings
from tailsvm._estimators.tariff.trends import with_swings
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.rows import Rows
from tailsvm._preparation.scaling import TargetScaling
from tailsvm._preparation.units import Units
from tailsvm._runtime.arrays import Array
from tailsvm._solvers.problem import Objective

_EXACT, _CENTRES = 5000, 500  # Claims are so noisy that a tariff has fewer degrees of freedom.
_MOST_CLAIMS = 40_000  # From which the thresholds are learnt: 2,000 lie above them.


@dataclass(frozen=True, eq=False)
class Learnt:
    """All that is settled before the solve. `spec` may have gained centres.

    `rows` are the `risks` as learning takes them. `fit` has the additive terms, if any were learnt.
    `inflation` is a factor on the dispersion for the intervals.
    """

    spec: Spec
    settings: Settings
    encoder: Encoder
    factors: dict[int, Factor]
    layout: Layout
    rates: Rates
    risks: Risks
    rows: CountedRows
    dispersion: Dispersion
    inflation: float
    fit: Fit | None

    @property
    def forms(self) -> dict[int, Form]:
        return {at: factor.form for at, factor in self.factors.items()}


def learn_tariff(spec: Spec, settings: Settings, encoder: Encoder, total: Total) -> Learnt:
    """The blocks of policies are left posed for the solver."""
    power, has_terms = power_of(spec), is_word(spec.kernel, "additive")
    factors = settings.factors_on(encoder, total)
    interactions = settings.interactions_on(encoder, factors)
    forms = {at: factor.form for at, factor in factors.items()}
    layout = Layout.of(total, encoder)
    rates = _rates(spec, settings, layout, encoder, total)
    total(Policies.adopt, rates, forms)
    risks = Risks.drawn(total, layout, power)
    rows = risks.rows(layout, encoder.levels, fixed_offsets(risks.X, forms))
    dispersion, inflation = risks.dispersion(
        layout, power, rates.amount, has_terms and interactions is True
    )
    fit = None
    if has_terms or layout.has_groups:  # Another kernel takes the heterogeneity of main effects.
        for at, column in enumerate(encoder.columns):
            forms[at] = with_swings(forms.get(at, Form()), column, rows.X[:, at])
        grids = Grids(rows, spec.resources, forms=forms)
        fit = learn(
            grids,
            family_of(power, risks.y),
            has_terms and interactions,
            dispersion,
            is_sceptical=risks.has_few_claims,
        )
        if changed := [at for at, factor in factors.items() if factor.is_auto]:
            for at in changed:
                forms[at] = banding.automatic_bands(fit, at, encoder.columns[at])
                factors[at] = replace(factors[at], form=forms[at])
            fit = banding.on_bands(fit, forms, changed)
        if fit.noise.heterogeneity:
            ratio = fit.noise.heterogeneity / fit.noise.dispersion
            rates = replace(rates, credibility=Credibility(fit.function, ratio, layout.key, power))
            _discount(total, rates.credibility, layout.has_groups)
    is_costly = (
        not (spec.is_additive or is_word(spec.kernel, "linear")) and sum(layout.counts) > _EXACT
    )
    spec = replace(spec, n_centers=_CENTRES) if is_costly and spec.n_centers is None else spec
    return Learnt(
        spec, settings, encoder, factors, layout, rates, risks, rows, dispersion, inflation, fit
    )


def _rates(spec: Spec, settings: Settings, layout: Layout, encoder: Encoder, total: Total) -> Rates:
    count, exposure, amount, _ = total(Policies.sums).tolist()
    if not amount:
        raise InputError("Every y is 0, so there is no rate to fit. Rows with claims are needed.")
    power, cap, weight = power_of(spec), settings.cap, settings.excess_weight
    rates = Rates(cap if isinstance(cap, float) else None, 1.0, exposure / count)
    if power is None:
        return rates
    is_learnt = cap == "auto" or (
        cap is None and weight == "auto" and spec.is_additive and power > 1
    )
    if is_learnt or (cap is None and isinstance(weight, float) and weight < 1):
        # In a cell of many policies a large claim would be lost, so there each row is a risk.
        n_cells, n_claims = total(Policies.counts)[[1, 3]].tolist()
        is_by_cell = n_claims < 1.25 * n_cells or layout.n_spanning is None
        blocks = total(
            Policies.claims, is_by_cell, _MOST_CLAIMS / (n_cells if is_by_cell else n_claims)
        )
        claims = Claims(
            *map(np.concatenate, zip(*(vars(b).values() for b, _ in blocks), strict=True))
        )
        claims = claims.take(np.lexsort([claims.amounts, *claims.X.T[[-1, *layout.order[::-1]]]]))
        if cap == "auto" or claims.weights.sum() >= FEWEST_CLAIMS:
            excess: Any
            if is_learnt:
                n_risks = None if cap == "auto" else sum(count for _, count in blocks)
                kinds = is_by_cell, power == 2
                excess = learn_large_claims(claims, n_risks, encoder.levels, kinds, spec.resources)
            else:
                excess = Excess.of(claims, float(weight), amount / exposure, is_by_cell)
            rates = replace(rates, excess=excess)
        if cap == "auto":  # Without any excess, the largest claim is the cap.
            rates = replace(
                rates, cap=rates.excess.threshold if rates.excess else float(claims.amounts.max())
            )
    if rates.cap is not None:
        amount = total(_seen, rates)
    return replace(rates, amount=amount / count) if spec.standardize else rates


def _seen(policies: Policies, rates: Rates) -> float:
    return float(policies.rows.weights @ rates.seen(policies.rows))


def _discount(total: Total, credibility: Credibility | None, has_groups: bool) -> None:
    """A labelled group may have rows in several blocks. Others are taken block by block."""
    blocks, shared = total(Policies.group_information, credibility, has_groups), np.zeros((2, 0))
    if len(blocks) > 1:
        ids, counts, information = summed_by_id(blocks)
        shared = np.array([ids[counts > 1], information[counts > 1]])
    total(Policies.discount, credibility, shared)


def pose(learnt: Learnt, rows: Rows, fingerprint: str, classes: Array | None) -> Problem:
    """The problem on the solver's rows, or on a sample that stands for them."""
    spec, fit = learnt.spec, learnt.fit
    loss = spec.fixed_loss
    assert loss is not None
    if fit is None or not is_word(spec.kernel, "additive"):
        problem = prepare_rows(spec, rows, learnt.encoder, fingerprint)
        if not spec.has_auto_lam:
            return problem
        lam = kernel_effects.penalty(
            problem.kernel, problem.units, *kernel_rows(learnt), spec.resources
        )
        return replace(problem, objectives=(Objective(loss, lam / (2 * rows.total)),))
    variance = sum(fit.weights.values()) or 1.0
    weights = {term: float(weight / variance) for term, weight in fit.weights.items()}
    lam = fit.noise.dispersion / (2 * variance * rows.total)
    if not spec.has_auto_lam:  # The intervals then follow the prior that this λ stands for.
        given = float(lams(spec, [loss], 1.0, rows.total)[0])
        banding.with_weights(
            fit, {term: weight * lam / given for term, weight in fit.weights.items()}
        )
        lam = given
    kernel = monotone_kernel(fit.grids.kernel(weights), fit.grids.columns)
    start = fit.function.on(kernel)
    if kernel.limits is not None:
        start = replace(start, coef=np.clip(start.coef, *kernel.limits))
    units = Units(learnt.encoder, None, TargetScaling())
    posed = units.scaled(rows), units, kernel, (Objective(loss, lam),), fingerprint, classes
    proposal = Proposal(kernel, (lam,), (start,), ())
    return Problem(spec, *posed, y_range=(rows.y.min(), rows.y.max()), proposal=proposal)


def kernel_rows(learnt: Learnt) -> tuple[CountedRows, Any, Dispersion]:
    """For another kernel than the additive: independent rows, their family and their dispersion."""
    rows, fit, dispersion = replace(learnt.rows, groups=None), learnt.fit, learnt.dispersion
    family = family_of(power_of(learnt.spec), learnt.risks.y)
    if fit is not None and fit.noise.heterogeneity:
        noise, plain = fit.noise, family(fit.t + rows.offset, rows.weights)[1]
        rows = replace(rows, weights=fit.information * noise.dispersion * noise.sampling / plain)
        dispersion = Dispersion(noise.dispersion, is_known=True)
    return rows, family, dispersion
