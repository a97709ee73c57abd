"""Features that all but give the target, and so are known only once it is."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from tailsvm._io.tables.rules import Rules

_FEWEST = 20  # Rows with an event, or distinct amounts: fewer can agree by chance.
_MOST_AMOUNTS = 5_000
# Of the variance of an event. Whether a policy has a claim is mostly chance, so no rating factor
# comes near this; an amount beside a count passes it with a third of the claims unpaid.
_EXPLAINED_OF_CLAIMS, _EXPLAINED = 0.6, 0.95
_RANK_CORRELATION = 0.98  # Likewise for a claim's size.
_RATES, _RATE_STEP = 5, 0.002  # So many currencies, each within this many deviations of log y.


def leaks(rules: Rules, values: Mapping[str, pl.Series], are_claims: bool) -> dict[str, str]:
    """By name, each such feature with the sign of it. A target of claims is held to be noisy."""
    y, found = values[rules.target.name], {}
    events = {"where the target is zero": y != 0} if y.dtype == pl.Float64 else {}
    if not events and y.drop_nulls().n_unique() == 2:
        events, are_claims = {"the target's class": y == y.drop_nulls()[0]}, False
    if rules.limit and y.dtype == pl.Float64:
        events["where a loss reaches its limit"] = (y >= values[rules.limit.name]).fill_null(False)
    rows = _amounts(y)
    # Totals of large cells rise with every measure of their size.
    is_noisy = are_claims and not (
        rules.exposure and _rank_correlation(*_pairs(values[rules.exposure.name], y, rows)) > 0.9
    )
    for column in (each for each in rules.features if each not in rules.roles.values()):
        own = values[column.name].alias("own")
        for what, event in events.items():
            if _explained(own, event) > (_EXPLAINED_OF_CLAIMS if are_claims else _EXPLAINED):
                found[column.name] = f"it shows {what}"
        if own.dtype == pl.Float64 and len(rows):
            pairs = _pairs(own, y, rows)
            if _is_multiple(*pairs) or (is_noisy and _rank_correlation(*pairs) > _RANK_CORRELATION):
                found[column.name] = "it follows the target row by row"
    return found


def _explained(own: pl.Series, event: pl.Series) -> float:
    """Adjusted R² of the event on the categories; for a number, on empty, zero and the rest."""
    n_rows, hits = event.count(), int(event.sum())
    if min(hits, n_rows - hits) < _FEWEST:
        return 0.0
    if own.dtype.is_temporal() or own.dtype == pl.Float64:
        own = own != 0 if own.dtype == pl.Float64 else own.is_null()
    groups = pl.DataFrame({"own": own, "event": event}).drop_nulls("event").group_by("own")
    sizes, sums = groups.agg(pl.len(), pl.sum("event"))[:, 1:].to_numpy().T.astype(float)
    within, freedom = hits - np.sum(sums**2 / sizes), n_rows - len(sizes)
    variance = hits * (1 - hits / n_rows) / (n_rows - 1)
    return 1 - within / freedom / variance if freedom >= _FEWEST else 0.0


def _amounts(y: pl.Series) -> pl.Series:
    """A row for each distinct amount other than 0. Counts and scores often agree by chance."""
    rows = (y.is_first_distinct() & (y != 0)).arg_true() if y.dtype == pl.Float64 else pl.Series()
    return rows.head(_MOST_AMOUNTS if len(rows) > _FEWEST else 0)


def _pairs(own: pl.Series, y: pl.Series, rows: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    return np.nan_to_num(own.gather(rows).to_numpy()), y.gather(rows).to_numpy()


def _is_multiple(own: np.ndarray, y: np.ndarray) -> bool:
    """Whether most amounts are the target's at one of a few rates, as in other currencies."""
    logs = np.log(np.abs(y))
    rates = np.log(np.abs(own[own != 0])) - logs[own != 0]
    counts = np.unique(np.round(rates / (_RATE_STEP * logs.std())), return_counts=True)[1]
    return 2 * np.sort(counts)[-_RATES:].sum() > max(len(y), 2 * _FEWEST)


def _rank_correlation(own: np.ndarray, y: np.ndarray) -> float:
    if len(y) == 0 or own.min() == own.max():
        return 0.0
    return abs(np.corrcoef([np.searchsorted(np.sort(each), each) for each in (own, y)])[0, 1])
