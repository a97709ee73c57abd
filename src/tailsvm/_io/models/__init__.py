"""Model files: a versioned zip of JSON and arrays, without pickle. docs/model-files.md is the
format's definition, and tests/io/format_1 holds files that every later version must open."""

import os
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from tailsvm._errors import InputError
from tailsvm._estimators.protocol import Model, describe
from tailsvm._io.models import (
    additive,
    archive,
    distribution,
    estimators,
    origin,
    parts,
    tails,
    tariff,
)
from tailsvm._io.models.origin import Origin
from tailsvm._io.models.values import Packer, Unpacker, refuse
from tailsvm._io.tables import conform
from tailsvm.tails import GPDFit

__all__ = ["ModelFile", "Origin", "load", "read_model", "save", "write_model"]

RECORDS = (
    *parts.RECORDS,
    *additive.RECORDS,
    *estimators.RECORDS,
    *tariff.RECORDS,
    *tails.RECORDS,
    *distribution.RECORDS,
    *origin.RECORDS,
)
# What constructors raise for values that pass a field's check, but do not go together.
_MISFITS = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RecursionError)


@dataclass(frozen=True)
class ModelFile:
    model: Any
    origin: Origin | None = None  # None unless the command line fitted the model.


@dataclass(frozen=True)
class _FrameReader:
    """Reads a frame as the command line read the model's table."""

    origin: Origin

    def __call__(self, frame: Any) -> Any:
        return conform(frame, rules=self.origin.rules)


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file. An existing file is replaced atomically.

    The file holds some training rows, as the centres of the fitted functions. A kernel, loss or
    map of your own raises `InputError`, since a file holds no code.

    Parameters
    ----------
    model : a fitted estimator or search of tailsvm's, or a GPDFit
        What to save.
    path : str or path
        Where to save it, by custom with the ending .tsvm.

    Examples
    --------
    >>> import tempfile, tailsvm
    >>> model = tailsvm.RobustSVR().fit([[0], [1], [2]], [1.0, 3.0, 2.0])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tailsvm.save(model, f"{folder}/model.tsvm")
    """
    curves = describe(model).curves if isinstance(model, Model) else None
    reader = curves and curves.reader  # A model from the command line goes on reading frames so.
    write_model(ModelFile(model, reader.origin if isinstance(reader, _FrameReader) else None), path)


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` or `tailsvm fit` wrote. No code from the file is run.

    Raises `InputError` for a file that is cut, altered, too large or of a newer format.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    estimator or GPDFit
        The fitted model. One from the command line reads a frame as that reads its tables: columns
        are found by name, and text such as "Yes" or a date is converted.

    Examples
    --------
    >>> import tempfile, tailsvm
    >>> model = tailsvm.RobustSVC().fit([[0], [1], [4], [5]], ["a", "a", "b", "b"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tailsvm.save(model, f"{folder}/model.tsvm")
    ...     tailsvm.load(f"{folder}/model.tsvm").predict([[4.5]]).tolist()
    ['b']
    """
    content = read_model(path)
    if content.origin is not None and (found := describe(content.model)).curves:
        reader = _FrameReader(content.origin)
        found.estimator.__tailsvm_adopt__(replace(found.curves, reader=reader))
    return content.model


def write_model(content: ModelFile, path: str | os.PathLike[str]) -> None:
    if isinstance(content.model, str | os.PathLike):
        raise InputError("save takes the model first, and then the path.")
    packer = Packer(RECORDS)
    packed = {"model": packer.pack(content.model), "origin": packer.pack(content.origin)}
    if not _is_model(content.model):
        refuse(content.model)
    try:  # Whatever is written must load, even if settings were changed after the fit.
        _unpack(packed, packer.arrays)
    except archive.Damaged as error:
        raise InputError(f"This model cannot be saved: {error}.") from None
    archive.write(path, packed, packer.arrays)


def read_model(path: str | os.PathLike[str]) -> ModelFile:
    try:
        return _unpack(*archive.read(path))
    except archive.Damaged as error:
        raise InputError(
            f"The model file {path} is damaged: {error}. Copy it anew, or fit the model again."
        ) from None
    except archive.Unknown as error:
        raise InputError(
            f"In the model file {path}, {error}, which this version does not know and which may "
            "change its predictions. Upgrade tailsvm."
        ) from None


def _unpack(document: dict[str, Any], members: dict[str, bytes]) -> ModelFile:
    unpack = Unpacker(RECORDS, members, is_strict=document.get("version") != 1).unpack
    try:
        content = ModelFile(unpack(document.get("model")), unpack(document.get("origin")))
        if not _is_model(content.model) or not isinstance(content.origin, Origin | None):
            raise archive.Damaged("it holds no model")
    except archive.Unknown:
        raise
    except _MISFITS as error:
        raise archive.Damaged(str(error).rstrip(".")[:200]) from None
    return content


def _is_model(model: Any) -> bool:
    """Raises `NotFittedError` for an estimator that has not been fitted."""
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
        return True
    return isinstance(model, GPDFit)
