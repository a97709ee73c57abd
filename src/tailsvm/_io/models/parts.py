"""The records of kernels, losses, columns and scalings. Their names and fields never change."""

import math
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tailsvm import kernels, losses
from tailsvm._io.models.archive import Damaged
from tailsvm._io.models.values import (
    Omitted,
    Record,
    floats,
    is_a,
    is_count,
    is_finite,
    is_flag,
    is_number,
    is_positive,
    is_text,
    list_of,
    refuse,
    tuple_of,
)
from tailsvm._preparation.encoder import Column
from tailsvm._preparation.scaling import FeatureScaling, TargetScaling
from tailsvm._preparation.wide import SparseColumns
from tailsvm._runtime.sparse import SparseRows
from tailsvm.kernels._base import Composed, OnColumns, Product, Scaled, Sum
from tailsvm.kernels._codes import OnCodes
from tailsvm.kernels._standard import Lookup

is_kernel, _is_name = is_a(kernels.Kernel), is_a(str, int)
_WIDTH = {"width": is_a(float, tuple)}  # The kernel's constructor checks the rest.
_PAIR = {"left": is_kernel, "right": is_kernel}

_KERNELS = (
    Record("gaussian", kernels.Gaussian, _WIDTH),
    Record("matern12", kernels.Matern12, _WIDTH),
    Record("matern32", kernels.Matern32, _WIDTH),
    Record("matern52", kernels.Matern52, _WIDTH),
    Record("linear", kernels.Linear, _WIDTH),
    Record("polynomial", kernels.Polynomial, _WIDTH | {"degree": is_count, "coef0": is_finite}),
    Record("exp_dot", kernels.ExpDot, _WIDTH),
    Record("sum", Sum, _PAIR),
    Record("product", Product, _PAIR),
    Record("scaled", Scaled, {"kernel": is_kernel, "factor": is_positive}),
    Record("on_columns", OnColumns, {"kernel": is_kernel, "columns": is_a(tuple)}),
    Record("on_codes", OnCodes, {"kernel": is_kernel, "levels": tuple_of(int)}),
    Record("precomputed", Lookup, {}, join=lambda: Lookup(np.empty((0, 0)))),
    # Never written. It is listed so that the refusal names the user's function.
    Record("composed", Composed, {}, split=lambda kernel: refuse(kernel.function)),
)

_LOSSES = (
    Record("absolute", losses.Absolute, {}),
    Record("epsilon_insensitive", losses.EpsilonInsensitive, {"epsilon": is_finite}),
    Record("pinball", losses.Pinball, {"level": is_finite}),
    Record("huber", losses.Huber, {"c": is_finite}),
    Record("logistic", losses.Logistic, {"scale": is_finite}),
    Record("squared", losses.Squared, {}),
    Record("poisson", losses.Poisson, {}),
    Record("gamma", losses.Gamma, {}),
    Record("tweedie", losses.Tweedie, {"power": is_finite}),
    Record("hinge", losses.Hinge, {}),
    Record("logistic_margin", losses.LogisticMargin, {}),
    Record("squared_hinge", losses.SquaredHinge, {}),
    Record("hard_margin", losses.HardMargin, {}),
)


def _feature_scaling(bend: Any, fill: Any, **others: Any) -> FeatureScaling:
    """Format 1 has no `fill`, which is 0 if the columns were standardised."""
    return FeatureScaling(asinh_scale=bend, fill=0 * bend if fill is None else fill, **others)


def _sparse_rows(values: Any, columns: Any, starts: Any, n_columns: int) -> SparseRows:
    try:
        return SparseRows.of(csr_array((values, columns, starts), (len(starts) - 1, n_columns)))
    except ValueError:
        raise Damaged("its sparse rows are malformed") from None


def _is_indices(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.ndim == 1


_UNITS = (
    Record("sparse_columns", SparseColumns, {"n_columns": lambda n: is_count(n) and 0 < n < 2**62}),
    Record(
        "sparse_rows",
        SparseRows,
        {"values": floats(1), "columns": _is_indices, "starts": _is_indices, "n_columns": is_count},
        split=lambda rows: {"values": rows.data, "columns": rows.indices, "starts": rows.indptr},
        join=_sparse_rows,
    ),
    Record(
        "column",
        Column,
        {
            "name": _is_name,
            "kind": ("number", "date", "category").__contains__,
            "categories": list_of(is_text),
            "has_gaps": is_flag,
            "low": is_number,
            "high": is_number,
            "mean": is_number,
        },
        split=lambda column: {"categories": list(column.categories)},
        join=lambda categories, **others: Column(categories=tuple(categories), **others),
        added={"has_gaps": False, "low": -math.inf, "high": math.inf, "mean": 0.0},
    ),
    Record(
        "feature_scaling",
        FeatureScaling,
        {
            "anchor": floats(1),
            "bend": floats(1),
            "centre": floats(1),
            "scale": lambda scale: floats(1, allow_infinite=True)(scale) and all(scale > 0),
            "fill": floats(1),
        },
        split=lambda scaling: {"bend": scaling.asinh_scale},
        join=_feature_scaling,
        added={"fill": None},
    ),
    Record(
        "target_scaling",
        TargetScaling,
        {"bend": is_finite, "centre": is_finite, "scale": is_positive},
        split=lambda scaling: {"bend": scaling.asinh_scale},
        join=lambda bend, centre, scale: TargetScaling(bend, centre, scale),
    ),
)

RECORDS = (*_KERNELS, *_LOSSES, *_UNITS, Record("omitted", Omitted, {"name": is_text}))
