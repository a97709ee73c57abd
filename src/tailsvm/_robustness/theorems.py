"""Which theorems cover a fit, with their constants, and what fails for those that do not.

The numbers are those of A. Van Messem, Robustness and Consistency Results for Support Vector
Machines (2011). Its bounds on norms have 1/λ where 1/2λ suffices, so ours are half as large.
"""

import math
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Description, describe, spec_of
from tailsvm._estimators.settings import is_word
from tailsvm._estimators.tariff.policies import PolicyData
from tailsvm._robustness.bounds import Bounds, Failure
from tailsvm._robustness.curve import FittedCurve, function_index
from tailsvm._robustness.rates import curve_of
from tailsvm.losses import Pinball, SmoothLoss

_FREE = Failure("the intercept is free", "fit_intercept=False")
_TUNED = Failure("λ was tuned on the data", "a λ fixed beforehand")
_CHOSEN = Failure(
    "the centres or the additive kernel came from the data", "a fixed kernel and n_centers=None"
)
_NOT_DENSE = Failure(
    "the kernel's space is not known to be dense in L₁", "a Gaussian or Matérn kernel"
)
_AUTO_WIDTH = Failure('width="auto" changes with n', "a fixed width")
_NO_SCHEDULE = Failure("λ follows no schedule with λ → 0 and λ²n → ∞", 'lam="consistent"')


@dataclass(frozen=True)
class Guarantee:
    """One theorem. It `holds` unless it has `failures`; `note` says what else is known."""

    title: str
    source: str
    claim: str
    failures: tuple[Failure, ...] = ()
    note: str = ""
    constants: dict[str, float] = field(default_factory=dict)

    @property
    def holds(self) -> bool:
        """Whether the fit meets every condition."""
        return not self.failures

    @property
    def remedies(self) -> tuple[str, ...]:
        """For each failure, what the theorem would apply with."""
        return tuple(failure.remedy for failure in self.failures)

    @property
    def text(self) -> str:
        """What it gives, or why it does not apply."""
        remedies, causes = " and ".join(self.remedies), "; ".join(self.failures)
        verdict = self.claim if self.holds else f"It would apply with {remedies}. Here {causes}."
        return f"{verdict} {self.note}".strip()


@dataclass(frozen=True, repr=False)
class Guarantees(Mapping[str, Guarantee]):
    """A `Guarantee` under each of the names "existence", "norm", "consistency", "finite_sample",
    "influence" and "bias". Print it to read them."""

    setting: str
    _by_name: dict[str, Guarantee]

    def __getitem__(self, name: str) -> Guarantee:
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __repr__(self) -> str:
        parts = [textwrap.fill(self.setting, 88)]
        for item in self.values():
            head = f"{item.title} ({item.source}): {'holds' if item.holds else 'does not apply'}"
            parts.append(head + "\n" + textwrap.indent(textwrap.fill(item.text, 84), "    "))
        return "\n\n".join(parts)


def guarantees(
    model: Any,
    X: Any = None,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    quantile: float | None = None,
    label: Any = None,
) -> Guarantees:
    """Say which theorems cover a fit. Constants are in the solver's units.

    Parameters
    ----------
    model : a fitted estimator, search or tail model
    X, y, sample_weight : optional
        Its training data, which add the bounds on ‖f‖ that depend on them.
    quantile, label : optional
        The level or class whose function is meant; by default, that with the weakest bounds.

    Returns
    -------
    Guarantees
        Print it, or look up a theorem for its `holds`, `failures` and `constants`.

    Examples
    --------
    >>> from tailsvm import RobustSVR, guarantees
    >>> model = RobustSVR("squared").fit([[0.0], [1.0], [2.0]], [1.0, 3.0, 2.0])
    >>> guarantees(model)["norm"].failures
    ('the loss Squared is not Lipschitz',)
    """
    found = describe(model)
    index = int(np.argmax([each.loss.lipschitz / each.lam for each in found.fitted.objectives]))
    if quantile is not None or label is not None:
        index = function_index(found, quantile, label)
    if (X is None) != (y is None):
        raise InputError("Give both X and y, or neither.")
    curve = (
        None if y is None else curve_of(found, PolicyData(X, y, sample_weight, None, None), index)
    )
    theorems = _Theorems(found, index)
    by_name = {
        "existence": theorems.existence(),
        "norm": theorems.norm(curve),
        "consistency": theorems.consistency(),
        "finite_sample": theorems.finite_sample(),
        "influence": theorems.influence(),
        "bias": theorems.bias(),
    }
    return Guarantees(theorems.setting(), by_name)


class _Theorems:
    def __init__(self, model: Description, index: int) -> None:
        self.model, self.index, self.fitted = model, index, model.fitted
        self.spec = spec = spec_of(model.estimator)
        self.objective, self.kernel = model.fitted.objectives[index], model.fitted.kernel
        self.bounds = bounds = Bounds(self.objective, self.kernel)
        is_learnt = is_word(spec.kernel, "additive") and spec.has_auto_lam
        self.is_tuned = is_learnt or any(name in ("lam", "C") for name in model.tuned or ())
        is_chosen = spec.is_additive or model.fitted.n_centers is not None
        self.chosen = (_CHOSEN,) * is_chosen
        self.loss, self.lam = self.objective.loss, self.objective.lam
        self.n = model.fitted.total_weight
        self.basic = tuple(bounds.failures)
        self.free = (_FREE,) * self.objective.has_intercept

    def setting(self) -> str:
        model, which = self.model, ""
        if len(self.fitted.functions) > 1:
            names = model.levels if model.classes is None else model.classes
            which = f", function {names.tolist()[self.index]!r} of {names.tolist()}"
        return (
            f"{type(model.estimator).__name__}{which}: loss {type(self.loss).__name__} "
            f"with |L|₁ = {self.loss.lipschitz:.4g}, kernel with ‖k‖∞ = {self.kernel.bound:.4g}, "
            f"{'tuned ' * self.is_tuned}λ = {self.lam:.4g}, n = {self.n:,.10g}. Constants are in "
            "the solver's units, and treat the scaling, kernel and loss as fixed."
        )

    def existence(self) -> Guarantee:
        note = "The fit to this sample exists and its f is unique all the same." * bool(self.basic)
        if self.free:
            note += " The intercept need not be unique; the middle of its interval is taken."
        claim = "Under every distribution, however heavy its tails, there is exactly one best f."
        title = "Existence and uniqueness"
        return Guarantee(title, "Theorems 1.7.5 and 1.7.7", claim, self.basic, note.strip())

    def norm(self, curve: FittedCurve | None) -> Guarantee:
        constants = {"norm": self.fitted.functions[self.index].norm}
        note = f"Here ‖f‖ = {constants['norm']:.4g}{', without the intercept' * len(self.free)}."
        if curve is not None:
            constants["data_bound"] = limit = _norm_bound_from_data(curve)
            note += f" On these data λ‖f‖² ≤ min(|L|₁ E|f|, risk of f = 0) gives ‖f‖ ≤ {limit:.4g}."
        norm, largest = self.bounds.norm, self.bounds.norm * self.kernel.bound
        if not self.basic:
            constants |= {"norm_bound": norm, "sup_bound": largest}
        claim = f"Whatever the data, ‖f‖ ≤ ‖k‖∞ |L|₁ / 2λ = {norm:.4g} and sup |f| ≤ {largest:.4g}."
        return Guarantee("Norm bounds", "1.41 and 1.42", claim, self.basic, note, constants)

    def consistency(self) -> Guarantee:
        spec, failures, note = self.spec, [*self.basic, *self.free, *self.chosen], ""
        if self.kernel.bound < math.inf and not self.kernel.is_dense:
            failures.append(_NOT_DENSE)
        if self.fitted.width is not None and spec.has_auto_width:
            failures.append(_AUTO_WIDTH)
        if self.is_tuned:
            failures.append(_TUNED)
            note = "Choosing λ on validation data is consistent too, by a different theorem."
        elif spec.C is not None or not is_word(spec.lam, "consistent"):
            failures.append(_NO_SCHEDULE)
        claim = "As n grows, the shifted risk tends almost surely to the least possible"
        if isinstance(self.loss, Pinball):
            claim += ", and the curve to the true quantile, if that is unique, in E min(1, |f − g|)"
        source, constants = "Theorems 2.2.1 and 2.2.2", {"lam_squared_n": self.lam**2 * self.n}
        return Guarantee("Consistency", source, claim + ".", tuple(failures), note, constants)

    def finite_sample(self) -> Guarantee:
        failures = (*self.basic, *self.free, *self.chosen, *(_TUNED,) * self.is_tuned)
        distance = self.bounds.deviation(self.n, 0.95)
        risk = distance * self.loss.lipschitz * self.kernel.bound
        claim = (
            f"With probability at least 95% over n independent rows, f is within {distance:.4g} "
            f"of the population's fit at this λ in norm, and its risk within {risk:.4g}."
        )
        constants = {} if failures else {"distance": distance, "risk": risk}
        return Guarantee("Finite-sample bound", "2.3 to 2.6", claim, failures, "", constants)

    def influence(self) -> Guarantee:
        """Hampel's theorem needs two continuous derivatives; Bouligand's, a large λ instead."""
        failures, note, source = [*self.basic, *self.free], "", "Theorem 3.4.1"
        constants = {} if failures else {"influence_bound": self.bounds.bias}
        if not isinstance(self.loss, SmoothLoss) and not self.basic:
            source, least = "Theorem 3.4.4", self.loss.max_curvature * self.kernel.bound**3 / 2
            constants["least_lam"] = least
            if self.lam <= least:
                cause = "λ is not above (largest curvature) · ‖k‖∞³ / 2"
                failures.append(Failure(f"{cause} = {least:.4g}", f"a λ above {least:.4g}"))
                note = "This sample's own derivative exists all the same" + (
                    "." if self.free else f", with a norm of at most {self.bounds.bias:.4g}."
                )
            elif least == 0:
                note = (
                    "The theorem's closed form ignores the rows on a kink, which every sample has: "
                    'curvature="exact" gives the derivative of this fit.'
                )
        claim = f"The influence function of any point has a norm of at most {self.bounds.bias:.4g}."
        return Guarantee("Bounded influence", source, claim, tuple(failures), note, constants)

    def bias(self) -> Guarantee:
        bound = f"‖k‖∞ |L|₁ ε / λ = {self.bounds.bias:.4g} ε"
        claim = f"If any share ε of the data is wrong, f moves by at most {bound} in norm."
        note, constants = "", {}
        if not self.basic:
            constants = {"bias_per_fraction": self.bounds.bias}
            note = f"With the intercept held at its value, the bound is {bound}." * len(self.free)
            if self.is_tuned:
                note += " A tuned λ is taken as fixed: tuning again on wrong data is not covered."
        failures = (*self.basic, *self.free)
        return Guarantee("Bias bound", "Theorem 3.4.3", claim, failures, note.strip(), constants)


def _norm_bound_from_data(curve: FittedCurve) -> float:
    """Compare the fit with f = 0 at the same intercept, allowing for the duality gap."""
    sample, b = curve.sample, curve.function.intercept
    loss, gap = sample.objective.loss, curve.fitted.gap
    risk = float(sample.p @ loss.value(sample.y, np.full(len(sample.y), b)))
    if loss.lipschitz < math.inf:
        sizes = np.abs(sample.values(curve.function, sample.X) - b)
        risk = min(risk, loss.lipschitz * float(sample.p @ sizes))
    return math.sqrt((risk + gap) / sample.objective.lam)
