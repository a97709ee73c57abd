"""Gaps, new categories and free text, from the table to the predictions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from command_line import claims, tailsvm

from tailsvm import DataWarning, RobustSVR, load

FIT = "fit t.csv -t loss --no-tune -o m.tsvm"


def with_gaps(table):
    return table.select(
        table["age"].scatter([3, 7], None), table["region"].scatter([7, 9], None), "loss"
    )


def test_every_row_is_used_and_predicted_as_in_python(table):
    (frame := with_gaps(table)).write_csv("t.csv")
    run = tailsvm(f"{FIT} --json")
    assert run.json["rows"] == 60
    assert "takes as missing: 2 in 'age', 2 in 'region'." in run.err
    expected = RobustSVR().fit(frame[:, :2], frame["loss"]).predict(frame[:, :2])
    np.testing.assert_array_equal(tailsvm("predict m.tsvm t.csv").frame["prediction"], expected)


def test_missing_can_be_dropped_or_refused(table):
    with_gaps(table).write_csv("t.csv")
    assert "Column 'age', row 5: the cell is empty" in tailsvm(f"{FIT} --missing error", code=1).err
    assert tailsvm(f"{FIT} --missing drop --json").json["rows"] == 57
    assert not tailsvm("predict m.tsvm t.csv").frame["prediction"].has_nulls()
    assert tailsvm("predict m.tsvm t.csv --missing drop").frame["prediction"].null_count() == 3
    assert "row 5" in tailsvm("predict m.tsvm t.csv --missing error", code=1).err


def test_what_is_new_is_predicted_and_told_once_for_the_whole_file(table, monkeypatch):
    table.select("age", "region", "loss").write_csv("t.csv")
    tailsvm(FIT)
    new = table.select(
        table["age"].scatter([0, 59], 9_000), table["region"].scatter([1, 30, 58], "West")
    )
    new.write_csv("new.csv")
    monkeypatch.setattr("tailsvm._io.tables.delimited.BLOCK", 200)
    run = tailsvm("predict m.tsvm new.csv")
    assert run.err.count("Warning") == 2
    assert "3 rows in 'region' (such as 'West')" in run.err
    assert "'age' lies far outside its training range in 2 rows, such as 9000" in run.err
    with pytest.warns(DataWarning):
        np.testing.assert_allclose(run.frame["prediction"], load("m.tsvm").predict(new))
    assert "'West' was not seen" in tailsvm("predict m.tsvm new.csv --missing error", code=1).err


def test_free_text_changes_no_prediction(table):
    table.write_csv("t.csv")
    tailsvm(FIT)
    expected = tailsvm("predict m.tsvm t.csv").frame["prediction"]
    table.with_columns(remark=pl.format("hit a wall at {}", pl.row_index() % 42)).write_csv("t.csv")
    assert "Left out column 'remark'" in tailsvm(FIT).err
    assert tailsvm("predict m.tsvm t.csv").frame["prediction"].equals(expected)


def test_python_predicts_from_the_frame_that_pandas_reads(table):
    table.with_columns(pl.col("fraud").str.to_titlecase()).reverse()[:, ::-1].write_csv("t.csv")
    tailsvm(FIT)
    expected = tailsvm("predict m.tsvm t.csv").frame["prediction"]
    np.testing.assert_allclose(load("m.tsvm").predict(pd.read_csv("t.csv")), expected)


def test_a_table_without_rows_gives_the_header():
    claims().write_csv("t.csv")
    tailsvm(f"{FIT} --quantiles 0.5,0.9")
    claims().clear().write_csv("t.csv")
    assert tailsvm("predict m.tsvm t.csv --quantiles 0.9").out.endswith(",loss,quantile_0.9\n")


@pytest.mark.parametrize("flags", ["", "--quantiles 0.5"])
def test_a_median_of_costs_that_are_mostly_zero_names_the_family(flags, table):
    costs = pl.when(pl.row_index() % 5 == 0).then("loss").otherwise(0)
    table.select("age", loss=costs).write_csv("t.csv")
    message = tailsvm(f"{FIT} {flags}").err
    assert "as a median does" in message
    assert "give --family tweedie" in message


@pytest.mark.parametrize("target", ["loss", "fraud"])
@pytest.mark.parametrize("n_rows", [2, 60])
def test_a_training_error_is_never_shown_as_accuracy(target, n_rows, table):
    table.unique("fraud" if n_rows == 2 else None, maintain_order=True).write_csv("t.csv")
    text = tailsvm(f"fit t.csv -t {target} --features age --no-tune").out
    assert "Training error" in text
    assert "figures on training rows flatter a model" in text
    assert "accuracy" not in text.lower()


@pytest.mark.parametrize("n_rows", [1, 60])
def test_a_target_of_one_value_is_no_perfect_fit(n_rows, table):
    table.head(n_rows).select("age", loss=100).write_csv("t.csv")
    assert "there is nothing to learn" in tailsvm(FIT).err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "target"), [("ausautoBI8999", "AggClaim"), ("fremarine", "ClaimCharge")]
)
def test_no_row_of_a_real_table_is_lost(name, target, outside_data):
    frame = pl.read_parquet(outside_data / "claims" / f"{name}.parquet").sample(1200, seed=0)
    frame[:600].write_csv("t.csv")
    frame[600:].write_csv("new.csv")
    assert tailsvm(f"fit t.csv -t {target} --no-tune -o m.tsvm --json").json["rows"] == 600
    run = tailsvm("predict m.tsvm new.csv")
    assert run.frame["prediction"].is_finite().sum() == 600
    assert len(run.err.splitlines()) <= 4
