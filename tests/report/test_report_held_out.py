"""Which rows a report holds out, and that recurring risks and copies do not mislead it."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import claims, tailsvm

from tailsvm._evaluation.chance import Weights
from tailsvm._io.tables import read_training
from tailsvm._report.sampling import in_order
from tailsvm._report.splitting import Plan, split

pytestmark = pytest.mark.slow
COUNTS = "-t n --family poisson --exposure years"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(table, flags):
    table.write_csv("t.csv")
    found = tailsvm(f"fit t.csv -o m.tsvm --report r.html --json {flags}").json["report"]
    return found, Path("r.html").read_text("utf-8")


def panel(n_policies, n_years, seed=0):
    """Policyholders who differ greatly, in ways that no column shows."""
    rng = np.random.default_rng(seed)
    own = np.tile(np.arange(n_policies), n_years)
    past = np.arange(len(own)) // n_policies
    columns = {
        "policy": np.char.add("P", np.arange(n_policies).astype(str))[own],
        "age": rng.integers(18, 80, n_policies)[own] + past,
        "value": rng.integers(50, 400, n_policies)[own],
        "power": rng.integers(40, 200, n_policies)[own],
        "year": 2018 + past,
        "years": 1.0,
    }
    return pl.DataFrame(columns | {"n": rng.poisson(rng.gamma(0.5, 1, n_policies)[own])})


@pytest.mark.parametrize("flags", ["--id policy", "--features age,value,power,year"])
def test_a_panels_gini_is_that_for_new_business(flags):
    found, page = report(panel(1000, 5), f"{COUNTS} {flags}")
    assert found["held_out"]["what"] == "other policyholders"
    assert "as new business would be" in page
    assert abs(found["held_out"]["gini"]) < 0.1  # The truth is 0.
    assert "clearly better" not in found["summary"]["held_out"]
    assert "P17" not in page


def test_new_policyholders_in_each_year_are_tested_on_the_last_one():
    table = panel(3000, 1).with_columns(year=2018 + pl.row_index() % 4).drop("policy")
    found, page = report(table, COUNTS)
    assert found["held_out"]["total"]["actual"] == table.filter(year=2021)["n"].sum()
    assert "the last period: year from 2021 on" in page


def test_years_of_birth_are_no_periods_and_the_split_ignores_the_order_of_the_rows():
    table = panel(300, 3).with_columns(born=pl.col("year") - pl.col("age")).drop("year", "policy")
    tested = []
    for rows in (table, table.sample(fraction=1, shuffle=True, seed=0), table[:300]):
        rows.write_csv("t.csv")
        read = read_training("t.csv", "n", exposure="years")
        found = split(read, in_order(read), Plan(is_tariff=True))
        tested.append(sorted(read.X[found.pairs[0][1]].rows()))
        assert found.what == "other policyholders"
    assert tested[0] == tested[1]


@pytest.mark.parametrize("flags", ["", "--weights times --weight-kind repeats"])
def test_a_curve_that_follows_copies_of_its_rows_is_found_out(flags):
    rng = np.random.default_rng(0)
    once = pl.DataFrame(
        {"x": rng.random(250), "z": rng.random(250), "y": rng.pareto(2, 250), "times": 3}
    )
    table = once if flags else pl.concat([once] * 3)
    found, _ = report(
        table, f"-t y --features x,z --quantiles 0.95 --no-tune --width 0.2 --lam 1e-7 {flags}"
    )
    assert found["held_out"]["model"]["share_above"][0] > 0.15
    assert "oo many lie above the 95% quantile" in found["summary"]["held_out"]


def test_three_copies_of_each_row_leave_the_error_of_a_mean_as_it_was():
    once, variances = claims(400)["age", "day", "loss"].with_columns(times=3), []
    for rows, weights in ((once, None), (pl.concat([once] * 3), None), (once, "times")):
        rows.write_csv("t.csv")
        table = read_training("t.csv", "loss", ["age", "day"], weights)
        variances.append(Weights.of(table, "repeats").mean(table.y.to_numpy())[1])
    assert variances == pytest.approx([once["loss"].var(ddof=0) / 400] * 3, rel=0.02)
