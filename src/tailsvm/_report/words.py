"""Numbers, kernels and models, written for a reader."""

import math
from typing import Any

import numpy as np
import polars as pl

from tailsvm import kernels, losses
from tailsvm._io.tables.limits import count
from tailsvm._report.case import Case
from tailsvm.kernels._base import OnColumns, Product, Scaled, Sum
from tailsvm.plots._style import amount, percent

_KERNELS: dict[type, str] = {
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


def share(value: float) -> str:
    """A measured share, with enough decimals to tell it from 0% and 100%."""
    rest = min(abs(value), abs(1 - value))
    return f"{value:.{1 if rest == 0 or rest >= 0.02 else 2 if rest >= 0.002 else 3}%}"


def label(value: Any) -> str:
    """A class or a cell as a table would show it."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return f"{value:,.10g}" if isinstance(value, float) and abs(value) >= 1e4 else _short(value)


def _short(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def quoted(value: Any) -> str:
    return f"“{shortened(label(value), 40)}”"


def cell(column: pl.Series, row: int) -> str:
    return f"{shortened(column.name, 30)} = {shortened(label(column[row]), 30)}"


def shortened(text: str, most: int) -> str:
    """Cut in the middle, since similar names often differ only at the end."""
    end = most // 3
    return text if len(text) <= most else f"{text[: most - end - 1]}…{text[-end:]}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def joined(items: list[str], most: int = 6) -> str:
    if len(items) > most:
        items = [*items[: most - 1], f"{len(items) - most + 1:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def level_name(level: float) -> str:
    return "median" if level == 0.5 else f"{percent(level)} quantile"


def loss_name(case: Case) -> str:
    kind = type(case.loss)
    return _LOSSES.get(kind, kind.__name__.lower())


def kernel_name(kernel: Any) -> str:
    if isinstance(kernel, Sum):
        return f"{kernel_name(kernel.left)} + {kernel_name(kernel.right)}"
    if isinstance(kernel, Product):
        names = map(kernel_name, (kernel.left, kernel.right))
        return " × ".join(f"({name})" if " + " in name else name for name in names)
    if isinstance(kernel, Scaled | OnColumns):
        return kernel_name(kernel.kernel)
    return _KERNELS.get(type(kernel), type(kernel).__name__)


def title(case: Case) -> str:
    return {
        "regression": "Robust regression of",
        "quantiles": "Quantiles of",
        "tail": "Tail risk of",
        "classification": "Classification of",
    }[case.task] + f" {case.target}"


def subtitle(case: Case, source: str) -> str:
    features = joined(case.X.columns) if case.X.width <= 3 else count(case.X.width, "feature")
    weights = case.table.weights
    weighted = "" if weights is None else f", weighted by {weights.name}"
    return f"Fitted to {count(len(case.y), 'row')} of {source}{weighted}, from {features}."


def settings(case: Case) -> list[tuple[str, str]]:
    """The model's settings and its certificate, as pairs of a name and a value."""
    machine = case.machine
    transforms = {
        "the target": getattr(machine, "target_transform", None),
        "the features": machine.feature_transform,
    }
    bent = [name for name, transform in transforms.items() if transform]
    epsilon, support = getattr(machine, "epsilon_", None), getattr(machine, "support_", None)
    levels = np.atleast_1d(getattr(machine, "quantile_", []))
    loss = loss_name(case)
    if len(levels):
        loss += f" at {joined(list(map(percent, levels)), 12)}"
    lines = [
        ("Loss", loss + ("" if epsilon is None else f", with ε = {number(epsilon, 3)}")),
        ("Kernel", kernel_name(machine.functions_[0].kernel)),
        ("Width", _widths(case)),
        ("Penalty λ", _numbers(machine.lam_)),
        ("Transform", f"asinh of {joined(bent)}" if bent else ""),
        ("Chosen by", "cross-validation" if case.is_tuned else "default rules, without tuning"),
        ("Support vectors", "" if support is None else f"{len(support):,} of {len(case.y):,} rows"),
        (
            "Duality gap",
            f"{machine.duality_gap_:.1e}, "
            + ("within the tolerance" if machine.converged_ else "short of the tolerance"),
        ),
    ]
    return [(name, value) for name, value in lines if value]


def _widths(case: Case) -> str:
    width = case.machine.width_
    if not np.ndim(width):
        return "" if width is None else number(width, 3)
    narrowest = sorted(zip(width, case.X.columns, strict=True))
    return joined([f"{number(each, 3)} for {name}" for each, name in narrowest], 6)


def _numbers(values: Any) -> str:
    return joined([number(value, 3) for value in np.atleast_1d(values)], 12)
