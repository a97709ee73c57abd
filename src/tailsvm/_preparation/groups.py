"""Which rows belong to one risk: by the caller's labels, or because they plainly recur.

A group is known by a whole number, its identifier, which depends on its label or its values alone.
So it is the same in every table and on every worker.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailsvm._errors import InputError
from tailsvm._preparation.series import label_of, read_series
from tailsvm._runtime.arrays import Array, slices
from tailsvm._runtime.simd import compiled

_BITS = 52  # Of an identifier, so that a float holds it exactly.
_PROBES = 48  # Rows whose best match is sought. A sixth must show one pattern of agreement.
_SEARCHED = 30_000  # Rows of a larger table, in whole categories, among which it is sought.
_EXCESS = 2.0  # Times the ties that chance would give: then most tied pairs are one risk.
_MOST_ROWS = 25  # Of a risk, on average: years or months. A place or a class has more.
_ROWS_AT_ONCE = 4096  # Whose scores stay in the first cache.


def read_groups(groups: Any, n_rows: int) -> Array:
    """Each row's identifier from its label, where 7, 7.0 and "7" agree; NaN if it has none."""
    series = read_series(_with_long_integers_as_text(groups), "groups")
    if len(series.values) != n_rows:
        raise InputError(f"groups has {len(series.values)} labels, but there are {n_rows} rows.")
    if series.kind == "category":
        return np.array([*map(_identifier, series.labels), np.nan])[series.values]
    values = series.values + 0.0
    odd = np.flatnonzero((values % 1 > 0) | (values < 0) | (values >= 2**_BITS))
    values[odd] = [_identifier(label_of(value)) for value in values[odd].tolist()]
    return values


def _with_long_integers_as_text(groups: Any) -> Any:
    """A float would round neighbouring policy numbers of 17 digits into one."""
    array = np.asarray(groups)
    is_long = array.dtype.kind in "iu" and array.size and np.abs(array).max() >= 2**_BITS
    return array.astype(str) if is_long else groups


def _identifier(label: str) -> float:
    if label.isascii() and label.isdigit() and len(label) < 17 and label == str(int(label)):
        number = int(label)
        if number < 2**_BITS:
            return float(number)
    digest = hashlib.blake2b(label.encode(errors="surrogatepass"), digest_size=8).digest()
    return float(2**_BITS + (int.from_bytes(digest) >> 64 - _BITS))


def identifiers(X: Array, key: Sequence[int]) -> Array:
    """An identifier for each row that is a hash of its values in the `key` columns.

    The entry ~j stands for a column j that grows by 1 from row to row of a risk, as an age does.
    A row then has the identifier of the first in its chain.
    """
    ids = _hashed(X, key, 0)
    if min(key, default=0) >= 0:
        return ids
    links = first_places(ids, _hashed(X, key, 1))
    links = np.where(links < 0, np.arange(len(ids)), links)
    for _ in range(len(ids).bit_length()):  # Pointer jumping.
        links, last = links[links], links
        if np.array_equal(links, last):
            break
    return ids[links]


@compiled
def _mix(bits: Array, state: Array) -> None:
    """As in SplitMix64."""
    shift = np.uint64(31)
    for i in range(len(state)):
        mixed = state[i] ^ bits[i]
        mixed = (mixed ^ (mixed >> shift)) * np.uint64(0xBF58476D1CE4E5B9)
        state[i] = (mixed ^ (mixed >> shift)) * np.uint64(0x94D049BB133111EB)


def _hashed(X: Array, key: Sequence[int], back: int) -> Array:
    """With the columns that grow taken so many steps `back`."""
    state = np.zeros(len(X), np.uint64)
    for rows in slices(len(X), 4 * _ROWS_AT_ONCE):
        for at in key:
            x = X[rows, max(at, ~at)] + (0.0 - back * (at < 0))
            _mix(np.fmin(x, np.inf, dtype=float).view(np.uint64), state[rows])
    return (state >> np.uint64(64 - _BITS)).astype(float)


@compiled
def _probe(known: Array, sought: Array, slots: Array, out: Array) -> None:
    """A hash table with linear probing. Its `slots` are a power of 2, and −1 if free."""
    mask, golden, shift = len(slots) - 1, np.uint64(0x9E3779B97F4A7C15), np.uint64(32)
    for i in range(len(known) + len(sought)):
        value = known[i] if i < len(known) else sought[i - len(known)]
        slot = np.int64(np.uint64(value) * golden >> shift) & mask
        while slots[slot] >= 0 and known[slots[slot]] != value:
            slot = (slot + 1) & mask
        if i >= len(known):
            out[i - len(known)] = slots[slot]
        elif slots[slot] < 0:
            slots[slot] = i


def first_places(known: Array, sought: Array) -> Array:
    """Where each sought identifier first stands among the known ones, or −1."""
    slots, out = np.full(2 << len(known).bit_length(), -1, np.int32), np.empty(len(sought), np.intp)
    _probe(*(np.require(each, float, ["C", "W"]) for each in (known, sought)), slots, out)
    return out


def codes_of(ids: Array) -> Array:
    """The groups numbered from 0. A row without an identifier is a group of its own."""
    return np.unique(ids, return_inverse=True, equal_nan=False)[1]


def same_risk(X: Array, levels: Sequence[int], weights: Array | None = None) -> Array:
    """The number of each encoded row's risk. Unless risks plainly recur, each row is its own.

    A weight counts repeats of its row.
    """
    key = risk_key(X, levels, np.ones(len(X)) if weights is None else weights)
    return np.arange(len(X)) if key is None else codes_of(identifiers(X, key))


def risk_key(X: Array, levels: Sequence[int], weights: Array) -> tuple[int, ...] | None:
    """The columns on which the rows of one risk agree, if far more rows do so than by chance.

    Others may drift, or grow by 1 as in `identifiers`. This is Fellegi and Sunter's record linkage.
    """
    if len(X) > _SEARCHED and any(levels):
        codes = X[:, np.argmax(levels)]
        rows = np.flatnonzero(codes <= np.partition(codes, _SEARCHED)[_SEARCHED])
        X, weights = X[rows], weights[rows]
    if len(X) < 2 or X.shape[1] < 2:
        return None
    counts = np.clip(weights, 1, _MOST_ROWS).astype(int)
    chances = np.array([_ties(x, counts)[0] for x in X.T])
    tying = np.flatnonzero(chances)
    if len(tying) < 2:
        return None

    def is_plain(key: Array) -> bool:
        share, n_groups = _ties(identifiers(X, key.tolist()), counts)
        columns = np.maximum(key, ~key)
        chance = chances[columns].prod()
        if key.min() < 0:  # Links are then counted in place of ties, since a chain has many.
            share = (_ties(identifiers(X, columns.tolist()), counts)[1] - n_groups) / len(X) ** 2
        is_a_category = n_groups <= 2 * np.take(levels, columns).max() < 2 * len(X)
        is_small = counts.sum() <= _MOST_ROWS * n_groups
        return share > _EXCESS * chance and is_small and not is_a_category

    is_whole = [not levels[at] and not np.any(X[:, at] % 1 > 0) for at in tying.tolist()]
    steps = _steps(X, tying, -np.log(chances[tying]), np.array(is_whole))
    patterns, often = np.unique(steps, axis=0, return_counts=True)
    usual = patterns[often.argmax()]
    stable, chained = tying[usual == 0], np.where(usual == 0, tying, ~tying)[usual >= 0]
    keys = [chained, stable] if len(stable) > 1 and 6 * often.max() >= _PROBES else []
    return next((tuple(k.tolist()) for k in [*keys, np.arange(X.shape[1])] if is_plain(k)), None)


def _ties(x: Array, counts: Array) -> tuple[float, int]:
    """The share of pairs of rows with the same value, and the number of values."""
    x = np.sort(np.repeat(np.fmin(x, np.inf), counts))
    sizes = np.diff(np.flatnonzero(np.concatenate([[True], x[1:] != x[:-1], [True]])))
    return float(sizes @ (sizes - 1.0)) / len(x) / (len(x) - 1), len(sizes)


@compiled
def _best_matches(
    columns: Array, probes: Array, worth: Array, whole: float, scores: Array, best: Array
) -> None:
    """Raise each probe's `best`, which is a score below `whole` and then that row's differences."""
    for probe in range(len(probes)):
        scores[:] = 0
        for at in range(len(columns)):
            x, value, equal, near = columns[at], probes[probe, at], worth[0, at], worth[1, at]
            for i in range(len(x)):
                scores[i] += equal * (x[i] == value) + near * (abs(x[i] - value) == 1)
        for i in range(columns.shape[1]):
            if best[probe, 0] < scores[i] < whole:
                best[probe, 0] = scores[i]
                for at in range(len(columns)):
                    x, value = columns[at], probes[probe, at]
                    best[probe, at + 1] = 0 if x[i] == value else x[i] - value


def _steps(X: Array, columns: Array, worth: Array, is_whole: Array) -> Array:
    """For some rows, how each column differs in the row's best match: by 0, by a step of 1, or −1.

    An agreement is `worth` minus the logarithm of its chance, and a step is twice as likely. Equal
    rows would show no drift, so they count only if they differ in a column that never ties.
    """
    worth = np.array([np.maximum(worth, 0.01), np.maximum(worth - np.log(2), 0) * is_whole])
    whole = worth[0].sum() - 0.005 if len(columns) == X.shape[1] else np.inf
    probes = np.fmin(X[np.random.default_rng(0).integers(len(X), size=_PROBES)][:, columns], np.inf)
    best, scores = np.zeros((_PROBES, len(columns) + 1)), np.empty(_ROWS_AT_ONCE)
    for some in slices(len(X), _ROWS_AT_ONCE):
        block = np.ascontiguousarray(np.fmin(X[some].T[columns], np.inf))
        _best_matches(block, np.ascontiguousarray(probes), worth, whole, scores, best)
    steps = np.where((np.abs(best[:, 1:]) == 1) & is_whole, best[:, 1:], 0)
    steps *= np.where(steps.sum(axis=1, keepdims=True) < 0, -1, 1)  # The match came before the row.
    return np.where(steps > 0, 1, -1 * (best[:, 1:] != 0))
