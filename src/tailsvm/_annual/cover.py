"""The part of an amount that lies in some intervals: a layer, a tower, or what they leave."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tailsvm._runtime.arrays import Array

ROUNDING = 1e-12  # Relative. Ends this close are one, as 0.1 + 0.2 and 0.3 are.


@dataclass(frozen=True)
class Cover:
    """The function y → length of [0, y] within `spans`, which rise and do not touch."""

    spans: tuple[tuple[float, float], ...]

    @classmethod
    def of(cls, spans: Iterable[tuple[float, float]]) -> "Cover":
        """Return the union of any intervals."""
        joined: list[tuple[float, float]] = []
        for start, end in sorted(span for span in spans if span[0] < span[1]):
            if joined and start <= joined[-1][1] * (1 + ROUNDING):
                start, earlier = joined.pop()
                end = max(end, earlier)
            joined.append((start, end))
        return cls(tuple(joined))

    @classmethod
    def layer(cls, limit: float, attachment: float = 0.0) -> "Cover":
        return cls.of([(attachment, attachment + limit)])

    @property
    def is_unlimited(self) -> bool:
        return bool(self.spans) and self.spans[-1][1] == math.inf

    def __call__(self, amounts: Array) -> Array:
        parts = (np.clip(amounts - start, 0, end - start) for start, end in self.spans)
        return sum(parts, np.zeros(np.shape(amounts)))

    def rest(self) -> "Cover":
        """Return the cover of what this one leaves."""
        ends = [0.0, *(end for span in self.spans for end in span), math.inf]
        return Cover.of(zip(ends[::2], ends[1::2], strict=True))

    def then(self, outer: "Cover") -> "Cover":
        """Return the composition y → outer(self(y))."""
        spans, paid = [], 0.0
        for start, end in self.spans:
            for low, high in outer.spans:
                spans.append((start + max(low - paid, 0), min(start + (high - paid), end)))
            paid += end - start
        return Cover.of(spans)

    def reach(self, payments: Array) -> Array:
        """Return the largest amount that gives no more than each payment."""
        found, paid = np.where(payments < 0, -np.inf, np.inf), 0.0
        for start, end in self.spans:
            before, paid = paid, paid + (end - start)
            is_here = (payments >= before * (1 - ROUNDING)) & (payments < paid * (1 - ROUNDING))
            found = np.where(is_here, start + np.maximum(payments - before, 0), found)
        return found


WHOLE = Cover.layer(math.inf)


def share_of(parts: Array, wholes: Array) -> Array:
    """Return parts / wholes, and 0 where a whole is 0."""
    return np.divide(parts, wholes, out=np.zeros(parts.shape), where=wholes > 0)
