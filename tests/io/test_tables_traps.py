"""Tables that read without a fault, and would give a wrong model: totals, leaks, keys, blanks."""

import io

import numpy as np
import polars as pl
import pytest

from tailsvm import InputError
from tailsvm._io.tables import read_training, reread_training

N = 2000
RNG = np.random.default_rng(0)
AGE, REGION = RNG.integers(18, 80, N), RNG.choice(["North", "South", "West"], N)
COUNT = RNG.poisson(0.3 * np.exp(-AGE / 100))
LOSS = RNG.lognormal(7 + AGE / 100, 1.2).round(2)


def as_csv(columns):
    return io.BytesIO(pl.DataFrame(columns, nan_to_null=True, strict=False).write_csv().encode())


def read(y, arguments=None, **columns):
    table = {"age": AGE[: len(y)], "region": REGION[: len(y)], "y": y} | columns
    return read_training(as_csv(table), "y", **arguments or {})


def with_subtotals(label, amount, age=None, closing=True):
    rows = []
    for name, start in (("North", 0), ("South", 20), ("West", 40)):
        rows += [(name, int(AGE[at]), LOSS[at]) for at in range(start, start + 20)]
        rows.append((label.format(name), age, round(amount(LOSS[start : start + 20]), 2)))
    rows += [(label.format("Grand"), age, round(amount(LOSS[:60]), 2))] * closing
    return as_csv(dict(zip(["region", "age", "y"], zip(*rows, strict=True), strict=True)))


@pytest.mark.parametrize(
    ("label", "amount", "age"),
    [
        ("Subtotal", np.sum, None),
        ("{} Total", np.mean, None),
        ("Zwischensumme", np.mean, None),
        ("", np.sum, None),
        ("{} yhteensä", np.sum, 45),
        ("Sum of {}", lambda amounts: round(amounts.sum()), None),
    ],
)
def test_subtotals_are_refused_by_row(label, amount, age):
    with pytest.raises(InputError, match=r"row 22: .* likewise row 43, 64, 65\."):
        read_training(with_subtotals(label, amount, age), "y")
    with pytest.raises(InputError, match=r"row 22: .* likewise row 43, 64\."):
        read_training(with_subtotals(label, amount, age, closing=False), "y")


def test_totals_above_their_rows_and_those_of_small_counts_are_refused():
    groups = [[part.sum().round(), *part] for part in np.split(LOSS[:60], 3)]
    with pytest.raises(InputError, match=r"row 2: .* below.* likewise row 23, 44, 65\."):
        read([*np.concatenate(groups), LOSS[:60].sum()])
    with pytest.raises(InputError, match=r"row 2: .* below\. Delete that row\."):
        read([LOSS[:60].sum(), *LOSS[:60]])
    with pytest.raises(InputError, match=r"row 302: .* above"):
        read([*COUNT[:300], COUNT[:300].sum()])


def test_total_losses_repeated_rows_and_small_counts_are_no_totals():
    kinds = np.where(LOSS > 5000, "Total", "Partial")
    assert len(read(LOSS, kind=kinds, repair=np.where(LOSS > 5000, np.nan, 1)).y) == N
    assert len(read(np.repeat(LOSS[:50], 2)).y) == 100
    rng = np.random.default_rng(1)
    for _ in range(20):
        assert len(read(rng.poisson(4, 40)).y) == 40
        assert len(read(rng.poisson(0.3, 40)).y) == 40
        assert len(read(rng.pareto(1, 40)).y) == 40


def test_counts_that_are_blank_for_no_claim_need_the_flag():
    blank = np.where(COUNT > 0, COUNT, np.nan)
    for mode in ("ask", None):
        with pytest.raises(InputError, match=r"never 0.*--empty-target zero.*--empty-target drop"):
            read(blank, {"empty_target": mode})
    table = read(blank, {"empty_target": "zero"})
    assert table.y.to_list() == COUNT.tolist()
    again = reread_training(as_csv({"age": AGE, "region": REGION, "y": blank}), table.rules)
    assert again.y.equals(table.y)
    assert len(read(blank, {"empty_target": "drop"}).y) == np.count_nonzero(COUNT)
    assert len(read(np.where(AGE > 70, np.nan, COUNT), {"empty_target": "ask"}).y) == sum(AGE <= 70)
    assert len(read(np.where(COUNT > 0, LOSS, np.nan)).y) == np.count_nonzero(COUNT)


def test_claims_on_no_exposure_are_refused_by_row():
    with pytest.raises(InputError, match=r"'y', row 3: '2' is on an exposure of zero.* row 5\."):
        read([0, 2, 1, 1], {"exposure": "years"}, years=[0, 0, 1, 0])
    assert len(read([0, 2, 1, 1], {"exposure": "years"}, years=[0, 1, 1, 1]).y) == 3


def test_claims_that_met_no_policy_are_refused_but_chance_gaps_in_the_exposure_are_not():
    with pytest.raises(InputError, match="only rows with a claim lack one"):
        read(COUNT, {"exposure": "years"}, years=np.where((COUNT > 0) & (AGE > 75), np.nan, 1))
    table = read(COUNT, {"exposure": "years"}, years=np.where(AGE > 75, np.nan, 1))
    assert len(table.y) == sum(AGE <= 75)


LEAKS = {
    "some unpaid": (COUNT, LOSS * (COUNT > 0) * (RNG.random(N) > 0.03)),
    "many unpaid": (COUNT, LOSS * (COUNT > 0) * (RNG.random(N) > 0.2)),
    "status": (COUNT, np.where(COUNT > 0, RNG.choice(["open", "closed"], N), "none")),
    "count": (LOSS * (COUNT > 0) * (RNG.random(N) > 0.1), COUNT),
    "one rate": (LOSS, (LOSS * 1.17).round(2)),
    "three currencies": (LOSS, (LOSS * RNG.choice([0.85, 7.4, 160], N)).round(2)),
    "daily rates": (LOSS, (LOSS * RNG.uniform(1.0, 1.3, N)).round(2)),
    "net of a deductible": (LOSS, np.maximum(LOSS - 200, 0)),
    "reserve of the open ones": (COUNT, LOSS * (COUNT > 0) * (AGE % 3 == 0)),
    "recovery": (np.where(COUNT > 0, "default", "paid"), LOSS * (COUNT > 0) * (AGE % 3 > 0)),
    "size band": (LOSS, np.array(["S", "M", "L", "XL"])[np.digitize(LOSS, [500, 2000, 10_000])]),
    "large or not": (LOSS, LOSS > 10_000),
}


@pytest.mark.parametrize("name", LEAKS)
def test_a_column_that_all_but_gives_the_claims_is_left_out_unless_named(name):
    y, column = LEAKS[name]
    assert read(y, {"is_pricing": True}, other=column).X.columns == ["age", "region"]
    named = read(y, {"is_pricing": True, "features": ["other"]}, other=column)
    assert named.X.columns == ["other"]
    assert any(note.startswith("Take care with column 'other'") for note in named.notes)


def test_other_models_lose_a_copy_of_the_target_but_keep_a_good_predictor():
    assert "other" not in read(LOSS, other=LEAKS["three currencies"][1]).X.columns
    assert "other" not in read(np.where(COUNT > 0, "yes", "no"), other=COUNT).X.columns
    assert "age" in read(10 * AGE + RNG.normal(0, 10, N)).X.columns
    value = LOSS * RNG.lognormal(3, 0.5, N)
    assert "value" in read(LOSS, {"is_pricing": True}, value=value).X.columns
    size = RNG.lognormal(6, 2, N)
    totals = {"years": size, "premium": size * RNG.uniform(1, 1.3, N)}
    assert (
        "premium" in read(RNG.poisson(size), {"is_pricing": True, "exposure": "years"}, **totals).X
    )


def test_fleets_and_kinds_of_claim_that_lie_far_apart_stay_features():
    rng, is_large = np.random.default_rng(2), AGE > 75
    years = np.where(is_large, 50, 1)
    options = {"is_pricing": True, "exposure": "years"}
    assert "fleet" in read(rng.poisson(0.1 * years), options, years=years, fleet=is_large).X
    loss = rng.uniform(1, 2, N) * np.where(is_large, 5000, 50)
    assert "hospital" in read(loss, {"is_pricing": True}, hospital=is_large).X


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("who", [f"Secret{i}" for i in RNG.integers(0, 1500, N)]),
        ("who", [f"Secret Person{i // 5}" for i in range(N)]),
        ("who", [f"Secret{i // 4}@example.org" for i in range(N)]),
        ("policy", [f"Secret{i // 5}" for i in range(N)]),
        ("policy_id", RNG.permutation(N) // 5),
        ("PolicyID", np.arange(N) % 50),
        ("IDpol", np.arange(N) * 7919 % 10_007),
    ],
)
def test_a_key_is_no_feature_unless_named_and_none_of_its_values_is_quoted(name, values):
    table = read(LOSS, **{name: values})
    assert table.X.columns == ["age", "region"]
    assert f"Left out column '{name}'" in " ".join(table.notes)
    assert "Secret" not in " ".join(table.notes) + " ".join(
        read(LOSS, {"id": name}, **{name: values}).notes
    )
    assert read(LOSS, {"features": [name]}, **{name: values}).X.columns == [name]


def test_makes_and_postcodes_stay_features():
    makes = [f"Make {i}" for i in RNG.zipf(1.3, N) % 400]
    postcodes = [f"P{i}" for i in RNG.integers(0, 400, N)]
    assert read(LOSS, make=makes, postcode=postcodes, broker_id=np.arange(N) % 50).X.width == 5
