"""Layers beside their burning costs, for distributions whose truth is known in closed form."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from command_line import tailsvm

from tailsvm._estimators.protocol import Description
from tailsvm._evaluation import Check
from tailsvm._evaluation.layers import layer_checks
from tailsvm._io.models import Origin
from tailsvm._io.tables import read_training
from tailsvm._report.findings import findings

LAYERS = [(5.0, 5.0), (30.0, 20.0), (np.inf, 10.0)]


@dataclass
class Lomax:
    """P(Y > y) = (1 + y) ** -1.5 for every row, and unreachable claims add `far` to the mean."""

    far: float = 0.0

    def __len__(self):
        return 1

    def predict(self, X):
        return self.quantile(0.5)

    def predict_distribution(self, X):
        return self

    pooled = predict_distribution

    def exceedance_probability(self, value):
        return (1 + value) ** -1.5

    def cdf(self, value):
        return 1 - self.exceedance_probability(value)

    def quantile(self, levels):
        return (1 - np.array([levels])) ** (-1 / 1.5) - 1

    def layer(self, limit, attachment):
        near = 2 * ((1 + attachment) ** -0.5 - (1 + attachment + limit) ** -0.5)
        return np.atleast_1d(near + self.far * np.isinf(limit))

    def mean(self):
        return self.layer(np.inf, 0)


def checks(frame, **roles):
    table = read_training(frame.lazy(), "y", ["kind"], **roles)
    return layer_checks(Description(Lomax()), table, LAYERS, "repeats")


def flags(found):
    groups = [(each.total, *each.by["kind"]) for each in found]
    return {group.label for own in groups for group in own if group.is_flagged}


def losses(rng, n_rows, index=1.5):
    return pl.DataFrame({"y": rng.pareto(index, n_rows), "kind": np.resize(list("abcd"), n_rows)})


def test_the_true_model_is_seldom_flagged_even_with_one_huge_claim():
    rng = np.random.default_rng(0)
    assert sum(bool(flags(checks(losses(rng, 1000)))) for _ in range(25)) <= 1
    frame = losses(rng, 1000)
    assert not flags(checks(frame.with_columns(frame["y"].scatter(0, 1e7)))[:2])


def test_a_heavy_tail_in_one_class_and_a_light_one_in_all_are_flagged():
    rng = np.random.default_rng(0)
    found = checks(losses(rng, 4000, np.resize([1.5, 1.5, 1.5, 1.1], 4000)))
    assert flags(found) - {"all rows"} == {"d"}
    assert "all rows" in flags(checks(losses(rng, 4000, 2.2)))


def test_each_row_is_priced_on_its_own_deductible_and_limit():
    rng = np.random.default_rng(0)
    floor, limit = rng.choice([0, 2, 7.0], 20_000), rng.choice([8, 30, 1e3], 20_000)
    y = np.minimum((1 + floor) * (1 + rng.pareto(1.5, 20_000)) - 1, limit)
    frame = pl.DataFrame({"y": y, "kind": floor.astype(str), "floor": floor, "limit": limit})
    found = checks(frame, limit="limit", deductible="floor")
    assert found[0].total.actual == pytest.approx(np.clip(y - 5, 0, 5).sum())
    assert found[0].total.expected == pytest.approx(found[0].total.actual, rel=0.02)
    assert not flags(found)
    low = frame.filter(limit=8)  # No row reaches the higher layers.
    assert not flags(checks(low, limit="limit", deductible="floor"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::tailsvm.tails.TailWarning")
def test_evaluate_tests_limited_totals_and_flags_an_infinite_mean(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    for name, index in (("old", 2.5), ("new", 2.5), ("light", 5)):
        losses(rng, 3000, index).write_csv(f"{name}.csv")
    tailsvm("fit old.csv -t y --distribution --no-features -o m.tsvm")
    fresh, light = (tailsvm(f"evaluate m.tsvm {name}.csv --json").json for name in ("new", "light"))
    assert fresh["flags"] == []
    assert light["layers"][0]["attachment"] == 0
    assert light["layers"][0]["total"]["is_flagged"]
    tailsvm("fit old.csv -t y --distribution --no-features --min-shape 1.1 -o m.tsvm")
    assert "mean is infinite" in tailsvm("evaluate m.tsvm new.csv --json").json["flags"][0]


def test_a_total_that_rests_on_amounts_beyond_any_claim_is_flagged():
    table = read_training(losses(np.random.default_rng(0), 1000).lazy(), "y", [])
    results = (Check(Description(Lomax(far)), Origin(table.rules)).run(table) for far in (0, 1000))
    sound, wild = (findings(each)["overall"][1] for each in results)
    assert not sound[1]
    assert wild[1]
    assert "0.002. The expected total rests on the far tail: 99.8%" in wild[0]
