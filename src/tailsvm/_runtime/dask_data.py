"""Dask's collections, recognised without importing Dask."""

from typing import Any

from tailsvm._errors import InputError


def is_distributed(*values: Any) -> bool:
    """Whether any value is a Dask collection."""
    return any(type(value).__module__.partition(".")[0] == "dask" for value in values)


def without_remote_rows(X: Any) -> Any:
    """For a Dask collection, an empty local one with its columns and their types."""
    if not is_distributed(X):
        return X
    from dask.dataframe.utils import make_meta

    return make_meta(X)


def refuse_distributed(what: str, *values: Any) -> None:
    """NumPy would gather a Dask collection without a word, so whatever needs rows asks first."""
    if is_distributed(*values):
        raise InputError(
            f"{what} cannot run on distributed rows. Give it rows that fit in memory, "
            "such as frame.sample(frac=0.01).compute()."
        )
