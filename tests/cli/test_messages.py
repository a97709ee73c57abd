"""What reaches a terminal or a page: the user's mistakes, but no bug and no control character."""

import io
import pickle
import re
import subprocess
import sys
import warnings
from pathlib import Path

import polars as pl
import pytest
from command_line import tailsvm

from tailsvm._cli.advice import reworded
from tailsvm._errors import AtRows, ColumnName, DataWarning, InputError, Parameter
from tailsvm._report import page
from tailsvm._report.blocks import Section

CONTROL = re.compile("[\x1b\x9b\x07\u202e]")


def test_a_bug_is_not_shown_as_the_users_mistake(monkeypatch):
    def faulty(*arguments, **options):
        raise ValueError("a bug")

    monkeypatch.setattr("tailsvm.RobustSVR.fit", faulty)
    with pytest.raises(ValueError, match="a bug"):
        tailsvm("fit claims.csv -t loss --no-tune")
    with pytest.raises(ValueError, match="a bug"):
        page.built(faulty, None)


def test_advice_in_flags_leaves_the_users_own_text_alone():
    inner = DataWarning("Column ", ColumnName("max_time row 1"), " is odd in ", AtRows(0, 2), ".")
    error = InputError(inner, " Set ", Parameter("min_shape", 0), " or ", Parameter("groups"))
    error = pickle.loads(pickle.dumps(error))
    assert (error.parameter, error.column, error.rows) == ("min_shape", "max_time row 1", (0, 2))
    assert str(error) == "Column 'max_time row 1' is odd in rows 0, 2. Set min_shape=0 or groups"
    assert reworded(error, [7, 8, 11]) == (
        "Column 'max_time row 1' is odd in rows 7, 11. Set --min-shape 0 or --id"
    )


def test_a_page_shows_each_distinct_warning_once():
    def build(study):
        for ending in [f"'x{i % 3}' is odd" for i in range(6)] + [
            f"gap {g}" for g in (1, 0.2, 1e-9)
        ]:
            warnings.warn(f"An opening of more than 25 characters: {ending}.", stacklevel=1)
        return Section([])

    assert len(page.built(build, None).blocks) == 3 + 2


@pytest.mark.slow
def test_control_characters_are_escaped_on_a_terminal_and_a_page_but_kept_in_a_file(
    table, monkeypatch
):
    frame = table.select(
        pl.col("region").replace("North", "N\x9b31m\u202eorth").alias("re\x9bgion"),
        pl.col("fraud").replace("yes", "y\x9bes"),
        remark=pl.lit("\x1b]0;title\x07"),
    )
    frame.write_csv("t.csv")
    run = tailsvm("fit t.csv -t fraud --no-tune -o m.tsvm --report r.html")
    html = Path("r.html").read_text("utf-8")
    assert all("re\\u009bgion" in text for text in (run.out, html))
    assert not CONTROL.search(run.out + run.err + html)
    assert tailsvm("predict m.tsvm t.csv").frame[:, :3].equals(frame)

    class Terminal(io.TextIOWrapper):
        def isatty(self):
            return True

    monkeypatch.setattr("command_line.io.TextIOWrapper", Terminal)
    assert not CONTROL.search(tailsvm("predict m.tsvm t.csv").out)


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
def test_a_report_names_the_range_of_a_target_that_overflows(table):
    table.select("age", loss=table["loss"].scatter([0, 1, 2], [1e308, 1e308, -1e308])).write_csv(
        "t.csv"
    )
    tailsvm("fit t.csv -t loss --no-tune --report r.html")
    assert "runs from -1e+308 to 1e+308" in Path("r.html").read_text("utf-8")


def test_an_empty_file_or_a_missing_folder_is_refused_before_numpy_is_imported():
    Path("empty.csv").touch()
    code = """if True:
        import contextlib, sys
        from tailsvm._cli import main
        for line in ("fit empty.csv -t y", "fit claims.csv -t y -o no/m", "predict absent -"):
            with contextlib.suppress(SystemExit):
                main(line.split())
        print("numpy" in sys.modules or "polars" in sys.modules)
    """
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout == "False\n"
    assert all(text in run.stderr for text in ("is empty", "does not exist", "absent"))
