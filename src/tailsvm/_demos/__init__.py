"""Pricing jobs and the thesis's experiments. They use the public API only, so they are examples."""

from importlib import import_module
from os import PathLike
from pathlib import Path

from tailsvm._errors import InputError

NAMES = ("motor", "pricing", "danish", "cauchy", "consistency")


class MissingExtra(ImportError):
    """A demo needs a package that a plain install lacks. The message says how to get it."""


def run(name: str, output_folder: str | PathLike[str], full_grid: bool = False) -> None:
    """Print a demo's tables, and save its plots in a folder, which is made if need be."""
    if name not in NAMES:
        raise InputError(f"There is no demo {name!r}; choose from {', '.join(NAMES)}.")
    if full_grid and name != "cauchy":
        raise InputError(f"Only the cauchy demo has a full grid; {name} has none.")
    import_module(f"tailsvm._demos.{name}").run(Path(output_folder))
    if full_grid:
        import_module("tailsvm._demos.full_grid").run(Path(output_folder))
