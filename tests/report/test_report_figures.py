"""The report's figures against independent answers, and its sections on awkward models."""

import re
import shlex
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from command_line import claims, tailsvm
from sklearn.metrics import log_loss, mean_pinball_loss

from tailsvm import RobustSVR, load, save
from tailsvm.kernels import Linear, Matern32

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report(table, flags):
    table.write_csv("t.csv")
    return tailsvm(f"fit t.csv --no-tune --output m.tsvm --report r.html --json {flags}").json[
        "report"
    ]


def page():
    return unescape(Path("r.html").read_text("utf-8"))


def sine(n_rows, noise):
    rng = np.random.default_rng(0)
    x, other = rng.uniform(-3, 3, (2, n_rows))
    return pl.DataFrame({"x": x, "other": other, "y": 3 * np.sin(2 * x) + noise(rng, n_rows)})


def test_held_out_errors_match_the_known_noise_and_the_useful_feature_leads():
    found = report(sine(600, lambda rng, n: 0.5 * rng.standard_cauchy(n)), "-t y --lam 1e-4")
    held, reliance = found["held_out"], found["curves"]["reliance"]
    assert 0.45 < held["model"]["median_absolute_error"] < 0.7  # The noise's own is 0.5.
    assert held["linear"]["median_absolute_error"] > 1.4  # A line cannot follow the sine.
    assert "clearly better than" in found["summary"]["held_out"]
    assert reliance["x"] > 5 * reliance["other"]
    assert abs(found["tail"]["shape"] - 1) < 2 * found["tail"]["shape_se"]


def test_a_model_that_has_learnt_noise_by_heart_is_found_out():
    table = sine(200, lambda rng, n: 100 * rng.normal(size=n))
    found = report(table, "-t y --width 0.4 --lam 1e-8")
    assert "worse than" in found["summary"]["held_out"]
    assert "Take care" in page()


def test_losses_and_coverage_are_those_of_the_constant_worked_out_directly():
    table = claims(500)
    found = report(table, "-t loss --features age --quantiles 0.9,0.5")["held_out"]
    y = table["loss"].to_numpy()
    for j, level in enumerate([0.9, 0.5]):
        loss = mean_pinball_loss(y, np.full(len(y), np.quantile(y, level)), alpha=level)
        assert found["constant"]["pinball_loss"][j] == pytest.approx(loss, rel=0.01)
        assert found["model"]["pinball_loss"][j] < found["linear"]["pinball_loss"][j] < loss
        assert found["model"]["share_above"][j] == pytest.approx(1 - level, abs=0.03)


def test_claims_of_zero_do_not_count_against_coverage():
    table = claims(300).with_columns(loss=pl.col("loss") * (pl.int_range(300) % 5 == 0))
    found = report(table, "-t loss --features age --quantiles 0.5")
    assert found["held_out"]["model"]["share_above"][0] < 0.25
    assert "coverage is as expected" in found["summary"]["held_out"]
    assert "worse" not in found["summary"]["held_out"]
    assert "In 80.0% of the rows loss is exactly 0." in found["summary"]["curves"]


def test_a_classifiers_baseline_is_the_classes_shares():
    table = claims(300)
    found = report(table, "-t fraud --features age --loss logistic")["held_out"]
    is_fraud = (table["fraud"] == "yes").to_numpy()
    assert found["constant"]["accuracy"] == pytest.approx(1 - is_fraud.mean())
    expected = log_loss(is_fraud, np.full(300, is_fraud.mean()))
    assert (
        found["model"]["log_loss"] < found["constant"]["log_loss"] == pytest.approx(expected, 0.01)
    )


def test_the_most_influential_row_has_its_number_in_the_file():
    table = sine(80, lambda rng, n: 0.1 * rng.normal(size=n)).drop("other")
    table[[2, 5], "x"] = None
    table[40, "y"] = 500.0
    Path("t.csv").write_text("A title\n\n" + table.write_csv())
    line = "fit t.csv -t y --loss squared --missing drop --no-tune --report r.html --json"
    found = tailsvm(line).json["report"]
    assert found["influence"]["curves"][0]["rows"][0] == 44
    assert "left out 2 of the 80 rows" in found["summary"]["data"]
    assert "No theorem limits these moves, because the loss Squared is not Lipschitz" in page()


def test_contamination_moves_a_robust_curve_little_and_within_its_bounds():
    table = sine(300, lambda rng, n: rng.normal(size=n)).drop("other")
    found = report(table, "-t y --loss absolute")
    wild = float(re.search(r"had y = (\d+)", found["summary"]["contamination"])[1])
    *trials, line, _ = found["contamination"]["trials"]
    assert line["typical_move"] == pytest.approx(0.01 * wild, rel=0.15)
    for trial in trials:
        assert 0 < trial["norm"] <= trial["bound"] <= trial["worst_bound"]
    # The same trial by a plain refit, which also scales the data anew.
    X, y = table[["x"]].to_numpy(), table["y"].to_numpy()
    model = RobustSVR("absolute").fit(X, y)
    before, centre = model.predict(X), np.sort(X, axis=0)[[150]]
    model.fit(np.vstack([X, centre]), np.append(y, wild), np.append(np.full(300, 0.99), 3))
    assert trials[1]["largest_move"] == pytest.approx(np.abs(model.predict(X) - before).max(), 0.2)


@pytest.mark.parametrize("flags", ["-t loss --tail 0.99", "-t fraud --weights exposure"])
def test_a_large_table_says_what_was_estimated_and_what_was_sampled(flags, monkeypatch):
    whole = report(claims(300), f"{flags} --features age")
    monkeypatch.setattr("tailsvm._report.study.MOST_REFITTED_EXACTLY", 150)
    monkeypatch.setattr("tailsvm._report.sections.rows.MOST_REFITTED_EXACTLY", 150)
    monkeypatch.setattr("tailsvm._report.study._LARGE", 150)
    part = tailsvm("report m.tsvm t.csv -o r.html --json").json
    assert part["contamination"]["rows"] == pytest.approx(150, abs=3)
    assert f"a sample of {part['contamination']['rows']} rows" in part["summary"]["contamination"]
    assert "screened by an estimate" in page()
    largest = [each["influence"]["curves"][0]["influence"][0] for each in (whole, part)]
    assert largest[1] == pytest.approx(largest[0], rel=0.2)


def test_a_tail_models_interval_includes_the_error_of_its_curves():
    table = claims(301)["age", "loss"]
    found = report(table, "-t loss --tail 0.99 --min-shape 0")["tail"]["value_at_risk_interval"]
    model, row, training = (
        load("m.tsvm"),
        table.select(pl.median("age")),
        (table[["age"]], table["loss"]),
    )
    assert found == pytest.approx(
        np.ravel(model.quantile_interval(row, 0.99, training=training)), 0.02
    )


def test_the_pages_command_gives_the_same_model_and_report_gives_the_same_summary():
    table = claims().rename({"age": "age, in 'years'"})
    first = report(
        table, """-t loss --features "region,\\"age, in 'years'\\"" --weights exposure"""
    )
    command = shlex.split(re.search("<code>(.*)</code>", page())[1])
    tailsvm(shlex.join(command[1:]))
    assert Path("model.tsvm").read_bytes() == Path("m.tsvm").read_bytes()
    assert tailsvm("report m.tsvm t.csv -o r.html --json").json["summary"] == first["summary"]


def test_a_sum_of_kernels_is_spelt_out_and_has_no_bound_if_a_part_is_linear():
    table = claims()["age", "region", "loss"]
    table.write_csv("t.csv")
    model = RobustSVR(kernel=Linear([2, 3]) + 0.5 * Matern32([4, 5]))
    save(model.fit(table["age", "region"], table["loss"]), "m.tsvm")
    found = tailsvm("report m.tsvm t.csv -t loss -o r.html --json").json
    assert found["contamination"]["trials"][0]["bound"] is None
    assert "the kernel (linear + Matérn 3/2) is unbounded" in page()
    assert f"on age and region: {model.kernel}" in page()


def test_a_model_on_centres_says_what_its_gap_proves():
    table = claims(100)["age", "region", "loss"]
    table.write_csv("t.csv")
    save(RobustSVR(n_centers=10).fit(table["age", "region"], table["loss"]), "m.tsvm")
    tailsvm("report m.tsvm t.csv -t loss -o r.html")
    assert "among functions of its 10 centres" in page()
    assert "with a fixed kernel and n_centers=None" in page()
    assert "could not be measured" not in page()


SMALL = claims(40)
AWKWARD = {
    "a class of two rows": (SMALL.with_columns(fraud=pl.int_range(40) < 2), "-t fraud"),
    "gaps": (
        SMALL.with_columns(
            SMALL[c].clone().scatter([1, 5], None) for c in ("age", "day", "region")
        ),
        "-t loss",
    ),
    "the additive kernel": (SMALL, "-t loss --kernel additive --quantiles 0.5,0.9"),
    "two rows": (SMALL[:2], "-t loss --features age"),
    "a constant target": (SMALL.with_columns(loss=7), "-t loss"),
    "a constant feature": (SMALL.with_columns(age=1), "-t loss --features age"),
    "a huge claim": (SMALL.with_columns(SMALL["loss"].clone().scatter(0, 1e30)), "-t loss"),
    "a category seen once": (
        SMALL.with_columns(SMALL["region"].clone().scatter(0, "X")),
        "-t loss",
    ),
    "a class seen once": (SMALL.with_columns(SMALL["fraud"].clone().scatter(0, "X")), "-t fraud"),
    "true or false": (SMALL.with_columns(pl.col("fraud") == "yes"), "-t fraud"),
    "the hard margin": (SMALL, "-t fraud --loss hard_margin"),
    "an unbounded kernel": (SMALL, "-t loss --kernel linear --loss huber"),
    "many levels": (SMALL, "-t loss --quantiles 0.01,0.1,0.2,0.3,0.6,0.7,0.8"),
    "repeats": (SMALL, "-t loss --weights age --weight-kind repeats"),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_every_section_copes(name):
    found = report(*AWKWARD[name])
    assert {"curves", "held_out", "influence", "contamination"} <= set(found["summary"])
    assert not re.findall(r"could not be measured[^<]*|\bnan\b|\bunknown\b", page())


def test_a_section_that_cannot_be_measured_says_why_and_the_others_stand():
    found = report(pl.DataFrame({"x": [1.0, 2.0], "y": ["a", "b"]}), "-t y --features x")
    assert "could not be measured. There are too few rows" in found["summary"]["held_out"]
    assert found["influence"]["curves"][0]["rows"]
