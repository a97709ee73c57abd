"""A tariff's own parameters, checked, and matched to the training columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from tailsvm._errors import ColumnName, InputError, Parameter
from tailsvm._estimators.settings import is_word
from tailsvm._estimators.tariff.book import Total, distinct_values
from tailsvm._estimators.tariff.factors import Factor, RatingFactor, read_factor
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.series import label_of

_MOST_INTERACTING = 3  # Columns, whose table then has some ten thousand cells.


@dataclass(frozen=True, eq=False)
class Settings:
    """`orders` has the labels of each ordered category of X, by its position."""

    cap: float | str | None = None
    excess_weight: float | str = 1.0
    factors: Mapping[Any, RatingFactor] = field(default_factory=dict)
    interactions: bool | Sequence[Sequence[Any]] = True
    min_rows: int = 5
    orders: Mapping[int, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, model: Any, X: Any = None) -> Self:
        given = model.get_params()
        cap, weight = given.get("cap"), given.get("excess_weight", 1.0)
        is_amount = (
            isinstance(cap, Real) and not isinstance(cap, bool) and 0 < float(cap) < math.inf
        )
        if not (cap is None or is_amount or is_word(cap, "auto")):
            raise InputError(f'cap must be a positive amount, "auto" or None; got {cap!r}.')
        if not (is_word(weight, "auto") or (isinstance(weight, Real) and 0 <= float(weight) <= 1)):
            raise InputError(f'excess_weight must lie from 0 to 1, or be "auto"; got {weight!r}.')
        if not (isinstance(model.min_rows, int | np.integer) and model.min_rows >= 0):
            raise InputError(f"min_rows must be a whole number; got {model.min_rows!r}.")
        factors = {} if model.factors is None else model.factors
        if not (
            isinstance(factors, Mapping)
            and all(isinstance(f, RatingFactor) for f in factors.values())
        ):
            raise InputError(
                f"factors must be a dict of a RatingFactor by column; got {factors!r}."
            )
        cap, weight = (float(each) if isinstance(each, Real) else each for each in (cap, weight))
        return cls(
            cap, weight, factors, _interactions(model.interactions), int(model.min_rows), _orders(X)
        )

    @property
    def needs_terms(self) -> bool:
        return bool(self.factors) or not isinstance(self.interactions, bool)

    def factors_on(self, encoder: Encoder, total: Total) -> dict[int, Factor]:
        """The named columns, and the ordered categories."""
        given = {position_of(encoder, name, "factors"): each for name, each in self.factors.items()}
        ordered = {at: RatingFactor() for at in self.orders if encoder.levels[at]}
        return {
            at: read_factor(
                encoder.columns[at],
                each,
                self.orders.get(at),
                partial(distinct_values, total, at),
            )
            for at, each in (ordered | given).items()
        }

    def interactions_on(
        self, encoder: Encoder, factors: Mapping[int, Factor]
    ) -> bool | list[tuple[int, ...]]:
        if isinstance(self.interactions, bool):
            return self.interactions
        found = []
        for names in self.interactions:
            found.append(tuple(sorted({position_of(encoder, n, "interactions") for n in names})))
            if not 2 <= len(found[-1]) == len(names) <= _MOST_INTERACTING:
                raise InputError(
                    f"An interaction has two or three different columns; got {names!r}."
                )
            for at in found[-1]:
                if (
                    at in factors
                    and factors[at].form.fixed is not None
                    and factors[at].form.direction
                ):
                    raise InputError(
                        "Column ",
                        ColumnName(encoder.names[at]),
                        " is both fixed and monotone, so it cannot be in the interactions too.",
                    )
        return found


def position_of(encoder: Encoder, column: Any, setting: str | None = None) -> int:
    """A column by its name, or else by its position."""
    names = encoder.names
    if column in names:
        return names.index(column)
    if isinstance(column, int | np.integer) and 0 <= column < len(names):
        return int(column)
    shown = ", ".join(map(repr, names[:20])) + ", ..." * (len(names) > 20)
    named = () if setting is None else (", which ", Parameter(setting), " names")
    raise InputError(
        "The model has no column ", ColumnName(column), *named, f". Its columns are {shown}."
    )


def _interactions(given: Any) -> bool | Sequence[Sequence[Any]]:
    if is_word(given, "auto") or isinstance(given, bool | np.bool_):
        return bool(given)
    if not (isinstance(given, list | tuple) and all(isinstance(v, list | tuple) for v in given)):
        raise InputError(
            f'interactions must be "auto", True, False or a list of pairs; got {given!r}.'
        )
    return given or False


def _orders(X: Any) -> dict[int, list[str]]:
    frame = nw.from_native(X, pass_through=True)
    dtypes = frame.schema.dtypes() if isinstance(frame, nw.DataFrame) else []
    ordered = {at: dtype for at, dtype in enumerate(dtypes) if isinstance(dtype, nw.Enum)}
    return {at: [*map(label_of, dtype.categories)] for at, dtype in ordered.items()}
