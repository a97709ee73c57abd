"""A model beside the current prices: double lift, the difference in deviance, and dislocation.

A premium holds expenses and profit, so its level says nothing of its accuracy. Both sets of prices
are therefore scaled to the actual total before they are scored. Probabilities are left as they are.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
from scipy.stats import linregress

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Description
from tailsvm._evaluation.chance import Tally, mean_of, normal_p
from tailsvm._evaluation.forecasts import deviances, exposure_of
from tailsvm._evaluation.groupings import Grouping
from tailsvm._evaluation.results import Comparison, LiftBand, Move, Mover
from tailsvm._evaluation.rows import Rows, Totals
from tailsvm._io.tables import Rules, TrainingTable, conform
from tailsvm._io.tables.limits import quote
from tailsvm._io.tables.names import find_name
from tailsvm._runtime.arrays import Array
from tailsvm.metrics._comparison import CHANGES, FALLS, RISES, change_bands

_BANDS = 10  # As in a lift chart.
_MOVERS = 5  # Each way.
_LEAST_SHARE = 0.01  # Of the exposure, for a group to count among those that move most.


@dataclass(frozen=True)
class PriceColumn:
    """A column of prices as a model: each row's own amount, or one for a unit of exposure."""

    name: str
    is_rate: bool = False

    def __tailsvm_describe__(self) -> Description:
        return Description(model=self)

    def predict(self, X: pl.DataFrame, exposure: Any = 1.0) -> Array:
        prices = named(X, self.name)
        if not prices.dtype.is_numeric():
            raise InputError(
                f"--against needs prices, but column {quote(self.name)} has no numbers."
            )
        return prices.cast(pl.Float64).to_numpy() * (exposure if self.is_rate else 1.0)

    def suited_to(self, table: TrainingTable, rates: Array) -> Self:
        """Prices are rates if they clearly do not grow with exposure, at the model's `rates`."""
        prices, exposure = replace(self, is_rate=False).predict(table.others), exposure_of(table)
        known = prices > 0
        if len(np.unique(exposure[known])) < 3:
            return self
        line = linregress(np.log(exposure[known]), np.log(prices[known] / rates[known]))
        return replace(self, is_rate=bool(line.slope < min(0.5, 1 - 3 * line.stderr)))


def named(frame: pl.DataFrame, name: str) -> pl.Series:
    """The column that a user means, who need not mind case or spacing."""
    return frame.to_series(find_name(name, frame.columns))


@dataclass(frozen=True, eq=False)
class Rival:
    """What `--against` names. A model reads its columns from a table's `others`, by its `rules`."""

    name: str
    about: Description
    rules: Rules | None = None

    @property
    def columns(self) -> list[str]:
        if self.rules is None:
            return [self.name]
        used = [each for each in self.rules.features if not each.is_optional]
        return [each.name for each in (*used, self.rules.offset) if each]

    def prices(self, table: TrainingTable) -> Array:
        """NaN for a row that has none, such as new business."""
        X: Any = table.others
        options: dict[str, Any] = {"exposure": exposure_of(table)}
        if self.rules is not None:
            X = (
                conform(X, replace(self.rules, missing="model"))
                if self.rules.features
                else table.rows.to_frame()
            )
            if self.rules.offset:
                options["offset"] = np.log(named(table.others, self.rules.offset.name).to_numpy())
            elif any(
                getattr(self.about.model, name, False) for name in ("has_offset", "has_offset_")
            ):
                options["offset"] = table.predict_options.get("offset")
        about: Any = self.about
        prices = about.mean(X, **options) if about.mean else about.probabilities(X)[:, 1]
        return np.where(prices > 0, prices, np.nan)


@dataclass(frozen=True, eq=False)
class Comparing:
    """What is settled before any rows are summed. `scales` multiply the new and current prices."""

    rival: Rival
    totals: Totals
    scales: tuple[float, float]
    bands: Grouping
    columns: dict[str, Grouping]

    @classmethod
    def of(cls, rival: Rival, sample: Rows, totals: Totals, columns: list[str]) -> Self:
        assert sample.current is not None
        known, scales = ~np.isnan(sample.current), (1.0, 1.0)
        if not known.any():
            raise InputError(f"No row has a price above 0 in {quote(rival.name)}.")
        if sample.found.power is not None:
            level = totals["priced"] or totals["new"]
            scales = level / totals["new"], level / totals["current"]
        elif (sample.current[known] >= 1).any():
            raise InputError(
                f"The model gives probabilities, but {quote(rival.name)} has values from 1 up."
            )
        ratios = (sample.found.expected / sample.current)[known]
        bands = Grouping.of_rates(ratios, sample.sizes[known], _BANDS)
        groupings = {name: Grouping.of(sample.column(name), sample.sizes) for name in columns}
        return cls(rival, totals, scales, bands, groupings)

    def tally(self, rows: Rows) -> Tally:
        assert rows.current is not None
        found, known = rows.found, ~np.isnan(rows.current)
        weights = replace(
            rows.weights, values=rows.weights.values * known, squares=rows.weights.squares * known
        )
        new, current = found.expected, np.where(known, rows.current, found.expected)
        ours, theirs = new * self.scales[0], current * self.scales[1]

        def sums(codes: Array, size: int) -> Tally:
            columns = {"actual": found.actual, "new": new, "current": current}
            return weights.sums(codes, size, exposure=rows.exposure, **columns)

        bands, level = self.bands.codes(pl.Series(new / current)), self._level
        losses = [self._losses(rows, prices) for prices in (ours, theirs)]
        return {
            "rows": np.count_nonzero(known),
            "losses": np.array([weights.values @ each for each in losses]),
            "difference": weights.moments(losses[0] - losses[1]),
            "bands": sums(bands, len(self.bands)),
            "scatter": weights.scatter(bands, len(self.bands), found.actual - ours),
            "as priced": sums(change_bands(new / current), len(CHANGES))["exposure"],
            "levelled": sums(change_bands(new / current / level), len(CHANGES))["exposure"],
            "columns": {n: sums(g.codes(rows.column(n)), len(g)) for n, g in self.columns.items()},
        }

    @property
    def _level(self) -> float:
        return self.totals["new"] / self.totals["current"]

    def _losses(self, rows: Rows, prices: Array) -> Array:
        y, power = rows.found.actual, rows.found.power
        if power is None:
            return -np.log(np.maximum(np.where(y > 0, prices, 1 - prices), 1e-300))
        unit = self.totals["exposure"] / self.totals["weight"]
        return deviances(y, prices / rows.exposure, rows.exposure, power) / unit

    def result(self, tally: Tally) -> Comparison:
        bands, (difference, variance) = tally["bands"], mean_of(tally["difference"])
        whole, (loss, current_loss) = (
            bands["exposure"].sum(),
            tally["losses"] / tally["difference"][0],
        )
        if abs(difference) < 1e-9 * loss:  # Rounding, which could be many standard errors.
            difference = 0.0
        totals = bands["actual"], bands["new"] * self.scales[0], bands["current"] * self.scales[1]
        figures = np.column_stack([bands["exposure"], *totals, np.sqrt(tally["scatter"])])
        ratios = bands["new"] / np.maximum(bands["current"], 1e-300) / self._level
        shares = zip(CHANGES, tally["as priced"] / whole, tally["levelled"] / whole, strict=True)
        return Comparison(
            against=self.rival.name,
            is_rate=getattr(self.rival.about.model, "is_rate", False),
            is_scaled=self.scales != (1.0, 1.0) and bool(self.totals["priced"]),
            rows=int(tally["rows"]),
            new=float(bands["new"].sum()),
            current=float(bands["current"].sum()),
            loss=float(loss),
            current_loss=float(current_loss),
            difference=difference,
            standard_error=variance**0.5,
            p_value=normal_p(difference, variance),
            double_lift=tuple(
                LiftBand(float(ratios[at]), *figures[at].tolist())
                for at in np.flatnonzero(bands["exposure"])
            ),
            dislocation=tuple(Move(label, float(a), float(b)) for label, a, b in shares if a or b),
            share_up=float(tally["levelled"][RISES].sum() / whole),
            share_down=float(tally["levelled"][FALLS].sum() / whole),
            movers=self._movers(tally["columns"], whole),
        )

    def _movers(self, columns: Tally, whole: float) -> tuple[Mover, ...]:
        """The largest rises, and then the largest falls, with at most two of a column each way."""
        rises: list[Mover] = []
        falls: list[Mover] = []
        for name, sums in columns.items():
            labels, shares = self.columns[name].labels, sums["exposure"] / whole
            changes = sums["new"] / np.maximum(sums["current"], 1e-300) / self._level - 1
            own = [
                Mover(name, labels[at], float(shares[at]), float(changes[at]))
                for at in np.argsort(-changes, kind="stable")
                if shares[at] >= _LEAST_SHARE
            ]
            rises += [each for each in own[:2] if round(each.change, 3) > 0]
            falls += [each for each in own[-2:] if round(each.change, 3) < 0]
        rises, falls = (sorted(each, key=lambda mover: -mover.change) for each in (rises, falls))
        return (*rises[:_MOVERS], *falls[-_MOVERS:])
