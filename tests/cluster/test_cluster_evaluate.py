"""`evaluate --scheduler` adds up its parts' sums to the figures of one table."""

import numpy as np
import polars as pl
import pytest
from command_line import policies, tailsvm

from tailsvm._cluster import sample


def test_a_folder_on_a_cluster_gets_the_check_of_the_file(cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    policies(2000).write_parquet("old.parquet")
    tailsvm(
        "fit old.parquet -t cost --features age,region --family tweedie --exposure years -o m.tsvm"
    )
    row = pl.row_index()
    table = policies(4000, seed=1).with_columns(
        premium=900 * pl.col("years"), year=2022 + row % 3, w=1 + row % 4
    )
    table.write_parquet("all.parquet")
    (tmp_path / "folder").mkdir()
    for at, part in enumerate(table.sort("region").iter_slices(1500)):
        part.write_parquet(f"folder/part.{at}.parquet")
    monkeypatch.setattr(sample, "SIZE", 1000)
    flags = "--by region --against premium --period year --weights w --json"
    one = tailsvm(f"evaluate m.tsvm all.parquet {flags}").json
    many = tailsvm(f"evaluate m.tsvm folder {flags} --scheduler {cluster.scheduler_address}").json
    for name in ("rows", "loss", "constant_loss", "total", "sizes", "flags"):
        assert many[name] == pytest.approx(one[name])
    for ours, theirs in zip(
        many["by"]["region"] + many["drift"], one["by"]["region"] + one["drift"], strict=True
    ):
        assert ours == pytest.approx(theirs)
    for name in ("difference", "standard_error", "share_up"):
        assert many["comparison"][name] == pytest.approx(one["comparison"][name])
    assert many["gini"] == pytest.approx(one["gini"], abs=1e-4)
    assert np.sum([each["actual"] for each in many["deciles"]]) == pytest.approx(one["actual"])
