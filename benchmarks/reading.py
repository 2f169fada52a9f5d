"""Reading a clean CSV, beside `pandas.read_csv` with date parsing.

    python benchmarks/reading.py [--rows 5000000] [--repeats 3]

Each reading has a process of its own, and is timed after the imports. pandas only parses, while
barstep also checks the bars and aligns them. Both must find the same sum of closes.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from barstep.workflows import read_bars

SHAPES = {1: "min", 10: "min", 1000: "B"}  # symbols, and their interval


def write(path, rows, symbols):
    random, count = np.random.default_rng(0), rows // symbols
    close = (100 * np.exp(np.cumsum(random.normal(0, 2e-4, (count, symbols)), axis=0))).ravel()
    times = pd.date_range("2005", periods=count, freq=SHAPES[symbols]).astype(str)
    shares = {"open": 1.0001, "high": 1.002, "low": 0.998, "close": 1}
    table = {
        "time": np.repeat(times, symbols),
        "symbol": np.tile([f"S{number}" for number in range(symbols)], count),
        **{name: (close * share).round(4) for name, share in shares.items()},
        "volume": random.integers(100, 100_000, len(close)),
    }
    csv.write_csv(pa.table(table), path, csv.WriteOptions(quoting_style="none"))


def read(reader, path):
    """Seconds, megabytes at the peak and in the result, and the sum of the closes."""
    before, started = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    if reader == "pandas":
        columns = pd.read_csv(path, parse_dates=["time"])
        size = columns.memory_usage().sum()
    else:
        columns = (bars := read_bars(path)).columns
        size = sum(v.nbytes for v in (*columns.values(), bars.shares_per_unit, bars.times))
    seconds, peak = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF)
    return seconds, (peak.ru_maxrss - before) / 1024, size / 2**20, float(columns["close"].sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    processes = multiprocessing.get_context("forkserver")
    with tempfile.TemporaryDirectory() as folder, processes.Pool(1, maxtasksperchild=1) as pool:
        for symbols in SHAPES:
            pool.apply(write, (path := Path(folder) / "bars.csv", options.rows, symbols))
            runs = {"pandas": [], "barstep": []}
            for reader in [*runs] * options.repeats:
                runs[reader].append(pool.apply(read, (reader, path)))
            if not np.isclose(runs["pandas"][0][3], runs["barstep"][0][3], rtol=1e-12):
                raise SystemExit(f"The readers did not do the same work: {runs}")
            for reader, results in runs.items():
                seconds, peak, size, _ = map(statistics.median, zip(*results, strict=True))
                print(
                    f"{symbols:5} symbols {reader:8}{seconds:5.2f} s {peak:5.0f} MB for {size:.0f}"
                )


if __name__ == "__main__":
    main()
