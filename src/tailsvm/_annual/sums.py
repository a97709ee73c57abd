"""What treaties make of a book's total: outer(Σ year(Σ claim(Y))), over some parts.

Each of the three is a `Cover`. One part is a rising function of a compound sum, and so exact.
Several are simulated, but their means stay exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tailsvm._annual.allocation import shortfall_by_cell
from tailsvm._annual.book import Book
from tailsvm._annual.compound import Compound
from tailsvm._annual.cover import WHOLE, Cover
from tailsvm._annual.simulation import Part, Simulation
from tailsvm._annual.treaty import Treaty, claim_cover, year_cover
from tailsvm._errors import InputError
from tailsvm._runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class Sum:
    """A single part has its annual terms in `outer`."""

    book: Book
    parts: tuple[Part, ...]
    outer: Cover

    @classmethod
    def of(cls, book: Book, parts: Sequence[Part]) -> "Sum":
        """Drop the parts that are always 0, and join those without annual terms."""
        parts = [part for part in parts if part.claim.spans and part.year.spans]
        plain = Cover.of(span for p in parts if p.year == WHOLE for span in p.claim.spans)
        parts = [part for part in parts if part.year != WHOLE]
        if plain.spans or not parts:
            parts.append(Part(plain, WHOLE))
        if len(parts) == 1:
            return cls(book, (Part(parts[0].claim, WHOLE),), parts[0].year)
        return cls(book, tuple(parts), WHOLE)

    def ceded(self, tower: Sequence[Treaty]) -> "Sum":
        if claim_cover(tower[0]) == WHOLE:
            return self._stopped(year_cover(tower[0]))
        claim = self._each_claim()
        return Sum.of(self.book, [Part(claim.then(claim_cover(t)), year_cover(t)) for t in tower])

    def retained(self, tower: Sequence[Treaty]) -> "Sum":
        if claim_cover(tower[0]) == WHOLE:
            return self._stopped(year_cover(tower[0]).rest())
        claim = self._each_claim()
        outside = Cover.of(span for treaty in tower for span in claim_cover(treaty).spans).rest()
        inside = [Part(claim.then(claim_cover(t)), year_cover(t).rest()) for t in tower]
        return Sum.of(self.book, [Part(claim.then(outside), WHOLE), *inside])

    def means(self, covers: Sequence[Cover], by_draw: bool = False) -> Array:
        """Return E cover(total), with a column for each cover."""
        spans = [(at, *s) for at, c in enumerate(covers) for s in self.outer.then(c).spans]
        if not spans:
            return np.zeros((len(self.book.counts) if by_draw else 1, len(covers)))
        owners, starts, ends = np.transpose(spans)
        layers = self._inner.layers(starts, ends, by_draw)
        return np.column_stack([layers[:, owners == at].sum(axis=1) for at in range(len(covers))])

    def quantiles(self, levels: Array, slack: float = 1.0) -> Array:
        return self.outer(self._inner.quantiles(levels, slack)[0])

    def survival(self, amounts: Array) -> Array:
        return self._inner.survival(self.outer.reach(amounts))[0]

    def shortfalls(self, levels: Array) -> Array:
        quantiles = self.quantiles(levels)
        # One at a time, so that a level's figure does not depend on the other levels asked for.
        excesses = [self.means([Cover.layer(np.inf, each)])[0, 0] for each in quantiles]
        return quantiles + excesses / (1 - levels)

    def errors(self, levels: Array) -> Array:
        """Return the quantiles' errors. That of a chance moves the level."""
        inner = self._inner
        quantiles, errors = inner.quantiles(levels)
        scatter = -self.book.misfit * levels * np.log(levels)  # As for the year's largest claim.
        if len(self.book.counts) > 1 or len(self.parts) > 1:
            chances = inner.survival(quantiles, by_draw=True)
            scatter += chances.std(axis=0, ddof=1) / np.sqrt(len(chances))
        scatter = np.minimum(scatter, 0.9 * np.minimum(levels, 1 - levels))
        low, high = (inner.quantiles(levels + sign * scatter)[0] for sign in (-1, 1))
        errors += np.abs(high - low) / 2 + self.book.misfit * quantiles
        return (self.outer(quantiles + errors) - self.outer(quantiles - errors)) / 2

    def row_shares(self, level: float) -> Array:
        """Return each row's share of the expected shortfall."""
        book = self.book
        if book.classes is None:  # With one size for all, a row's share is that of the claims.
            return book.rates / (book.rates.sum() or 1)
        if len(self.parts) == 1 and self.outer == WHOLE:
            return book.row_shares(shortfall_by_cell(book, self.parts[0].claim, level))
        if not self.parts[0].claim.spans:
            return np.zeros(len(book.rates))
        return book.row_shares(self._simulation.shortfall_by_cell(self.outer, level))

    @property
    def _inner(self) -> Compound | Simulation:
        return self.book.compound(self.parts[0].claim) if len(self.parts) == 1 else self._simulation

    @cached_property
    def _simulation(self) -> Simulation:
        mean = sum(Sum.of(self.book, [part]).means([WHOLE])[0, 0] for part in self.parts)
        return Simulation(self.book, self.parts, mean)

    def _stopped(self, cover: Cover) -> "Sum":
        """Apply a stop loss, which needs only the total."""
        stopped = Sum(self.book, self.parts, self.outer.then(cover))
        if len(self.parts) > 1:
            vars(stopped)["_simulation"] = self._simulation  # The same years, drawn once.
        return stopped

    def _each_claim(self) -> Cover:
        if len(self.parts) > 1 or self.outer != WHOLE:
            raise InputError(
                "This total is after annual terms, so it is no longer a sum of claims. Only a stop "
                "loss applies to it: Treaty(math.inf, aggregate_deductible=...)."
            )
        return self.parts[0].claim


def gross(book: Book) -> Sum:
    return Sum.of(book, [Part(WHOLE, WHOLE)])


def premium_terms(treaty: Treaty) -> tuple[list[Cover], Array]:
    """Return the payments that each reinstatement refills, and its price for a unit of them."""
    prices = np.array(treaty.reinstatements or ())
    (paid,) = np.nonzero(prices)
    covers = [Cover.layer(treaty.limit, at * treaty.limit) for at in paid.tolist()]
    return covers, prices[paid] / treaty.limit
