"""How often is the verdict "edge" where there is no skill, and where an edge is planted?

    python benchmarks/verdicts.py [FAMILY ...] [--markets 20] [--first-seed 0] [--processes 2]

The default families use the default learner and costs. `free-planted`, `free-noise` and
`tuned-noise` trade for free and drop no feature, so that no cost hides their luck.
"""

import argparse
import sys
import tempfile
import time
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from barstep.engine.synthetic import SIGNALS, planted_market
from barstep.workflows import tune, validate

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support import traps

FOLDS = {"validation": {"folds": 2, "seeds": 2}}
SHORTING = {"account": {"shorting": True}}
COLUMNS = {"features": [{"column": name} for name in SIGNALS]}
FREE = COLUMNS | {
    "costs": {"commission": 0, "slippage": 0},
    "learner": {"steps": 25_000, "sparsity": 0, "checkpoints": 1},
    "validation": {"folds": 3, "seeds": 2},
}
TUNED = FREE | {"validation": {"folds": 2, "seeds": 1}, "tune": {"trials": 6, "batch": 6}}
planted, noise = (partial(planted_market, 8, 2000, edge, 0.0004) for edge in (0.002, 0.0))

# Each family's market, from a seed, and the settings that let a learner fall into its trap.
DEFAULT_FAMILIES = {
    "beta": (traps.rising_market, {"features": ["volatility"]}),
    "short": (
        traps.falling_market,
        {"features": [{"column": "beta"}], **SHORTING},
    ),
    "bounce": (traps.bouncing_market, {"features": [{"name": "return", "window": 1}]}),
    "stale": (traps.stale_market, {"features": [{"column": "missed"}], **SHORTING}),
    "halts": (traps.halting_market, {"features": [{"column": "distress"}]}),
    "noise": (noise, COLUMNS),
    "planted": (planted, COLUMNS),
}
FAMILIES = DEFAULT_FAMILIES | {
    "free-planted": (planted, FREE),
    "free-noise": (noise, FREE),
    "tuned-noise": (noise, TUNED),
}


def judged(family, seed):
    """The verdict, and a line about it."""
    started, (market, settings) = time.process_time(), FAMILIES[family]
    experiment = FOLDS | settings | {"data": market(seed)}
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        command = tune if "tune" in settings else validate
        result = command(experiment, folder, workers=1, report=False)
    seconds = time.process_time() - started
    line = f"{family} {seed} ({seconds:.0f} s): {result.verdict}. {result.figures['reason']}"
    return result.verdict, line


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("families", nargs="*", help=f"any of {', '.join(FAMILIES)}")
    parser.add_argument("--markets", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, help="default: one for each core")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"no family is named {', '.join(sorted(unknown))}")
    families, counts = options.families or list(DEFAULT_FAMILIES), defaultdict(Counter)
    seeds = range(options.first_seed, options.first_seed + options.markets)
    with ProcessPoolExecutor(options.processes) as pool:
        jobs = {pool.submit(judged, family, seed): family for seed in seeds for family in families}
        for job in as_completed(jobs):
            verdict, line = job.result()
            counts[jobs[job]][verdict] += 1
            print(line, flush=True)
    print(f"\n{'':13} {'edge':>5} {'inconclusive':>13} {'no edge':>8}")
    for family in families:
        count = counts[family]
        print(f"{family:13} {count['edge']:5} {count['inconclusive']:13} {count['no edge']:8}")


if __name__ == "__main__":
    main()
