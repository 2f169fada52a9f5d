"""Each published method out of sample, over several seeds.

    python benchmarks/recipes.py DATA [RECIPE...]

DATA holds `dow30/`, `crypto/`, `pairs/` and `fundamentals/alphavantage/`.
"""

import sys
import tempfile
import time
from pathlib import Path

from barstep.workflows import init, read_bars, validate

ONCE = {"validation.folds": 1, "validation.seeds": 5}
# The stocks that have statements.
DOW = "AAPL AMGN AXP BA CAT CRM CSCO CVX GS HD HON IBM INTC JNJ JPM KO MCD MMM MRK MSFT NKE PG"
DOW += " TRV UNH V VZ WBA WMT"


def runs(data):
    """Each recipe's data, and what is changed in it."""
    yield "dow-ddpg", "dow30", ONCE | {"validation.end": "2018-09-28"}
    yield "pairs-bandit", "pairs", ONCE
    cnn = ONCE | {"symbols": DOW.split(), "validation.seeds": 3, "validation.end": 2021}
    cnn |= {"read.fundamentals": str(data / "fundamentals" / "alphavantage"), "learner.steps": 8192}
    for encoder in ("mlp", "cnn", "shuffled-cnn"):
        yield "dow-cnn", "dow30", cnn | {"learner.encoder": encoder}
    coins = read_bars(data / "crypto")
    recent = {"data": coins.cut(coins.rows("2019-11"))}  # Earlier bars only take time.
    for algorithm in ("ddpg", "dqn", "ppo"):
        yield f"crypto-{algorithm}", "crypto", ONCE | recent
    yield "dow-ensemble", "dow30", {"validation.seeds": 5}


def main():
    data, chosen = Path(sys.argv[1]).absolute(), sys.argv[2:]
    for recipe, bars, changes in runs(data):
        if chosen and recipe not in chosen:
            continue
        with tempfile.TemporaryDirectory() as folder:
            experiment, started = init(recipe, data / bars, Path(folder) / "e.yaml"), time.time()
            figures = validate(experiment, overrides=changes).figures
        returns = [seed["total_return"] for seed in figures["seeds"]]
        print(f"\n{recipe} {changes.get('learner.encoder', '')}: {time.time() - started:.0f} s")
        print(figures["start"], "to", figures["end"], figures["verdict"], figures["failed_jobs"])
        print(f"seeds from {min(returns):.1%} to {max(returns):.1%}")
        accounts = {"policy": figures["policy"]} | figures["candidates"] | figures["baselines"]
        for name, metrics in accounts.items():
            print(
                f"{name:13} {metrics['total_return']:8.1%}  Sharpe {metrics['sharpe'] or 0:5.2f}  "
                f"drawdown {metrics['max_drawdown']:6.1%}  exposure {metrics['exposure']:4.0%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
