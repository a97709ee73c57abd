"""The parts that a fit might take on next, the likeliest first.

They are another shape for a column, a pair of columns, and an interaction that is already there
with another shape or with one more column.
"""

from collections.abc import Iterator
from itertools import combinations

from tailsvm._additive.axes import LEVELS, LINEAR, ROUGH, SMOOTH
from tailsvm._additive.evidence import Grids
from tailsvm._additive.kernel import Term

# A number with so few values may act as a category: a month or a day in an interaction, and a
# postcode on its own. It needs a few rows for each value.
_FEW_VALUES, _MANY_VALUES, _ROWS_PER_VALUE = 40, 5000, 5
_MOST_CELLS = 2**19  # Of one part's table: 4 MB.


def mains(grids: Grids) -> list[Term]:
    """A part for each column that varies. A number's trend has a weight of its own."""
    return [
        ((at, shape),)
        for at in _varying(grids)
        for shape in ((LEVELS,) if _plain(grids, at) == LEVELS else (LINEAR, SMOOTH))
    ]


def leading(grids: Grids, sizes: dict[Term, float]) -> list[int]:
    """The columns that vary, by the degrees of freedom of the parts that they are in."""
    by_values = sorted(_varying(grids), key=lambda at: grids.columns[at].n_values)  # For ties.
    return sorted(by_values, key=lambda at: -sum(sizes[t] for t in sizes if at in dict(t)))


def nearby(
    grids: Grids, sizes: dict[Term, float], suspects: list[tuple[int, int]] | None
) -> Iterator[Term]:
    """`sizes` has the present parts, with their degrees of freedom.

    The pairs among `suspects` go before all others. None means no interactions at all.
    """
    order = leading(grids, sizes)
    found = mains(grids) + [((at, s),) for at in order for s in _shapes(grids, at, _MANY_VALUES)]
    if suspects is not None:
        joint = sorted((term for term in sizes if len(term) > 1), key=lambda term: -sizes[term])
        for term in joint:
            found += [_with(term, at, s) for at in dict(term) for s in _shapes(grids, at)]
        found += [_with(((i, _plain(grids, i)),), j, _plain(grids, j)) for i, j in suspects]
        ranked = [*_pairs(grids, order), *_grown(grids, order, joint)]
        found += [term for _, term in sorted(ranked, key=lambda each: each[0])]
    return (term for term in dict.fromkeys(found) if term not in sizes and _is_small(grids, term))


def _pairs(grids: Grids, order: list[int]) -> Iterator[tuple[int, Term]]:
    """Each with the product of its columns' ranks: strong columns are the ones that interact."""
    for (i, first), (j, second) in combinations(enumerate(order, 1), 2):
        yield i * j, _with(((first, _plain(grids, first)),), second, _plain(grids, second))
        if LEVELS in _shapes(grids, first) and LEVELS in _shapes(grids, second):
            yield i * j, _with(((first, LEVELS),), second, LEVELS)
        elif _plain(grids, first) == _plain(grids, second) == SMOOTH:
            yield 2 * i * j, _with(((first, ROUGH),), second, ROUGH)


def _grown(grids: Grids, order: list[int], joint: list[Term]) -> Iterator[tuple[int, Term]]:
    for i, term in enumerate(joint, 1):
        for j, at in enumerate(order, 1):
            if at not in dict(term):
                yield i * j, _with(term, at, _plain(grids, at))


def _varying(grids: Grids) -> list[int]:
    return [at for at, column in enumerate(grids.columns) if column.n_values > 1]


def _plain(grids: Grids, at: int) -> str:
    column = grids.columns[at]
    return LEVELS if column.is_category or column.n_values <= 2 else SMOOTH


def _shapes(grids: Grids, at: int, most_values: int = _FEW_VALUES) -> list[str]:
    if _plain(grids, at) == LEVELS:
        return [LEVELS]
    most = min(most_values, len(grids.rows.X) / _ROWS_PER_VALUE)
    return [SMOOTH, ROUGH, LEVELS] if grids.columns[at].n_values <= most else [SMOOTH, ROUGH]


def _with(term: Term, at: int, shape: str) -> Term:
    return tuple(sorted((dict(term) | {at: shape}).items()))


def _is_small(grids: Grids, term: Term) -> bool:
    """With more features than rows a part can learn little, and its table would cost most time."""
    grid, n_rows = grids.grid(term), len(grids.rows.X)
    is_cheap = grid.n_cells <= min(_MOST_CELLS, 20 * n_rows + 5000)
    return len(term) == 1 or (is_cheap and grid.rank <= n_rows + 100)
