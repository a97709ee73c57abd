"""`RatingFactor`, and its translation into the form of a column."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from tailsvm._additive.axes import Bins
from tailsvm._additive.forms import Form
from tailsvm._errors import ColumnName, InputError
from tailsvm._estimators.settings import is_word
from tailsvm._preparation.encoder import Column
from tailsvm._preparation.series import label_of, read_series
from tailsvm._runtime.arrays import Array

_DIRECTIONS = {None: 0, "increasing": 1, "decreasing": -1}


@dataclass(frozen=True)
class RatingFactor:
    """How one column enters a tariff. Whatever is left open is learnt.

    Parameters
    ----------
    monotone : "increasing", "decreasing" or None
        For a number, a date or an ordered category. It holds for the price of every row.
    bands : list, "auto" or None
        The fit is made on the bands. For a number or a date, their rising lower ends. For a
        category, lists of the levels that share a relativity; others keep their own, and with
        `monotone` the lists give the order. "auto" takes the fewest that lose next to nothing.
    fixed : dict or None
        Some levels' relativities, which then stand in these ratios.
    base : a value, "largest" or None
        The value whose relativity is 1, or the one with most exposure. It changes no price.
    control : bool, default=False
        The column is fitted, so that no other stands in for it, and is then averaged out.

    Examples
    --------
    >>> import numpy as np
    >>> from tailsvm import KernelTweedieRegressor, RatingFactor
    >>> rng = np.random.default_rng(0)
    >>> age = rng.integers(18, 80, (5000, 1))
    >>> claims = rng.poisson(np.where(age[:, 0] < 30, 0.8, 0.4))
    >>> factor = RatingFactor(bands=[30, 60], monotone="decreasing", base=40)
    >>> model = KernelTweedieRegressor(factors={0: factor}).fit(age, claims)
    >>> model.relativities(0, at=[18, 29, 30])["relativity"].round()
    array([2., 2., 1.])
    """

    monotone: str | None = None
    bands: Sequence[Any] | str | None = None
    fixed: Mapping[Any, float] | None = None
    base: Any = None
    control: bool = False

    def __post_init__(self) -> None:
        if not (self.monotone is None or is_word(self.monotone, "increasing", "decreasing")):
            raise InputError(
                f'monotone must be "increasing", "decreasing" or None; got {self.monotone!r}.'
            )
        is_list = isinstance(self.bands, Sequence | np.ndarray) and not isinstance(self.bands, str)
        if not (is_list or self.bands is None or is_word(self.bands, "auto")):
            raise InputError(f'bands must be a list, "auto" or None; got {self.bands!r}.')
        if not isinstance(self.fixed, Mapping | None):
            raise InputError(f"fixed must be a dict of levels' relativities; got {self.fixed!r}.")
        for level, value in (self.fixed or {}).items():
            if not (isinstance(value, Real) and 0 < float(value) < math.inf):
                raise InputError(f"fixed needs positive relativities; {level!r} has {value!r}.")
        if not isinstance(self.control, bool | np.bool_):
            raise InputError(f"control must be True or False; got {self.control!r}.")


@dataclass(frozen=True)
class Role:
    """What a fitted tariff keeps of a column's settings. `base` is an encoded value.

    A number `is_listed` if its one-way table has all its training values. None of those has more
    than so many `decimals`, if that is known.
    """

    direction: int = 0
    is_banded: bool = False
    base: float | None = None
    is_control: bool = False
    is_listed: bool = False
    decimals: int | None = None


@dataclass(frozen=True, eq=False)
class Factor:
    """A `RatingFactor` on a training column. `order` has a category's codes in their order."""

    form: Form
    order: Array | None = None
    base: float | str | None = None
    is_auto: bool = False


def read_factor(
    column: Column,
    given: RatingFactor,
    order: Sequence[str] | None,
    distinct: Callable[[], Array | None],
) -> Factor:
    """`order` is the declared one of a category's labels. `distinct` gives a number's values."""
    is_auto = is_word(given.bands, "auto")
    if given.control and (given.fixed or given.base is not None):
        raise _error(
            column, "is a control, which has no relativities, so it takes no fixed or base"
        )
    bands = None if is_auto else given.bands
    form = Form(direction=_DIRECTIONS[given.monotone], is_control=bool(given.control))
    codes = None
    if column.n_levels:
        form, codes = _of_category(column, form, bands, order)
    elif bands is not None:
        ends = np.array([encoded(column, end, "bands") for end in bands])
        if np.any(np.diff(ends) <= 0):
            raise _error(column, f"needs bands whose ends rise; got {list(bands)!r}")
        form = banded(form, ends)
    elif given.fixed:
        form = _by_value(column, form, distinct(), given.fixed)
    if given.fixed:
        form = replace(form, fixed=_fixed(column, form, given.fixed))
    base = given.base
    if base is not None and not (is_word(base, "largest") and base not in column.categories):
        base = encoded(column, base, "base")
    return Factor(form, codes, base, is_auto and not given.fixed)


def banded(form: Form, ends: Array) -> Form:
    """A number's form with these lower ends. A bin includes its upper edge."""
    bins = Bins(np.nextafter(ends, -np.inf))
    return replace(form, bands=bins, n_bands=len(ends) + 1, is_ordered=True)


def grouped(form: Form, bands: Array, has_gaps: bool, is_ordered: bool) -> Form:
    """A category's form with this band for each label. Missing values have one of their own."""
    count = int(bands.max(initial=-1)) + 1
    merged = np.concatenate([bands, [count] * has_gaps, [-1]]).astype(int)
    return replace(form, bands=Bins(None, merged), n_bands=count, is_ordered=is_ordered)


def encoded(column: Column, value: Any, setting: str) -> float:
    if column.n_levels:
        if label_of(value) not in column.categories:
            some = ", ".join(map(repr, column.categories[:10])) + ", ..." * (column.n_levels > 10)
            raise _error(column, f"has no level {value!r}, which {setting} names. It has {some}")
        return float(column.categories.index(label_of(value)))
    try:
        if isinstance(value, str):
            value = np.datetime64(value) if column.kind == "date" else float(value)
        series = read_series(np.array([value], object), column.name)
    except (TypeError, ValueError):
        series = None
    if series is None or series.kind != column.kind or not np.isfinite(series.values[0]):
        raise _error(column, f"holds {column.kind}s, but {setting} has {value!r}")
    return float(series.values[0])


def _of_category(
    column: Column, form: Form, lists: Any, order: Sequence[str] | None
) -> tuple[Form, Array | None]:
    count, listed = len(column.categories), []
    for each in () if lists is None else lists:
        if isinstance(each, str) or not isinstance(each, Sequence | np.ndarray | set):
            raise _error(column, f"is a category, so its bands are lists of levels; got {each!r}")
        listed.append([int(encoded(column, level, "bands")) for level in each])
    named = np.array([code for each in listed for code in each], int)
    if len(named) > len({*named}):
        twice = column.categories[int(np.bincount(named).argmax())]
        raise _error(column, f"has the level {twice!r} twice in its bands")
    codes = None
    if order is not None:
        ranks = {label: rank for rank, label in enumerate(order)}
        codes = np.argsort([ranks.get(label, len(ranks)) for label in column.categories])
    elif form.direction and len(named) == count:
        codes = named
    elif form.direction:
        raise _error(
            column,
            "is a category without an order, so it cannot be monotone. Make it an ordered one, or "
            "list all its levels in order as bands",
        )
    leaders = np.arange(count)
    for each in filter(None, listed):
        leaders[each] = each[0]
    in_order = leaders if codes is None else leaders[codes]
    starts = np.append(True, in_order[1:] != in_order[:-1])
    is_ordered = codes is not None and starts.sum() == len({*leaders})
    if form.direction and not is_ordered:
        raise _error(column, "is monotone, so each of its bands must hold neighbouring levels")
    bands = np.unique(leaders, return_inverse=True)[1]
    if is_ordered:
        bands[codes] = np.cumsum(starts) - 1
    return grouped(form, bands, column.has_gaps, is_ordered), codes


def _by_value(column: Column, form: Form, values: Array | None, fixed: Mapping[Any, float]) -> Form:
    if values is None:
        raise _error(column, "has too many values for each to be a level, so fixed needs bands too")
    for level in fixed:
        if encoded(column, level, "fixed") not in values:
            raise _error(column, f"has no value {level!r}, which fixed names")
    return banded(form, values[:-1] / 2 + values[1:] / 2)


def _fixed(column: Column, form: Form, fixed: Mapping[Any, float]) -> Array:
    assert form.bands is not None
    x = np.array([encoded(column, level, "fixed") for level in fixed])
    logs, levels = np.full(form.n_bands, np.nan), dict[int, Any]()
    for band, (level, value) in zip(form.bands.cells(x, form.n_bands), fixed.items(), strict=True):
        if band in levels and logs[band] != math.log(value):
            pair = f"{levels[band]!r} and {level!r}"
            raise _error(column, f"has {pair} in one of its bands, but fixed tells them apart")
        logs[band], levels[band] = math.log(value), level
    for first, second in pairwise(sorted(levels)):
        if (logs[second] - logs[first]) * form.direction < 0:
            pair = f"{levels[first]!r} and {levels[second]!r}"
            raise _error(
                column, f"is monotone, but its fixed relativities of {pair} go the other way"
            )
    return logs


def _error(column: Column, fault: str) -> InputError:
    return InputError("Column ", ColumnName(column.name), f" {fault}.")
