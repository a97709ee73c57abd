"""Two pricing jobs on real data: reinsurance layers, and a motor tariff.

The tutorials of the manual go through both step by step.
"""

from pathlib import Path
from typing import Any

import numpy as np

from tailsvm import (
    DistributionRegressor,
    Frequency,
    KernelTweedieRegressor,
    Treaty,
    annual_loss,
    plots,
)
from tailsvm._demos.data import r_table
from tailsvm._demos.output import print_table, saved_figure, say

# The fire claims come in time order, without the dates that they have in R. These are their counts.
COUNTS = dict(enumerate([166, 170, 181, 153, 163, 207, 238, 226, 210, 235, 218], start=1980))
# As (limit, attachment): one that many claims reach, one that few do, and one that none does.
LAYERS = ((30, 20), (50, 50), (200, 300))
CONFIDENCE = 0.9  # As in the tutorials.
FACTORS = ["District", "Group", "Age"]


def run(folder: Path) -> None:
    fires = r_table("evir", "danish").rename(columns={"dat": "loss"})
    fires["year"] = np.repeat(list(COUNTS), list(COUNTS.values()))
    motor = r_table("MASS", "Insurance")
    motor["District"] = "District " + motor["District"].astype(str)
    folder.mkdir(parents=True, exist_ok=True)
    price_layers(fires, folder / "layers.png")
    fit_tariff(motor, folder / "tariff.png")
    tables = {"fires.csv": fires[["loss"]], "fires_by_year.csv": fires, "motor.csv": motor}
    for name, table in tables.items():
        table.to_csv(folder / name, index=False)
        print(f"Saved {folder / name}")


def price_layers(fires: Any, picture: Path) -> None:
    claim = DistributionRegressor().fit(None, fires["loss"]).predict_distribution(None)
    count = Frequency.from_counts(list(COUNTS.values()))
    year, tower = annual_loss(claim, count), [Treaty(*layer) for layer in LAYERS]
    say(
        f"Premiums of reinsurance layers for {max(COUNTS) + 1}, in million kroner, from "
        f"{len(fires):,} Danish fire claims (Copenhagen Re, in the R package evir). "
        f"{count.mean:.0f} claims are expected, and one year in 200 costs over "
        f"{year.quantile(0.995):,.0f}. The burning cost is what a layer would have paid in a "
        "year, scaled to that many claims."
    )
    rows, growth = [], count.mean / np.mean(list(COUNTS.values()))
    for treaty in tower:
        burnt = growth * treaty.burning_cost(fires["loss"], fires["year"])["ceded"].mean()
        figures = burnt, year.premium(treaty), *year.premium_interval(treaty, CONFIDENCE)
        reached = np.count_nonzero(fires["loss"] > treaty.attachment)
        rows.append([str(treaty), str(reached), *(f"{figure:.1f}" for figure in figures)])
    print_table(["Layer", "Claims", "Burning cost", "Price", f"{CONFIDENCE:.0%} from", "to"], rows)
    with saved_figure(picture, 7, 4.4) as figure:
        ax = figure.subplots()
        plots.plot_tower(year, tower, ax=ax, confidence=CONFIDENCE, name="million kroner")
    print()


def fit_tariff(cells: Any, picture: Path) -> None:
    bands = {name: cells[name].unique() for name in FACTORS}  # The table lists them in order.
    X = cells[FACTORS].apply(
        lambda column: column.astype("category").cat.set_categories(bands[column.name], True)
    )
    model = KernelTweedieRegressor().fit(X, cells["Claims"], exposure=cells["Holders"])
    say(
        f"A tariff for the claim frequency of {cells['Holders'].sum():,} motor policyholders "
        "(Baxter, Coutts and Ross, in the R package MASS). A relativity multiplies the base rate, "
        f"which is {model.contributions(X)['base'][0]:.3f} claims for each holder."
    )
    for name in FACTORS:
        table = model.relativities(name, confidence=CONFIDENCE)
        figures = np.column_stack([table[key] for key in ("relativity", "lower", "upper")])
        rows = [
            [str(value), f"{holders:,.0f}", *(f"{figure:.2f}" for figure in row)]
            for value, holders, row in zip(table["value"], table["exposure"], figures, strict=True)
        ]
        header = [name.ljust(10), "Holders", "Relativity", f"{CONFIDENCE:.0%} from", "to"]
        print_table(header, rows)
    with saved_figure(picture, 7, 9) as figure:
        for name, ax in zip(FACTORS, figure.subplots(len(FACTORS)), strict=True):
            plots.plot_relativities(model, name, confidence=CONFIDENCE, ax=ax)
