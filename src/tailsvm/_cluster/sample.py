"""The seeded sample from which the scaling, the automatic width and ε are found.

Row i of the table is drawn if its weight exceeds u_i · Σw / `SIZE`, where u_i is the i-th uniform
number of a fixed stream. So the partitions do not matter, and heavy rows are sure to be drawn.
"""

from dataclasses import dataclass, replace

import numpy as np

from tailsvm._cluster.reading import EncodedRows
from tailsvm._cluster.residents import Residents
from tailsvm._preparation.copies import observations_in
from tailsvm._preparation.encoder import Encoder
from tailsvm._preparation.rows import Rows, merge

SIZE = 20_000  # Puts a median within about 1% of a deviation.
_EXCEPTIONS = 50  # Rows that give a nearly constant column a rough scale.
# Not a seed that anybody simulates with: a column from the same stream would choose the sample.
SEED = int.from_bytes(b"tailsvm sample")


@dataclass(frozen=True, eq=False)
class WeightedSample(Rows):
    """Rows that stand for a table whose weights sum to `whole`, with the table's mean weight.

    `count` is that of the table's independent observations.
    """

    whole: float
    count: float = np.inf

    @property
    def n_observations(self) -> float:
        return min(self.whole, self.count)

    @property
    def total(self) -> float:
        return self.whole


def draw(blocks: Residents, encoder: Encoder, n_rows: int, total: float) -> WeightedSample:
    """A table of up to `SIZE` rows is its own sample."""
    threshold = total / SIZE if n_rows > SIZE else 0.0
    drawn = EncodedRows.of(blocks.run(_drawn, threshold))
    weights, count = np.maximum(drawn.response.weights, threshold), _count(blocks, drawn, threshold)
    if threshold:
        rare = _rare_rows(blocks, drawn, encoder)
        drawn, weights = EncodedRows.of([drawn, rare]), np.append(weights, rare.response.weights)
        weights *= total / n_rows / weights.mean()
    rows = merge(drawn.X, replace(drawn.response, weights=weights), encoder.levels)
    return WeightedSample(**vars(rows), whole=total, count=count)


def _count(blocks: Residents, drawn: EncodedRows, threshold: float) -> float:
    """The table's independent observations, by a ratio estimate from the rows drawn."""
    rows = merge(drawn.X, drawn.response)
    stands_for = np.maximum(threshold / drawn.response.weights, 1)
    is_kept = rows.origin >= 0
    origin = rows.origin[is_kept]
    each = observations_in(rows.X, rows.y, rows.weights) / np.bincount(origin)
    return sum(blocks.run(_n_rows)) * float(np.average(each[origin], weights=stands_for[is_kept]))


def _n_rows(block: EncodedRows) -> int:
    return len(block.positions)


def _drawn(block: EncodedRows, threshold: float) -> EncodedRows:
    first, last = int(block.positions[0]), int(block.positions[-1])
    stream = np.random.Generator(np.random.PCG64(SEED).advance(first))
    uniform = stream.random(last + 1 - first)[block.positions - first]
    return block.take(block.response.weights > threshold * uniform)


def _rare_rows(blocks: Residents, drawn: EncodedRows, encoder: Encoder) -> EncodedRows:
    """Rows that differ where the sample is constant. Such a column would get no scale."""
    cells, found = np.column_stack([drawn.X, drawn.response.y]), [drawn.take(slice(0))]
    usual = np.fmax.reduce(cells)  # Gaps aside.
    is_constant = ~np.any(cells < usual, axis=0) & np.equal([*encoder.levels, 0], 0)
    for column in np.flatnonzero(is_constant):
        exceptions = EncodedRows.of(blocks.run(_exceptions, column, usual[column]))
        found.append(exceptions.take(slice(_EXCEPTIONS)))
    return EncodedRows.of(found)


def _exceptions(block: EncodedRows, column: int, usual: float) -> EncodedRows:
    """The first rows with another value in a column; the one after the last of X is y."""
    values = block.X[:, column] if column < block.X.shape[1] else block.response.y
    return block.take(np.flatnonzero((values != usual) & ~np.isnan(values))[:_EXCEPTIONS])
