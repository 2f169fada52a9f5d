"""`barstep validate` with 5 folds and 5 seeds of PPO, on one core and on two.

    python benchmarks/validation.py PATH_TO_THE_DOW_30

The whole command is timed, report included, and held to its cores. Linux only.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(experiment, cores):
    command = [sys.executable, "-m", "barstep.cli", "validate", experiment, "--json", "--force"]
    allowed, started = sorted(os.sched_getaffinity(0))[:cores], time.perf_counter()
    output = subprocess.check_output(
        [*command, "--out", experiment.with_name("out")],
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    )
    return time.perf_counter() - started, json.loads(output)


def main():
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "data": str(Path(sys.argv[1]).absolute()),
            "train": {"start": 2009, "end": 2015},
            "validation": {"end": 2023, "folds": 5, "seeds": 5},
            "learner": {"algorithm": "ppo"},
        }
        (experiment := Path(folder) / "dow.yaml").write_text(json.dumps(settings))
        (two, figures), (one, same) = (timed(experiment, cores) for cores in (2, 1))
    if figures != same:
        raise SystemExit("The two runs gave different figures.")
    print(f"One core {one:.0f} s, two cores {two:.0f} s: {one / two:.2f} times as fast.")
    for key in (
        "verdict",
        "reason",
        "smallest_detectable_edge",
        "policy",
        "baselines",
        "against_all",
    ):
        print(key, figures[key])


if __name__ == "__main__":
    main()
