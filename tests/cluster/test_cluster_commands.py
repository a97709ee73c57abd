"""`--scheduler`, and folders of Parquet files."""

from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from command_line import claims, policies, tailsvm
from sklearn.base import clone

from tailsvm import RatingTable, load
from tailsvm._cluster import sample

FIT = "--target loss --features age,region --weights exposure --quantiles 0.5,0.9 --json"


@pytest.fixture
def on_cluster(cluster, tmp_path, monkeypatch):
    """The flag. The working folder has one table twice: as a file, and as Dask would save it."""
    monkeypatch.chdir(tmp_path)
    row = pl.int_range(pl.len())
    table = claims(900).with_columns(
        age=pl.when(row % 100 != 7).then("age"),
        region=pl.when(row == 501).then(pl.lit("Rare isle")).otherwise("region"),
        exposure=pl.when(row == 3).then(0.0).otherwise("exposure"),
    )
    table.write_parquet("all.parquet")
    dd.from_pandas(table.to_pandas(), 11).to_parquet("folder")
    pl.read_parquet("folder/part.0.parquet").clear().write_parquet("folder/part.11.parquet")
    return f"--scheduler {cluster.scheduler_address}"


def test_a_folder_on_a_cluster_gives_the_model_and_the_output_of_the_file(on_cluster):
    one = tailsvm(f"fit all.parquet {FIT} --no-tune -o one.tsvm").json
    many = tailsvm(f"fit folder {FIT} --no-tune -o many.tsvm {on_cluster}").json
    assert many["converged"]
    assert many["rows"] == one["rows"] == 899
    assert [many["width"], *many["lam"]] == pytest.approx([one["width"], *one["lam"]])

    expected = tailsvm("predict many.tsvm all.parquet --missing drop")
    for flag in ("", on_cluster):
        found = tailsvm(f"predict many.tsvm folder --missing drop {flag}")
        assert found.frame.drop("age", "day").equals(expected.frame.drop("age", "day"))
        assert "row 8, 108, 208" in found.err
    ours, theirs = expected.frame, tailsvm("predict one.tsvm all.parquet").frame
    assert (ours["quantile_0.9"] / theirs["quantile_0.9"] - 1).abs().max() < 0.01
    assert "distributed rows" in tailsvm("report many.tsvm folder -o page.html", code=1).err


def test_a_tariff_of_a_folder_is_that_of_the_file_and_so_is_its_check(on_cluster, tmp_path):
    table = policies(3000).select("age", "region", "years", "claims")
    table = table.with_columns(discount=pl.when(pl.col("age") % 2 == 0).then(0.8).otherwise(1.0))
    table.write_parquet("book.parquet")
    (tmp_path / "book").mkdir()
    for number, part in enumerate([*table.iter_slices(700), table.clear()]):
        part.write_parquet(f"book/part.{number}.parquet")
    (tmp_path / "s.toml").write_text('[factors.age]\nmonotone = "decreasing"\n')
    flags = "-t claims --family poisson --exposure years --offset discount --spec s.toml --json"
    tailsvm(f"fit book.parquet {flags} -o one.tsvm")
    assert (
        tailsvm(f"fit book {flags} -o many.tsvm --table many.json {on_cluster}").json["rows"]
        == 3000
    )
    assert (
        np.diff(RatingTable.read("many.json").relativities("age")["relativity"][:-1]) <= 0
    ).all()
    one, many = (
        tailsvm(f"predict {name}.tsvm book").frame["prediction"] for name in ("one", "many")
    )
    np.testing.assert_allclose(many, one, rtol=0.01)
    here, there = (
        tailsvm(f"evaluate many.tsvm book --json {flag}").json for flag in ("", on_cluster)
    )
    for name in ("rows", "loss", "actual", "expected"):
        assert there[name] == pytest.approx(here[name])
    assert there["expected"] == pytest.approx(table["claims"].sum())
    table[:5].with_columns(years=0.0, claims=1).write_parquet("book/part.9.parquet")
    with patch.object(sample, "SIZE", 100):
        assert "exposure of zero" in tailsvm(f"fit book {flags} {on_cluster}", code=1).err


def test_tuning_uses_a_sample_and_the_fit_all_rows(on_cluster, monkeypatch):
    monkeypatch.setattr(sample, "SIZE", 150)
    run = tailsvm(
        f"fit folder -t loss --features age,region --kernel matern52 -o m.tsvm {on_cluster}"
    )
    assert "tuned on the sample" in run.err
    assert "Rare isle" not in run.err
    search = load("m.tsvm")
    assert search.best_estimator_._fitted.total_weight == 900
    again = clone(search.estimator).set_params(**search.best_params_)
    assert again.get_params() == search.best_estimator_.get_params()
    tuned = search.cv_results_["params"][search.best_index_]["lam"]
    assert search.best_estimator_.lam_ == pytest.approx(tuned * (150 / 900) ** 0.75, rel=0.05)
    assert tailsvm("predict m.tsvm all.parquet").frame["prediction"][501] > 0


def test_subfolders_give_a_column_and_an_index_does_not(on_cluster):
    rows = dd.from_pandas(claims(300).select("age", "fraud", "region").to_pandas(), 2)
    rows.to_parquet("nested", partition_on=["region"])
    for flag in ("", on_cluster):
        facts = tailsvm(f"fit nested -t fraud --no-tune --json -o m.tsvm {flag}").json
        assert [column["name"] for column in facts["features"]] == ["age", "region"]
        assert facts["classes"] == ["no", "yes"]
        found = tailsvm(f"predict m.tsvm nested {flag}").frame
        assert set(found["region"]) == {"North", "South", "Zürich"}
        assert np.mean((found["prediction"] == found["fraud"]).to_numpy()) == facts["accuracy"]


def test_a_single_file_is_tuned_on_the_cluster_to_the_same_model(on_cluster):
    claims(80).write_csv("small.csv")
    line = "fit small.csv -t loss --features age --kernel rbf --width 1 --json"
    assert tailsvm(f"{line} {on_cluster}").json == tailsvm(line).json


@pytest.mark.parametrize("flag", ["--report page.html", "--tail 0.99", "--loss hard_margin"])
def test_flags_that_need_all_rows_are_refused_by_name(flag, on_cluster):
    message = tailsvm(f"fit folder -t loss {flag} {on_cluster}", code=1).err
    assert flag.split()[0] in message
    assert "cannot run on distributed rows" in message


def test_what_is_wrong_with_a_folder_is_named(on_cluster, tmp_path):
    (tmp_path / "empty").mkdir()
    assert "holds no Parquet files" in tailsvm(f"fit empty -t loss {on_cluster}", code=1).err
    assert "Did you mean 'loss'" in tailsvm(f"fit folder -t los {on_cluster}", code=1).err
    (tmp_path / "folder" / "part.4.parquet").write_text("Not Parquet")
    assert "In part.4.parquet" in tailsvm(f"fit folder -t loss {on_cluster}", code=1).err
    assert "as Parquet" in tailsvm("fit folder -t loss", code=1).err
