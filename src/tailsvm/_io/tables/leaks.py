"""Features that all but give the target, and so are known only once it is."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from tailsvm._io.tables.rules import Rules
from tailsvm._runtime.arrays import Array

_FEWEST = 20  # Rows with an event, or distinct amounts: fewer can agree by chance.
_MOST_AMOUNTS = 5_000
# Of the variance of an event. Whether a policy has a claim is mostly chance, so no rating factor
# comes near this; an amount beside a count passes it with a third of the claims unpaid.
_EXPLAINED_OF_CLAIMS, _EXPLAINED = 0.6, 0.95
# A value such as a reserve above 0 leaks if the event is rare, all but certain there, and the value
# holds this share of the events. A rating factor does not triple a chance right up to certainty.
_RARE, _CERTAIN, _HELD = 0.3, 0.98, 0.1
_RANK_CORRELATION = 0.98  # Likewise for a claim's size.
_RATES, _RATE_STEP = 5, 0.002  # So many currencies, each within this many deviations of log y.


def leaks(rules: Rules, values: Mapping[str, pl.Series], are_claims: bool) -> dict[str, str]:
    """By name, each such feature with the sign of it. A target of claims is held to be noisy."""
    y, found = values[rules.target.name], {}
    events = {"where the target is zero": y != 0} if y.dtype == pl.Float64 else {}
    most = _EXPLAINED_OF_CLAIMS if are_claims else _EXPLAINED
    if not events and y.drop_nulls().n_unique() == 2:
        rarer = y.drop_nulls().alias("").value_counts().sort("count", "")[0, 0]
        events, most = {"the target's class": y == rarer}, _EXPLAINED
    exposure = values[rules.exposure.name] if rules.exposure else pl.ones(len(y), eager=True)
    if rules.limit and y.dtype == pl.Float64:
        events["where a loss reaches its limit"] = (y >= values[rules.limit.name]).fill_null(False)
    rows = _amounts(y)
    # Totals of large cells rise with every measure of their size.
    is_noisy = are_claims and _rank_correlation(*_pairs(exposure, y, rows)) <= 0.9
    for column in (each for each in rules.features if each not in rules.roles.values()):
        own = values[column.name].alias("own")
        for what, event in events.items():
            sums = _by_kind(own, event, exposure)
            if _explained(*sums[:2]) > most or (are_claims and _makes_certain(*sums)):
                found[column.name] = f"it shows {what}"
        if is_noisy and len(rows) and _is_banding(own.gather(rows), y.gather(rows).to_numpy()):
            found[column.name] = "its values are bands of the target"
        if own.dtype == pl.Float64 and len(rows):
            pairs = _pairs(own, y, rows)
            if _is_multiple(*pairs) or (is_noisy and _rank_correlation(*pairs) > _RANK_CORRELATION):
                found[column.name] = "it follows the target row by row"
    return found


def _by_kind(own: pl.Series, event: pl.Series, exposure: pl.Series) -> Array:
    """The rows, events and exposure by category; for a number, by empty, zero and the rest."""
    if own.dtype.is_temporal() or own.dtype == pl.Float64:
        own = own != 0 if own.dtype == pl.Float64 else own.is_null()
    rows = pl.DataFrame({"own": own, "event": event, "exposure": exposure}).drop_nulls("event")
    sums = rows.group_by("own").agg(pl.len(), pl.sum("event", "exposure"))
    return sums.drop("own").to_numpy().T.astype(float)


def _explained(sizes: Array, hits: Array) -> float:
    """Adjusted R² of an event on the groups."""
    n_rows, n_hits, freedom = sizes.sum(), hits.sum(), sizes.sum() - len(sizes)
    if min(n_hits, n_rows - n_hits, freedom) < _FEWEST:
        return 0.0
    within = (n_hits - np.sum(hits**2 / sizes)) / freedom
    return float(1 - within * (n_rows - 1) / (n_hits * (1 - n_hits / n_rows)))


def _makes_certain(sizes: Array, hits: Array, exposure: Array) -> bool:
    """Rows of much more exposure than the others, such as fleets, may all have a claim."""
    if not 0 < hits.sum() <= _RARE * sizes.sum():
        return False
    is_usual = exposure / sizes <= 2 * exposure.sum() / sizes.sum()
    is_certain = (sizes >= _FEWEST) & (hits >= _CERTAIN * sizes) & is_usual
    return bool(hits[is_certain].sum() >= _HELD * hits.sum())


def _is_banding(own: pl.Series, y: Array) -> bool:
    """Whether each value has a range of amounts to itself, with no wide gap before the next.

    Kinds of claim whose amounts lie far apart have such a gap.
    """
    order = np.argsort(y)
    ends, y = np.flatnonzero(np.diff(own.gather(order).rle_id().to_numpy())), y[order]
    if not 0 < len(ends) == own.n_unique() - 1 <= len(y) / _FEWEST:
        return False
    ends = ends[(ends >= _FEWEST // 2) & (ends < len(y) - _FEWEST // 2 - 1)]
    around = y[ends + 1 + _FEWEST // 2] - y[ends - _FEWEST // 2]
    return bool(np.any(2 * (y[ends + 1] - y[ends]) < around))


def _amounts(y: pl.Series) -> pl.Series:
    """A row for each distinct amount other than 0. Counts and scores often agree by chance."""
    rows = (y.is_first_distinct() & (y != 0 if y.dtype == pl.Float64 else False)).arg_true()
    return rows.head(_MOST_AMOUNTS if len(rows) > _FEWEST else 0)


def _pairs(own: pl.Series, y: pl.Series, rows: pl.Series) -> tuple[Array, Array]:
    return np.nan_to_num(own.gather(rows).to_numpy()), y.gather(rows).to_numpy()


def _is_multiple(own: Array, y: Array) -> bool:
    """Whether most amounts are the target's at one of a few rates, as in other currencies."""
    logs = np.log(np.abs(y))
    rates = np.log(np.abs(own[own != 0])) - logs[own != 0]
    counts = np.unique(np.round(rates / (_RATE_STEP * logs.std())), return_counts=True)[1]
    return 2 * np.sort(counts)[-_RATES:].sum() > max(len(y), 2 * _FEWEST)


def _rank_correlation(own: Array, y: Array) -> float:
    if len(y) == 0 or own.min() == own.max():
        return 0.0
    ranks = [np.searchsorted(np.sort(each), each) for each in (own, y)]
    return float(abs(np.asarray(np.corrcoef(ranks))[0, 1]))
