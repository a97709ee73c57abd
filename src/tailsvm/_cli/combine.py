"""`tailsvm combine`: the product or the sum of rating tables."""

import operator
from functools import reduce
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from tailsvm._cli.outputs import check_files
from tailsvm._cli.terminal import say


def combine(
    tables: Annotated[
        list[Path], Argument(metavar="TABLE...", help="Rating tables (.xlsx, .json) or tariffs.")
    ],
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="FILE", help="The new table: .xlsx, .json or .sql."),
    ],
    is_sum: Annotated[
        bool, Option("--sum", help="Add the tables as perils, named after their files.")
    ] = False,
    loading: Annotated[
        float, Option(metavar="FACTOR", help="Multiply every price by this, such as 1.25.")
    ] = 1.0,
) -> None:
    """Multiply rating tables, such as frequency and severity, or add them.

    One table alone is written again, in the format of --output.

    \b
    Examples:
      tailsvm combine counts.xlsx sizes.xlsx --output premium.xlsx
      tailsvm combine premium.xlsx glass.xlsx --sum --loading 1.25 --output total.xlsx
      tailsvm combine total.xlsx --output total.sql
    """
    check_files(tables, {"--output": output})
    from tailsvm._cli.saved import read_rating_table
    from tailsvm._rating.combining import respelt
    from tailsvm._rating.table import SUFFIXES

    if output.suffix.lower() not in SUFFIXES:
        raise BadParameter(
            f"--output needs a name that ends in .xlsx, .json or .sql, not {output}."
        )
    if not 0 < loading < float("inf"):
        raise BadParameter(f"--loading must be a positive factor, not {loading:g}.")
    parts = list(map(read_rating_table, tables))
    if is_sum:
        parts = [part.named(path.stem) for part, path in zip(parts, tables, strict=True)]
    join = operator.add if is_sum else operator.mul
    table = reduce(lambda left, right: join(left, respelt(right, left)), parts)
    table = table if loading == 1 else table * loading
    table.save(output)
    say(f"Wrote a rating table of {table.n_cells:,} relativities to {output}.")
