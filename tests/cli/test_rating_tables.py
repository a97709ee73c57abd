"""Specs, rating tables, scorecards, offsets and IDs, against the same models in Python."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import policies, tailsvm

from tailsvm import (
    KernelLogisticRegression,
    KernelTweedieRegressor,
    RatingFactor,
    RatingTable,
    load,
    save,
)

pytestmark = pytest.mark.slow

FEATURES = ["age", "region"]
COUNTS = "fit t.csv -t claims --features age,region --family poisson --exposure years -o m.tsvm"


def predicted(line, column="prediction"):
    return tailsvm(f"predict {line}").frame[column].to_numpy()


def test_a_spec_gives_the_table_of_python_and_its_factors_give_the_price():
    (rows := policies(1500)).write_csv("t.csv")
    Path("s.toml").write_text('[factors.age]\nbands = [30, 50]\nmonotone = "decreasing"\n')
    tailsvm(f"{COUNTS} --spec s.toml --table t.xlsx")
    factors = {"age": RatingFactor(bands=[30, 50], monotone="decreasing")}
    model = KernelTweedieRegressor(factors=factors)
    model.fit(rows[FEATURES], rows["claims"], exposure=rows["years"])
    expected = model.predict(rows[FEATURES], rows["years"])
    for name in ("m.tsvm", "t.xlsx"):
        found = tailsvm(f"predict {name} t.csv --exposure years --explain").frame
        np.testing.assert_allclose(found["prediction"], expected, rtol=1e-9)
        parts = found.select("^factor_.*$").to_numpy()
        np.testing.assert_allclose(parts.prod(axis=1) * rows["years"], expected, rtol=1e-9)
    assert "--target" in tailsvm("evaluate t.xlsx t.csv", code=1).err
    tailsvm("combine m.tsvm --loading 2 -o twice.json")
    np.testing.assert_allclose(predicted("twice.json t.csv --exposure years"), 2 * expected, 1e-9)
    for name in ("t.xlsx", "twice.json"):
        assert "Give --exposure" in tailsvm(f"evaluate {name} t.csv -t claims", code=1).err
    assert (
        "--confidence does not fit" in tailsvm("predict t.xlsx t.csv --confidence 0.9", code=1).err
    )


def test_a_control_is_not_needed_to_predict_or_to_check():
    (rows := policies(800)).write_csv("t.csv")
    Path("s.toml").write_text("[factors.region]\ncontrol = true\n")
    assert "Averaged out" in tailsvm(f"{COUNTS} --spec s.toml").out
    rows.drop("region").write_csv("new.csv")
    expected = predicted("m.tsvm t.csv")
    np.testing.assert_array_equal(predicted("m.tsvm new.csv --missing error"), expected)
    np.testing.assert_allclose(load("m.tsvm").predict(rows[["age"]], rows["years"]), expected)
    assert tailsvm("evaluate m.tsvm new.csv --json").json["drifted"] == []


def test_an_offset_is_a_factor_and_is_never_assumed():
    rows = policies(800).with_columns(known=pl.when(pl.col("age") % 2 == 0).then(0.5).otherwise(1))
    rows.write_csv("t.csv")
    rows.drop("known").write_csv("new.csv")
    tailsvm(f"{COUNTS} --offset known --table t.json")
    given = {"exposure": rows["years"], "offset": np.log(rows["known"])}
    model = KernelTweedieRegressor().fit(rows[FEATURES], rows["claims"], **given)
    save(model, "python.tsvm")
    expected = model.predict(rows[FEATURES], **given)
    for name in ("m.tsvm", "t.json", "python.tsvm"):
        line = f"{name} new.csv --exposure years"
        assert "--offset 1" in tailsvm(f"predict {line}", code=1).err
        np.testing.assert_allclose(predicted(f"{line} --offset 1") * rows["known"], expected, 0.005)
    np.testing.assert_allclose(predicted("m.tsvm t.csv"), expected)
    rows.with_columns(pl.col("known").log()).write_csv("t.csv")
    assert "'known', row " in tailsvm(f"{COUNTS} --offset known", code=1).err


def test_a_row_is_a_new_risk_unless_its_id_is_asked_for():
    rng, rows = np.random.default_rng(0), policies(300)[np.repeat(np.arange(300), 4)]
    own = np.repeat(rng.gamma(2, 0.5, 300), 4)
    rows = rows.with_columns(
        policy=pl.row_index() // 4, claims=rng.poisson(2 * own * rows["years"])
    )
    rows.with_columns(pl.col("policy").cast(pl.String).str.zfill(5)).write_csv("t.csv")
    rows.write_csv("new.csv")
    assert tailsvm(f"{COUNTS} --id policy --json").json["heterogeneity"] == pytest.approx(
        0.5, abs=0.2
    )
    X, years = rows[FEATURES], rows["years"]
    model = KernelTweedieRegressor().fit(X, rows["claims"], exposure=years, groups=rows["policy"])
    np.testing.assert_allclose(predicted("m.tsvm new.csv"), model.predict(X, years), 1e-6)
    expected = model.predict(X, years, groups=rows["policy"])
    np.testing.assert_allclose(predicted("m.tsvm new.csv --id policy"), expected, 1e-6)
    factors = predicted("m.tsvm new.csv --id policy --explain", "factor_policyholder")
    assert np.corrcoef(factors, own)[0, 1] > 0.6


def test_the_summary_gives_the_trend_and_the_large_claims_and_a_table_is_set_at_a_year():
    rng = np.random.default_rng(0)
    year, region = rng.integers(2018, 2026, 3000), rng.choice(["N", "S"], 3000)
    cost = 1000 * 1.08 ** (year - 2018) * (0.3 + rng.pareto(2.2, 3000))
    pl.DataFrame({"year": year, "region": region, "cost": cost}).write_csv("t.csv")
    line = "fit t.csv -t cost --family gamma -o m.tsvm"
    facts = tailsvm(f"{line} --table t.json --at Year=2027 --json").json
    assert facts["trends"]["year"]["lower"] < 0.08 < facts["trends"]["year"]["upper"] < 0.12
    assert 0.05 < facts["large_claims"]["share"] < 0.5
    later = pl.DataFrame({"region": ["N"], "year": [2027]})
    price = RatingTable.read("t.json").predict(later[["region"]])
    assert price == pytest.approx(load("m.tsvm").predict(later), rel=0.005)
    text = tailsvm(f"{line} --large-claims off").out
    assert "counted in full" in text
    assert "% a year (95% interval +" in text


@pytest.mark.parametrize("labels", [("no", "yes"), (0, 1)])
def test_a_scorecard_and_its_table_give_the_chances_of_python(labels):
    rows = policies(1000)
    rows = rows.select(*FEATURES, lapsed=np.array(labels)[(rows["claims"] > 0).cast(int)])
    rows.write_csv("t.csv")
    line = "fit t.csv --family binomial -o m.tsvm --table t.xlsx --relativities r.csv"
    assert tailsvm(f"{line} -t lapsed").out.startswith(f"Chance that lapsed is {labels[1]}")
    model = KernelLogisticRegression().fit(rows[FEATURES], rows["lapsed"])
    expected, column = model.predict_proba(rows[FEATURES])[:, 1], f"probability_{labels[1]}"
    for name in ("m.tsvm", "t.xlsx"):
        np.testing.assert_allclose(predicted(f"{name} t.csv", column), expected, rtol=0.005)
        assert set(predicted(f"{name} t.csv --explain")) <= set(labels)
        assert tailsvm(f"evaluate {name} t.csv -t lapsed --json").json["rows"] == 1000
    assert (predicted("m.tsvm t.csv --confidence 0.9", f"{column}_upper") > expected).all()
    assert "two values" in tailsvm(f"{line} -t region", code=1).err
