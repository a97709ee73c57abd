"""The centres of a restricted fit: a sample of the distinct x, stratified by weight.

Far from the kernel's full rank, centres that are spread like the rows predict better than greedy
pivots, which go to the outskirts.
"""

import math

import numpy as np

from tailsvm._runtime.arrays import Array
from tailsvm._runtime.threads import Resources
from tailsvm._solvers.factor import Factor
from tailsvm._solvers.shard import Shard, Shards
from tailsvm.kernels import Kernel, Linear
from tailsvm.kernels._codes import OnCodes
from tailsvm.kernels._matrix import starts_a_site

# A centre is dropped if the others explain all but this share of its k(x, x). The factor's
# condition number then leaves its coordinates about ten digits.
_DEPENDENT = 1e-10


def choose_centers(X: Array, weights: Array, n_centers: int) -> Array:
    """The numbers of at most `n_centers` rows with distinct x. Equal x must be neighbours."""
    return _stratified(X, weights, n_centers)[0]


def restricted_factor(kernel: Kernel, centers: Array, resources: Resources) -> Factor:
    """The factor that spans these centres, without those that add nothing to the span."""
    return Factor.of(kernel, centers, _DEPENDENT, len(centers), resources)


def spanning_factor(factor: Factor, resources: Resources) -> Factor | None:
    """A factor whose pivots span the kernel's whole space, if that of a linear kernel has them.

    A fit restricted to those is the full fit, and its gap needs no term for the factor's error.
    """
    kernel, dimension = factor.kernel, factor.pivots.shape[1]
    if isinstance(kernel, OnCodes):  # The indicators of each category sum to the same 1.
        counts = [count for count in kernel.levels if count]
        kernel, dimension = kernel.kernel, dimension + sum(counts) - 2 * len(counts) + 1
    if type(kernel) is not Linear or factor.rank < dimension:
        return None
    independent = restricted_factor(factor.kernel, factor.pivots, resources)
    return independent if independent.rank == dimension else None


def centers_of(shards: Shards, n_centers: int) -> Array:
    """The centres themselves. Each shard proposes as many, and the choice is repeated on those."""
    proposed = shards.run(_propose, n_centers)
    X, weights = (np.concatenate(parts) for parts in zip(*proposed, strict=True))
    if len(proposed) == 1:
        return X
    order = np.lexsort(X.T[::-1])
    return X[order[choose_centers(X[order], weights[order], n_centers)]]


def _propose(shard: Shard, count: int) -> tuple[Array, Array]:
    rows, weights = _stratified(shard.X, shard.p, count)
    return shard.X[rows], weights


def _stratified(X: Array, weights: Array, count: int) -> tuple[Array, Array]:
    """The chosen rows, and the weight that each stands for."""
    first = np.flatnonzero(starts_a_site(X))
    weights = np.add.reduceat(weights, first)
    if len(first) <= count:
        return first, weights
    # An x heavier than a stratum is sure to be chosen, and the strata share out the rest.
    ordered = np.sort(weights)
    strata = np.cumsum(ordered)[::-1][:count] / np.arange(count, 0, -1)
    stratum = strata[np.argmax(ordered[::-1][:count] <= strata)]
    is_sure = weights > stratum
    # The place within a stratum turns by an irrational step, so it never falls in step with a grid.
    turns = np.arange(count - np.count_nonzero(is_sure))
    places = (turns + (turns + 1) * math.sqrt(2) % 1) * stratum
    ends = np.cumsum(np.where(is_sure, 0, weights))
    drawn = np.searchsorted(ends[~is_sure], places)
    # An x that spans two strata may be drawn twice; its neighbour then steps in.
    drawn = np.maximum.accumulate(drawn - turns) + turns
    drawn = np.minimum(drawn, np.count_nonzero(~is_sure) - len(turns) + turns)
    chosen = np.union1d(np.flatnonzero(is_sure), np.flatnonzero(~is_sure)[drawn])
    return first[chosen], np.maximum(weights[chosen], stratum)
