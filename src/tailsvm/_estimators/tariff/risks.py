"""The risks that a tariff is learnt from, and what is known of their noise.

Without groups, a cell is one risk however it is cut into rows, so a table of totals is fitted as
its policies would be. A count's own noise is Poisson. What is left over belongs to the cell where
the cells fill their grid, since new business falls in them too, and to the policyholder elsewhere.
"""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from tailsvm._additive.noise import CountedRows, Dispersion
from tailsvm._estimators.tariff.book import Policies, Total
from tailsvm._estimators.tariff.cells import by_row, first_rows, taken
from tailsvm._estimators.tariff.rates import family_of
from tailsvm._preparation.encoder import Encoder, are_names
from tailsvm._preparation.groups import codes_of, first_places, identifiers
from tailsvm._runtime.arrays import Array

# Learning sees at most this many risks. Those with a claim tell most, and may take half.
_MOST_RISKS = 250_000
_CONTROLS = 4  # Risks without a claim for each with one. They then tell 80% of what all would.
_WIDE, _WIDEST = 25, 100  # Columns, between which that number falls, to bound time and memory.
_FILLED = 0.1  # The share of its grid that a table of cells fills.
_FEW_CELLS = 100  # The dispersion from so many is good to about 15%.
_FEW_ROWS = 20  # So few may be totals by a number, one for each value.
_FEW_CLAIMS = 30  # A fit can explain so few away, and leave no noise to measure.
_UNSHRUNK = 100  # The signal over the noise that is assumed of totals whose noise nothing shows.


@dataclass(frozen=True)
class Layout:
    """What the table's X is like.

    `order` has the columns by name, so that a frame's layout does not change its tariff. A risk's
    rows agree in the `key`. If the cells fill their grid, `n_spanning` columns fix a cell.
    `counts` are the risks without a claim and with one.
    """

    order: tuple[int, ...]
    key: tuple[int, ...]
    n_spanning: int | None
    has_groups: bool
    counts: tuple[int, int]

    @classmethod
    def of(cls, total: Total, encoder: Encoder) -> Self:
        names, (*counts, labelled) = encoder.names, total(Policies.counts).tolist()
        order = tuple(np.argsort(names).tolist() if are_names(names) else range(len(names)))
        if labelled:
            return cls(order, order, None, True, tuple(counts[2:]))
        n_spanning = None
        if sum(counts[:2]) <= _MOST_RISKS:
            n_spanning = _spanning(np.concatenate(total(Policies.cells)), encoder.levels)
        keys = total(Policies.key, encoder.levels) if n_spanning is None else []
        key = tuple(
            sorted(min(keys, key=len, default=order), key=lambda at: order.index(max(at, ~at)))
        )
        return cls(order, key, n_spanning, False, tuple(counts[:2]))

    def chances(self, power: float | None) -> Array:
        """Of being drawn for learning: a risk without a claim, and one with.

        Amounts at least double the claims' own noise, so beside them half the others serve as well.
        """
        if self.n_spanning is not None:
            return np.ones(2)
        counts = np.maximum(self.counts, 1)
        most = _MOST_RISKS * _WIDE / np.clip(len(self.order), _WIDE, _WIDEST)
        if counts[1] * _CONTROLS > counts[0]:  # Claims are then hardly rarer than the rest.
            return np.full(2, min(most / counts.sum(), 1.0))
        claims = min(counts[1], most / 2)
        others = max(_CONTROLS * claims, _MOST_RISKS / 5) / (2 if (power or 1) > 1 else 1)
        others = min(others, most - claims)
        return np.minimum(np.array([others, claims]) / counts, 1)


def _spanning(X: Array, levels: tuple[int, ...]) -> int | None:
    """How many columns span a grid that the cells fill, if any do."""
    n_cells = len(np.unique(identifiers(X, range(X.shape[1]))))
    sizes = [len(np.unique(x)) for x in X.T]
    key, count, grid = list[int](), 1, 1
    for at in np.argsort(np.negative(sizes), kind="stable").tolist():
        if count < n_cells and (levels[at] or sizes[at] <= max(n_cells / 2, _FEW_ROWS)):
            more = len(np.unique(identifiers(X, [*key, at])))
            if more > count:
                key, count, grid = [*key, at], more, grid * sizes[at]
            if n_cells < _FILLED * grid:
                return None
    return len(key) if count == n_cells else None


@dataclass(frozen=True, eq=False)
class Risks:
    """Rates y with their `weights`, in the solver's units. An offset o is folded into both, since
    L(y, t + o) = exp((2 − power)·o) · L(y·exp(−o), t). `exposure` is the weight without it.

    `totals` are the amounts that one risk had. `within` sums, over the rows within cells, the
    squared scores, their expectation for a dispersion of 1, and their degrees of freedom.
    """

    X: Array
    y: Array
    weights: Array
    exposure: Array
    totals: Array
    counts: Array
    ids: Array
    multiplicity: Array
    within: Array

    @classmethod
    def drawn(cls, total: Total, layout: Layout, power: float | None) -> Self:
        """All risks, or whole groups by their chances. A cell in several blocks is one."""
        chances = layout.chances(power)
        claimed = np.zeros(0)
        if chances[0] < chances[1]:
            claimed = np.unique(np.concatenate(total(Policies.claimed, layout.key)))
        blocks = total(_block, layout, claimed, power)
        risks = cls(*(np.concatenate([vars(b)[f.name] for b in blocks]) for f in fields(cls)))
        if len(blocks) > 1 or list(layout.order) != sorted(layout.order):
            risks = risks.take(np.lexsort([risks.X[:, at] for at in layout.order[::-1]]))
        return risks if layout.has_groups or len(blocks) == 1 else risks.pooled(power)

    def take(self, rows: Array) -> Self:
        return replace(self, **{k: v[rows] for k, v in vars(self).items() if k != "within"})

    def pooled(self, power: float | None) -> Self:
        """One risk for each cell."""
        firsts, weights, counts = first_rows(self.X), self.weights, self.counts
        sums = {
            k: np.add.reduceat(vars(self)[k], firsts) for k in ("weights", "exposure", "totals")
        }
        y = np.add.reduceat(weights * self.y, firsts) / sums["weights"]
        means, whole = (by_row(each, firsts, len(counts)) for each in (y, sums["weights"]))
        is_shown = (means > 0) & (whole > weights / counts) & (power is not None)
        own, size = weights[is_shown] / counts[is_shown], means[is_shown] ** (2 - (power or 0))
        within = [
            (weights[is_shown] * own * size) @ (self.y[is_shown] / means[is_shown] - 1) ** 2,
            weights[is_shown] @ (1 - own / whole[is_shown]),
            counts[is_shown] @ (1 - own / whole[is_shown]),
        ]
        found = np.vstack([self.within, within])
        return replace(self.take(firsts), y=y, counts=np.ones(len(y)), within=found, **sums)

    def rows(self, layout: Layout, levels: tuple[int, ...], offset: Array | None) -> CountedRows:
        copies = self.multiplicity if self.multiplicity.max() > 1 else 1.0
        groups = codes_of(self.ids) if layout.n_spanning is None else None
        given = 0.0 if offset is None else offset
        return CountedRows(
            self.X, levels, self.weights * copies, self.counts, given, groups, copies
        )

    @property
    def has_few_claims(self) -> bool:
        return int(np.count_nonzero(self.y)) < min(_FEW_CLAIMS, len(self.y) / 2)

    def dispersion(
        self, layout: Layout, power: float | None, amount: float, interactions: bool
    ) -> tuple[Dispersion, float]:
        """What is known of φ, and a factor on it for the intervals. y is counted in `amount`."""
        least = 1.0 if power is None else _unit_of_counts(self.totals) / amount * (power == 1)
        n_cells, n_claims = len(self.y), np.count_nonzero(self.y)
        if not least and self.has_few_claims:
            return Dispersion(self._flat(power)), 1.0
        if layout.n_spanning is None:
            return Dispersion(least), 1.0
        squares, expected, df = self.within.sum(axis=0)
        is_few = n_cells < _FEW_CELLS
        # A cell's mean stands for its rows' in the variance, which needs claims unless y counts.
        is_shown = df >= (1 if is_few else 3) * n_cells and n_claims >= 0.9 * n_cells
        if (is_shown or (least and df >= _FEW_ROWS)) and squares > 1e-12 * expected:
            least = max(least, squares / expected)
        if not least and self.X.shape[1] == 1 and n_claims == n_cells > 1:
            return Dispersion(self._flat(power) / _UNSHRUNK, is_known=True), _UNSHRUNK
        can_fit_cells = layout.n_spanning <= (3 if interactions else 1)
        return Dispersion(least, is_known=bool(least) and (can_fit_cells or is_few)), 1.0

    def _flat(self, power: float | None) -> float:
        """Pearson's dispersion about one rate for all."""
        family = family_of(power, self.y)
        score, information = family(np.full(len(self.y), family.start(self.weights)), self.weights)
        found = self.weights**2 / self.counts @ score**2 / (self.weights @ information)
        return max(float(found), 1e-10)


def _block(policies: Policies, layout: Layout, claimed: Array, power: float | None) -> list[Risks]:
    ids, rows, chances = policies.ids(layout.key), policies.without_fixed, layout.chances(power)
    chance = chances[(first_places(claimed, ids) >= 0) * 1]
    kept = np.arange(len(ids))
    if chances.min() < 1:
        kept = np.flatnonzero(identifiers(ids[:, None], [0]) < chance * 2**52)
    rows, repeats = taken(rows, kept), policies.rows.weights[kept]
    factors = np.exp(0.0 if rows.response.offset is None else rows.response.offset)
    weights, counts = rows.weights * factors ** (2 - (power or 2)), np.maximum(repeats, 1)
    totals = policies.seen[kept] * repeats / (counts if layout.has_groups else 1)
    found = (
        rows.X,
        rows.y / factors,
        weights,
        rows.weights,
        totals,
        counts,
        ids[kept],
        1 / chance[kept],
    )
    risks = Risks(*found, np.zeros((1, 3)))
    return [risks if layout.has_groups else risks.pooled(power)] if len(kept) else []


def _unit_of_counts(totals: Array) -> float:
    """The amount of one claim if the totals count claims, or else 0.

    Where many have none, many have just one. Rounded costs do not.
    """
    positive = totals[totals > 0]
    unit = float(positive.min()) if 5 * len(positive) < 4 * len(totals) > 5 * _FEW_ROWS else 1.0
    for each in (unit, 1.0):
        counts = positive / each
        has_ones = np.mean(counts < 1.5) > 0.05 or 5 * len(positive) >= 4 * len(totals)
        if np.abs(counts - counts.round()).max() < 1e-4 and (has_ones or len(totals) < _FEW_CELLS):
            return each
    return 0.0
