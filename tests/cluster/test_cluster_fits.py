"""A fit on a cluster is the one-machine fit, within the two certificates."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import tailsvm
from tailsvm import KernelQuantileRegressor, RobustSVC, RobustSVR
from tailsvm._cluster import sample
from tailsvm._cluster.residents import Residents

pytestmark = pytest.mark.usefixtures("client")

WIDTH, LAM = 1.5, 1e-4
GIVEN = {"standardize": False, "width": WIDTH, "lam": LAM}
FEATURES = ["age", "region", "urban", "start"]
MODELS = {
    "pinball": (
        KernelQuantileRegressor(0.9),
        lambda y, t: np.maximum(0.9 * (y - t), 0.1 * (t - y)),
    ),
    "huber": (
        RobustSVR("huber", 0.5),
        lambda y, t: np.where(abs(y - t) < 0.5, (y - t) ** 2 / 2, 0.5 * abs(y - t) - 0.125),
    ),
    "hinge": (RobustSVC(), lambda y, t: np.maximum(1 - y * t, 0)),
}


def draw(n, n_features=2, seed=0):
    """Cauchy noise, some wild responses, and weights of which a whole partition's are zero."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (n, n_features))
    y = np.sin(2 * X[:, 0]) + X[:, -1] + 0.3 * rng.standard_cauchy(n)
    y[::500] = 1e5
    weights = rng.integers(0, 4, n) * 0.7
    weights[round(0.5 * n) : round(0.51 * n)] = 0
    return X, y, weights


def gaussian(A, B):
    return np.exp(-cdist(A, B, "sqeuclidean") / WIDTH**2)


def objective(model, loss, X, y, weights):
    (f,) = model.functions_
    t = gaussian(X, f.centers) @ f.coef + f.intercept
    penalty = f.coef @ gaussian(f.centers, f.centers) @ f.coef
    return np.average(loss(y, t), weights=weights) + LAM * penalty


def distance(first, second):
    """‖f − g‖ in the kernel's space."""
    (f,), (g,) = first.functions_, second.functions_
    centres, coef = np.vstack([f.centers, g.centers]), np.append(f.coef, -g.coef)
    return np.sqrt(max(coef @ gaussian(centres, centres) @ coef, 0))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_fit_equals_the_one_machine_fit(name, is_weighted, spread):
    model, loss = MODELS[name]
    X, y, weights = draw(4000)
    y = np.sign(y) if name == "hinge" else y
    data = (X, y, weights) if is_weighted else (X, y)
    one = clone(model).set_params(**GIVEN).fit(*data)
    many = clone(one).fit(*spread(*data))

    assert many.converged_
    ours, theirs = (objective(m, loss, X, y, weights if is_weighted else None) for m in (many, one))
    assert -one.duality_gap_ - 1e-11 <= ours - theirs <= many.duality_gap_ + 1e-11
    # λ‖f − f*‖² is at most the gap.
    assert distance(one, many) <= sum(np.sqrt(m.duality_gap_ / LAM) for m in (one, many))


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (RobustSVR(), "loss"),
        (RobustSVR("squared", kernel="linear"), "loss"),
        (KernelQuantileRegressor([0.9, 0.5], "asinh", feature_transform="asinh"), "loss"),
        (RobustSVC("logistic", "balanced"), "size"),
    ],
    ids=["tube", "squared", "quantiles", "classes"],
)
def test_a_small_frame_gets_the_one_machine_defaults(model, target, claims, tmp_path):
    frame = dd.from_pandas(claims, npartitions=6)
    frame = frame[~frame["row"].between(500, 999)]  # Empties a partition.
    rows = frame.compute()
    one = clone(model).fit(rows[FEATURES], rows[target], rows["exposure"])
    many = clone(model).fit(frame[FEATURES], frame[target], frame["exposure"])

    assert many.converged_
    assert list(many.feature_names_in_) == FEATURES
    for name in ("width_", "lam_", "epsilon_"):
        assert getattr(many, name, None) == pytest.approx(getattr(one, name, None))
    method = "predict_proba" if target == "size" else "predict"
    ours, theirs = (getattr(m, method)(claims[FEATURES]) for m in (many, one))
    assert np.abs(ours - theirs).max() <= 0.01 * theirs.std()

    tailsvm.save(many, tmp_path / "model.tsvm")
    loaded = tailsvm.load(tmp_path / "model.tsvm")
    assert np.array_equal(getattr(loaded, method)(claims[FEATURES]), ours)
    assert loaded.duality_gap_ == many.duality_gap_


def test_the_sample_stands_for_the_table_whatever_its_partitions(spread, monkeypatch):
    monkeypatch.setattr(sample, "SIZE", 2000)
    X, y, weights = draw(12_000, 1)
    X = np.column_stack([X, np.arange(len(y)) == 7001])  # Too rare for the sample.
    weights = np.where(X[:, 0] > 1, 5.0, 1.0)
    model = KernelQuantileRegressor()
    one = clone(model).fit(X, y, weights)
    first = clone(model).fit(*spread(X, y, weights))
    second = clone(model).fit(*spread(X, y, weights, shares=(0.3, 0.9, 1)))

    assert first.width_ == second.width_
    assert first.width_ == pytest.approx(one.width_, rel=0.1)
    assert first.lam_ == pytest.approx(one.lam_)
    ours, theirs = first._fitted.units, one._fitted.units
    assert ours.features.scale == pytest.approx(theirs.features.scale, rel=0.15)
    assert ours.target.centre == pytest.approx(theirs.target.centre, abs=0.1 * theirs.target.scale)


def test_a_flat_intercept_gets_its_midpoint(spread):
    X, y = np.zeros((100, 1)), 1e9 + np.arange(1.0, 101)
    model = KernelQuantileRegressor(0.75, standardize=False).fit(*spread(X, y))
    assert model.predict(X[:1]) - 1e9 == pytest.approx(75.5, abs=1e-4)


def test_too_high_a_rank_gives_the_best_model_in_the_budget_and_a_true_gap(spread):
    model, loss = MODELS["pinball"]
    X, y, weights = draw(3000, 5)
    y = np.clip(y, -20, 20)
    one = clone(model).set_params(**GIVEN).fit(X, y, weights)
    excesses = []
    for memory in (5.5e6, 30e6):
        with pytest.warns(ConvergenceWarning, match="rank is too high") as caught:
            many = clone(one).set_params(max_memory=memory).fit(*spread(X, y, weights))
        assert not many.converged_
        assert f"{many.duality_gap_:.3g}" in str(caught[0].message)
        assert 200 * len(many.functions_[0].centers) ** 2 <= memory
        excesses.append(objective(many, loss, X, y, weights) - objective(one, loss, X, y, weights))
        assert 0 < excesses[-1] <= many.duality_gap_
    assert excesses[1] < excesses[0] / 2


def test_automatic_widths_grow_where_the_centres_are_too_few(spread):
    X, y, _ = draw(3000, 6)  # Only the first and the last column matter.
    tests, model = draw(1000, 6, seed=1)[0], KernelQuantileRegressor(max_memory=12e6)
    width = clone(model).set_params(tol=1.0, max_memory=None).fit(X, y).width_
    with pytest.warns(ConvergenceWarning, match="rank is too high"):
        model.fit(*spread(X, y))
    with pytest.warns(ConvergenceWarning, match="rank is too high"):
        plain = clone(model).set_params(width=width).fit(*spread(X, y))

    assert plain.width_ == width <= model.width_[[0, 5]].min()
    assert model.width_[[0, 5]].max() < model.width_[1:5].min()
    truth = np.sin(2 * tests[:, 0]) + tests[:, -1]
    ours, theirs = (np.abs(each.predict(tests) - truth).mean() for each in (model, plain))
    assert ours < 0.7 * theirs


def test_what_travels_does_not_grow_with_the_rows(spread, monkeypatch):
    monkeypatch.setattr(sample, "SIZE", 500)
    sizes, run = [], Residents.run

    def measured(self, function, *args):
        answers = run(self, function, *args)
        sizes.extend(len(pickle.dumps(each)) for each in (args, *answers))
        return answers

    monkeypatch.setattr(Residents, "run", measured)
    X, y, _ = draw(100_000, 1)
    model = KernelQuantileRegressor(**GIVEN).fit(*spread(X, y))
    assert model.converged_
    assert max(sizes) < 0.03 * y.nbytes


def test_a_warm_start_saves_steps_even_on_other_rows(spread):
    X, y, _ = draw(4000)
    model = RobustSVR("logistic", 0.5, warm_start=True, **GIVEN).fit(*spread(X, y))
    cold = model.n_iter_
    assert model.fit(*spread(X[:3900], y[:3900])).n_iter_ < cold


def test_y_and_weights_may_be_cut_otherwise_or_be_in_memory(spread):
    X, y, weights = draw(1000)
    model = KernelQuantileRegressor(**GIVEN)
    expected = clone(model).fit(*spread(X, y, weights)).predict(X)
    by_columns = spread(X)[0].rechunk({1: 1})
    model.fit(by_columns, da.from_array(y[:, None], 300), weights)
    assert np.array_equal(model.predict(X), expected)


def test_columns_of_one_parquet_folder_stay_aligned(claims, tmp_path):
    dd.from_pandas(claims, npartitions=12).to_parquet(tmp_path)
    frame, model = dd.read_parquet(tmp_path), RobustSVR("huber")
    expected = clone(model).fit(claims[["age", "urban"]], claims["loss"])
    model.fit(frame[["age", "urban"]], frame["loss"])
    found = frame.assign(predicted=model.predict(frame[["age", "urban"]])).compute()
    assert np.allclose(found["predicted"], expected.predict(found[["age", "urban"]]), atol=5)
