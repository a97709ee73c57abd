"""The default search: which proposals meet, in what order, and what a rival must win by."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from tailsvm._additive.kernel import Additive
from tailsvm._estimators.problem import least_memory
from tailsvm._estimators.settings import is_word
from tailsvm._estimators.spec import Spec
from tailsvm._runtime.arrays import Array
from tailsvm._selection import space
from tailsvm._selection.evidence import RADIAL
from tailsvm._selection.paths import Params, rounded
from tailsvm._selection.proposals import Radial, additive, as_given
from tailsvm._selection.race import Proposer, Race, Screened
from tailsvm._selection.validation import SearchSample
from tailsvm._selection.validator import Entry, Validator
from tailsvm.losses import LogisticMargin

LEAST_TESTED = 400  # A small table's folds are dealt again until about so many rows are tested.
_MARGIN = 0.5  # In standard errors: what a rival must win by.
# Rival radial kernels gain a few percent at most, and only where there is a signal to refine.
_OUT_OF_REACH, _WEAK_SIGNAL = 0.05, 0.05
_TIED, _ROWS_OF_A_TIE = 0.005, 3000  # So many rows can tell so small a share of the risk.
# On a sampled table, the additive kernel goes on to learn from all rows, and fits them far faster.
_LEAD_PER_DOUBLING = 0.015
# It picks its parts from many with the test rows in view. On tables of 60 to 300 rows, a lead of
# less than this over the number of rows proved false nine times in ten.
_HANDICAP = 15.0
_PLANNED = 11  # The usual work, for the progress bar: nine screenings, and a last path worth two.
_MOST_CLASS_PARTS = 200  # Classes times columns: the additive kernel learns each pair's part.
_LAM_POWER = 0.75  # The best λ, and the shift, fall about like this power of the number of rows.


def search(validator: Validator) -> tuple[Entry, Array]:
    """The chosen candidate, and its out-of-fold predictions by the caller's row and function."""
    table = SearchSample.of(validator.job, validator.folds)
    race = Race(validator, table)
    spec, validator.expected = race.spec, _PLANNED
    if not (space.has_open_width(spec) and spec.kernel in RADIAL):
        winner = _with_given_kernel(race)
    else:
        winner = (_for_classes if spec.kind == "classification" else _for_numbers)(race)
    choice = race.finish(winner)
    entry = choice.entry
    if table.growth > 1:
        are_repeats = table.rows.total < 2 * table.n_rows < 4 * table.rows.total
        entry = validator.record(grown(entry.params, table.growth, are_repeats), entry.scores)
    tested = np.concatenate([rows for rows, _ in table.tests])
    out_of_fold = np.full((len(table.rows.y) + 1, choice.predictions.shape[1]), np.nan)
    out_of_fold[tested] = choice.predictions
    return entry, out_of_fold[table.origin]


def grown(params: Params, growth: float, relearns: bool = True) -> Params:
    """Settings that were chosen on a sample, for a table with `growth` times its rows.

    If it `relearns`, an additive kernel takes its parts and its λ from all the rows.
    """
    names = [name for name in ("lam", "shift") if not is_word(params.get(name, "auto"), "auto")]
    scaled = {name: rounded(np.divide(params[name], growth**_LAM_POWER)) for name in names}
    if relearns and isinstance(params.get("kernel"), Additive):
        scaled |= {"kernel": "additive", "lam": "auto"}
    return params | scaled


def _with_given_kernel(race: Race) -> Screened:
    table, spec = race.table, race.spec
    if is_word(spec.kernel, "additive") and space.has_open_lam(spec):
        proposers = [partial(additive, table, each) for each in _targets(table)]
    else:
        stretches = (2.0, 1.0, 4.0) if space.has_open_width(spec) else (1.0,)
        proposers = [partial(as_given, table, t, s) for t in _targets(table) for s in stretches]
    return race.best(race.screen(proposers), [0.0] * len(proposers))


def _for_numbers(race: Race) -> Screened:
    """A radial kernel meets the additive one. Where there is a signal, the radial one settles y's
    transform, and finer rivals follow."""
    table, spec, (likelier, *others) = race.table, race.spec, _targets(race.table)
    name, transforms = "matern52" if spec.kernel == "rbf" else spec.kernel, _features(spec)
    firsts: list[Proposer] = [
        partial(additive, table, likelier) if _allows_additive(race) else lambda: None
    ]
    firsts += [partial(Radial.of, table, transforms | likelier, name, False, race.resources)]
    parts, first = race.screen(firsts)
    assert first is not None
    assert first.radial is not None
    leader = first
    if max(race.gain(each) for each in (parts, first) if each) > _WEAK_SIGNAL:
        rivals = race.screen([partial(first.radial.retargeted, each) for each in others])
        leader = race.best([first, *rivals], [0.0] + [_MARGIN] * len(rivals))
        if parts and leader is not first:
            parts = race.best([parts, *race.screen([partial(additive, table, *others)])], [0.0] * 2)
        if parts is None or _is_worth_refining(race, parts, leader):
            leader = _refined(race, leader)
    return parts if parts and _lead(race, parts, leader) > 0 else leader


def _is_worth_refining(race: Race, parts: Screened, radial: Screened) -> bool:
    """Not if the additive kernel is out of reach, nor if two such different kernels tie on many
    rows, which leaves little but noise."""
    is_tied = abs(np.subtract(*race.risks([parts, radial])).mean()) < _TIED
    is_sure = race.table.n_rows >= _ROWS_OF_A_TIE
    return _lead(race, parts, radial) <= _OUT_OF_REACH and not (is_tied and is_sure)


def _refined(race: Race, leader: Screened) -> Screened:
    """The leader, or a rival that starts from its widths and beats it."""
    radial, spec = leader.radial, race.spec
    assert radial is not None
    rivals: list[tuple[Proposer, float]] = []
    if spec.kernel == "rbf":
        rivals += [(partial(radial.rival, kind), _MARGIN) for kind in ("detail", "smooth")]
        rivals += [(partial(radial.rival, "trend"), 2 * _MARGIN)] * bool(_features(spec))
        rivals += [(radial.with_spread, _MARGIN)] * bool(np.any(spec.levels != 0.5))
    # The evidence sees blocks of the rows, and all of them together may bear a finer kernel.
    factors = (2.0, 0.5) if len(radial.design.blocks) > 1 else (2.0,)
    rivals += [(partial(radial.stretched, factor), _MARGIN) for factor in factors]
    proposers, margins = zip(*rivals, strict=True)
    return race.best([leader, *race.screen(proposers)], [0.0, *margins])


def _for_classes(race: Race) -> Screened:
    """A label tells less than a number, so one width for all columns leads until clearly beaten.

    Columns in one unit, such as pixels, may do better unscaled. The hinge loss rewards wide margins
    that change no label, so rival kernels are judged by their errors.
    """
    table, spec, features = race.table, race.spec, _features(race.spec)
    radial = partial(Radial.of, table, resources=race.resources)
    scalings = [features]
    if features and len(table.job.data.dataset.encoder.columns) > 1:
        scalings.append({"standardize": False})
    field = race.screen([partial(radial, each, spec.kernel, True) for each in scalings])
    leader = race.best(field, [0.0, _MARGIN][: len(field)])
    has_chances = is_word(spec.loss, "logistic") or isinstance(spec.loss, LogisticMargin)
    race.counts_errors = not (race.job.scoring.scorer or has_chances)
    name = "matern52" if spec.kernel == "rbf" else spec.kernel
    rivals: list[Proposer] = [partial(radial, features, name, False)]
    rivals += [partial(additive, table, {})] * _allows_additive(race)
    assert leader.radial is not None
    rivals += [partial(leader.radial.stretched, factor) for factor in (0.5, 2.0)]
    return race.best([leader, *race.screen(rivals)], [0.0] + [2 * _MARGIN] * len(rivals))


def _lead(race: Race, parts: Screened, radial: Screened) -> float:
    """The share of the risk by which the additive kernel leads."""
    ours, theirs = race.risks([parts, radial]).mean(axis=1)
    allowance = _LEAD_PER_DOUBLING * math.log2(race.table.growth) - _HANDICAP / race.table.n_rows
    return float(theirs - ours) + allowance


def _allows_additive(race: Race) -> bool:
    """Whether the kernel is open, and no setting is fixed that only a radial one takes."""
    spec, dataset = race.spec, race.job.data.dataset
    is_open = spec.kernel == "rbf" and space.has_open_lam(spec) and spec.n_centers is None
    n_parts = len(race.job.scoring.positives) * len(dataset.encoder.columns)
    if not (is_open and _features(spec) and n_parts <= _MOST_CLASS_PARTS):
        return False
    return least_memory(replace(spec, kernel="additive"), dataset) <= spec.resources.memory


def _features(spec: Spec) -> Params:
    is_open = spec.standardize and spec.feature_transform is None
    return {"feature_transform": "asinh"} if is_open else {}


def _targets(table: SearchSample) -> list[Params]:
    """The transforms of y, the likelier first, unless another setting rests on y's scale."""
    spec = table.job.spec({})
    has_transform = "target_transform" in table.job.model.get_params(deep=False)
    is_open = has_transform and spec.target_transform is None and spec.standardize
    if not is_open or not space.has_open_lam(spec) or is_word(spec.kernel, "linear"):
        return [{}]
    order = ["asinh", None] if table.is_skewed else [None, "asinh"]
    return [{"target_transform": each} for each in order]
