"""The recipe `trend` walked forward, beside the `trend` baseline on the same terms.

    python benchmarks/futures.py DATA [--start 2000] [--end 2015] [--set KEY=VALUE ...]

DATA holds `bars.parquet`, and `contracts.csv` with each symbol's own `cost`.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from barstep.engine.settings import Risk
from barstep.engine.simulation.baselines import baseline_setup, baseline_weights
from barstep.engine.simulation.market_data import MarketData
from barstep.engine.simulation.metrics import performance
from barstep.engine.validation.walk import FoldPolicy, walk
from barstep.workflows import init, load_policy, read_bars, validate


def conditions(costs, data):
    """Each one's costs, and whether decisions come a bar late. No policy is trained again."""
    doubled = costs.changed(commission=2 * costs.commission, slippage=2 * costs.slippage)
    own = pd.read_csv(data / "contracts.csv", index_col="symbol")["cost"].to_dict()
    return {
        "as is": (costs, False),
        "a day late": (costs, True),
        "costs doubled": (doubled, False),
        "both": (doubled, True),
        "own costs": (costs.changed(commission=own, slippage=0.0), False),
    }


def policy_equities(policies, tests, bars, costs, late):
    """Each seed's equity. `policies` has a list of the seeds' policies for each fold."""
    folds = []
    for seeds, rows in zip(policies, tests, strict=True):
        # A fold's seeds have the same scalers.
        setup = seeds[0].setup.changed(costs=costs, left_out=())
        market_data = MarketData.prepare(
            setup, bars.cut(range(rows.stop)), rows.start - 1, monitors=False
        )
        fold = FoldPolicy(seeds[0].act, market_data, rows)
        fold = fold.delayed() if late else fold
        folds.append([fold._replace(act=policy.act) for policy in seeds])
    return [walk(of_seed)["equity"] for of_seed in zip(*folds, strict=True)]


def baseline_equity(name, like, rows, bars, costs, late):
    setup = baseline_setup(bars, like, costs=costs)
    market_data = MarketData.prepare(setup, bars, monitors=False)
    table = baseline_weights(name, market_data, rows)
    if late:
        table = np.vstack([np.full_like(table[:1], np.nan), table[:-1]])
    return walk([FoldPolicy(table, market_data, rows)])["equity"]


def show(policies, tests, bars, data):
    setup, rows = policies[0][0].setup, range(tests[0].start, tests[-1].stop)
    rivals = {
        "trend": ("trend", setup),
        "trend, gross 1": ("trend", setup.changed(risk=Risk())),
        "equal-weight": ("equal-weight", setup),
    }

    def figure(equity, name="sharpe"):
        return performance(equity, bars.calendar)[name]

    table, curves = {}, {}
    for condition, terms in conditions(setup.costs, data).items():
        seeds = sorted(policy_equities(policies, tests, bars, *terms), key=figure)
        equities = {"recipe": seeds[len(seeds) // 2], "worst seed": seeds[0]}
        equities["best seed"] = seeds[-1]
        for label, (name, like) in rivals.items():
            equities[label] = baseline_equity(name, like, rows, bars, *terms)
        table[condition] = column = {label: figure(equity) for label, equity in equities.items()}
        column["recipe over trend"] = column["recipe"] / column["trend"]
        curves = curves or equities
    print("Sharpe ratios; the recipe is its median seed", pd.DataFrame(table).round(2), sep="\n")

    by_fold = {}
    for test in tests:
        span = slice(test.start - rows.start, test.stop - rows.start)
        by_fold[bars.stamp(test.start)] = {k: figure(v.iloc[span]) for k, v in curves.items()}
    print("\nBy fold", pd.DataFrame(by_fold).loc[["recipe", "trend"]].T.round(2), sep="\n")
    names = ("cagr", "volatility", "max_drawdown")
    others = {label: {name: figure(curves[label], name) for name in names} for label in curves}
    print("", pd.DataFrame(others).T.round(3), sep="\n")


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("--start", default="2000")
    parser.add_argument("--end", default="2015")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    changes = {"validation.start": options.start, "validation.end": options.end}
    for change in options.set:
        key, _, value = change.partition("=")
        changes[key] = yaml.safe_load(value)

    path = options.data.absolute() / "bars.parquet"
    bars = read_bars(path)
    bars = bars.cut(bars.rows(end=options.end))
    with tempfile.TemporaryDirectory() as folder:
        experiment, out = init("trend", path, Path(folder) / "e.yaml"), Path(folder) / "validation"
        started = time.process_time()
        figures = validate(experiment, out, overrides=changes, workers=1, report=False).figures
        print(f"{figures['start']} to {figures['end']}: {time.process_time() - started:.0f} CPU s")
        print(figures["verdict"], figures["reason"], figures["failed_jobs"] or "")
        print("Seeds' Sharpe ratios:", [round(seed["sharpe"], 2) for seed in figures["seeds"]])
        print(f"Turnover: {figures['turnover']:.0f} times the equity a year\n", flush=True)
        seeds = [seed["seed"] for seed in figures["seeds"]]
        policies = [
            [load_policy(out / "policies" / f"fold-{fold}-seed-{seed}.zip") for seed in seeds]
            for fold in range(1, len(figures["folds"]) + 1)
        ]
        show(
            policies, [bars.rows(*fold["tested"]) for fold in figures["folds"]], bars, options.data
        )


if __name__ == "__main__":
    main()
