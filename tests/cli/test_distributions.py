"""From claims to a layer's price, against the same model in Python."""

import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import claims, tailsvm

from tailsvm import DistributionRegressor, KernelQuantileRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore::tailsvm.tails.TailWarning")

ASKED = "--quantiles 0.5,99% --mean --layer 5000xs2.5k --confidence 0.9"


def expected_columns(d):
    figures = {
        "quantile_0.5": (d.quantile(0.5), d.quantile_interval(0.5, 0.9)),
        "quantile_0.99": (d.quantile(0.99), d.quantile_interval(0.99, 0.9)),
        "mean": (d.mean(), d.mean_interval(0.9)),
        "layer_5000xs2500": (d.layer(5000, 2500), d.layer_interval(5000, 2500, 0.9)),
    }
    return {
        name + ending: values
        for name, (middle, ends) in figures.items()
        for ending, values in zip(("", "_lower", "_upper"), (middle, *ends), strict=True)
    }


def assert_ends_with(frame, expected):
    assert frame.columns[-len(expected) :] == list(expected)
    for name, values in expected.items():
        np.testing.assert_allclose(frame[name], np.broadcast_to(values, len(frame)), rtol=1e-9)


@pytest.mark.slow
def test_limits_and_deductibles_give_the_figures_of_python():
    table = claims(400).select(
        "age",
        limit=pl.Series([4000.0, None] * 200),
        excess=pl.Series([None, None, 600.0, 600.0] * 100),
        loss="loss",
    )
    table = table.with_columns(loss=pl.min_horizontal("loss", "limit"))
    table = table.filter(pl.col("loss") > pl.col("excess").fill_null(0))
    table.write_csv("t.csv")
    flags = "--distribution --limit limit --deductible excess --no-tune --json"
    facts = tailsvm(f"fit t.csv -t loss {flags} -o m.tsvm").json
    censored = (table["loss"] == table["limit"]).fill_null(False)
    assert facts["censored"] == censored.sum() > 0
    model = DistributionRegressor(KernelQuantileRegressor())
    model.fit(
        table[["age"]], table["loss"], censored=censored, truncated_at=table["excess"].fill_null(0)
    )
    (new := table[:5, ["age"]]).write_csv("new.csv")
    d = model.predict_distribution(new)
    assert_ends_with(tailsvm(f"predict m.tsvm new.csv {ASKED}").frame, expected_columns(d))
    pooled = tailsvm(f"predict m.tsvm new.csv {ASKED} --pooled").frame
    assert_ends_with(pooled, expected_columns(d.pooled()))
    assert_ends_with(tailsvm("predict m.tsvm new.csv").frame, {"prediction": model.predict(new)})
    assert "give a table" in tailsvm("predict m.tsvm", code=1).err
    assert "--limit NAME" in tailsvm("evaluate m.tsvm claims.csv", code=1).err
    assert (
        tailsvm("evaluate m.tsvm claims.csv --limit none --deductible none --json").json["rows"]
        == 60
    )


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["", "--distribution"])
def test_a_file_of_one_column_gives_a_distribution(flag):
    losses = claims(500)["loss"]
    losses.to_frame().write_csv("t.csv")
    assert tailsvm(f"fit t.csv -t loss {flag} -o m.tsvm").out.startswith("Distribution of loss")
    expected = expected_columns(DistributionRegressor().fit(None, losses).predict_distribution())
    assert_ends_with(alone := tailsvm(f"predict m.tsvm {ASKED}").frame, expected)
    assert_ends_with(beside := tailsvm(f"predict m.tsvm t.csv {ASKED}").frame, expected)
    assert (len(alone), len(beside)) == (1, 500)
    assert tailsvm("predict m.tsvm --mean --json").json[0]["mean"] == alone["mean"][0]


@pytest.mark.slow
def test_the_figures_of_the_fit_are_the_default_of_predict():
    claims(300).write_csv("t.csv")
    line = (
        "fit t.csv -t loss --distribution --no-features --quantiles 0.9 --layer infxs1k -o m.tsvm"
    )
    pooled = tailsvm(f"{line} --json").json["pooled"]
    (row,) = tailsvm("predict m.tsvm --json").json
    assert row == {name: pooled[name] for name in ("quantile_0.9", "layer_infxs1000")}


@pytest.mark.slow
def test_mistyped_claims_are_listed_by_row_with_the_figures_without_them():
    losses = np.random.default_rng(0).lognormal(8, 1, 2000).round(2)
    true_mean, wrong = losses.mean(), np.argsort(losses)[-100::20]
    losses[wrong] *= 100
    pl.DataFrame({"loss": losses}).write_csv("t.csv")
    with warnings.catch_warnings(action="default"):
        run = tailsvm("fit t.csv -t loss --json")
    assert sorted(run.json["suspects"]) == sorted(wrong + 2)
    assert run.json["pooled_without_suspects"]["mean"] == pytest.approx(true_mean, rel=0.1)
    assert f"in row {wrong[-1] + 2}," in run.err
    assert "--tail-method robust" in run.err
    assert "()" not in run.err


@pytest.mark.parametrize(
    ("table_name", "flags", "advice"),
    [
        ("lossalaefull", "--distribution --no-features", "--limit COLUMN."),
        ("besecura", "--tail 0.99 --no-tune", "--min-shape 0"),
    ],
)
def test_a_doubtful_tail_names_the_flag(table_name, flags, advice, outside_data):
    path = outside_data / "claims" / f"{table_name}.parquet"
    with warnings.catch_warnings(action="default"):
        assert advice in tailsvm(f"fit {path} -t Loss {flags}").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("90,100,200", "'loss', row 3: '90' is below its deductible"),
        ("90,-1,200", "'excess', row 3: '-1' is a negative deductible"),
        ("90,10,0", "'limit', row 3: '0' is no limit"),
    ],
)
def test_an_impossible_limit_or_deductible_is_refused_by_row(line, message):
    Path("t.csv").write_text(f"loss,excess,limit\n150,100,200\n{line}\n")
    flags = "--distribution --limit limit --deductible excess"
    assert message in tailsvm(f"fit t.csv -t loss {flags}", code=1).err


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--no-tune", "--no-features"])
def test_no_figure_passes_a_rows_maximum_and_layers_stand_beside_their_burning_cost(flag):
    rng = np.random.default_rng(0)
    insured = rng.choice([1e4, 5e4, 2e5], 600)
    loss = (insured * np.minimum(0.1 * rng.pareto(1.2, 600), 1)).round(2)
    day = pl.Series(rng.integers(17_000, 19_500, 600)).cast(pl.Date)
    pl.DataFrame({"insured": insured, "day": day, "loss": loss}).write_csv("t.csv")
    line = f"fit t.csv -t loss --distribution --maximum insured {flag} --layer 50kxs20k -o m.tsvm"
    facts = tailsvm(f"{line} --date day --json").json
    assert "day" not in [each["name"] for each in facts["features"]]
    assert facts["total_loss_share"] == pytest.approx(np.mean(loss == insured))
    assert facts["layers"][0]["burning_cost"] == pytest.approx(np.clip(loss - 2e4, 0, 5e4).mean())
    assert not facts["flags"]
    assert load("m.tsvm").history_ is not None
    found = tailsvm("predict m.tsvm t.csv --quantiles 0.999 --mean").frame
    assert found["quantile_0.999"].to_list() == insured.tolist()
    (pooled,) = tailsvm("predict m.tsvm t.csv --mean --pooled --json").json
    assert pooled["mean"] == pytest.approx(found["mean"].mean())
    pl.DataFrame({"insured": [100.0], "loss": [101.0]}).write_csv("t.csv")
    assert "row 2: '101.0' exceeds its maximum" in tailsvm(line, code=1).err
