"""The linear map from the terms' coordinates to their joined tables, and its transpose.

A term's map is the Kronecker product of its axes' features, so it is applied one axis at a time.
An axis without a basis has a diagonal plus a matrix of rank one: out = a · in + ⟨b, in⟩.
"""

import math
from functools import cached_property

import numpy as np

from tailsvm._additive.axes import Axis
from tailsvm._additive.kernel import Grid, consecutive
from tailsvm._runtime.arrays import Array
from tailsvm._runtime.simd import compiled, inlined

_LONG = 8  # Entries from which a loop repays its start in vector registers.


@inlined
def _add(out: Array, factor: float, values: Array) -> None:
    for j in range(len(out)):
        out[j] += factor * values[j]


@inlined
def _dense(matrix: Array, n_in: int, n_out: int, after: int, x: Array, out: Array) -> None:
    """out[c, j] = Σ_k matrix[k, c] · x[k, j]."""
    out[:] = 0.0
    for k in range(n_in):
        row = matrix[k * n_out : (k + 1) * n_out]
        if after == 1:
            if x[k] != 0:
                _add(out, x[k], row)
        elif after >= _LONG:
            for c in range(n_out):
                _add(out[c * after : (c + 1) * after], row[c], x[k * after : (k + 1) * after])
        else:
            for j in range(after):
                _add(out[j::after], x[k * after + j], row)


@inlined
def _centred(numbers: Array, n: int, after: int, x: Array, out: Array, total: Array) -> None:
    """out[c, j] = a[c] · x[c, j] + d[c] Σ_k b[k] · x[k, j], where `numbers` holds a, b and d."""
    a, b, d = numbers[:n], numbers[n : 2 * n], numbers[2 * n : 3 * n]
    if after == 1:
        single = 0.0
        for k in range(n):
            single += b[k] * x[k]
        for c in range(n):
            out[c] = a[c] * x[c] + d[c] * single
        return
    total[:after] = 0.0
    for k in range(n):
        _add(total[:after], b[k], x[k * after : (k + 1) * after])
    for c in range(n):
        source, target, own, shared = x[c * after :], out[c * after :], a[c], d[c]
        for j in range(after):
            target[j] = own * source[j] + shared * total[j]


@compiled
def _apply(steps: Array, numbers: Array, scales: Array, x: Array, out: Array, work: Array) -> None:
    """Each step maps one axis of one term. `work` has three rows with room for any term."""
    term = read = written = turn = 0
    source = x
    for s in range(len(steps)):
        before, n_in, n_out, after = steps[s, 0], steps[s, 1], steps[s, 2], steps[s, 3]
        own, size_in, size_out = numbers[steps[s, 4] :], n_in * after, n_out * after
        if turn == 0:
            source = x[read:]
            read += before * size_in
        target = work[turn % 2]
        for b in range(before):
            given, made = source[b * size_in :], target[b * size_out : (b + 1) * size_out]
            if steps[s, 5]:
                _dense(own, n_in, n_out, after, given, made)
            else:
                _centred(own, n_in, after, given, made, work[2])
        source, turn = target, turn + 1
        if steps[s, 6]:
            done, scale = out[written : written + before * size_out], scales[term]
            for j in range(len(done)):
                done[j] = scale * target[j]
            term, written, turn = term + 1, written + len(done), 0


class _Map:
    """To the cells or from them, with the features or with their squares."""

    def __init__(self, grids: tuple[Grid, ...], to_cells: bool, power: int) -> None:
        axes = dict.fromkeys(axis for grid in grids for axis in grid.axes)
        numbers = [_numbers(axis, to_cells, power) for axis in axes]
        places = dict(zip(axes, np.cumsum([0, *map(len, numbers)]).tolist(), strict=False))
        steps = []
        for grid in grids:
            sizes, ends = (grid.ranks, grid.shape)[:: 1 if to_cells else -1]
            now = list(sizes)
            # Whatever shrinks the table goes first, and whatever grows it last.
            for at in sorted(range(len(now)), key=lambda at: ends[at] / sizes[at]):
                axis, before, after = grid.axes[at], math.prod(now[:at]), math.prod(now[at + 1 :])
                steps.append(
                    [before, now[at], ends[at], after, places[axis], axis.basis is not None, 0]
                )
                now[at] = ends[at]
            steps[-1][-1] = 1
        self._steps, self._numbers = (
            np.array(steps, int).reshape(-1, 7),
            np.concatenate([[], *numbers]),
        )
        self._size = sum(grid.n_cells if to_cells else grid.rank for grid in grids)
        self._room, self._power = max((grid.n_cells for grid in grids), default=1), power

    def __call__(self, x: Array, weights: Array) -> Array:
        """The map of x, for terms of these weights, with one more entry that is 0."""
        out, work = np.empty(self._size + 1), np.empty((3, self._room))
        x = np.require(x, float, ["C", "W"])
        _apply(self._steps, self._numbers, weights ** (self._power / 2), x, out, work)
        out[-1] = 0
        return out


def _numbers(axis: Axis, to_cells: bool, power: int) -> Array:
    if axis.basis is not None:
        return (axis.basis.T if to_cells else axis.basis).ravel() ** power
    shares, ones = axis.shares, np.ones(len(axis))
    own = ones if power == 1 else 1 - 2 * shares
    pair = [(-shares) ** power / 2 ** (power / 2), ones][:: 1 if to_cells else -1]
    return np.concatenate([own / 2 ** (power / 2), *pair])


class Tables:
    """The four maps of some grids, each made when it is first wanted."""

    def __init__(self, grids: tuple[Grid, ...]) -> None:
        self.grids = grids
        self.cells = consecutive([grid.n_cells for grid in grids])
        self.coordinates = consecutive([grid.rank for grid in grids])
        self.n_cells = sum(grid.n_cells for grid in grids)

    expand = cached_property(lambda self: _Map(self.grids, True, 1))
    expand_squares = cached_property(lambda self: _Map(self.grids, True, 2))
    project = cached_property(lambda self: _Map(self.grids, False, 1))
    project_squares = cached_property(lambda self: _Map(self.grids, False, 2))
