"""`evaluate` passes rows from the same source, flags what has changed, and sums rightly."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import claims, policies, tailsvm
from scipy.stats import binomtest, fisher_exact, norm
from sklearn.metrics import log_loss, mean_pinball_loss

from tailsvm import KernelQuantileRegressor, load, save
from tailsvm._evaluation.chance import binomial_p

QUICK = "fit t.csv --features age,region -o m.tsvm --no-tune"


def check(frame, flags=""):
    frame.write_csv("new.csv")
    return tailsvm(f"evaluate m.tsvm new.csv --json {flags}").json


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "flags"),
    [
        ("claims", "--family poisson --exposure years"),
        ("cost", "--family tweedie --exposure years"),
        ("loss", "--family gamma"),
        ("loss", "--quantiles 0.5,0.9"),
        ("loss", "--loss huber"),
        ("loss", "--distribution"),
    ],
)
def test_fresh_rows_pass_and_inflation_or_a_shift_is_flagged(target, flags):
    source, n_rows, by = (claims, 1200, "day") if target == "loss" else (policies, 6000, "broker")
    source(n_rows).write_csv("t.csv")
    tailsvm(f"{QUICK} -t {target} {flags}")
    fresh = source(n_rows, seed=1)
    assert check(fresh, f"--by region,{by}")["flags"] == []
    inflated = check(fresh.with_columns(pl.col(target) * 1.2))
    assert inflated["total"]["is_flagged"] or inflated["sizes"]["is_flagged"]
    assert inflated["drifted"] == []
    assert check(fresh.with_columns(pl.col("age") + 8))["drifted"] == ["age"]


@pytest.mark.slow
def test_one_wrong_group_of_many_is_flagged_and_one_huge_claim_is_not():
    policies(6000).write_csv("t.csv")
    tailsvm(f"{QUICK} -t cost --family tweedie --exposure years")
    fresh = policies(6000, seed=1).with_columns(agent=pl.format("A{}", pl.row_index() % 20))
    wrong = fresh.with_columns(pl.col("cost") * pl.when(agent="A7").then(4).otherwise(1))
    groups = check(wrong, "--by agent")["by"]["agent"]
    assert [group["label"] for group in groups if group["is_flagged"]] == ["A7"]
    totals = dict(wrong.group_by("agent").agg(pl.sum("cost")).iter_rows())
    assert {group["label"]: group["actual"] for group in groups} == pytest.approx(totals)
    assert (
        check(fresh.with_columns(fresh["cost"].scatter(0, 3e6)), "--by agent,broker")["flags"] == []
    )


@pytest.mark.slow
def test_a_table_of_few_totals_is_tested_by_its_many_claims():
    def cells(seed):
        sums = pl.sum("claims", "years")
        return policies(4000, seed).group_by(pl.col("age") // 20, "region").agg(sums)

    cells(0).write_csv("t.csv")
    tailsvm(f"{QUICK} -t claims --family poisson --exposure years")
    assert check(cells(1))["flags"] == []
    total = check(cells(1).with_columns(pl.col("claims") * 1.2))["total"]
    assert total["is_flagged"]
    poisson_reach = norm.isf(0.005 / 2) * np.sqrt(2 / total["expected"])
    assert total["upper"] - 1 < 1.5 * poisson_reach


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["--features age --lam 0.01", "--distribution --no-features"])
def test_inflation_is_measured_among_the_claims_that_are_not_zero(flags):
    def costs(seed):
        return claims(500, seed).with_columns(pl.col("loss") * (pl.row_index() % 5 > 0))

    costs(0).write_csv("t.csv")
    tailsvm(f"fit t.csv -t loss -o m.tsvm {flags}")
    sizes = check(costs(1).with_columns(pl.col("loss") * 1.5))["sizes"]
    assert 1 < sizes["lower"] < 1.5 < sizes["upper"]


def test_the_loss_and_the_coverage_count_ties_rightly():
    def costs(seed):
        return claims(300, seed).with_columns(pl.col("loss") * (pl.row_index() % 5 == 0))

    costs(0).write_csv("t.csv")
    tailsvm(f"{QUICK} -t loss --quantiles 0.05,0.5,0.9")
    new = costs(1)
    found, y, curves = check(new), new["loss"].to_numpy(), load("m.tsvm").predict(new)
    losses = [
        mean_pinball_loss(y, q, alpha=a) for q, a in zip(curves.T, (0.05, 0.5, 0.9), strict=True)
    ]
    assert found["loss"] == pytest.approx(np.mean(losses))
    assert [each["above"] for each in found["coverage"]] == (y[:, None] > curves).sum(0).tolist()
    assert [each["tied"] for each in found["coverage"]][:2] == [240, 240]
    assert found["flags"] == []


def test_a_classifier_is_checked_on_its_probabilities():
    claims(300).write_csv("t.csv")
    tailsvm(f"{QUICK} -t fraud --loss logistic")
    new = claims(300, seed=1)
    found, chances = check(new), load("m.tsvm").predict_proba(new)
    assert found["loss"] == pytest.approx(log_loss(new["fraud"], chances))
    assert found["actual"] == (new["fraud"] == "yes").sum()
    assert found["expected"] == pytest.approx(chances[:, 1].sum())
    new.with_columns(new["fraud"].scatter(3, "maybe")).write_csv("new.csv")
    assert "row 5: 'maybe' is not one of" in tailsvm("evaluate m.tsvm new.csv", code=1).err


def test_weights_that_are_repeats_equal_repeated_rows(table):
    table.with_columns(times=1).write_csv("t.csv")
    tailsvm(f"{QUICK} -t loss --quantiles 0.5 --weights times --weight-kind repeats")
    new = claims(60, seed=1).with_columns(times=1 + pl.row_index() % 3)
    weighted, repeated = (
        check(new),
        check(new[np.repeat(np.arange(60), new["times"])], "--weights none"),
    )
    for name in ("loss", "actual", "expected"):
        assert weighted[name] == pytest.approx(repeated[name])
    assert weighted["total"]["p_value"] == pytest.approx(repeated["total"]["p_value"])
    assert weighted["coverage"][0] == pytest.approx(repeated["coverage"][0])


def test_training_rows_are_recognised_even_among_others(table):
    table.write_csv("t.csv")
    tailsvm(f"{QUICK} -t loss")
    for frame in (table.reverse(), pl.concat([table[:30], claims(200, seed=1)])):
        assert "no measure of its accuracy" in check(frame)["flags"][0]
    assert not check(claims(200, seed=1))["has_training_rows"]


def test_few_kinds_of_row_recur_in_any_table_and_are_no_sign_of_training_rows():
    def loans(seed):
        rng = np.random.default_rng(seed)
        grade = rng.integers(0, 100, 2000)
        return pl.DataFrame({"grade": grade, "bad": rng.random(2000) < 0.15})

    loans(0).write_csv("t.csv")
    tailsvm("fit t.csv -t bad --family binomial -o m.tsvm")
    assert [check(loans(seed))["has_training_rows"] for seed in range(5)] == [True] + [False] * 4


def test_drift_has_the_chance_of_fishers_test_and_ignores_the_luck_of_rare_categories():
    old, new = policies(400), policies(400, seed=1)
    old.write_csv("t.csv")
    tailsvm("fit t.csv -t cost --features region,broker --no-tune --lam 1 -o m.tsvm")
    region, broker = check(new.with_columns(new["region"].scatter(range(30), None)))["drift"]
    assert (region["values"], region["share"], region["is_flagged"]) == ("empty", 30 / 400, True)
    one_sided = fisher_exact([[30, 370], [0, 400]], alternative="greater").pvalue
    assert region["p_value"] == pytest.approx(2 * 5 * one_sided)  # Three regions, new, and empty.
    assert broker["p_value"] > 0.05


@pytest.mark.parametrize(("count", "side"), [(0, "less"), (3, "less"), (19, "greater")])
def test_a_count_gets_twice_its_binomial_tail(count, side):
    expected = 2 * binomtest(count, 1000, 0.01, side).pvalue
    assert binomial_p(count, count, 1000, 0.01) == pytest.approx(expected)


def test_a_model_from_python_is_checked_in_words_and_on_a_page(table):
    save(KernelQuantileRegressor([0.5, 0.9]).fit(table[["age"]], table["loss"]), "m.tsvm")
    claims(100, seed=1).write_csv("new.csv")
    assert "--target" in tailsvm("evaluate m.tsvm new.csv", code=1).err
    assert (
        "Did you mean 'region'" in tailsvm("evaluate m.tsvm new.csv -t loss --by regio", code=1).err
    )
    text = tailsvm("evaluate m.tsvm new.csv -t loss --by region -o check.html").out
    for words in ("Drift was not checked", "Zürich", "Coverage"):
        assert words in text
        assert words in Path("check.html").read_text("utf-8")
