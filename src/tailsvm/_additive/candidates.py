"""The terms that a fit might take on next, the likeliest first.

They are another shape for a column, a pair of columns, and an interaction that is already there
with another shape or with one more column.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

from tailsvm._additive.columns import LEVELS, ROUGH, SMOOTH
from tailsvm._additive.evidence import Grids
from tailsvm._additive.kernel import Term

# A number with so few values may act as a category: a month or a day in an interaction, and a
# postcode on its own. It needs a few rows for each value.
_FEW_VALUES, _MANY_VALUES, _ROWS_PER_VALUE = 40, 5000, 5
_MOST_CELLS = 2**19  # Of one term's table: 4 MB.

#: Each term's effective degrees of freedom.
Edf = dict[Term, float]


def leading(grids: Grids, edf: Edf) -> list[int]:
    """The columns that vary, by the degrees of freedom of the terms that they are in."""
    totals = {at: 0.0 for at, column in enumerate(grids.columns) if column.n_values > 1}
    for term, size in edf.items():
        for at, _ in term:
            totals[at] += size
    return sorted(totals, key=lambda at: (-totals[at], grids.columns[at].n_values))


def plain(grids: Grids, columns: Sequence[int], curve: str = SMOOTH) -> Term:
    """The interaction of these columns, with the numbers in the shape `curve`."""
    return tuple((at, curve if _is_curved(grids, at) else LEVELS) for at in sorted(columns))


def other_shapes(grids: Grids, edf: Edf) -> Iterator[Term]:
    """Main effects, and the present interactions with one column in another shape."""
    yield from grids.mains()
    for at in leading(grids, edf):
        if _is_curved(grids, at) and not grids.columns[at].form.direction:
            yield from (((at, shape),) for shape in _shapes(grids, at, _MANY_VALUES))
    for term in _interactions(edf):
        for at in dict(term):  # A number whose values have effects of their own acts as a code.
            most = _MANY_VALUES if ((at, LEVELS),) in edf else _FEW_VALUES
            yield from (_with(term, at, shape) for shape in _shapes(grids, at, most))


def new_interactions(grids: Grids, edf: Edf, suspects: list[tuple[int, int]]) -> Iterator[Term]:
    """The `suspects` first, then by the product of ranks: strong columns interact most."""
    order = [at for at in leading(grids, edf) if not grids.columns[at].form.is_alone]
    found = [(0, plain(grids, pair)) for pair in suspects if {*pair} <= {*order}]
    for (i, first), (j, second) in combinations(enumerate(order[:_FEW_VALUES], 1), 2):
        found.append((i * j, plain(grids, (first, second))))
        if LEVELS in _shapes(grids, first) and LEVELS in _shapes(grids, second):
            found.append((i * j, _with(((first, LEVELS),), second, LEVELS)))
        elif _is_curved(grids, first) and _is_curved(grids, second):
            found.append((2 * i * j, plain(grids, (first, second), ROUGH)))
    for i, term in enumerate(_interactions(edf), 1):
        for j, at in enumerate(order[:_FEW_VALUES], 1):
            if at not in dict(term):
                found.append((i * j, _with(term, *plain(grids, [at])[0])))
    ranked = (term for _, term in sorted(found, key=lambda each: each[0]))
    return (term for term in ranked if _is_solvable(grids, term))


def may_have_outliers(grids: Grids, at: int) -> bool:
    """Among few levels, one prior variance serves an outlying one too."""
    column = grids.columns[at]
    has_levels = LEVELS in _shapes(grids, at, _MANY_VALUES)
    return has_levels and column.n_values > 8 and not column.form.direction


def is_affordable(grids: Grids, term: Term) -> bool:
    """With more features than rows a term can learn little, and its table would cost most time."""
    grid, n_rows = grids.grid(term), len(grids.rows.X)
    is_cheap = grid.n_cells <= min(_MOST_CELLS, 20 * n_rows + 5000)
    return len(term) == 1 or (is_cheap and grid.rank <= n_rows + 100)


def _is_solvable(grids: Grids, term: Term) -> bool:
    """Each coordinate of a monotone interaction has a limit, so it must have few."""
    columns = [grids.columns[at] for at, _ in term]
    is_small = len(term) == 2 and all(c.n_values <= _FEW_VALUES for c in columns if c.is_category)
    return is_small or not any(column.form.direction for column in columns)


def _interactions(edf: Edf) -> list[Term]:
    return sorted((term for term in edf if len(term) > 1), key=lambda term: -edf[term])


def _is_curved(grids: Grids, at: int) -> bool:
    return not grids.columns[at].is_category and grids.columns[at].n_values > 2


def _shapes(grids: Grids, at: int, most_values: int = _FEW_VALUES) -> list[str]:
    if not _is_curved(grids, at):
        return [LEVELS]
    column = grids.columns[at]
    is_few = column.n_values <= min(most_values, len(grids.rows.X) / _ROWS_PER_VALUE)
    return [SMOOTH, ROUGH, LEVELS] if is_few and not column.form.direction else [SMOOTH, ROUGH]


def _with(term: Term, at: int, shape: str) -> Term:
    return tuple(sorted((dict(term) | {at: shape}).items()))
