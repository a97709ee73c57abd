"""Bad input on a cluster, what cannot run there, and life without Dask."""

import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest

from tailsvm import (
    Influence,
    KernelQuantileRegressor,
    ParetoTailRegressor,
    RobustSVC,
    RobustSVR,
    SVMSearchCV,
    guarantees,
    metrics,
    plots,
    tails,
)

X = np.linspace(0, 1, 400)[:, None]
Y = X[:, 0] + np.random.default_rng(0).pareto(3, 400)
ROW = np.arange(400)


@pytest.mark.parametrize(
    ("model", "data", "message"),
    [
        (
            RobustSVR(missing="error"),
            (np.where(ROW[:, None] == 30, np.nan, X), Y),
            "partition 3: Column 0 .* NaN",
        ),
        (RobustSVR(), (X, np.where(ROW == 399, np.inf, Y)), "partition 5: .*infinity"),
        (RobustSVR(), (X, Y.astype(str)), "y must hold numbers"),
        (RobustSVR(), (X, Y, 1.0 - 2 * (ROW == 0)), "sample_weight must not be negative"),
        (RobustSVR(), (X, Y, 0 * Y), "Every sample_weight is zero"),
        (RobustSVR(), (X[:0], Y[:0]), "Every partition of X is empty"),
        (RobustSVR(), (X[:, 0], Y), "two-dimensional"),
        (RobustSVR(max_memory=1e6), (X, Y), r"need at least \d+ bytes"),
        (RobustSVC(), (X, Y), "continuous"),
        (RobustSVC(), (X, 0 * ROW), "only one class"),
        (RobustSVC(), (X, ROW < 9, 1.0 * (ROW >= 9)), "class True have weight zero"),
    ],
)
def test_bad_input_is_named(model, data, message, client, spread):
    with pytest.raises(ValueError, match=message):
        model.fit(*spread(*data))


def test_rows_that_do_not_match_are_refused(client, claims):
    frame = dd.from_pandas(claims, 3)
    with pytest.raises(ValueError, match="X has 400 rows, but y has 399"):
        RobustSVR().fit(da.from_array(X, 100), Y[1:])
    with pytest.raises(ValueError, match="Distribute X too"):
        RobustSVR().fit(X, da.from_array(Y))
    with pytest.raises(ValueError, match="indexes of X and y differ"):
        RobustSVR().fit(frame[["age"]], frame["loss"].sample(frac=1.0, random_state=0))
    with pytest.raises(ValueError, match="feature names should match"):
        RobustSVR().fit(claims[["age"]], claims["loss"]).predict(frame[["exposure"]])


def test_a_fit_needs_a_client_but_predictions_do_not(spread):
    with pytest.raises(ConnectionError, match="needs a running cluster"):
        RobustSVR().fit(*spread(X, Y))
    model = RobustSVR().fit(X, Y)
    assert model.score(*spread(X, Y)) == pytest.approx(model.score(X, Y))


def test_what_needs_rows_in_memory_says_so_by_name(spread):
    far_X, far_Y = spread(X, Y)
    model = KernelQuantileRegressor().fit(X, Y)
    tail = ParetoTailRegressor(model).fit(X, Y)
    search = SVMSearchCV(model, {"lam": [1e-3]}, cv=2, scoring="r2").fit(X, Y)
    attempts = [
        ("hard margin", lambda: RobustSVC("hard_margin").fit(far_X, far_Y > 1)),
        ("precomputed kernel", lambda: RobustSVR(kernel="precomputed").fit(far_X, far_Y)),
        ("SVMSearchCV.fit", lambda: SVMSearchCV(model).fit(far_X, far_Y)),
        ("scoring", lambda: search.score(far_X, far_Y)),
        ("Influence", lambda: Influence(model, far_X, far_Y)),
        ("Influence", lambda: Influence(model, X, Y).confidence_band(far_X)),
        ("Influence", lambda: guarantees(model, far_X, far_Y)),
        ("ParetoTailRegressor", lambda: ParetoTailRegressor().fit(far_X, far_Y)),
        ("ParetoTailRegressor", lambda: tail.expected_shortfall(far_X, 0.99)),
        ("Pareto tail", lambda: tails.fit_gpd(far_Y, threshold=1)),
        ("shifted_risk", lambda: metrics.shifted_risk(Y, model.predict(far_X))),
        ("plot_curves", lambda: plots.plot_curves(model, far_X)),
    ]
    for name, attempt in attempts:
        with pytest.raises(ValueError, match=f"{name}.* cannot run on distributed rows"):
            attempt()


def test_a_model_of_distributed_rows_has_nothing_for_each_row(client, spread):
    model = KernelQuantileRegressor().fit(*spread(X, Y))
    with pytest.raises(AttributeError, match="support_ is not kept for distributed rows"):
        model.support_  # noqa: B018
    with pytest.raises(ValueError, match=r"Influence.* a model of distributed rows"):
        Influence(model, X, Y)
    assert "exist" in str(guarantees(model)).lower()


def test_dask_is_not_imported_without_its_data(tmp_path):
    program = """
import sys, numpy as np, tailsvm, tailsvm._cli.fit, tailsvm._cli.predict
X = np.linspace(0, 1, 50)[:, None]
search = tailsvm.SVMSearchCV(tailsvm.RobustSVR(), {"lam": [1e-3]}, cv=2).fit(X, X[:, 0])
tailsvm.save(search, sys.argv[1])
tailsvm.load(sys.argv[1]).score(X, X[:, 0])
print(sorted({"dask", "distributed", "tailsvm._cluster"} & set(sys.modules)))
"""
    command = [sys.executable, "-c", program, tmp_path / "model.tsvm"]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == "[]\n"
