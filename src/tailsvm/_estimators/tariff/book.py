"""A block of policies. A fit reaches its rows only by sums over blocks, here or on a cluster."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tailsvm._additive.forms import Form
from tailsvm._estimators.tariff.cells import exposure_of, first_rows, group_ids
from tailsvm._estimators.tariff.large_claims import Claims
from tailsvm._estimators.tariff.rates import Credibility, Rates
from tailsvm._preparation.groups import risk_key
from tailsvm._preparation.rows import Rows
from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm._runtime.threads import Resources

#: `total(function, *args)` is the sum of `function(policies, *args)` over all blocks of rows.
Total = Callable[..., Any]

MOST_VALUES = 1000  # Of a number, that are listed or fixed one by one.


class Policies:
    """Merged `rows` in the caller's units.

    Once it has adopted some rates, `seen` is what the curves see of y, and `posed` has the solver's
    rows. `state` is what the present step of the fit keeps beside them.
    """

    def __init__(self, rows: Rows, resources: Resources) -> None:
        self.rows, self.exposure, self.resources = rows, exposure_of(rows), resources
        self.seen, self.posed, self.without_fixed = rows.y, rows, rows
        self.state: Any = None
        self._ids: dict[tuple[int, ...], Array] = {}

    @cached_property
    def firsts(self) -> Array:
        return first_rows(self.rows.X)

    def ids(self, key: tuple[int, ...]) -> Array:
        if key not in self._ids:
            self._ids = {key: group_ids(self.rows, key)}
        return self._ids[key]

    def on_state(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(self.state, *args)

    def sums(self) -> Array:
        """The totals of weight, of exposure, of y and of what the curves see of it."""
        weights = self.rows.weights
        return np.array(
            [weights.sum(), *(weights @ v for v in (self.exposure, self.rows.y, self.seen))]
        )

    def counts(self) -> Array:
        """The cells without a claim and with one; the same for rows; and the rows with a group."""
        is_claim = self.rows.y > 0
        kinds = np.maximum.reduceat(is_claim, self.firsts), is_claim
        labelled = 0 if self.rows.response.groups is None else len(is_claim)
        return np.concatenate([*(np.bincount(each, minlength=2) for each in kinds), [labelled]])

    def cells(self) -> list[Array]:
        return [self.rows.X[self.firsts]]

    def distinct(self, at: int, most: int) -> list[Array]:
        """A number's values, of which more than `most` are not needed."""
        values = np.unique(self.rows.X[:, at])
        return [values[~np.isnan(values)][: most + 1]]

    def key(self, levels: tuple[int, ...]) -> list[tuple[int, ...]]:
        """The columns in which the cells of one risk agree, if risks recur."""
        key = risk_key(self.rows.X[self.firsts], levels, np.ones(len(self.firsts)))
        return [key] if key else []

    def claimed(self, key: tuple[int, ...]) -> list[Array]:
        return [np.unique(self.ids(key)[self.rows.y > 0])]

    def claims(self, is_by_cell: bool, chance: float) -> list[tuple[Claims, float]]:
        """A share of the risks with claims, and that share of the number of all."""
        claims, _, count = Claims.of(self.rows, is_by_cell)
        return [(claims.take(spread_rows(len(claims.X), chance)), count * min(chance, 1))]

    def adopt(self, rates: Rates, forms: Mapping[int, Form]) -> int:
        """Pose the rows, with the effects that the `forms` fix among their offsets."""
        self.seen = rates.seen(self.rows)
        self.posed = rates(self.rows, self.seen)
        self.without_fixed = self.posed
        if (fixed := fixed_offsets(self.rows.X, forms)) is not None:
            given = self.rows.response.offset
            response = replace(
                self.posed.response, offset=fixed if given is None else fixed + given
            )
            self.posed = replace(self.posed, response=response)
        return 0

    def group_information(
        self, credibility: Credibility, is_shared: bool
    ) -> list[tuple[Array, Array]]:
        """Find each group's information. It is given out if other blocks may share the groups."""
        self.state = credibility.by_group(self.posed, self.resources, self.ids(credibility.key))
        return [self.state[:2]] * is_shared

    def discount(self, credibility: Credibility, shared: tuple[Array, Array]) -> int:
        """Weight the rows by their groups' information, which for some is the `shared` total."""
        ids, information, places = self.state
        _, own, theirs = np.intersect1d(ids, shared[0], assume_unique=True, return_indices=True)
        information[own] = shared[1][theirs]
        self.posed, self.state = credibility.weighted(self.posed, information[places]), None
        return 0

    def weight(self) -> float:
        return self.posed.total


def distinct_values(total: Total, at: int) -> Array | None:
    """All the values of a number, unless it has more than `MOST_VALUES`."""
    values = np.unique(np.concatenate(total(Policies.distinct, at, MOST_VALUES)))
    return values if len(values) <= MOST_VALUES else None


def fixed_offsets(X: Array, forms: Mapping[int, Form]) -> Array | None:
    offsets = [form.offset(X[:, at]) for at, form in forms.items() if form.fixed is not None]
    return np.sum(offsets, axis=0) if offsets else None


def summed_by_id(blocks: list[tuple[Array, ...]]) -> tuple[Array, ...]:
    """From each block's identifiers and their figures: all of them, their blocks, and the sums."""
    ids, *figures = map(np.concatenate, zip(*blocks, strict=True))
    ids, places, counts = np.unique(ids, return_inverse=True, return_counts=True)
    return ids, counts, *(np.bincount(places, each, len(ids)) for each in figures)
