"""`tailsvm annual` against the same figures from Python."""

from contextlib import chdir

import numpy as np
import polars as pl
import pytest
from command_line import tailsvm
from numpy.testing import assert_allclose

from tailsvm import Frequency, Treaty, annual_loss, load

COUNTS = [30, 41, 35, 28, 39]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("annual")
    years = np.repeat(range(2020, 2025), COUNTS)
    losses = (10 * rng.pareto(3, len(years))).round(2) + 1
    pl.DataFrame({"year": years, "loss": losses}).write_csv(path / "fires.csv")
    region, exposure = rng.choice(["<b>North", "South"], 1500), rng.uniform(0.5, 1, 1500).round(2)
    counts = rng.poisson(0.3 * exposure)
    pl.DataFrame({"region": region, "years": exposure, "n": counts}).write_csv(path / "book.csv")
    region = np.repeat(region, counts)
    amounts = rng.lognormal(np.where(region == "South", 3, 2), 0.5).round(2)
    pl.DataFrame({"region": region, "loss": amounts}).write_csv(path / "claims.csv")
    with chdir(path):
        tailsvm("fit fires.csv -t loss --distribution --date year -o fires.tsvm")
        tailsvm("fit claims.csv -t loss --distribution -o sizes.tsvm")
        tailsvm("fit book.csv -t n --family poisson --exposure years -o counts.tsvm --table n.json")
    return path


@pytest.fixture(autouse=True)
def inside(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.mark.slow
def test_a_treaty_on_the_models_own_years(folder):
    line = "annual fires.tsvm --treaty 20xs10 --reinstatements 0,100% --quantiles 0.99"
    facts = tailsvm(f"{line} --confidence 0.9 --json --report treaty.html").json
    claim, treaty = load("fires.tsvm").predict_distribution(), Treaty(20, 10, reinstatements=[0, 1])
    year = annual_loss(claim, Frequency.from_counts(COUNTS))
    totals, price = facts["totals"], facts["treaty"]
    assert totals["gross"]["quantiles"] == [year.quantile(0.99)]
    assert totals["ceded"]["mean"] + totals["retained"]["mean"] == pytest.approx(year.mean())
    expected = year.premium(treaty), *year.premium_interval(treaty, 0.9)
    assert_allclose([price[name] for name in ("premium", "lower", "upper")], expected)

    paid = (pl.col("loss") - 10).clip(0, 20).sum().clip(0, 60)
    past = pl.read_csv("fires.csv").group_by("year").agg(paid).sort("year")
    assert facts["past"]["year"] == past["year"].to_list()
    assert_allclose(facts["past"]["ceded"], past["loss"])
    page = (folder / "treaty.html").read_text()
    for words in ("Exceedance curve", "Burning cost", "1 in 100 (99%)", "90% interval", "2020"):
        assert words in page


def test_a_tower_with_terms_for_each_layer():
    line = "annual fires.tsvm --claims 30 --variance 60 --no-parameter-error --treaty 5xs5,1kxs50"
    year = annual_loss(load("fires.tsvm").predict_distribution(), Frequency(30, 60), False)
    run = tailsvm(f"{line} --aggregate-deductible 8 --aggregate-deductible none")
    premium = year.premium([Treaty(5, 5, aggregate_deductible=8), Treaty(1000, 50)])
    assert f"The premium is {premium:.4g}." in run.out
    assert "The fits are taken as true" in run.out


def test_a_book_by_region_from_a_pipe(folder):
    line = "annual sizes.tsvm - --frequency counts.tsvm --by region --no-parameter-error"
    text = (folder / "book.csv").read_bytes().replace(b"South", b" south", 1)
    facts = tailsvm(f"{line} --json --report book.html", stdin=text).json
    book = pl.read_csv("book.csv")
    count = Frequency.from_tariff(load("counts.tsvm"), book[["region"]], book["years"])
    year = annual_loss(load("sizes.tsvm").predict_distribution(book[["region"]]), count, False)
    expected = year.allocation(0.995, book["region"])["expected_shortfall"]
    assert_allclose(facts["allocation"]["by"]["region"]["expected_shortfall"], expected)
    assert "<b>North" not in (folder / "book.html").read_text()


def test_a_rating_table_gives_poisson_counts():
    line = "annual fires.tsvm book.csv --frequency n.json --exposure years --no-parameter-error"
    basis = tailsvm(f"{line} --json").json["basis"]
    total = pl.read_csv("book.csv")["n"].sum()
    assert_allclose([basis["claims"], basis["variance"]], total, rtol=0.005)


def test_a_count_for_the_whole_book_is_shared_by_exposure():
    line = "annual sizes.tsvm book.csv --counts 90,110 --growth 2 --exposure years --by region"
    table = tailsvm(f"{line} --no-parameter-error --json").json["allocation"]["by"]["region"]
    years = pl.read_csv("book.csv").group_by("region").sum().sort("region")["years"]
    assert_allclose(table["claims"], 200 * years / years.sum())


@pytest.mark.parametrize(
    ("line", "code", "message"),
    [
        ("fires.tsvm --claims -3", 2, "--claims takes numbers from 0 up"),
        ("fires.tsvm --counts 3,,4", 2, "--counts takes numbers"),
        ("fires.tsvm --claims 3 --counts 3,4", 2, "both give the number of claims"),
        ("fires.tsvm --treaty 0xs5", 2, "--treaty takes a limit and an attachment"),
        ("fires.tsvm --reinstatements 1", 2, "--reinstatements needs --treaty"),
        ("fires.tsvm --treaty 5xs5 --aggregate-limit 1 --aggregate-limit 2", 2, "given 2 times"),
        ("fires.tsvm --by region", 2, "--by needs a table"),
        ("fires.tsvm --treaty 5xs5,5xs8", 1, "5 xs 5 and 5 xs 8 overlap"),
        ("fires.tsvm --treaty 5xs5 --reinstatements 100", 1, "shares of the premium"),
        ("counts.tsvm --claims 3", 1, "holds no claim sizes"),
        ("sizes.tsvm --claims 3", 1, "give a table"),
        ("sizes.tsvm book.csv", 1, "Give the number of claims"),
        ("sizes.tsvm book.csv --frequency sizes.tsvm", 1, "holds no counts"),
        ("sizes.tsvm book.csv --claims 3 --by regoin", 1, "Did you mean"),
    ],
)
def test_a_mistake_is_named(line, code, message):
    assert message in " ".join(tailsvm(f"annual {line}", code=code).err.split())


def test_a_policy_without_exposure_is_not_dropped_from_the_total():
    book = b"region,years\nSouth,1\nSouth,\n"
    run = tailsvm("annual sizes.tsvm - --frequency counts.tsvm", stdin=book, code=1)
    assert "Row 3 lacks a value" in run.err
