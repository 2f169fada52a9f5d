"""Does default training find a planted edge, and keep still on noise?

    python benchmarks/learning.py [--cases 8 30 ...] [--markets 5] [--set learner.algorithm=ppo]

Trading costs 0.05%. A gain is the mean yearly return on the unseen bars, less the baseline's: equal
weight, or cash for a neutral book. The informed rule knows which feature is the signal:

    long      buys above 0.3, sells below -0.1, and shares its equity among what it holds
    shorting  goes long above 0.2 and short below -0.2, with an equal share in each symbol
    neutral   takes the same sides, and shares half of its equity on each
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from barstep.engine.synthetic import SIGNALS, planted_market
from barstep.workflows import backtest, read_bars, replay, train

COSTS = {"costs.commission": 0.0005, "costs.slippage": 0.0}
BOOKS = {
    "long": {},
    "shorting": {"account.shorting": True},
    "neutral": {"account.shorting": True, "risk.max_net": 0},
}


class Case(NamedTuple):
    symbols: int
    training_bars: int
    unseen_bars: int
    market: dict


CASES = {
    "8": Case(8, 2_000, 10_000, {"edge": 0.0005}),
    "30": Case(30, 2_000, 5_000, {"edge": 0.0005}),
    "3000": Case(3_000, 1_000, 250, {"edge": 0.0005}),
    "hourly": Case(
        8, 20_000, 40_000, {"edge": 0.001 / 24, "persistence": 1 - 1 / 720, "hourly": True}
    ),
    "noise-8": Case(8, 2_000, 1_000, {"edge": 0.0, "drift": 0.0004}),
    "noise-30": Case(30, 2_000, 1_000, {"edge": 0.0, "drift": 0.0004}),
}


def informed_weights(signal, book):
    def held(above, below, otherwise):
        sides = np.select([signal > above, signal < below], [1, otherwise], np.nan)
        return pd.DataFrame(sides, signal.index, signal.columns).ffill().fillna(0)

    def shared(chosen):
        return chosen.div(chosen.sum(axis=1).clip(lower=1), axis=0)

    if book == "long":
        return shared(held(0.3, -0.1, 0))
    sides = held(0.2, -0.2, -1)
    if book == "shorting":
        return sides / len(signal.columns)
    has_both = (sides > 0).any(axis=1) & (sides < 0).any(axis=1)
    return (shared(sides > 0) - shared(sides < 0)).mul(has_both / 2, axis=0)


def trials(case, seed, options):
    """One market, traded by each kind of book."""
    length = case.training_bars + case.unseen_bars
    # With no volume, nothing limits the fills of an account that has compounded for decades.
    frame = planted_market(case.symbols, length, seed=seed, **case.market).drop(columns="volume")
    bars, start = read_bars(frame), frame["time"].iloc[case.training_bars * case.symbols]
    signal = pd.DataFrame(bars.columns["signal"], bars.times, bars.symbols)[start:]
    experiment = {
        "data": bars,
        "train": {"end": bars.stamp(case.training_bars - 1)},
        "features": [{"column": name} for name in SIGNALS],
    }

    def yearly(equity):
        return equity.pct_change().mean() * bars.calendar.periods_per_year

    def earned(trader, terms):
        return yearly(replay(trader, bars, start=start, overrides=terms)["equity"])

    equal_weight = earned("equal-weight", COSTS)
    for book in options.books:
        terms, baseline = COSTS | BOOKS[book], 0.0 if book == "neutral" else equal_weight
        changes = [*(f"{key}={value}" for key, value in terms.items()), *options.set]
        with tempfile.TemporaryDirectory() as folder:
            started = time.process_time()
            policy = train(experiment, Path(folder) / "policy.zip", overrides=changes)
            seconds = time.process_time() - started
        run = backtest(policy, bars, engine="replay")
        equity = run.equity["equity"]
        yield {
            "book": book,
            "gain": yearly(equity) - baseline,
            "rule": earned(informed_weights(signal, book), terms) - baseline,
            "costs": run.metrics["cost_per_year"],
            "invested": 1 - (run.equity["cash"] / equity)[1:].mean(),
            "seconds": seconds,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--books", nargs="+", choices=BOOKS, default=list(BOOKS))
    parser.add_argument("--markets", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.markets)
    print("Medians, with the least and the most in brackets.")
    for name in options.cases:
        case = CASES[name]
        table = pd.DataFrame(trial for seed in seeds for trial in trials(case, seed, options))
        table["share"] = table["gain"] / table["rule"]
        shown = {"gain": ".1%", "rule": ".1%", "share": ".0%"} if case.market["edge"] else {}
        shown |= {"costs": ".2%", "invested": ".0%", "seconds": ".1f"}
        for book, rows in table.groupby("book", sort=False):
            figures = (
                f"{key} {rows[key].median():{form}} ({rows[key].min():{form}} to "
                f"{rows[key].max():{form}})"
                for key, form in shown.items()
            )
            print(f"{name:8} {book:8}", ", ".join(figures), flush=True)


if __name__ == "__main__":
    main()
