"""`tailsvm fit FOLDER --scheduler ADDRESS`: the rows stay on the workers.

A search cannot run on them, so it runs on a sample, and its choice is then fitted to all rows.
"""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sklearn.base import clone

from tailsvm import SVMSearchCV
from tailsvm._cli.advice import rewording
from tailsvm._cli.models import read_table, unfitted_model
from tailsvm._cli.requests import FitRequest
from tailsvm._cli.terminal import say
from tailsvm._errors import InputError
from tailsvm._estimators.protocol import describe
from tailsvm._io.tables import Options, Rules, TrainingTable
from tailsvm._io.tables.distributed import Folder
from tailsvm._io.tables.limits import count
from tailsvm._selection.automatic import grown


def fit_folder(request: FitRequest) -> tuple[Any, TrainingTable, int]:
    """The fitted model, the sample as a table, and the number of rows used."""
    folder = Folder(Path(request.data), Options(**asdict(request.reading)))
    drawn = folder.sample()
    say(f"The folder has {count(folder.n_rows, 'row')} in {count(len(folder.parts), 'file')}.")
    say("Its columns, and the figures on the fit, are described from a sample:")
    try:
        table = read_table(request, drawn)
    except InputError as error:
        raise InputError(f"In the sample: {error}") from None
    rows = folder.rows(table.rules, request.weight_kind)
    say(f"The fit uses {count(rows.count, 'row')}: all that can be used.")
    model = machine = unfitted_model(request, replace(table, rules=rows.rules))
    if isinstance(model, SVMSearchCV):
        say("A search cannot run on distributed rows, so the settings are tuned on the sample.")
        model.fit(table.X, table.y.to_numpy(), table.sample_weight(request.weight_kind))
        if request.lam is None:
            model.best_params_ = grown(model.best_params_, rows.count / len(table.y))
            say("More rows need less smoothing, so the penalty is lowered from the sample's.")
        machine = model.best_estimator_ = clone(model.estimator).set_params(**model.best_params_)
        machine.set_params(verbose=model.verbose)
    with rewording():
        machine.fit(rows.X, rows.y, rows.weights, **rows.options)
    return model, replace(table, rules=_with_categories_of(model, rows.rules)), rows.count


def _with_categories_of(model: Any, rules: Rules) -> Rules:
    """The sample may have missed some."""
    known = describe(model).columns
    pairs = zip(rules.features, known, strict=True)
    features = tuple(replace(column, categories=seen.categories) for column, seen in pairs)
    labels = tuple(model.classes_.tolist()) if rules.target.kind == "text" else ()
    return replace(rules, features=features, target=replace(rules.target, categories=labels))
