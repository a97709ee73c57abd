"""One cluster of two worker processes for the whole folder, and ways to put rows on it."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster


def pytest_itemcollected(item):
    """This folder's tests are slow, and run in one process so that the cluster starts once."""
    item.add_marker(pytest.mark.slow)
    item.add_marker(pytest.mark.xdist_group("cluster"))


@pytest.fixture(scope="package")
def start_cluster():
    def start(n_workers, **options):
        # No HTTP server is wanted either, but the scheduler insists on one.
        where = {"host": "127.0.0.1", "dashboard_address": None}
        where["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        return LocalCluster(
            n_workers=n_workers, threads_per_worker=1, memory_limit="4GB", **where, **options
        )

    return start


@pytest.fixture(scope="package")
def cluster(start_cluster):
    # A paused test process must not make the scheduler give up on its workers.
    with dask.config.set({"distributed.scheduler.worker-ttl": None}), start_cluster(2) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster.scheduler_address) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.fixture(scope="package")
def spread():
    """Dask arrays of these arrays, cut into uneven partitions, some of them empty."""

    def spread(*arrays, shares=(0.0, 0.07, 0.07, 0.5, 0.51, 1.0, 1.0)):
        ends = np.round(np.multiply(shares, len(arrays[0]))).astype(int)
        rows = tuple(np.diff(ends, prepend=0).tolist())
        return [da.from_array(each, (rows, *each.shape[1:])) for each in arrays]

    return spread


@pytest.fixture(scope="package")
def claims():
    """A frame with every kind of column. Its regions are sorted, so partitions lack some."""
    rng, n = np.random.default_rng(0), 3000
    age = rng.uniform(18, 80, n)
    region = np.sort(rng.choice(["east", "north", "south"], n))
    frame = pd.DataFrame(
        {"row": range(n), "age": age, "region": region, "urban": rng.random(n) < 0.4}
    )
    frame["start"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 2, n), "D")
    signal = np.sin(age / 12) + (region == "north") + 0.5 * frame["urban"]
    frame["loss"] = 1000 * (signal + 0.3 * rng.standard_t(2, n))
    frame["size"] = pd.cut(frame["loss"], [-np.inf, 0, 1200, np.inf], labels=["S", "M", "L"])
    return frame.assign(size=frame["size"].astype(str), exposure=rng.uniform(0.2, 2, n))
