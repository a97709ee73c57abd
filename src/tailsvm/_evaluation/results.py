"""What a model's check on a table finds. A `p_value` of None means that no test applies."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Group:
    """Actual against expected in some rows: all, a decile, or one value of a column.

    A model of the mean is tested on its totals, and chance explains an `actual / expected` between
    `lower` and `upper`. Other models are tested on how high the rows lie among their predictions,
    and `share_above` is the share of rows above the central one, with ties counted half.
    """

    label: str
    rows: int
    exposure: float  # Times the weight; the number of rows if there is neither.
    actual: float
    expected: float
    lower: float | None
    upper: float | None
    share_above: float | None
    p_value: float | None
    is_flagged: bool


@dataclass(frozen=True)
class Coverage:
    """The rows above a quantile. Those `tied` with it count for whichever side suits the model."""

    level: float
    above: float
    tied: float
    expected: float  # Of `above`.
    share_below: float  # At or below.
    p_value: float
    is_flagged: bool


@dataclass(frozen=True)
class Sizes:
    """The typical positive amount over that of training, at the same predictions.

    It is a ratio of geometric means, which shows inflation that a few large claims hide in a total.
    """

    ratio: float
    lower: float
    upper: float
    p_value: float
    is_flagged: bool


@dataclass(frozen=True)
class Drift:
    """The set of a feature's values whose share of the rows has changed most clearly."""

    column: str
    values: str  # In words, such as "at most 45", "'North'" or "empty".
    share_in_training: float
    share: float
    p_value: float
    is_flagged: bool


@dataclass(frozen=True)
class LayerCheck:
    """A layer's burning cost, `actual`, against the model's: in all rows, and by each column."""

    limit: float
    attachment: float
    total: Group
    by: dict[str, tuple[Group, ...]]


@dataclass(frozen=True)
class LiftBand:
    """A tenth of the exposure, by new ÷ current. The prices' totals are scaled as for the loss."""

    ratio: float  # New ÷ current, at equal totals.
    exposure: float
    actual: float
    new: float
    current: float
    standard_error: float  # Of `actual`.


@dataclass(frozen=True)
class Move:
    """The share of the exposure whose price changes by so much."""

    label: str
    share: float
    share_at_equal_totals: float


@dataclass(frozen=True)
class Mover:
    """A group of one column, its share of the exposure, and its change at equal totals."""

    column: str
    label: str
    share: float
    change: float


@dataclass(frozen=True)
class Comparison:
    """The model's prices, `new`, beside the `current` ones, in the `rows` that have both."""

    against: str
    is_rate: bool  # Whether a column's prices were taken to be for a unit of exposure.
    is_scaled: bool  # Whether both were scaled to the actual total before they were scored.
    rows: int
    new: float
    current: float
    loss: float
    current_loss: float
    difference: float  # Negative if the model is the better.
    standard_error: float
    p_value: float
    double_lift: tuple[LiftBand, ...]
    dislocation: tuple[Move, ...]
    share_up: float  # Of the exposure, by over 10% at equal totals.
    share_down: float
    movers: tuple[Mover, ...]


@dataclass(frozen=True)
class Cell:
    """A group's actual ÷ expected in one period, over that of the whole period."""

    label: str
    period: str
    rows: int
    ratio: float
    standard_error: float


@dataclass(frozen=True)
class Stability:
    """The test that a column's groups stand to each other in every period alike."""

    column: str
    cells: tuple[Cell, ...]
    p_value: float
    is_flagged: bool


@dataclass(frozen=True)
class Periods:
    """Each period's level, and each column's stability, the least stable first."""

    column: str
    levels: tuple[Group, ...]
    stability: tuple[Stability, ...]


@dataclass(frozen=True)
class Evaluation:
    """A model on one table."""

    target: str
    rows: int
    loss_name: str
    loss: float
    constant_loss: float  # Of the best constant for these very rows.
    is_worse_than_constant: bool  # By more than chance.
    measure: str  # What `expected` sums: "mean", "median", "90% quantile", or a class's rows.
    centre: str  # The prediction that `share_above` refers to; empty if there is none.
    total: Group
    deciles: tuple[Group, ...]  # Of the prediction, by exposure; fewer if predictions are tied.
    by: dict[str, tuple[Group, ...]]
    lift: float | None  # The top decile's actual rate over that of all rows.
    gini: float | None
    coverage: tuple[Coverage, ...]
    sizes: Sizes | None
    drift: tuple[Drift, ...] | None  # None if the model file has no profile of its training rows.
    has_training_rows: bool  # If so, the figures flatter the model.
    layers: tuple[LayerCheck, ...] = ()
    # An amount that no claim here should reach, and the expected total's share above it, if most.
    beyond: tuple[float, float] | None = None
    comparison: Comparison | None = None
    periods: Periods | None = None

    @property
    def adds_up(self) -> bool:
        """Whether `expected` sums to a total, as quantiles do not."""
        return self.measure == "mean" or not self.centre
