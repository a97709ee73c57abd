"""A map as a few zones: k-means on its log relativities, with each zone's premium kept."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from sklearn.cluster import KMeans

from tailsvm._rating.factors import Axis, Bands, Factor, Peril, joined
from tailsvm._rating.rows import Rows
from tailsvm._runtime.arrays import Array


def zoned(peril: Peril, columns: Sequence[str], n_zones: int, rows: Rows, prices: Array) -> Peril:
    """The peril with one factor in place of all on just these columns. `prices` are the rows' own.

    Zones are made of the cells of the factor that has all of the columns, if there is one.
    """
    own = [factor for factor in peril.factors if set(factor.columns) <= set(columns)]
    axes = [*joined(axis for f in own if len(f.axes) == len(columns) for axis in f.axes).values()]
    if not axes:
        return peril
    logs = np.asarray(sum(_mean_logs(factor, axes) for factor in own))
    cells = np.ravel_multi_index([a.cells(rows.values[a.column]) for a in axes], logs.shape)
    cells, is_priced = cells[prices > 0], prices > 0
    values, places = np.unique(logs.ravel()[cells], return_inverse=True)
    means = KMeans(min(n_zones, len(values)), n_init=4, random_state=0)
    means.fit(values[:, None], sample_weight=np.bincount(places, prices[is_priced]))
    centres = np.sort(means.cluster_centers_[:, 0])
    zones = np.searchsorted(centres[:-1] / 2 + centres[1:] / 2, logs)
    before = math.prod(
        factor.relativities[tuple(a.cells(rows.values[a.column]) for a in factor.axes)]
        for factor in own
    )
    premium, without = (
        np.bincount(zones.ravel()[cells], each[is_priced], len(centres))
        for each in (prices, prices / before)
    )
    ratios = np.divide(premium, without, out=np.exp(centres), where=without > 0)
    factor = _without_idle_ends(Factor(tuple(axes), ratios[zones]))
    return replace(peril, factors=(*(f for f in peril.factors if f not in own), factor))


def _mean_logs(factor: Factor, axes: Sequence[Axis]) -> Array:
    """A factor's log relativities on some axes, averaged over its own bands within theirs."""
    fine = joined([*factor.axes, *axes])
    used = [axis for axis in axes if axis.column in factor.columns]
    logs = np.log(factor.on([fine[axis.column] for axis in used]).relativities)
    for at, axis in enumerate(used):
        cells = axis.cells_of(fine[axis.column])
        sums = np.add.reduceat(logs, np.flatnonzero(np.diff(cells, prepend=-1)), at)
        logs = (sums.swapaxes(at, -1) / np.bincount(cells)).swapaxes(at, -1)
    return logs.reshape([len(axis) if axis in used else 1 for axis in axes])


def _without_idle_ends(factor: Factor) -> Factor:
    """Neighbouring bands with the same relativities become one."""
    axes = list(factor.axes)
    for at, axis in enumerate(axes):
        if isinstance(axis, Bands):
            bands = np.moveaxis(factor.relativities, at, 0).reshape(len(axis), -1)[:-1]
            axes[at] = replace(axis, ends=axis.ends[np.diff(bands, axis=0).any(axis=1)])
    return factor.on(axes)
