"""Time and memory of reading a training table of ten columns, against pandas.read_csv.

    python benchmarks/reading.py [--rows 100000 1000000] [--style plain european]

pandas is told the separator, decimal mark and encoding, and leaves the dates as text. Each reader
runs in a new process; the time is its best of three, the memory its peak above that after imports.
"""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import psutil

from tailsvm._io.tables import read_pieces, read_training

STYLES = {
    "plain": {},
    "european": {"sep": ";", "decimal": ",", "encoding": "windows-1252"},
}


def write_claims(path, rows, style):
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "date": pl.Series(rng.integers(15_000, 19_000, rows)).cast(pl.Date),
            "region": rng.choice(["North", "South", "East Coast", "Zürich"], rows),
            "cover": rng.choice(["full", "partial"], rows),
            "smoker": rng.random(rows) < 0.2,
            "age": rng.integers(18, 90, rows),
            "insured": rng.integers(1_000, 900_000, rows),
            "exposure": rng.random(rows).round(4),
            "premium": rng.lognormal(6, 1, rows).round(2),
            "score": rng.normal(size=rows).round(5),
            "loss": (1_000 * rng.pareto(1.5, rows)).round(2),
        }
    )
    if style == "plain":
        frame.write_csv(path)
    else:
        text = frame.write_csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")
        path.write_text(text, encoding="windows-1252", newline="\r\n")


def peak_bytes():
    """The high-water mark of this process; getrusage would count the parent's too."""
    status = Path("/proc/self/status")
    if status.exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    memory = psutil.Process().memory_info()
    return getattr(memory, "peak_wset", memory.rss)


def measure(reader, path, style, rules):
    read = {
        "pandas": lambda: pd.read_csv(path, **STYLES[style]),
        "fit": lambda: read_training(path, "loss"),
        "predict": lambda: sum(len(piece.X) for piece in read_pieces(path, rules)),
    }[reader]
    before, times, peaks = peak_bytes(), [], []
    for _ in range(3):
        start = time.perf_counter()
        read()
        times.append(time.perf_counter() - start)
        peaks.append(peak_bytes() - before)
    return min(times), peaks[0] / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--style", choices=STYLES, nargs="+", default=list(STYLES))
    arguments = parser.parse_args()
    print(f"{'style':9}{'rows':>10}  {'reader':8}{'seconds':>8}{'× pandas':>10}{'MB':>7}")
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
        path = Path(folder) / "claims.csv"
        for style in arguments.style:
            write_claims(path, 1_000, style)
            rules = read_training(path, "loss").rules
            for rows in arguments.rows:
                write_claims(path, rows, style)
                times = {}
                for reader in ("pandas", "fit", "predict"):
                    times[reader], memory = pool.apply(measure, (reader, path, style, rules))
                    figures = f"{times[reader]:8.3f}{times[reader] / times['pandas']:10.2f}"
                    print(f"{style:9}{rows:10,}  {reader:8}{figures}{memory:7.0f}", flush=True)


if __name__ == "__main__":
    main()
