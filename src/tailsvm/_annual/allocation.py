"""Euler's allocation of an expected shortfall: a group gets its mean in the worst years."""

from typing import Any

import numpy as np

from tailsvm._annual.book import Book
from tailsvm._annual.cover import Cover
from tailsvm._errors import InputError
from tailsvm._preparation.series import read_labels
from tailsvm._runtime.arrays import Array


def shortfall_by_cell(book: Book, cover: Cover, level: float) -> Array:
    """Return E(Σ cover(Y); the sum is beyond its quantile q), by the cell that Y lies in.

    A claim that adds y counts when the other claims of its year pass q − y (Mecke's formula). Years
    at an atom on q count for the share of it that lies above the level.
    """
    total = book.compound(cover)
    threshold = total.quantiles(np.array([level]))[0]
    others = total.beside_one(threshold[0]) if threshold[0] > 0 else None
    amounts = book.sizes.polygon(0)[0]
    paid = cover((amounts[1:] + amounts[:-1]) / 2)
    counted = np.ones((1, len(paid)))
    if others is not None:
        above, reached = total.survival(np.array([1, 1 - 1e-8]) * threshold)[0]
        tied = np.clip((1 - level - above) / (reached - above), 0, 1) if reached > above else 0
        needed = threshold - np.where(np.isclose(paid, threshold, 1e-10, 0), threshold, paid)
        passing, reaching = (others.survival(needed, inclusive) for inclusive in (False, True))
        counted = np.where(needed >= 0, passing + tied * (reaching - passing), 1)
    masses = [-np.diff(book.sizes.polygon(draw)[1]) for draw in range(len(book.sizes))]
    weights = (book.counts.mean[:, None] * masses * counted).mean(axis=0)
    found = book.sizes.by_cell(paid * weights)
    beyond = np.mean(book.counts.mean * book.sizes.beyond)
    if cover.is_unlimited and beyond < np.inf:
        found[-1] += beyond
    return found


def read_groups(by: Any, n_rows: int) -> tuple[Array, Array]:
    """Return the distinct labels in order, and each row's place among them."""
    if by is None:
        return np.arange(n_rows), np.arange(n_rows)
    labels = read_labels(by, "by")
    if len(labels) != n_rows:
        raise InputError(
            f"by has {len(labels):,} labels, but claims has {n_rows:,} row{'s' * (n_rows > 1)}. "
            "Give an expected count and a label for each policy."
        )
    if labels.dtype == object and any(isinstance(each, str) for each in labels):
        labels = labels.astype(str)  # Numbers among words cannot be sorted.
    return np.unique(labels, return_inverse=True)
