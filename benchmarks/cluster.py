"""Fits on a Dask cluster of two one-thread worker processes, beside the one-machine fit.

    python benchmarks/cluster.py [size] [speed] [trips] [traffic] [accuracy] [tariff]

The scheduler runs in this process, so the client's memory includes it.
"""

import io
import select
import socket
import socketserver
import sys
import tempfile
import threading
import time
import warnings
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import partial
from pathlib import Path
from unittest import mock

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
from datasets import cauchy, cauchy_curve
from distributed import Client, LocalCluster, wait
from measure import best_time, megabytes
from sklearn.base import clone

from tailsvm import RobustSVR
from tailsvm._cli import main
from tailsvm._cluster.connection import Connection
from tailsvm._cluster.residents import Residents

WORKERS, PARTITION = 2, 250_000
# The thesis's settings for the Cauchy example, as in speed.py.
THESIS = RobustSVR(epsilon=2**-8, gamma=2**-4, C=256, standardize=False)
MODELS = {"thesis": THESIS, "defaults": RobustSVR()}


def cauchy_on_workers(n_rows):
    """Each partition is drawn where it stays. `cauchy_here` gives the same rows."""
    parts = [dask.delayed(cauchy, nout=2)(PARTITION, seed) for seed in range(n_rows // PARTITION)]
    X = da.concatenate([da.from_delayed(X, (PARTITION, 1), float) for X, _ in parts])
    y = da.concatenate([da.from_delayed(y, (PARTITION,), float) for _, y in parts])
    X, y = dask.persist(X, y)
    wait([X, y])
    return X, y


def cauchy_here(n_rows):
    parts = [cauchy(PARTITION, seed) for seed in range(n_rows // PARTITION)]
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def timed(model, X, y):
    start = time.perf_counter()
    return clone(model).fit(X, y), time.perf_counter() - start


def size(client):
    X, y = cauchy_on_workers(5_000_000)
    grid = np.linspace(-99.9, 99.9, 2000)
    print("5,000,000 rows | seconds | gap | converged | rank | mean error of the curve")
    for name, model in MODELS.items():
        fitted, seconds = timed(model, X, y)
        error = np.abs(fitted.predict(grid[:, None]) - cauchy_curve(grid)).mean()
        print(
            f"{name} | {seconds:.1f} | {fitted.duality_gap_:.1e} | {fitted.converged_} | "
            f"{len(fitted.functions_[0].coef)} | {error:.4f}"
        )
    workers = max(client.run(megabytes, "VmHWM").values())
    print(f"Peak memory: client {megabytes('VmHWM'):.0f} MB, largest worker {workers:.0f} MB")


def speed(client):
    far, near = cauchy_on_workers(2_000_000), cauchy_here(2_000_000)
    print("2,000,000 rows | cluster, s | two threads, s | ratio")
    for name, model in MODELS.items():
        local = clone(model).set_params(n_jobs=WORKERS)
        many = best_time(lambda model=model: model.fit(*far), seconds=8, most=3)
        one = best_time(lambda local=local: local.fit(*near), seconds=8, most=3)
        assert model.converged_
        assert local.converged_
        print(f"{name} | {many:.2f} | {one:.2f} | {many / one:.2f}")


def trips(client):
    workers = list(client.nthreads())
    residents = Residents(Connection(), [None] * len(workers), workers)
    residents.await_arrival()
    seconds = best_time(lambda: [residents.run(id) for _ in range(100)], seconds=2)
    print(f"An empty round trip to {len(workers)} workers: {10 * seconds:.1f} ms")
    residents.release()


class _Relay(socketserver.BaseRequestHandler):
    """Passes a connection on to the scheduler, and notes the size of all that goes either way."""

    def handle(self):
        with socket.create_connection(self.server.scheduler) as scheduler:
            other = {self.request: scheduler, scheduler: self.request}
            for end in other:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := (end := select.select(other, [], [])[0][0]).recv(2**20):
                self.server.sizes.append(len(data))
                other[end].sendall(data)


@contextmanager
def relayed(address):
    """A second client, whose bytes on the wire are counted in the list that this yields."""
    host, port = address.removeprefix("tcp://").split(":")
    with socketserver.ThreadingTCPServer((host, 0), _Relay) as server:
        server.scheduler, server.sizes, server.daemon_threads = (host, int(port)), [], True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with Client(f"tcp://{host}:{server.server_address[1]}"):
            yield server.sizes
        server.shutdown()


def traffic(client):
    """Everything in a fit counts towards its steps: the sample, the pivots and the certificates."""
    print("rows | rank | Newton steps | round trips | MB | trips a step | kB a step and worker")
    visit = Residents._visit
    with relayed(client.scheduler.address) as sizes:
        for n_rows in (500_000, 2_000_000, 5_000_000):
            data = cauchy_on_workers(n_rows)
            sizes.clear()
            with mock.patch.object(Residents, "_visit", autospec=True, side_effect=visit) as calls:
                model = clone(THESIS).fit(*data)
            steps, trips, sent = model.n_iter_, calls.call_count, sum(sizes)
            print(
                f"{n_rows:,} | {len(model.functions_[0].coef)} | {steps} | {trips} | "
                f"{sent / 1e6:.0f} | {trips / steps:.1f} | {sent / steps / WORKERS / 1e3:.0f}"
            )


def portfolio(n_rows, seed):
    """Friedman's function of nine numbers, a level and a slope by region, and Student's noise."""
    rng = np.random.default_rng(seed)
    x, region = rng.random((9, n_rows)), rng.choice(5, n_rows, p=[0.4, 0.25, 0.2, 0.1, 0.05])
    signal = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    frame = pd.DataFrame({f"x{j}": values for j, values in enumerate(x)})
    frame["region"] = np.array(["centre", "north", "east", "south", "west"])[region]
    return frame, pd.Series(signal + region * (1 + x[5]) + rng.standard_t(2, n_rows))


def accuracy(client):
    (X, y), (X_test, y_test) = portfolio(200_000, 0), portfolio(100_000, 1)
    far = dd.from_pandas(X, 8), dd.from_pandas(y, 8)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        warnings.filterwarnings("ignore", "The kernel's rank is too high")
        fits = {"cluster": timed(RobustSVR(), *far), "one machine": timed(RobustSVR(), X, y)}
    losses = [np.abs(y_test - model.predict(X_test)).mean() for model, _ in fits.values()]
    print("200,000 rows | test mean absolute error | ratio | centres | gap | seconds")
    for (name, (model, seconds)), loss in zip(fits.items(), losses, strict=True):
        print(
            f"{name} | {loss:.4f} | {loss / losses[1]:.4f} | {len(model.functions_[0].coef)} | "
            f"{model.duality_gap_:.2g} | {seconds:.0f}"
        )


SPEC = """
[factors.bonus]
monotone = "increasing"
[factors.age]
bands = [21, 25, 30, 45, 65]
"""


def write_policies(folder, seed):
    """One file of a motor book with 500 postcodes."""
    rng, n = np.random.default_rng(seed), PARTITION
    age, bonus, postcode = rng.integers(18, 90, n), rng.integers(50, 150, n), rng.choice(500, n)
    power, years = rng.lognormal(4.4, 0.35, n).round(), rng.uniform(0.1, 1, n).round(2)
    rate = 0.05 * (1 + np.exp((18 - age) / 6)) * bonus / 50 * (power / 90) ** 0.3
    columns = {"age": age, "bonus": bonus, "power": power, "years": years}
    columns["claims"] = rng.poisson(years * rate * np.exp(0.2 * np.sin(postcode)))
    frame = pl.DataFrame(columns).with_columns(postcode="P" + pl.Series(postcode).cast(pl.String))
    frame.write_parquet(folder / f"part.{seed}.parquet")


def command_time(line):
    start = time.perf_counter()
    with (
        suppress(SystemExit),
        redirect_stdout(io.StringIO()),
        redirect_stderr(err := io.StringIO()),
    ):
        main(line.split())
    if "Error" in err.getvalue():
        raise RuntimeError(err.getvalue())
    return time.perf_counter() - start


def tariff(client, sizes=(500_000, 2_500_000, 10_000_000)):
    """The commands on a folder, with a spec and a rating table. The first size warms up."""
    print("policies | fit, s | for a million | evaluate, s | for a million | client's peak, MB")
    with tempfile.TemporaryDirectory() as home:
        (folder := Path(home, "book")).mkdir()
        Path(home, "tariff.toml").write_text(SPEC)
        shared = f"-t claims --exposure years --scheduler {client.scheduler.address}"
        for n_rows in sizes:
            seeds = range(len(list(folder.iterdir())), n_rows // PARTITION)
            client.gather(client.map(partial(write_policies, folder), seeds))
            table = f"{home}/counts.json"
            fit = command_time(
                f"fit {folder} {shared} --family poisson --spec {home}/tariff.toml --table {table}"
            )
            check = command_time(f"evaluate {table} {folder} {shared}")
            print(
                f"{n_rows:,} | {fit:.1f} | {1e6 * fit / n_rows:.2f} | {check:.1f} | "
                f"{1e6 * check / n_rows:.2f} | {megabytes('VmHWM'):.0f}"
            )
    print(f"Largest worker's peak: {max(client.run(megabytes, 'VmHWM').values()):.0f} MB")


@contextmanager
def two_workers():
    private = {"host": "127.0.0.1", "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        LocalCluster(
            n_workers=WORKERS,
            threads_per_worker=1,
            memory_limit="8GB",
            dashboard_address=None,
            **private,
        ) as cluster,
        Client(cluster) as client,
    ):
        # Loads libraries and compiled code, here and on both workers.
        X, y = cauchy(20_000)
        clone(THESIS).fit(X, y).fit(da.from_array(X, (5000, 1)), da.from_array(y, 5000))
        yield client


PARTS = {part.__name__: part for part in (size, speed, trips, traffic, accuracy, tariff)}

if __name__ == "__main__":
    with two_workers() as client:
        for name in sys.argv[1:] or PARTS:
            PARTS[name](client)
