"""The commands and their flags. The work is imported on use, so that --help answers at once."""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import tailsvm
from tailsvm._cli.terminal import fail

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"tailsvm {tailsvm.__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[
        bool, Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Curves, quantiles, classes and tails that heavy-tailed data do not lead astray."""


@app.command()
def demo(
    name: Annotated[Literal["danish", "cauchy", "consistency"], Argument(help="Which example.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FOLDER", help="Where its files go.")
    ] = Path("output"),
    full_grid: Annotated[
        bool, Option("--full-grid", help="Search the thesis's whole grid, which takes longer.")
    ] = False,
) -> None:
    """Run a worked example, and write its figures to a folder.

    \b
    Example:
      tailsvm demo danish
    """
    demos = import_module("tailsvm._demos")
    try:
        demos.run(name, output, full_grid=full_grid)
    except demos.MissingExtra as error:
        fail(str(error))
