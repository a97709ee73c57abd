"""The additive kernel's own steps in a fit: it is learnt from the rows, and has its own engine."""

from functools import partial
from itertools import count

import numpy as np

from tailsvm._additive import engine, evidence
from tailsvm._additive.kernel import Additive
from tailsvm._additive.proposal import Proposal, propose
from tailsvm._estimators.spec import Spec
from tailsvm._preparation import statistics
from tailsvm._preparation.groups import codes_of, identifiers, risk_key
from tailsvm._preparation.rows import Rows
from tailsvm._runtime.arrays import Array, spread_rows
from tailsvm._runtime.progress import progress
from tailsvm._solvers.driver import Rounds
from tailsvm.kernels import Kernel
from tailsvm.losses import Loss

# Learning takes a sample of a large table. The weights that it finds are prior variances, which
# more rows would hardly change; the fit itself takes every row. A row costs ten cells of its own.
_MOST_CELLS, _LEAST_ROWS = 6_000_000, 50_000
_BYTES_OF_A_SOLVE = 2000  # A row: its cells in a hundred terms, twice, and some dozens of numbers.
_STEPS = 18  # That learning one function typically takes.


def learnt(
    spec: Spec, rows: Rows, levels: tuple[int, ...], responses: list[Array], losses: list[Loss]
) -> Proposal:
    """The kernel's terms and weights, and a λ for each loss. One risk's rows may be alike."""
    some = _learnt_from(rows)
    offset = 0.0 if rows.response.offset is None else rows.response.offset[some]
    X, weights, ids = rows.X[some], rows.weights[some], rows.response.take(some).groups
    if ids is None and (key := risk_key(X, levels, weights)):
        ids = identifiers(X, key)
    given = evidence.CountedRows(
        X, levels, weights, weights, offset, None if ids is None else codes_of(ids)
    )
    responses = [y[some] for y in responses]
    expected = _STEPS * (len(responses) if losses[0].is_margin else 2)
    with progress("Learning the kernel", bool(spec.verbose)) as update:
        shares = (min(step / expected, 0.95) for step in count(1))
        grids = evidence.Grids(given, spec.resources, lambda n: update(next(shares), f"{n} terms"))
        proposal = propose(grids, responses, losses, rows.total, spec.interactions)
        update(1.0, f"{len(proposal.kernel.terms)} terms")
    return proposal


def noise_level(proposal: Proposal, rows: Rows) -> float:
    """The median absolute residual of rows left out of the learnt centre."""
    y = rows.y if rows.response.offset is None else rows.y - rows.response.offset
    some = _learnt_from(rows)
    return statistics.median(np.abs(y[some] - proposal.fits[0].left_out()), rows.weights[some])


def memory_needed(n_rows: int, n_columns: int) -> int:
    """Bytes beyond the rows themselves: to learn, as measured, or for the rows' cells in the terms.

    A cell takes four bytes, and again in a Hessian's copy. Most columns keep one term.
    """
    fixed, by_row = 20_000_000 + 2000 * min(n_rows + 100, 1250) * n_columns, 1000 + 40 * n_columns
    learning = fixed + by_row * min(n_rows, _most_rows(n_columns))
    return max(learning, 8 * n_rows * (n_columns + 30))


def _most_rows(n_columns: int) -> int:
    return max(_MOST_CELLS // (n_columns + 10), _LEAST_ROWS)


def _learnt_from(rows: Rows) -> Array | slice:
    share = _most_rows(rows.X.shape[1]) / len(rows.X)
    return spread_rows(len(rows.X), share) if share < 1 else slice(None)


def solves_side_by_side(spec: Spec, n_rows: int) -> bool:
    """Whether each function is solved on its own thread, since its few rows occupy only one."""
    has_threads = spec.resources.threads > 1 and not spec.verbose  # Bars come one at a time.
    has_room = spec.resources.threads * _BYTES_OF_A_SOLVE * n_rows < spec.resources.memory / 2
    return spec.is_additive and spec.n_centers is None and has_threads and has_room


def engine_of(kernel: Kernel, n_centers: int | None) -> str | Rounds:
    """The additive solver for an additive kernel without centres, and otherwise the usual one."""
    if isinstance(kernel, Additive) and n_centers is None:
        return partial(engine.rounds, kernel)
    return "auto"
