"""Does default training find a planted edge, and keep still on noise?

    python benchmarks/learning.py [--markets 10] [--first-seed 0] [--set learner.algorithm=sac]

Each market has 2,000 bars to train on and 20,000 unseen; trading costs 0.05%. The informed rule
buys a symbol when the signal rises above 0.3, sells it below -0.1, and shares all its equity
equally among those it holds. Gains are yearly returns less equal weight's.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from barstep.engine.simulation.baselines import baseline_setup
from barstep.engine.simulation.market_data import MarketData
from barstep.engine.simulation.replay import replay
from barstep.engine.synthetic import SIGNALS, planted_market
from barstep.workflows import backtest, read_bars, train

TRAINING_BARS, UNSEEN_BARS = 2_000, 20_000
COSTS = {"commission": 0.0005, "slippage": 0.0}


def informed_return(bars):
    signal = bars.columns["signal"][TRAINING_BARS:]
    held = pd.DataFrame(np.select([signal > 0.3, signal < -0.1], [1, 0], np.nan)).ffill().fillna(0)
    weights = held.div(held.sum(axis=1).clip(lower=1), axis=0).to_numpy()
    setup = baseline_setup(bars, costs=COSTS)
    equity = replay(
        MarketData.prepare(setup, bars), range(TRAINING_BARS, len(bars)), weights
    ).equity
    return (equity[-1] / equity[0]) ** (252 / (UNSEEN_BARS - 1)) - 1


def trial(symbols, edge, seed, options):
    bars = read_bars(
        planted_market(symbols, TRAINING_BARS + UNSEEN_BARS, edge, options.drift, seed)
    )
    experiment = {
        "data": bars,
        "train": {"end": bars.stamp(TRAINING_BARS - 1)},
        "features": [{"column": name} for name in SIGNALS],
        "costs": COSTS,
    }
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        policy = train(experiment, Path(folder) / "policy.zip", overrides=options.set)
        seconds = time.perf_counter() - started
    metrics = backtest(policy, bars, engine="replay").metrics
    equal_weight = metrics["benchmark"]["cagr"]
    return {
        "gain": metrics["cagr"] - equal_weight,
        "rule": informed_return(bars) - equal_weight,
        "costs": metrics["cost_per_year"],
        "seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--markets", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--symbols", type=int, nargs="+", default=[8, 30])
    parser.add_argument("--edges", type=float, nargs="+", default=[0.0005, 0.001, 0.0])
    parser.add_argument("--drift", type=float, default=0.0)
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.markets)
    print("symbols   edge   gain (least)   rule  share  costs (most)  slowest training")
    for symbols in options.symbols:
        for edge in options.edges:
            trials = pd.DataFrame(trial(symbols, edge, seed, options) for seed in seeds)
            mean = trials.mean()
            share = f"{mean.gain / mean.rule:6.0%}" if edge else " " * 6
            print(
                f"{symbols:7} {edge:6.2%} {mean.gain:6.1%} ({trials.gain.min():5.1%}) "
                f"{mean.rule:6.1%} {share} {mean.costs:6.2%} ({trials.costs.max():.2%}) "
                f"{trials.seconds.max():6.1f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
