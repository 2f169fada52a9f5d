"""How often is the verdict "edge" on noise, after tuning on noise, and where there is an edge?

    python benchmarks/verdicts.py [--noise 40] [--planted 20]

Each market has 8 symbols and 2,000 days, and drifts up 10% a year. Trading is free and no feature
is dropped, so that the policies trade on noise and no cost hides their luck.
"""

import argparse
import tempfile
from collections import Counter

from barstep.engine.synthetic import SIGNALS, planted_market
from barstep.workflows import tune, validate

EXPERIMENT = {
    "features": [{"column": name} for name in SIGNALS],
    "costs": {"commission": 0, "slippage": 0},
    "learner": {"steps": 25_000, "sparsity": 0, "checkpoints": 1},
    "validation": {"folds": 3, "seeds": 2},
}
TUNING = {"validation": {"folds": 2, "seeds": 1}, "tune.trials": 6, "tune.batch": 6}


def verdict(edge, seed, tuned):
    experiment = EXPERIMENT | {"data": planted_market(8, 2000, edge, 0.0004, seed)}
    if not tuned:
        return validate(experiment).verdict
    with tempfile.TemporaryDirectory() as folder:
        return tune(experiment, folder, overrides=TUNING, report=False).verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--noise", type=int, default=40)
    parser.add_argument("--planted", type=int, default=20)
    options = parser.parse_args()
    for name, edge, count, tuned in (
        ("planted", 0.002, options.planted, False),
        ("noise", 0.0, options.noise, False),
        ("noise, tuned", 0.0, options.noise, True),
    ):
        counts = Counter(verdict(edge, seed, tuned) for seed in range(count))
        print(f"{name:13} {dict(counts)}", flush=True)


if __name__ == "__main__":
    main()
