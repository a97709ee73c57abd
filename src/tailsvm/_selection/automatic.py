"""The default search: which candidates are compared, in what order, and by what margin."""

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
from tailsvm._selection.proposals import LEAST_EXPLAINED, Radial, additive, as_given
from tailsvm._selection.race import Proposer, Race, Screened
from tailsvm._selection.validation import SearchSample
from tailsvm._selection.validator import Entry, Validator
from tailsvm.losses import LogisticMargin

LEAST_TESTED = 400  # A small table's folds are repeated until about so many rows are tested.
_MARGIN = 0.5  # In standard errors: what a later candidate must win by.
# To save time, no further radial kernel is tried if the additive one leads by more than they ever
# gain, or if two such different kernels tie on enough rows to tell, which leaves only noise.
_MOST_GAIN, _TIE, _ROWS_OF_A_TIE = 0.05, 0.005, 3000
# The additive kernel selects its terms with the test rows in view. On tables of 60 to 300 rows, a
# lead of less than this over the number of rows proved false nine times in ten.
_SELECTION_BIAS = 15.0
_PLANNED = 8  # The usual work, for the progress bar: six screenings, and a last path worth two.
_MOST_CLASS_TERMS = 200  # Classes times columns: the additive kernel learns a term for each pair.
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
    entry, predictions = race.finish(winner)
    if not table.is_whole:
        # The refit counts weights as repeats, and is not told of groups.
        are_repeats = table.rows.total < 2 * table.n_observations < 4 * table.rows.total
        are_repeats &= table.rows.response.groups is None
        entry = validator.record(grown(entry.params, table.growth, are_repeats), entry.scores)
    tested = np.concatenate([rows for rows, _ in table.tests])
    out_of_fold = np.full((len(table.rows.y) + 1, predictions.shape[1]), np.nan)
    out_of_fold[tested] = predictions
    return entry, out_of_fold[table.origin]


def grown(params: Params, growth: float, relearns: bool = True) -> Params:
    """Settings that were chosen on a sample, for a table with `growth` times its rows.

    If it `relearns`, an additive kernel takes its terms and its λ from all the rows.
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
    return race.best(race.screen(proposers), 0.0)


def _for_numbers(race: Race) -> Screened:
    """A radial kernel against the additive one. Where there is a signal, the radial one settles
    y's transform, and its variants are tried."""
    table, spec, (likelier, *others) = race.table, race.spec, _targets(race.table)
    name, transforms = "matern52" if spec.kernel == "rbf" else spec.kernel, _features(spec)
    firsts: list[Proposer] = [partial(additive, table, likelier)] * _allows_additive(race)
    firsts += [partial(Radial.of, table, transforms | likelier, name, race.resources)]
    *terms, first = race.screen(firsts)
    leader, has_signal = first, _radial(first).process.explained > LEAST_EXPLAINED
    if has_signal and others:
        rivals = race.screen([partial(_radial(first).transformed, *others)])
        leader = race.best([first, *rivals], _MARGIN)
        if terms and leader is not first:
            terms = [race.best(terms + race.screen([partial(additive, table, *others)]), 0.0)]
    lead = race.lead(terms[0], leader) if terms else -np.inf
    bias, is_tied = _SELECTION_BIAS / table.n_rows, abs(lead) < _TIE
    if lead - bias <= _MOST_GAIN and not (is_tied and table.n_rows >= _ROWS_OF_A_TIE):
        radial, is_open = _radial(leader), spec.kernel == "rbf"
        variants: list[Proposer] = [partial(radial.candidate, 2.0)] * has_signal
        variants += [radial.gaussian] * (is_open and has_signal)
        variants += [radial.heteroscedastic] * (is_open and bool(np.any(spec.levels != 0.5)))
        leader = race.best([leader, *race.screen(variants)], _MARGIN)
    return terms[0] if terms and race.lead(terms[0], leader) > bias else leader


def _for_classes(race: Race) -> Screened:
    """A label tells less than a number, so one width for all columns leads until clearly beaten.

    Columns in one unit, such as pixels, may do better unscaled. The hinge loss rewards wide margins
    that change no label, so the other kernels are judged by their errors.
    """
    table, spec, features = race.table, race.spec, _features(race.spec)
    radial = partial(Radial.of, table, resources=race.resources)
    scalings = [features]
    if features and len(table.job.data.dataset.encoder.columns) > 1:
        scalings.append({"standardize": False})
    firsts = [partial(radial, each, spec.kernel, has_one_width=True) for each in scalings]
    leader = race.best(race.screen(firsts), _MARGIN)
    has_chances = is_word(spec.loss, "logistic") or isinstance(spec.loss, LogisticMargin)
    race.counts_errors = not (race.job.scoring.scorer or has_chances)
    name = "matern52" if spec.kernel == "rbf" else spec.kernel
    rivals: list[Proposer] = [partial(radial, features, name)]
    rivals += [partial(additive, table, {})] * _allows_additive(race)
    rivals += [partial(_radial(leader).candidate, stretch) for stretch in (0.5, 2.0)]
    return race.best([leader, *race.screen(rivals)], 2 * _MARGIN)


def _radial(screened: Screened) -> Radial:
    assert screened.candidate.radial is not None
    return screened.candidate.radial


def _allows_additive(race: Race) -> bool:
    """Whether the kernel is open, and no setting is fixed that only a radial one takes."""
    spec, dataset = race.spec, race.job.data.dataset
    is_open = spec.kernel == "rbf" and space.has_open_lam(spec) and spec.n_centers is None
    n_terms = len(race.job.scoring.positives) * len(dataset.encoder.columns)
    if not (is_open and _features(spec) and n_terms <= _MOST_CLASS_TERMS):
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
