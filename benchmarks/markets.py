"""A recipe on a real market, over several seeds: as it is, a day late, and at twice the costs.

    python benchmarks/markets.py DATA [--markets csi300 ...] [--recipes stock-selection ...]

DATA holds `markets/` and `dow30/`. Each policy is trained once, and run on all the later dates.
Active returns are over monthly equal weight of the members, or over cash for a neutral book.
"""

import argparse
import tempfile
import time
from pathlib import Path

import pandas as pd

from barstep.engine.simulation.baselines import baseline_setup, baseline_weights
from barstep.engine.simulation.market_data import MarketData
from barstep.engine.simulation.metrics import bars_per_year
from barstep.engine.validation.walk import FoldPolicy, walk
from barstep.workflows import init, read_bars, train

RECIPES = ("stock-selection", "market-neutral", "default")


def markets(data):
    """By name: its bars, and the changes that it makes to a recipe."""
    wide = data / "markets"

    def terms(end, commission):
        return {"train.end": end, "costs.commission": commission, "costs.slippage": 0}

    def members(name):
        return {"universe.members": str(wide / name / "members.csv")}

    return {
        "csi300": (
            wide / "csi300/bars.parquet",
            terms("2016-12-31", 0.001) | members("csi300") | {"costs.price_limit": 0.095},
        ),
        "sp500": (wide / "sp500/bars.parquet", terms("2013-12-31", 0.0005) | members("sp500")),
        "coins": (wide / "coins/bars.parquet", terms("2022-12-31", 0.001) | {"universe.top": 60}),
        "dow30": (data / "dow30", terms("2015-12-31", 0.0005) | {"train.start": "2009"}),
    }


def active_returns(policies, bars):
    """For each condition, a column for each seed. The seeds have the same setup."""
    setup, found = policies[0].setup, {}
    bars = setup.suited(bars)
    rows = range(bars.rows(end=policies[0].training.end).stop, len(bars))
    doubled = setup.costs.changed(commission=2 * setup.costs.commission)
    for costs, conditions in (
        (setup.costs, ("as is", "a day late")),
        (doubled, ("costs doubled",)),
    ):
        like = setup.changed(costs=costs)
        name = "cash" if setup.risk.max_net == 0 else "equal-weight"
        rival = MarketData.prepare(baseline_setup(bars, like), bars, monitors=False)
        equity = walk([FoldPolicy(baseline_weights(name, rival, rows), rival, rows)])["equity"]
        market_data = MarketData.prepare(like, bars, rows.start - 1, monitors=False)
        for condition in conditions:
            fold = FoldPolicy(policies[0].act, market_data, rows)
            fold = fold.delayed() if condition == "a day late" else fold
            seeds = [walk([fold._replace(act=policy.act)])["equity"] for policy in policies]
            returns = pd.concat(seeds, axis=1, ignore_index=True).pct_change()
            found[condition] = returns.sub(equity.pct_change(), axis=0).iloc[1:]
    return found, bars_per_year(equity, setup.calendar)


def spread(values, form):
    values = pd.Series(values).fillna(0.0)
    return f"{values.median():{form}} ({values.min():{form}} to {values.max():{form}})"


def measure(recipe, path, changes, options):
    policies, seconds = [], []
    with tempfile.TemporaryDirectory() as folder:
        experiment = init(recipe, path, Path(folder) / "experiment.yaml")
        for seed in range(options.seeds):
            settings = [f"{key}={value}" for key, value in changes.items()]
            settings += [f"learner.seed={seed}", *options.set]
            started = time.process_time()
            policies.append(train(experiment, Path(folder) / f"{seed}.zip", overrides=settings))
            seconds.append(time.process_time() - started)
    print(f"  CPU seconds to train {spread(seconds, '.1f')}")
    if evidence := [policy.training.evidence for policy in policies if policy.training.evidence]:
        t_statistics, trusts = zip(*((e.t_statistic, e.trust) for e in evidence), strict=True)
        print(
            f"  held-out t-statistic {spread(t_statistics, '.1f')}, trust {spread(trusts, '.0%')}"
        )
    found, periods = active_returns(policies, read_bars(path))
    for condition, active in found.items():
        ratios = active.mean() / active.std() * periods**0.5
        print(
            f"  {condition:14} active return {spread(active.mean() * periods, '.1%')}, "
            f"information ratio {spread(ratios, '.2f')}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--markets", nargs="+", choices=markets(Path()), default=markets(Path()))
    parser.add_argument("--recipes", nargs="+", default=RECIPES)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    for name in options.markets:
        for recipe in options.recipes:
            print(f"{name}, {recipe}: medians, with the least and the most")
            measure(recipe, *markets(options.data.resolve())[name], options)


if __name__ == "__main__":
    main()
