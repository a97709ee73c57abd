"""Two pricing jobs on real data: reinsurance layers, and a motor tariff.

The tutorials of the manual go through both step by step.
"""

from pathlib import Path
from typing import Any

import numpy as np

from tailsvm import DistributionRegressor, KernelTweedieRegressor, plots
from tailsvm._demos.data import r_table
from tailsvm._demos.output import print_table, saved_figure, say

YEARS = 11  # The fire claims are those of 1980 to 1990.
# As (limit, attachment): one that many claims reach, one that few do, and one that none does.
LAYERS = ((30, 20), (50, 50), (200, 300))
CONFIDENCE = 0.9  # As in the tutorials.
FACTORS = ["District", "Group", "Age"]


def run(folder: Path) -> None:
    fires = r_table("evir", "danish").rename(columns={"dat": "loss"})
    motor = r_table("MASS", "Insurance")
    motor["District"] = "District " + motor["District"].astype(str)
    folder.mkdir(parents=True, exist_ok=True)
    price_layers(fires["loss"].to_numpy(), folder / "layers.png")
    fit_tariff(motor, folder / "tariff.png")
    for name, table in {"fires.csv": fires, "motor.csv": motor}.items():
        table.to_csv(folder / name, index=False)
        print(f"Saved {folder / name}")


def price_layers(losses: Any, picture: Path) -> None:
    claim = DistributionRegressor().fit(None, losses).predict_distribution(None)
    say(
        f"The yearly cost of reinsurance layers, in million kroner, from {len(losses):,} Danish "
        "fire claims (Copenhagen Re, in the R package evir). The burning cost is what a layer "
        "would have paid."
    )
    rows = []
    for limit, attachment in LAYERS:
        paid = np.clip(losses - attachment, 0, limit)
        interval = claim.layer_interval(limit, attachment, CONFIDENCE)
        figures = (
            len(losses)
            / YEARS
            * np.hstack([paid.mean(), claim.layer(limit, attachment), *interval])
        )
        name, count = f"{limit} xs {attachment}", np.count_nonzero(paid)
        rows.append([name, str(count), *(f"{figure:.1f}" for figure in figures)])
    print_table(["Layer", "Claims", "Burning cost", "Price", f"{CONFIDENCE:.0%} from", "to"], rows)
    with saved_figure(picture, 7, 4.4) as figure:
        ax, attachments = figure.subplots(), np.linspace(10, 300, 30)
        plots.plot_layer_prices(
            claim, 50, attachments, ax=ax, confidence=CONFIDENCE, name="million kroner"
        )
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
