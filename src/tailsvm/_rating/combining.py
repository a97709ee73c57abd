"""Products and sums of rating tables. Both are exact: no band is moved or merged away."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tailsvm._errors import InputError
from tailsvm._preparation.encoder import Column
from tailsvm._rating.factors import Axis, Factor, Levels, Peril, joined

if TYPE_CHECKING:
    from tailsvm._rating.table import RatingTable


def product(left: "RatingTable", right: "RatingTable") -> "RatingTable":
    """Each peril of one times each peril of the other."""
    perils = [a.times(b) for a in left.perils for b in right.perils]
    power = None if left.columns and right.columns else left.power or right.power
    return _combined(left, right, perils, power)


def total(left: "RatingTable", right: "RatingTable") -> "RatingTable":
    power = left.power if left.power == right.power else None
    return _combined(left, right, [*left.perils, *right.perils], power)


def respelt(table: "RatingTable", like: "RatingTable") -> "RatingTable":
    """The table with its labels spelt as in another, as when they come from two systems."""
    known = joined(axis for factor in like.factors.values() for axis in factor.axes)

    def on(axis: Axis) -> Axis:
        if not (isinstance(axis, Levels) and isinstance(other := known.get(axis.column), Levels)):
            return axis
        usual = axis.respelt_in(other)
        return replace(axis, labels=tuple(usual.get(label, label) for label in axis.labels))

    def of(peril: Peril) -> Peril:
        factors = (replace(each, axes=tuple(map(on, each.axes))) for each in peril.factors)
        return replace(peril, factors=tuple(factors))

    return replace(table, perils=tuple(map(of, table.perils)))


def _combined(
    left: "RatingTable", right: "RatingTable", perils: list[Peril], power: float | None
) -> "RatingTable":
    if "logit" in (left.link, right.link):
        raise InputError(
            "A table of probabilities cannot be multiplied or added, since the result would not be "
            "a product of relativities. Combine the tables' predictions."
        )
    offsets = {left.offset_column, right.offset_column} - {None}
    if len(offsets) > 1:
        raise InputError(
            f"The tables have the offsets {left.offset_column!r} and {right.offset_column!r}, and "
            "one table takes only one."
        )
    columns = {column.name: column for column in left.columns}
    for column in right.columns:
        own = columns.setdefault(column.name, column)
        if own.kind != column.kind:
            raise InputError(
                f"Column {own.name!r} is a {own.kind} in one table, but a {column.kind} in the "
                "other. Fit both with the same kind of column."
            )
        low, high = min(own.low, column.low), max(own.high, column.high)
        has_gaps = own.has_gaps or column.has_gaps
        columns[own.name] = replace(own, low=low, high=high, has_gaps=has_gaps)
    return replace(
        left,
        perils=tuple(perils),
        columns=tuple(columns.values()),
        offset_column=next(iter(offsets), None),
        power=power,
        has_exposure=left.has_exposure or right.has_exposure,
    )


def with_shared_levels(
    perils: Sequence[Peril], columns: Sequence[Column]
) -> tuple[tuple[Peril, ...], tuple[Column, ...]]:
    """The perils and the columns that they use, with one list of labels for each category.

    A label that a factor did not list has the relativities that it had there, those of any other.
    Axes come in the order of the columns.
    """
    kinds = {column.name: column.kind for column in columns}
    axes = [axis for peril in perils for factor in peril.factors for axis in factor.axes]
    for axis in axes:
        if (kind := kinds.get(axis.column)) is None:
            raise InputError(f"A factor uses {axis.column!r}, but the columns are {list(kinds)}.")
        if isinstance(axis, Levels) != (kind == "category"):
            raise InputError(f"A factor does not fit column {axis.column!r}, whose kind is {kind}.")
    shared: dict[Any, Any] = joined(axis for axis in axes if isinstance(axis, Levels))

    def widened(factor: Factor) -> Factor:
        own = sorted(factor.axes, key=lambda axis: list(kinds).index(axis.column))
        return factor.on([shared.get(axis.column, axis) for axis in own])

    used = {axis.column for axis in axes}
    return (
        tuple(replace(peril, factors=tuple(map(widened, peril.factors))) for peril in perils),
        tuple(
            replace(c, categories=shared[c.name].labels) if c.name in shared else c
            for c in columns
            if c.name in used
        ),
    )
