"""Gaps, centres and the additive kernel on distributed rows."""

from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from tailsvm import RobustSVR

pytestmark = pytest.mark.usefixtures("client")


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        ({"width": 3, "tol": 1e-4}, 0.01),
        ({"kernel": "additive"}, 0.01),
        ({"width": 3, "n_centers": 40}, 0.05),
    ],
    ids=str,
)
def test_gaps_in_some_partitions_give_the_fit_of_one_machine(claims, settings, tolerance):
    frame = claims[["age", "region", "loss"]].copy()
    frame.loc[:999, "age"], frame.loc[2900:, "region"] = np.nan, None
    spread, model = dd.from_pandas(frame, npartitions=3), RobustSVR("huber", 400, **settings)
    X, y = frame[["age", "region"]], frame["loss"]
    expected = clone(model).fit(X, y).predict(X)
    found = model.fit(spread[X.columns], spread["loss"]).predict(spread[X.columns]).compute()
    assert np.abs(found - expected).mean() < tolerance * expected.std()
    assert model.converged_
    assert (model.n_centers_ is None) == ("n_centers" not in settings)


@pytest.mark.parametrize("step", [1, -1])
def test_decimals_are_numbers_wherever_their_gaps_are(step, client):
    amounts = [None] * 150 + [Decimal(at % 50) for at in range(250)]
    frame = pd.DataFrame({"amount": amounts, "y": [float(each or 0) for each in amounts]})[::step]
    with dask.config.set({"dataframe.convert-string": False}):
        rows = dd.from_pandas(frame.reset_index(drop=True), 2)
    model = RobustSVR(kernel="linear").fit(rows[["amount"]], rows["y"])
    assert model.predict(pd.DataFrame({"amount": [20.5]})) == pytest.approx(20.5, abs=1)
