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

    @property
    def adds_up(self) -> bool:
        """Whether `expected` sums to a total, as quantiles do not."""
        return self.measure == "mean" or not self.centre
