"""Lost workers, lost clusters and interruptions."""

import os
import signal
import time

import dask
import numpy as np
import pytest
from distributed import Client
from sklearn.base import clone

from tailsvm import KernelQuantileRegressor
from tailsvm._solvers.problem import Budget

X = np.random.default_rng(0).uniform(-2, 2, (3000, 1))
Y = np.sin(2 * X[:, 0]) + np.random.default_rng(1).standard_cauchy(3000)


@pytest.fixture
def in_mid_fit(monkeypatch):
    """Have something happen once, at the fifth Newton step. The list returned notes that it did."""

    def arrange(event):
        spend, happened = Budget.spend, []

        def spend_and_act(budget, *args):
            spend(budget, *args)
            if budget.n_iter == 5 and not happened:
                happened.append(True)
                event()

        monkeypatch.setattr(Budget, "spend", spend_and_act)
        return happened

    return arrange


def holds_nothing_soon(cluster):
    for _ in range(200):
        if not cluster.scheduler.tasks:
            return True
        time.sleep(0.05)
    return False


def test_an_interrupted_fit_frees_the_workers(cluster, client, spread, in_mid_fit):
    in_mid_fit(lambda: signal.default_int_handler(signal.SIGINT, None))
    model = KernelQuantileRegressor()
    with pytest.raises(KeyboardInterrupt) as caught:  # Its traceback holds on to the fit's objects.
        model.fit(*spread(X, Y))
    assert not hasattr(model, "functions_")
    assert holds_nothing_soon(cluster), caught


def test_a_killed_worker_does_not_change_the_result(cluster, client, spread, in_mid_fit):
    expected = KernelQuantileRegressor().fit(*spread(X, Y))
    victim = cluster.workers[0].pid
    happened = in_mid_fit(lambda: os.kill(victim, signal.SIGKILL))
    model = clone(expected).fit(*spread(X, Y))

    assert happened
    assert np.array_equal(model.predict(X), expected.predict(X))
    assert model.duality_gap_ == expected.duality_gap_
    assert holds_nothing_soon(cluster)


@pytest.mark.parametrize("lost", ["scheduler", "workers"])
def test_a_lost_cluster_gives_a_clear_error(lost, start_cluster, spread, in_mid_fit):
    # Where only the workers go, threads serve as well as processes, and start sooner.
    with (
        start_cluster(1, processes=lost == "scheduler", protocol="tcp") as doomed,
        Client(doomed.scheduler_address),
    ):
        in_mid_fit(doomed.close if lost == "scheduler" else lambda: doomed.scale(0))
        cause = "scheduler" if lost == "scheduler" else "no workers for 2 s"
        with (
            dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
            pytest.raises(ConnectionError, match=f"The Dask cluster is lost: .*{cause}"),
        ):
            KernelQuantileRegressor().fit(*spread(X, Y))
