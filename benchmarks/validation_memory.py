"""Peak memory and time of `barstep validate` on wide artificial markets.

    python benchmarks/validation_memory.py [--cases 500x2 500x120 3000x5] [--set KEY=VALUE ...]

A case is symbols x folds, on 5,000 days, with one seed and the default workers. The peak is over
the command and its workers together, sampled ten times a second. RSS counts a page that they
share once for each of them, and PSS once in all. Linux only.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

DAYS = 5000
# In a process of its own, so that this one stays small.
WRITE_MARKET = """
import sys
from barstep.engine.synthetic import SIGNALS, planted_market
market = planted_market(int(sys.argv[1]), int(sys.argv[2]))
market.drop(columns=list(SIGNALS)).to_parquet(sys.argv[3])
"""


def memory_of(process):
    """RSS and PSS, with its children's."""
    rss = pss = 0
    with suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with suppress(psutil.Error):
                used = member.memory_full_info()
                rss, pss = rss + used.rss, pss + used.pss
    return rss, pss


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(data, folds, settings):
    experiment = data.with_name("experiment.yaml")
    validation = {"folds": folds, "seeds": 1}
    experiment.write_text(json.dumps({"data": data.name, "validation": validation}))
    command = [sys.executable, "-m", "barstep.cli", "validate", experiment, "--json", "--force"]
    command += ["--out", data.with_name("out"), *(f"--set={setting}" for setting in settings)]
    started, cpu_before, samples = time.perf_counter(), cpu_seconds(), []
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        samples.append(memory_of(process))
        time.sleep(0.1)
    if process.returncode:
        raise SystemExit("The validation failed.")
    rss, pss = (max(values) / 1e9 for values in zip(*samples, strict=True))
    elapsed, cpu = time.perf_counter() - started, cpu_seconds() - cpu_before
    return f"RSS {rss:.2f} GB, PSS {pss:.2f} GB, {elapsed:.0f} s, {cpu:.0f} CPU s"


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cases", nargs="+", default=["500x2", "500x120", "3000x5"])
    parser.add_argument("--set", nargs="+", default=[], help="changes to the experiment")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for case in arguments.cases:
            symbols, folds = map(int, case.split("x"))
            if not (data := Path(folder) / f"{symbols}.parquet").exists():
                market = [str(symbols), str(DAYS), data]
                subprocess.run([sys.executable, "-c", WRITE_MARKET, *market], check=True)
            result = measure(data, folds, arguments.set)
            print(f"{symbols:,} symbols, {folds} folds: {result}", flush=True)


if __name__ == "__main__":
    main()
