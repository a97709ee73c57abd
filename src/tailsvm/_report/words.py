"""Numbers, kernels and models, written for a reader."""

import math
from typing import Any

import numpy as np
import polars as pl

from tailsvm import kernels, losses
from tailsvm._additive.kernel import Additive, is_partition
from tailsvm._estimators.protocol import spec_of
from tailsvm._evaluation.forecasts import level_name as level_name
from tailsvm._io.tables.limits import count
from tailsvm._report.case import Case
from tailsvm.kernels._base import OnColumns, Product, Scaled, Sum
from tailsvm.kernels._codes import OnCodes
from tailsvm.plots._style import amount, percent

MOST_WIDTHS = 6  # That fit on two lines.
NEIGHBOURS = "near neighbours"
_KERNELS: dict[type, str] = {
    Additive: "additive",
    kernels.Gaussian: "Gaussian",
    kernels.Matern12: "Matérn 1/2",
    kernels.Matern32: "Matérn 3/2",
    kernels.Matern52: "Matérn 5/2",
    kernels.Linear: "linear",
    kernels.Polynomial: "polynomial",
    kernels.ExpDot: "exponential dot product",
}
_LOSSES: dict[type, str] = {
    losses.EpsilonInsensitive: "ε-insensitive",
    losses.Huber: "Huber",
    losses.LogisticMargin: "logistic",
    losses.SquaredHinge: "squared hinge",
    losses.HardMargin: "hard-margin",
}


def number(value: float, digits: int = 4) -> str:
    """So many significant digits, with an exponent only at sizes that need one."""
    if math.isnan(value):
        return "unknown"
    if math.isinf(value):
        return "infinite"
    return amount(value + 0.0, digits) if 1e-3 <= abs(value) < 1e13 else f"{value + 0.0:.{digits}g}"


def total(value: float) -> str:
    """A sum: in whole units from a thousand, and in millions where a phone would lack the room."""
    if 1e8 <= abs(value) < 1e15:
        return f"{value / 1e6:,.1f}m"
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e8 else number(value)


def totals(values: Any) -> list[str]:
    """A column of sums with the same decimals: four digits of a middling one."""
    values = np.asarray(values, float)
    sizes = np.abs(values[values != 0])
    if not (len(sizes) and np.median(sizes) >= 0.01 and sizes.max() < 1e8 and (sizes % 1).any()):
        return list(map(total, values))
    return [f"{x:,.{max(3 - math.floor(math.log10(np.median(sizes))), 0)}f}" for x in values]


def span(ends: Any, digits: int = 3) -> str:
    """Two numbers as a range."""
    return " to ".join(number(end, digits) for end in np.ravel(ends))


def ratio(above: float, below: float) -> str:
    """One figure over another, or a dash."""
    if not 0 < below < math.inf:
        return "–"
    if 0 < above < below / 1000:
        return "under 0.001"
    return f"{above / below:.3f}" if above < 1000 * below else "over 1,000"


def layer(limit: float, attachment: float) -> str:
    return f"{number(limit, 12) if limit < math.inf else 'Unlimited'} xs {number(attachment, 12)}"


def share(value: float) -> str:
    """A measured share, with enough decimals to tell it from 0% and 100%."""
    rest = round(min(abs(value), abs(1 - value)), 12)
    return f"{value:.{1 if rest == 0 or rest >= 0.02 else 2 if rest >= 0.002 else 3}%}"


def label(value: Any) -> str:
    """A class or a cell as a table would show it."""
    if value is None:
        return "(empty)"
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return (
        f"{value:{',' if abs(value) >= 1e4 else ''}.10g}"
        if isinstance(value, float)
        else str(value)
    )


def quoted(value: Any) -> str:
    return f"“{shortened(label(value), 40)}”"


def cell(column: pl.Series, row: int) -> str:
    return f"{shortened(column.name, 30)} = {shortened(label(column[row]), 30)}"


def shortened(text: str, most: int) -> str:
    """Cut in the middle, since similar names often differ only at the end."""
    if len(text) <= most:
        return text
    end = most // 3
    head, tail = text[: most - end - 1], text[-end:]
    # Whole words read better, unless they would cost half of the room.
    whole_head, whole_tail = head.rpartition(" ")[0], tail.partition(" ")[2]
    head = whole_head if 2 * len(whole_head) > len(head) else head
    return f"{head}…{whole_tail if 4 * len(whole_tail) > len(tail) else tail}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def joined(items: list[str], most: int = 6) -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def loss_name(case: Case) -> str:
    if isinstance(case.loss, losses.Tweedie):
        power = case.loss.power
        return {1.0: "Poisson", 2.0: "gamma"}.get(power, f"Tweedie, of power {power:g}")
    kind = type(case.loss)
    return _LOSSES.get(kind, kind.__name__.lower())


def kernel_name(kernel: Any) -> str:
    if isinstance(kernel, Sum):
        return f"{kernel_name(kernel.left)} + {kernel_name(kernel.right)}"
    if isinstance(kernel, Product):
        names = map(kernel_name, (kernel.left, kernel.right))
        return " × ".join(f"({name})" if " + " in name else name for name in names)
    if isinstance(kernel, Scaled | OnColumns | OnCodes):
        return kernel_name(kernel.kernel)
    return _KERNELS.get(type(kernel), type(kernel).__name__)


def title(case: Case) -> str:
    if case.about.explain and case.has_classes:
        return f"Chance of {shortened(case.target, 60)}"
    return {
        "regression": "Robust regression of",
        "quantiles": "Quantiles of",
        "tail": "Tail risk of",
        "classification": "Classification of",
        "mean": "Expected",
        "distribution": "Distribution of",
    }[case.about.task] + f" {shortened(case.target, 60)}"


def per_unit(case: Case) -> str:
    exposure = case.table.exposure
    return "per row" if exposure is None else f"per unit of {shortened(exposure.name, 30)}"


def subtitle(case: Case, source: str) -> str:
    table, names = case.table, [shortened(name, 40) for name in case.X.columns]
    features = joined(names) if 0 < len(names) <= 3 else count(len(names), "feature")
    roles = {"weighted by": table.weights, "per unit of": table.exposure}
    extras = "".join(f", {role} {each.name}" for role, each in roles.items() if each is not None)
    opening = "Fitted to" if case.about.can_refit else "A rating table, on"
    fitted = f"{opening} {count(len(case.y), 'row')} of {source}{extras}"
    return f"{fitted}, from {features}." if names else f"{fitted}."


def settings(case: Case) -> list[tuple[str, str]]:
    """The model's settings and its certificate, as pairs of a name and a value."""
    fitted, spec = case.about.fitted, spec_of(case.about.estimator)
    transforms = {"the target": spec.target_transform, "the features": spec.feature_transform}
    bent = [name for name, transform in transforms.items() if transform]
    loss, epsilon, support = loss_name(case), fitted.epsilon, fitted.support
    support = None if case.about.relativities else support  # Every row of a tariff is one.
    if len(fitted.levels):
        loss += f" at {joined(list(map(percent, fitted.levels)), 12)}"
    rules = "the evidence of the rows" if case.is_learnt else "default rules, without tuning"
    lines = [
        ("Loss", loss + ("" if epsilon is None else f", with ε = {number(epsilon, 3)}")),
        ("Kernel", kernel_name(fitted.kernel)),
        ("Interactions", joined(interactions(case) or [""], 4)),
        ("Width", _widths(case)),
        ("Centres", "" if fitted.n_centers is None else f"{fitted.n_centers:,}"),
        ("Penalty λ", _numbers([objective.lam for objective in fitted.objectives])),
        ("Transform", f"asinh of {joined(bent)}" if bent else ""),
        ("Chosen by", "cross-validation" if case.about.is_tuned else rules),
        ("Support vectors", "" if support is None else f"{len(support):,} of {len(case.y):,} rows"),
        (
            "Duality gap",
            f"{fitted.gap:.1e}, {'within' if fitted.is_converged else 'short of'} the tolerance",
        ),
    ]
    return [(name, value) for name, value in lines if value]


def interactions(case: Case) -> list[str]:
    """The additive kernel's joint parts. Those for near neighbours are one."""
    kernel, names = case.about.fitted.kernel, case.X.columns
    terms = kernel.terms if isinstance(kernel, Additive) else ()
    found = [
        NEIGHBOURS if is_partition(term) else interaction([names[at] for at, _ in term])
        for term in terms
        if len(term) > 1
    ]
    return list(dict.fromkeys(found))


def interaction(names: Any) -> str:
    return " × ".join(shortened(str(name), 24) for name in names)


def _widths(case: Case) -> str:
    width = case.about.fitted.width
    if not np.ndim(width):
        return "" if width is None else number(width, 3)
    narrowest = sorted(zip(width, case.X.columns, strict=True))
    return joined([f"{number(each, 3)} for {name}" for each, name in narrowest], MOST_WIDTHS)


def _numbers(values: Any) -> str:
    return joined([number(value, 3) for value in np.atleast_1d(values)], 12)
