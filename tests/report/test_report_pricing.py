"""The reports of a tariff and of a distribution, against the library, refits and known truths."""

import re
import zipfile
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import claims, tailsvm
from portfolios import portfolio
from sklearn.base import clone

from tailsvm import load
from tailsvm._estimators.protocol import describe, frozen_params

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(table, flags):
    table.write_csv("t.csv")
    found = tailsvm(f"fit t.csv -o m.tsvm --report r.html --json {flags}").json["report"]
    page = unescape(Path("r.html").read_text("utf-8"))
    assert not re.findall(r"could not be measured[^<]*|\bnan\b|\bunknown\b", page)
    return found, page, load("m.tsvm")


def policies(n_rows):
    book = portfolio(n_rows)
    columns = {name: book.X[name].to_list() for name in ("age", "region")}
    return book, pl.DataFrame(columns | {"years": book.exposure})


def test_a_tariffs_lift_is_near_the_truth_and_its_top_row_moves_as_in_a_refit():
    book, table = policies(3000)
    y = book.counts.copy()
    y[7] = 9
    flags = "-t n --family poisson --exposure years"
    found, page, model = report(table.with_columns(n=y), flags)
    order = re.findall('<section id="(.*?)"', page)
    assert order[1:4] == ["relativities", "held_out", "influence"]
    assert order[-1] == "guarantees"
    top = book.rate > np.quantile(book.rate, 0.9)
    assert found["held_out"]["lift"] == pytest.approx(
        book.rate[top].mean() / book.rate.mean(), 0.25
    )

    assert found["influence"]["rows"][0] == 7 + 2
    X, kept = table["age", "region"], np.delete(np.arange(len(y)), 7)
    # The estimate allows in part for what a refit would learn anew.
    kept_settings, learnt_anew = (
        model.predict(X[[7]])[0]
        / each.fit(X[kept], y[kept], exposure=book.exposure[kept]).predict(X[[7]])[0]
        - 1
        for each in (clone(model).set_params(**frozen_params(describe(model))), clone(model))
    )
    assert 0.8 * kept_settings < found["influence"]["own_rate_move"][0] < 1.2 * learnt_anew


@pytest.mark.filterwarnings("ignore::tailsvm.DataWarning")
def test_a_claim_that_makes_the_loading_is_named_with_the_loading_without_it():
    book, table = policies(1000)
    y = book.costs.copy()
    y[40] = 1e6
    flags = "-t cost --family tweedie --power 1.5 --exposure years --cap 3000"
    found, page, _ = report(table.with_columns(cost=y), flags)
    capped = np.minimum(y, 3000).sum()
    assert found["cap"]["loading"] == pytest.approx(y.sum() / capped)
    assert found["cap"]["loading_with_largest_capped"] == pytest.approx((y.sum() - 997e3) / capped)
    assert "1,000,000 in row 42" in found["summary"]["cap"]
    assert "Take care" in page


def test_true_false_and_a_gap_keep_their_own_relativities():
    garage = [True, False, None] * 300
    y = np.random.default_rng(0).poisson([1, 2, 4] * 300)
    table = pl.DataFrame({"garage": garage, "n": y})
    page = report(table, "-t n --family poisson")[1]
    assert re.findall(r'%">(true|false|\(empty\))<', page)[:3] == ["(empty)", "false", "true"]


@pytest.mark.filterwarnings("ignore::tailsvm.tails.TailWarning")
def test_claims_typed_a_hundred_times_too_large_are_listed_with_the_figures_without_them():
    clean = 1000 * np.random.default_rng(0).pareto(4, 4000)
    typos = np.flatnonzero(clean > 300)[:10]
    y = clean.copy()
    y[typos] *= 100
    found, page, model = report(
        pl.DataFrame({"loss": y}), "-t loss --distribution --layer 5000xs2000"
    )
    assert set(typos + 2) <= set(found["suspects"]["rows"])
    assert found["suspects"]["without"]["Mean"] == pytest.approx(1000 / 3, rel=0.1)
    assert found["suspects"]["with"]["Mean"] > 1.2 * found["suspects"]["without"]["Mean"]
    claim, (layer,) = model.predict_distribution(None), found["figures"]["layers"]
    expected = np.ravel([claim.layer(5000, 2000), *claim.layer_interval(5000, 2000)])
    assert [layer["value"], layer["lower"], layer["upper"]] == pytest.approx(expected)
    assert page.index("5,000 xs 2,000") < page.index("Calibration on new rows")


@pytest.mark.filterwarnings("ignore::tailsvm.tails.TailWarning")
def test_claims_that_pile_up_at_limits_that_were_not_named_get_a_caution():
    rng = np.random.default_rng(0)
    loss = np.minimum(1000 * rng.pareto(1.5, 2000), rng.choice([5e3, 1e4, 2e4], 2000))
    assert re.search(
        'caution">In a refit: [^<]*limit', report(pl.DataFrame({"y": loss}), "-t y")[1]
    )


def test_a_distribution_with_features_gaps_and_limits_is_calibrated_on_held_out_rows():
    table = claims(1600).select(
        "region",
        age=pl.when(pl.int_range(1600) % 9 > 0).then("age"),
        loss=pl.col("loss").clip(upper_bound=8000),
        limit=8000,
    )
    found, page, _ = report(table, "-t loss --distribution --limit limit")
    for each in found["held_out"]["coverage"]:
        assert each["share_below"] == pytest.approx(each["level"], abs=0.05)
    assert "clearly better than one distribution for all" in found["summary"]["held_out"]
    assert f"which {(table['loss'] == 8000).sum()} of the rows reached" in page


def test_the_page_of_a_check_flags_a_shift_and_gives_training_rows_no_headline():
    book, table = policies(1500)
    table = table.with_columns(n=book.counts)
    table[:1000].write_csv("old.csv")
    table[1000:].with_columns(pl.col("age") + 15).write_csv("new.csv")
    tailsvm("fit old.csv -t n --family poisson --exposure years -o m.tsvm")
    pages = {}
    for name in ("old", "new"):
        tailsvm(f"evaluate m.tsvm {name}.csv --by region -o {name}.html")
        pages[name] = unescape(Path(f"{name}.html").read_text("utf-8"))
    assert "no measure of its accuracy" in pages["old"]
    assert ["Loss ÷ a constant's<b>" in page for page in pages.values()] == [False, True]
    assert "Drifted from training: 'age'" in pages["new"]
    assert all(text in pages["new"] for text in ("By region", "north", 'id="drift"'))


def test_observed_points_show_what_a_flattened_relativity_misses():
    rates = np.repeat([1.0, 2.0, 4.0, 50.0], [300, 300, 300, 4])
    kinds = np.repeat(["a", "b", "c", "Ann"], [300, 300, 300, 4])
    table = pl.DataFrame({"kind": kinds, "n": np.random.default_rng(0).poisson(rates)})
    page = report(table, "-t n --family poisson --lam 1")[1]
    path = re.search('class="observed"[^>]* d="(.*?)"', page)[1]
    high, middle, low = map(float, re.findall(r"M([\d.]+) ", path))  # None for the four rows.
    c, b, a = (table.filter(kind=kind)["n"].mean() for kind in "cba")
    assert (high - middle) / (middle - low) == pytest.approx((c - b) / (b - a), rel=0.02)
    assert "kind = Ann" not in page


def test_no_cell_of_a_left_out_column_reaches_the_page_or_the_model_file():
    book, table = policies(300)
    mails = [f"person{k}@example.org" for k in range(300)]
    page = report(
        table.with_columns(n=book.counts, mail=pl.Series(mails)), "-t n --family poisson"
    )[1]
    assert "'mail'" in page
    assert "example.org" not in page
    with zipfile.ZipFile("m.tsvm") as file:
        assert not any(b"example.org" in file.read(name) for name in file.namelist())


def test_a_tariff_with_an_offset_is_reported_and_checked_with_it():
    book, table = policies(3000)
    known = np.random.default_rng(1).choice([0.4, 2.5], 3000)
    old, new = np.random.default_rng(2).poisson(known * book.rate * book.exposure, (2, 3000))
    table = table.with_columns(known=known)
    found = report(
        table.with_columns(n=old), "-t n --family poisson --exposure years --offset known"
    )[0]
    assert "the offset" in found["summary"]["held_out"]
    assert not found["held_out"]["total"]["is_flagged"]
    assert tailsvm("report m.tsvm t.csv -o r.html --json").json["summary"] == found["summary"]
    table.with_columns(n=new).write_csv("new.csv")
    check = tailsvm("evaluate m.tsvm new.csv --by known --json").json
    assert check["flags"] == []
    assert check["expected"] == pytest.approx(old.sum(), rel=0.01)


def test_the_trend_and_the_large_claims_share_are_near_the_truth():
    rng = np.random.default_rng(0)
    year, has_claim = rng.integers(2016, 2024, 6000), rng.random(6000) < 0.5
    level = 100 * 1.08 ** (year - 2016)
    cost = has_claim * level * (1 + rng.pareto(2, 6000))
    found, page, _ = report(pl.DataFrame({"year": year, "cost": cost}), "-t cost --family tweedie")
    trend, large = found["trends"]["year"], found["cap"]
    assert 0.03 < trend["lower"] < 0.08 < trend["upper"] < 0.13
    assert f"{trend['rate']:+.1%} a year" in found["summary"]["trends"]
    # One Pareto(2) claim in twenty exceeds √20, and what lies above is half of 1/√20 of the mean.
    assert large["share"] == pytest.approx(0.5 / 20**0.5, abs=0.04)
    assert f"carry {large['share']:.1%} of the price" in page


def test_a_scorecard_has_odds_ratios_and_a_held_out_loss_near_the_truth():
    rng = np.random.default_rng(0)
    kind = rng.choice(["a", "b"], 4000)
    chance = np.where(kind == "a", 0.2, 0.5)
    table = pl.DataFrame({"kind": kind, "lapse": np.where(rng.random(4000) < chance, "yes", "no")})
    found, page, _ = report(table, "-t lapse --family binomial")
    low, high = found["relativities"]["ranges"]["kind"]
    assert high / low == pytest.approx(4, rel=0.2)
    entropy = -np.mean(chance * np.log(chance) + (1 - chance) * np.log(1 - chance))
    assert found["held_out"]["loss"] == pytest.approx(entropy, rel=0.03)
    assert "odds ratio" in page
    assert tailsvm("report m.tsvm t.csv -o r.html --json").json["summary"] == found["summary"]
    table[1:].write_csv("t.csv")
    assert "is not the table" in tailsvm("report m.tsvm t.csv -o r.html", code=1).err


def test_a_fixed_benefit_and_total_losses_are_listed_and_no_figure_passes_a_maximum():
    rng = np.random.default_rng(0)
    insured = rng.choice([20e3, 50e3], 600)
    loss = np.where(rng.random(600) < 0.2, 750, insured * np.minimum(rng.pareto(1.2, 600) / 10, 1))
    table = pl.DataFrame({"insured": insured, "loss": loss.round(2)})
    found, page, _ = report(table, "-t loss --distribution --maximum insured --no-features")
    assert found["kinds"]["atoms"] == {
        "value": [750],
        "share": pytest.approx([np.mean(loss == 750)]),
    }
    assert found["kinds"]["total_loss_share"] == pytest.approx(np.mean(loss == insured))
    assert max(each["upper"] for each in found["figures"]["expected_shortfall"]) <= 50e3 + 1e-6
    assert "Take care" not in page
    assert tailsvm("evaluate m.tsvm t.csv --json").json["layers"][0]["total"]["p_value"] > 0.1
