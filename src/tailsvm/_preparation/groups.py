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
    """An identifier for each row that is a hash of its values in the `key` columns."""
    state = np.zeros(len(X), np.uint64)
    for at in key:
        state ^= np.fmin(X[:, at] + 0.0, np.inf).view(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # As in SplitMix64.
            state ^= state >> np.uint64(31)
            state *= np.uint64(multiplier)
    return (state >> np.uint64(64 - _BITS)).astype(float)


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

    Others may drift, as an age or a year does. This is Fellegi and Sunter's record linkage.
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
        is_a_category = n_groups <= 2 * max(levels[at] for at in key) < 2 * len(X)
        is_small = counts.sum() <= _MOST_ROWS * n_groups
        return share > _EXCESS * chances[key].prod() and is_small and not is_a_category

    matches = _agreements(X, tying, -np.log(chances[tying]))
    patterns, often = np.unique(matches, axis=0, return_counts=True)
    stable = tying[patterns[often.argmax()]]
    keys = [stable] * int(len(stable) > 1 and 6 * often.max() >= _PROBES) + [np.arange(X.shape[1])]
    return next((tuple(key.tolist()) for key in keys if is_plain(key)), None)


def _ties(x: Array, counts: Array) -> tuple[float, int]:
    """The share of pairs of rows with the same value, and the number of values."""
    x = np.sort(np.repeat(np.fmin(x, np.inf), counts))
    sizes = np.diff(np.flatnonzero(np.concatenate([[True], x[1:] != x[:-1], [True]])))
    return float(sizes @ (sizes - 1.0)) / len(x) / (len(x) - 1), len(sizes)


@compiled
def _best_matches(
    columns: Array,
    probes: Array,
    worth: Array,
    whole: float,
    scores: Array,
    best: Array,
    matches: Array,
) -> None:
    """Raise each probe's `best` score, and note the match, among rows that score below `whole`."""
    for probe in range(len(probes)):
        scores[:] = 0
        for at in range(len(worth)):
            x, value, gain = columns[at], probes[probe, at], worth[at]
            for i in range(len(x)):
                scores[i] += gain * (x[i] == value)
        for i in range(columns.shape[1]):
            if best[probe] < scores[i] < whole:
                best[probe] = scores[i]
                for at in range(len(worth)):
                    matches[probe, at] = columns[at, i] == probes[probe, at]


def _agreements(X: Array, columns: Array, worth: Array) -> Array:
    """For some rows, whether each column agrees with that of the row's best match.

    An agreement is `worth` minus the logarithm of its chance. Equal rows would show no drift, so
    they count only if they differ in a column that never ties.
    """
    worth = np.maximum(worth, 0.01)
    if len(columns) < X.shape[1]:  # Such a column stands as one that agrees with nothing.
        worth = np.append(worth, 0.01)
    probes = np.full((_PROBES, len(worth)), np.nan)
    rows = np.random.default_rng(0).integers(len(X), size=_PROBES)
    probes[:, : len(columns)] = np.fmin(X[rows][:, columns], np.inf)
    best, matches, scores = np.zeros(_PROBES), np.zeros(probes.shape), np.empty(_ROWS_AT_ONCE)
    for some in slices(len(X), _ROWS_AT_ONCE):
        block = np.zeros((len(worth), some.stop - some.start))
        block[: len(columns)] = np.fmin(X[some].T[columns], np.inf)
        _best_matches(block, probes, worth, worth.sum() - 0.005, scores, best, matches)
    return matches[:, : len(columns)] > 0
