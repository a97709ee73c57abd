"""A simulated motor book, priced as frequency × severity and set against its current rates."""

import tomllib
from pathlib import Path

import numpy as np
import polars as pl

from tailsvm import KernelTweedieRegressor, RatingFactor, RatingTable, metrics
from tailsvm._demos.output import print_table, say

NEXT_YEAR = 2026
FACTORS = ["age", "bonus", "power", "region", "year"]
_REGIONS = {"Capital": 1.35, "Coast": 1.0, "Lakes": 0.85, "North": 0.8, "Valley": 1.1}
_SPEC = """\
interactions = []

[factors.age]
bands = [21, 25, 30, 40, 55, 70]
base = 45

[factors.bonus]
monotone = "increasing"
bands = [60, 70, 85, 100]
base = 50

[factors.power]
monotone = "increasing"
bands = [70, 100, 140]

[factors.region]
base = "largest"
"""


def true_frequency(policies: pl.DataFrame) -> np.ndarray:
    """Claims a year, before each driver's own factor."""
    age, bonus, power = (policies[name].to_numpy() for name in ("age", "bonus", "power"))
    by_age = 1 + 1.2 * np.exp((18 - age) / 6) + np.maximum(age - 70, 0) / 40
    by_region = policies["region"].replace_strict(_REGIONS).to_numpy()
    return 0.11 * by_age * (bonus / 50) ** 0.9 * (power / 90) ** 0.3 * by_region


def true_size(policies: pl.DataFrame) -> np.ndarray:
    """The mean claim, with 6% of inflation a year."""
    power, year = policies["power"].to_numpy(), policies["year"].to_numpy()
    return 2000 * (power / 90) ** 0.5 * 1.06 ** (year - NEXT_YEAR)


def simulate(n_policies: int = 10_000, seed: int = 0) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each policy in each of five years, the last of them next year; and their claims."""
    rng, n_years = np.random.default_rng(seed), 5
    is_new = rng.random((n_policies, n_years)) < 0.2  # It takes the place of one that lapsed.
    is_new[:, 0] = True
    holder = np.cumsum(is_new) - 1
    n_holders, n_rows = holder[-1] + 1, len(holder)
    renewals = np.arange(n_rows) - np.flatnonzero(is_new)[holder]
    first_age = 18 + np.floor(65 * rng.beta(1.4, 2.2, n_holders)).astype(int)
    bonus = 50 + np.round(rng.exponential(8 + 30 * np.exp((18 - first_age) / 10))).astype(int)
    policies = pl.DataFrame(
        {
            "policy": [f"P{number:05}" for number in holder],
            "year": np.tile(np.arange(n_years) + NEXT_YEAR - n_years + 1, n_policies),
            "age": first_age[holder] + renewals,
            "bonus": np.minimum(bonus, 150)[holder],
            "power": 5 * np.round(rng.lognormal(np.log(18), 0.35, n_holders)).astype(int)[holder],
            "region": rng.choice(list(_REGIONS), n_holders, p=[0.2, 0.3, 0.15, 0.1, 0.25])[holder],
            "years": np.minimum(rng.uniform(0.1, 3, n_rows), 1).round(2),
        }
    )
    own_factor = rng.gamma(4, 1 / 4, n_holders)[holder]
    counts = rng.poisson(policies["years"].to_numpy() * true_frequency(policies) * own_factor)
    rows = np.repeat(np.arange(n_rows), counts)
    amounts = (true_size(policies)[rows] * rng.lognormal(-0.32, 0.8, len(rows))).round(2)
    claims = policies[rows].drop("years").with_columns(amount=amounts)
    # Today's rates know the bonus and the capital, but neither the driver's age nor the car.
    rate = 255 * pl.col("bonus") / 50 * (1 + 0.3 * (pl.col("region") == "Capital"))
    return policies.with_columns(
        nclaims=counts,
        cost=np.bincount(rows, amounts, n_rows).round(2),
        current_premium=(rate * pl.col("years")).round(2),
    ), claims


def run(folder: Path) -> None:
    book, claims = simulate()
    policies, claims = (rows.filter(pl.col("year") < NEXT_YEAR) for rows in (book, claims))
    next_year = book.filter(pl.col("year") == NEXT_YEAR)
    say(
        f"A simulated motor book: {len(policies):,} policy years with {len(claims):,} claims. The "
        "new premium is frequency × severity, as one rating table. Here are next year's "
        "policies in fifths, by how much it would raise their price, with amounts for one year."
    )
    _compare(_premium(policies, claims).predict(next_year, next_year["years"]), next_year)
    quotes = {
        "age": [19, 45],
        "bonus": [100, 50],
        "power": [150, 75],
        "region": ["Capital", "Lakes"],
    }
    tables = {
        "policies.csv": policies.drop("current_premium"),
        "claims.csv": claims,
        "next_year.csv": next_year,
        "quotes.csv": pl.DataFrame(quotes),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.write_csv(folder / name)
    (folder / "tariff.toml").write_text(_SPEC)
    print(f"Saved {', '.join(tables)} and tariff.toml in {folder}")


def _premium(policies: pl.DataFrame, claims: pl.DataFrame) -> RatingTable:
    spec = tomllib.loads(_SPEC)
    factors = {name: RatingFactor(**settings) for name, settings in spec["factors"].items()}
    counts, sizes = (
        KernelTweedieRegressor(power, factors=factors, interactions=[]) for power in (1, 2)
    )
    counts.fit(
        policies[FACTORS],
        policies["nclaims"],
        exposure=policies["years"],
        groups=policies["policy"],
    )
    sizes.fit(claims[FACTORS], claims["amount"], groups=claims["policy"])
    return counts.rating_table(at={"year": NEXT_YEAR}) * sizes.rating_table(at={"year": NEXT_YEAR})


def _compare(new: np.ndarray, rows: pl.DataFrame) -> None:
    lift = metrics.double_lift(
        rows["cost"], new, rows["current_premium"], rows["years"], n_groups=5
    )
    rates = np.column_stack([lift[f"{name}_rate"] for name in ("current", "new", "actual")])
    lines = [
        [f"{r:.2f}", *(f"{x:.0f}" for x in own)]
        for r, own in zip(lift["ratio"], rates, strict=True)
    ]
    print_table(["New ÷ current", "Current", "New", "Actual cost"], lines)
