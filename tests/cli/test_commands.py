"""`fit`, `predict` and `report` against the library, and their mistakes and exit codes."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import claims, tailsvm

from tailsvm import (
    KernelQuantileRegressor,
    ParetoTailRegressor,
    RobustSVC,
    RobustSVR,
    SVMSearchCV,
    load,
    save,
)
from tailsvm._io.models import read_model

FEATURES = ["age", "day", "region"]
FIT = "fit claims.csv --features age,day,region --output m.tsvm"
QUICK = f"{FIT} --target loss --no-tune"


@pytest.mark.parametrize(
    ("flags", "model", "columns"),
    [
        ("", RobustSVR(), ["prediction"]),
        (
            "--loss huber --kernel matern32 --width 2 --lam 0.01",
            RobustSVR("huber", kernel="matern32", width=2, lam=0.01),
            ["prediction"],
        ),
        (
            "--quantiles 90%,0.5",
            KernelQuantileRegressor([0.9, 0.5]),
            ["quantile_0.9", "quantile_0.5"],
        ),
    ],
)
def test_the_commands_predict_what_the_library_does(flags, model, columns, table):
    tailsvm(f"{QUICK} {flags}")
    found = tailsvm("predict m.tsvm claims.csv").frame
    assert found.columns == [*table.columns, *columns]
    expected = model.fit(table[FEATURES], table["loss"]).predict(table[FEATURES])
    np.testing.assert_array_equal(found[columns].to_numpy(), expected.reshape(len(table), -1))


def test_text_is_classified_and_the_logistic_loss_gives_chances(table):
    facts = tailsvm(f"{FIT} --target fraud --loss logistic --no-tune --json").json
    found = tailsvm("predict m.tsvm claims.csv").frame
    model = RobustSVC("logistic").fit(table[FEATURES], table["fraud"])
    assert found["prediction"].to_list() == model.predict(table[FEATURES]).tolist()
    np.testing.assert_array_equal(found[:, -2:].to_numpy(), model.predict_proba(table[FEATURES]))
    assert found.columns[-2:] == ["probability_no", "probability_yes"]
    assert facts["accuracy"] == (found["prediction"] == table["fraud"]).mean()


def test_classes_written_as_numbers_are_pointed_out(table):
    table.with_columns((pl.col("fraud") == "yes").cast(int)).write_csv("claims.csv")
    line = f"{FIT} --target fraud --no-tune --json"
    assert "--categorical" in tailsvm(line).err
    for flag in ("--categorical fraud", "--loss hinge"):
        assert tailsvm(f"{line} {flag}").json["classes"] == ["0", "1"]


def test_a_tail_model_gives_value_at_risk_and_shortfall_at_any_level():
    table = claims(400)
    table.write_csv("claims.csv")
    assert "expected shortfall" in tailsvm(f"{QUICK} --tail 0.99 --threshold-quantile 0.8").out
    X, model = table[FEATURES], ParetoTailRegressor(KernelQuantileRegressor(), 0.8)
    model.fit(X, table["loss"])
    for flag, level in (("", 0.99), ("--tail 99.5%", 0.995)):
        found = tailsvm(f"predict m.tsvm claims.csv {flag}").frame
        np.testing.assert_allclose(found["median"], model.predict(X))
        np.testing.assert_allclose(
            found[f"value_at_risk_{level}"], model.predict_quantiles(X, level)
        )
        shortfall = model.expected_shortfall(X, level)
        np.testing.assert_allclose(found[f"expected_shortfall_{level}"], shortfall)


def test_fit_tunes_by_default_and_its_stored_command_gives_the_same_file(table):
    assert tailsvm(f"{FIT} --target loss --jobs 1 --json").json["tuned"]
    search = SVMSearchCV(RobustSVR()).fit(table[FEATURES], table["loss"])
    assert load("m.tsvm").best_params_ == search.best_params_
    tailsvm(shlex.join([*read_model("m.tsvm").origin.command, "--output", "again.tsvm"]))
    assert Path("again.tsvm").read_bytes() == Path("m.tsvm").read_bytes()


def test_sampling_weights_have_no_unit_and_repeats_count_rows(table):
    def predictions(frame, flags=""):
        frame.write_csv("weighted.csv")
        tailsvm(f"{QUICK.replace('claims', 'weighted')} {flags}")
        return tailsvm("predict m.tsvm claims.csv").frame["prediction"]

    in_days = table.with_columns(pl.col("exposure") * 365)
    years, days = (predictions(frame, "--weights exposure") for frame in (table, in_days))
    np.testing.assert_allclose(days, years, rtol=1e-6)
    counted = table.with_columns(times=pl.int_range(len(table)) % 3)
    repeated = table[np.repeat(np.arange(len(table)), counted["times"])]
    weighted = predictions(counted, "--weights times --weight-kind repeats")
    np.testing.assert_allclose(weighted, predictions(repeated), rtol=1e-6)


def test_a_category_that_has_no_weight_is_left_out(table):
    weights = pl.when(pl.col("region") == "South").then(0).otherwise("exposure")
    table.with_columns(exposure=weights).write_csv("claims.csv")
    run = tailsvm(f"{QUICK} --weights exposure")
    assert f"Left out {(table['region'] == 'South').sum()} rows with a weight of zero" in run.err
    table.with_columns(exposure=0).write_csv("claims.csv")
    assert "weight of zero" in tailsvm(f"{QUICK} --weights exposure", code=1).err


def test_results_go_to_standard_output_and_messages_to_standard_error():
    run = tailsvm(QUICK.replace("claims.csv", "-"), stdin=Path("claims.csv").read_bytes())
    assert run.out.startswith("Robust regression of loss\n")
    assert "Read as UTF-8" in run.err
    assert "Column 'day': dates" in run.err
    assert tailsvm("predict m.tsvm claims.csv --output p.csv").out == ""
    rows = tailsvm("predict m.tsvm - --json", stdin=Path("claims.csv").read_bytes()).json
    assert [row["row"] for row in rows] == list(range(2, 62))
    assert [row["prediction"] for row in rows] == pl.read_csv("p.csv")["prediction"].to_list()


@pytest.mark.filterwarnings("default")
def test_a_fit_that_stops_short_warns_in_one_line():
    run = tailsvm(f"{QUICK} --max-time 1e-9 --lam 1e-8 --json")
    assert "\nWarning: The fit reached --max-time" in run.err
    assert not run.json["converged"]


def test_a_model_from_python_serves_predict_and_report(table):
    X = table.select("age", "region", flagged=pl.col("fraud") == "yes")
    X.with_columns(table["loss"], table["exposure"]).write_csv("own.csv")
    model = RobustSVR().fit(X, table["loss"], table["exposure"])
    save(model, "m.tsvm")
    found = tailsvm("predict m.tsvm own.csv").frame["prediction"]
    np.testing.assert_array_equal(found, model.predict(X))
    assert "--target" in tailsvm("report m.tsvm own.csv -o r.html", code=1).err
    assert "Curves: " in tailsvm("report m.tsvm own.csv -o r.html -t loss --weights exposure").out
    assert "fitted in Python" in Path("r.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("X", "message"),
    [(np.eye(2), "no column names"), (pl.DataFrame({"grade": ["a", "A"]}), "differ only in case")],
)
def test_a_model_from_python_that_no_table_can_feed_is_refused(X, message):
    save(RobustSVR().fit(X, [1, 2]), "m.tsvm")
    assert message in tailsvm("predict m.tsvm claims.csv", code=1).err


def test_a_report_takes_the_training_rows_in_any_order_and_no_others(table):
    tailsvm(f"{QUICK} --weights exposure")
    table.reverse().write_parquet("reversed.parquet")
    assert tailsvm("report m.tsvm reversed.parquet -o r.html --json").json["held_out"]["rows"] == 60
    table[1:].write_csv("fewer.csv")
    assert "not the table" in tailsvm("report m.tsvm fewer.csv -o other.html", code=1).err
    assert not Path("other.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("fit claims.csv", 2, "--target"),
        ("fit claims.csv -t loss --quantiles 95", 2, "strictly between 0 and 1"),
        ("fit claims.csv -t loss --quantiles 0.9 --loss huber", 2, "give one of them"),
        ("fit claims.csv -t loss --loss hubert", 2, "'huber'"),
        ("fit claims.csv -t loss --lam 0", 2, "--lam must be a positive number"),
        ("fit claims.csv -t loss --threshold-quantile 0.9", 2, "needs --tail"),
        ("fit claims.csv -t loss --exposure exposure", 2, "--exposure needs --family poisson"),
        ("fit claims.csv -t loss --relativities t.csv", 2, "--relativities needs --family"),
        ("fit claims.csv -t loss --family gamma --relativities t.ods", 2, ".xlsx or .csv"),
        ("fit claims.csv -t loss --family gamma --table t.csv", 2, ".xlsx, .json or .sql"),
        ("fit claims.csv -t loss --family gamma --at day=1", 2, "need --table"),
        ("fit claims.csv -t loss --family poisson --large-claims off", 2, "gamma or tweedie"),
        ("fit claims.csv -t loss --family gamma --large-claims 2", 2, "auto, off or a weight"),
        ("fit claims.csv -t fraud --family binomial --exposure age", 2, "--exposure needs"),
        ("fit claims.csv -t loss --id region", 2, "--family or --distribution"),
        ("fit claims.csv -t loss --family gamma --spec absent.toml", 1, "absent.toml"),
        ("fit claims.csv -t loss --family gamma --power 1.5", 2, "needs --family tweedie"),
        ("fit claims.csv -t loss --family tweedie --power 3", 2, "between 1 and 2"),
        ("fit claims.csv -t loss --family gamma --cap high", 2, "a positive amount or auto"),
        ("fit claims.csv -t loss --family gamma --distribution", 2, "give one of them"),
        ("fit claims.csv -t loss --limit age", 2, "--limit needs --distribution"),
        ("fit claims.csv -t loss --distribution --layer 500,000xs0", 2, "like 500000xs250000"),
        ("fit claims.csv -t loss --family gamma --width 1", 2, "such as --kernel rbf"),
        ("fit claims.csv -t loss --family gamma --no-interactions --kernel rbf", 2, "or linear"),
        ("fit claims.csv -t loss --distribution --limit 4000", 1, "--limit takes a column"),
        ("evaluate claims.csv m.tsvm", 2, "then the table: m.tsvm claims.csv"),
        ("fit claims.csv -t fraud --family poisson", 1, "--family needs a target of numbers"),
        ("fit claims.csv -t loss --family gamma --exposure expo", 1, "Did you mean 'exposure'?"),
        ("fit claims.csv -t loos", 1, "Did you mean 'loss'?"),
        ("fit claims.csv -t loss --features age,regoin", 1, "Did you mean 'region'?"),
        ("fit claims.csv -t fraud --quantiles 0.5", 1, "needs a target of numbers"),
        ("fit claims.csv -t loss --decimal dash", 1, "point or comma"),
        ("fit absent.csv -t loss", 1, "absent.csv"),
        ("fit claims.csv -t loss --output nowhere/m.tsvm", 1, "does not exist"),
        ("fit claims.csv -t loss --output .", 1, "is a folder"),
        ("fit claims.csv -t loss --output same --report ./same", 1, "give two names"),
        ("predict absent.tsvm claims.csv", 1, "absent.tsvm"),
        ("predict claims.csv claims.csv", 1, "not a tailsvm model file"),
        ("demo danish --full-grid", 1, "Only the cauchy demo"),
    ],
)
def test_a_mistake_gets_a_message_and_an_exit_code(line, code, message):
    run = tailsvm(line, code=code)
    assert message in run.err
    assert run.out == ""
    assert os.listdir() == ["claims.csv"]


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        ("--mean", "fit the model with --distribution"),
        ("--layer 5xs1", "fit the model with --distribution"),
        ("--confidence 0.9", "or with --family poisson"),
        ("--exposure 1", "fit the model with --family"),
        ("--tail 0.99", "fit the model with --tail"),
        ("--quantiles 0.7", "Give --quantiles 0.5,0.9"),
    ],
)
def test_a_flag_that_does_not_fit_the_model_says_what_to_type(flags, remedy):
    tailsvm(f"{QUICK} --quantiles 0.5,0.9")
    assert remedy in tailsvm(f"predict m.tsvm claims.csv {flags}", code=1).err


def test_no_output_overwrites_an_input():
    tailsvm(QUICK)
    os.link("claims.csv", "alias.csv")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    for line in (
        "fit claims.csv -t loss --output ./claims.csv",
        "fit claims.csv -t loss --report alias.csv",
        "predict m.tsvm claims.csv --output claims.csv",
        "predict m.tsvm claims.csv --output m.tsvm",
        "report m.tsvm claims.csv --output claims.csv",
        "report m.tsvm claims.csv --output m.tsvm",
    ):
        assert "would overwrite an input" in tailsvm(line, code=1).err
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_a_large_file_goes_in_pieces_and_a_late_error_writes_nothing(table, monkeypatch):
    tailsvm(QUICK)
    whole = tailsvm("predict m.tsvm claims.csv").frame
    monkeypatch.setattr("tailsvm._io.tables.delimited.BLOCK", 500)
    pieces = tailsvm("predict m.tsvm claims.csv").frame
    assert pieces[:, :-1].equals(whole[:, :-1])
    np.testing.assert_allclose(pieces["prediction"], whole["prediction"], rtol=1e-9)
    pl.concat([table, table[:1].with_columns(age=pl.lit("old"))], how="vertical_relaxed").write_csv(
        "late.csv"
    )
    Path("p.csv").write_text("old")
    run = tailsvm("predict m.tsvm late.csv --output p.csv", code=1)
    assert "Column 'age', row 62: 'old' is not a number" in run.err
    assert Path("p.csv").read_text() == "old"
    assert tailsvm("predict m.tsvm late.csv", code=1).out == ""


def test_help_has_examples_and_loads_no_numerical_library():
    code = """if True:
        import contextlib, json, sys
        from tailsvm._cli import main
        for command in ([], ["fit"], ["predict"], ["evaluate"], ["report"], ["demo"]):
            with contextlib.suppress(SystemExit):
                main([*command, "--help"])
        print(json.dumps(list(sys.modules)), file=sys.stderr)
    """
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.count("  Example") == 5
    assert not {"numpy", "polars", "numba", "sklearn", "matplotlib"} & set(json.loads(run.stderr))
