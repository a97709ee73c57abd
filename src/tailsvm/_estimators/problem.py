"""From a caller's data to the problem that the settings define on it: `read`, then `prepare`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import issparse

from tailsvm._additive.kernel import Additive
from tailsvm._additive.proposal import Proposal
from tailsvm._errors import InputError, Parameter
from tailsvm._estimators import additive
from tailsvm._estimators.settings import is_word
from tailsvm._estimators.spec import WITH_EPSILON, Spec
from tailsvm._preparation import defaults, labels, statistics, wide
from tailsvm._preparation.binding import bind
from tailsvm._preparation.dataset import Dataset, read_response, row_numbers
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.precomputed import kernel_values, lookup_of
from tailsvm._preparation.rows import DISTRIBUTED, Rows, merge
from tailsvm._preparation.scaling import FeatureScaling, TargetScaling
from tailsvm._preparation.table import read_table
from tailsvm._preparation.units import Units, level_shares
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.sparse import WIDE, SparseRows
from tailsvm._solvers.problem import Objective
from tailsvm._solvers.responses import check_size
from tailsvm._solvers.terms import typical_multiplier
from tailsvm._solvers.workspace import doubles_a_row, memory_needed
from tailsvm.kernels import Kernel, Linear, Polynomial
from tailsvm.kernels._matrix import starts_a_site
from tailsvm.kernels._standard import BY_NAME
from tailsvm.losses import Absolute, Loss
from tailsvm.metrics import pinball_losses

_EXTREME = 1e100  # A product of three such numbers is still finite.
_LEAST_NOISE = 1e-3  # In spreads of y. A narrower epsilon makes a fit slow, and changes little.


@dataclass(frozen=True, eq=False)
class Problem:
    """Rows in the solver's units, and one objective for each function.

    `width`, `epsilon` and `y_range` are in the caller's terms. `proposal` is what was learnt
    for kernel="additive".
    """

    spec: Spec
    rows: Rows
    units: Units
    kernel: Kernel
    objectives: tuple[Objective, ...]
    fingerprint: str
    classes: Array | None = None
    width: Any = None
    epsilon: float | None = None
    y_range: tuple[float, float] = (0.0, 0.0)
    proposal: Proposal | None = None

    @property
    def is_distributed(self) -> bool:
        """If so, `rows` are only a sample."""
        return self.fingerprint == DISTRIBUTED

    @property
    def positives(self) -> tuple[int, ...]:
        return positives_of(self.classes)

    def responses(self, index: int, y: Array | None = None) -> Array:
        """What function `index` is fitted to: the rows' y, or another y in the same units."""
        y = self.rows.y if y is None else y
        if self.positives:
            return np.where(y == self.positives[index], 1.0, -1.0)
        shift = self.spec.shift_of(index)
        return y + shift if shift else y


def positives_of(classes: Array | None) -> tuple[int, ...]:
    """The number of the class that each function calls +1; empty if there are no classes."""
    if classes is None:
        return ()
    return (1,) if len(classes) == 2 else tuple(range(len(classes)))


def read(spec: Spec, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Dataset:
    """Check training data and encode it. What the memory cannot hold is refused first."""
    table: Any = _read_sparse(spec, X) if issparse(X) else read_table(X)
    has_classes = spec.kind == "classification"
    response, classes = read_response(y, sample_weight, len(table), has_classes, offset=offset)
    data = Dataset(row_numbers(len(table)), response, Encoder(()), classes)
    weights = class_weighted(spec, data)
    if classes is not None:
        labels.check_classes(classes, np.bincount(response.y.astype(int), weights, len(classes)))
    if issparse(X):
        data = replace(data, X=table, encoder=wide.encoder_of(wide.SparseColumns(table.n_columns)))
        _check_memory(spec, data)
        return data
    encoder = wide.learn_encoder(table, weights > 0, spec.missing, spec.resources)
    data = replace(data, encoder=encoder)
    _check_memory(spec, data)
    if spec.is_precomputed:
        return replace(data, lookup=lookup_of(kernel_values(data.encoder, table)))
    return replace(data, X=data.encoder.encode(table))


def _read_sparse(spec: Spec, X: Any) -> SparseRows:
    if not spec.takes_sparse_rows:
        raise InputError(
            f"A sparse X needs one of the kernels {', '.join(map(repr, BY_NAME))}, or sums and "
            "products of them, and no feature_transform. For any other, pass X.toarray()."
        )
    return wide.read_sparse(X)


def class_weighted(spec: Spec, data: Dataset) -> Array:
    """The rows' weights, times a classifier's `class_weight`."""
    weights = data.response.weights
    if data.classes is None:
        return weights
    numbers = data.response.y.astype(int)
    totals = np.bincount(numbers, weights, len(data.classes))
    return weights * labels.class_factors(spec.class_weight, data.classes, totals)[numbers]


def merged(spec: Spec, data: Dataset) -> Rows:
    """The distinct rows, still in the caller's units."""
    response = replace(data.response, weights=class_weighted(spec, data), weight_kind="repeats")
    return merge(data.X, response, data.encoder.levels, spec.resources)


def prepare(spec: Spec, data: Dataset) -> Problem:
    """Merge and scale the rows, and settle every automatic setting on them alone."""
    rows = merged(spec, data)
    fingerprint = rows.fingerprint(data.encoder)
    return prepare_rows(spec, rows, data.encoder, fingerprint, data.classes, data.lookup, True)


def prepare_rows(
    spec: Spec,
    raw: Rows,
    encoder: Encoder,
    fingerprint: str,
    classes: Array | None = None,
    lookup: Kernel | None = None,
    may_overwrite: bool = False,
) -> Problem:
    """`prepare` on rows that are merged already."""
    units = _units(spec, raw, encoder)
    count = raw.total if spec.kind == "mean" else raw.n_observations  # Exposures are no copies.
    rows = units.scaled(raw, spec.resources if may_overwrite else None)
    y_range = float(raw.y.min()), float(raw.y.max())
    is_scaled = spec.kind in ("regression", "quantiles")
    spread = statistics.response_spread(rows.y, rows.weights) if is_scaled else 1.0
    if not 1 / _EXTREME < spread < _EXTREME:
        raise InputError(
            f"y's spread of {spread:.3g} is too extreme: {range_in_words(y_range)}. "
            "Use standardize=True."
        )
    losses, epsilon, proposal = _losses(spec, rows, classes), None, None
    check_size(losses[0], rows.y)
    if is_word(spec.kernel, "additive"):
        responses = [np.where(rows.y == k, 1.0, -1.0) for k in positives_of(classes)]
        responses = responses or [rows.y] * len(losses)
        proposal = additive.learnt(spec, rows, units.levels, responses, losses)
    kernel, width = (
        (proposal.kernel, None) if proposal else _kernel(spec, rows, units, lookup, count)
    )
    penalties = proposal.lams if proposal and spec.has_auto_lam else None
    if spec.has_epsilon:
        epsilon = _epsilon(spec, rows, units, kernel, proposal, spread, count)
        losses = [WITH_EPSILON[spec.loss][0](epsilon / units.target.scale)]
        penalties = penalties and (penalties[0] * typical_multiplier(losses[0], spread),)
    objectives = tuple(
        Objective(loss, float(lam), bool(spec.fit_intercept), spread)
        for loss, lam in zip(
            losses, penalties or lams(spec, losses, spread, rows.total, count), strict=True
        )
    )
    return Problem(
        spec,
        rows,
        units,
        kernel,
        objectives,
        fingerprint,
        classes,
        width,
        epsilon,
        y_range,
        proposal,
    )


def range_in_words(y_range: tuple[float, float]) -> str:
    return "y runs from {:.3g} to {:.3g}".format(*y_range)


def _units(spec: Spec, rows: Rows, encoder: Encoder) -> Units:
    features, target = None, TargetScaling()
    if not (spec.is_precomputed or spec.is_additive):
        uses_asinh = spec.feature_transform is not None
        options = spec.standardize, uses_asinh, encoder.flagged, spec.resources
        features = FeatureScaling.of(rows.X, rows.weights, encoder.levels, *options)
    if spec.kind in ("regression", "quantiles"):
        uses_asinh = spec.target_transform is not None
        target = TargetScaling.of(rows.y, rows.weights, spec.standardize, uses_asinh)
    shares = None if features is None else level_shares(rows, encoder.levels)
    return Units(encoder, features, target, shares)


def _kernel(
    spec: Spec, rows: Rows, units: Units, lookup: Kernel | None, count: float
) -> tuple[Kernel, Any]:
    """The kernel on the points, and its width by input column (None for an object)."""
    if lookup is not None:
        return lookup, None
    if isinstance(spec.kernel, Additive):
        return spec.kernel.bind(rows.X, rows.weights, units.levels), None
    if isinstance(spec.kernel, Kernel):
        return bind(spec.kernel, units.encoder.columns), None
    if spec.has_auto_width:
        width = np.asarray(
            defaults.automatic_widths(spec.kernel, rows, units, spec.n_centers, count)
        )
    else:
        width = (
            np.array(spec.width, float)
            if spec.gamma is None
            else np.asarray(spec.gamma, float) ** -0.5
        )
    kind = BY_NAME[spec.kernel]
    kernel = Polynomial(width, spec.degree, spec.coef0) if kind is Polynomial else kind(width)
    return bind(kernel, units.encoder.columns), width if width.ndim else float(width)


def _losses(spec: Spec, rows: Rows, classes: Array | None) -> list[Loss]:
    """One loss for each function. The absolute loss stands in for one whose epsilon is to come."""
    if spec.kind == "quantiles":
        return list(pinball_losses(spec.quantile))
    # Rows are distinct and sorted, so neighbours with the same x differ in their class.
    if (
        spec.is_hard_margin
        and not starts_a_site(np.fmin(rows.X, np.inf) if spec.is_additive else rows.X).all()
    ):
        raise InputError(
            "The classes cannot be separated: identical rows of X have different labels. Use ",
            Parameter("loss", "hinge"),
            ", which allows overlap.",
        )
    return [spec.fixed_loss or Absolute()] * (len(positives_of(classes)) or 1)


def _epsilon(
    spec: Spec,
    rows: Rows,
    units: Units,
    kernel: Kernel,
    proposal: Proposal | None,
    spread: float,
    count: float,
) -> float:
    """The given epsilon, or a multiple of the estimated noise, in the caller's units."""
    if not is_word(spec.epsilon, "auto"):
        return float(spec.epsilon)
    if proposal is None:
        noise = defaults.noise_level(rows, count, kernel, spread, spec.resources)
    else:
        noise = additive.noise_level(proposal, rows)
    return WITH_EPSILON[spec.loss][1] * max(noise, _LEAST_NOISE * spread) * units.target.scale


def lams(
    spec: Spec, losses: list[Loss], spread: float, total: float, count: float | None = None
) -> Array:
    """λ for each function, on rows whose weights sum to `total` and hold `count` observations."""
    if spec.C is None and isinstance(spec.lam, str):
        is_consistent, count = spec.lam == "consistent", count or total
        return np.array([defaults.automatic_lam(L, spread, count, is_consistent) for L in losses])
    name, given = ("lam", spec.lam) if spec.C is None else ("C", spec.C)
    values = np.asarray(given, float)
    if values.ndim and len(values) != len(losses):
        raise InputError(
            f"{name} has {len(values)} values, but {len(losses)} function(s) are fitted; "
            "give one number, or one for each level."
        )
    values = np.broadcast_to(values if spec.C is None else 1 / (2 * values * total), len(losses))
    if not np.all((values > 1 / _EXTREME) & (values < _EXTREME)):
        raise InputError(f"{name}={given!r} puts λ outside 1e-100 to 1e100.")
    return values.copy()


def memory_held(n_rows: int, n_functions: int) -> int:
    """The bytes that finished functions keep while the last is solved: two floats and two flags."""
    return 18 * n_rows * (n_functions - 1)


def least_memory(spec: Spec, data: Dataset) -> int:
    """The bytes that preparing or solving needs at least, whichever is more."""
    n_rows, n_inputs = len(data), 1 if spec.is_precomputed else len(data.encoder.columns)
    n_features = n_inputs + (0 if spec.is_additive else len(data.encoder.flagged))
    n_functions = len(positives_of(data.classes)) or len(spec.levels) or 1
    is_linear = is_word(spec.kernel, "linear") or type(spec.kernel) is Linear
    is_sparse, held = isinstance(data.X, SparseRows), memory_held(n_rows, n_functions)
    if is_sparse:  # A few vectors of weights or of scales come on top.
        return memory_needed(n_rows, doubles_a_row(data.X), is_linear) + held + 64 * n_inputs
    on_weights = is_linear and n_features > WIDE and not any(data.encoder.levels)
    is_restricted = spec.is_additive or spec.n_centers is not None or on_weights
    solving = memory_needed(n_rows, n_features, is_restricted) + held
    if spec.is_additive:
        solving += additive.memory_needed(n_rows, n_inputs)
    return max(8 * n_rows * (2 * n_inputs + n_features + 16), solving)


def _check_memory(spec: Spec, data: Dataset) -> None:
    needed, allowed = least_memory(spec, data), spec.resources.memory
    n_inputs = 1 if spec.is_precomputed else len(data.encoder.columns)
    if needed > allowed:
        raise InputError(
            f"{len(data):,} rows of {n_inputs} features need max_memory of at least "
            f"{needed} bytes ({needed / 1e6:,.0f} MB), but it is {allowed:.0f}."
            + ' Fewer will do with n_centers, or with kernel="additive".'
            * (not spec.is_additive and spec.n_centers is None)
        )
