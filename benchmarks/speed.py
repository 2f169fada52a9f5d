"""Environment steps a second, and a backtest beside stock Backtrader.

    python benchmarks/speed.py [--symbols 30] [--bars 2000] [--repeats 5]

Stock Backtrader runs on `PandasData` and its own broker, with its observers off. It is handed the
finished orders, while barstep also reads the frame, computes features and turbulence, runs the
policy and works out the run's figures. Both must end with the same equity.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import backtrader as bt
import numpy as np
import torch

from barstep.engine.synthetic import SIGNALS, planted_market
from barstep.workflows import backtest, export_policy, make_vec_env

WARM_UP = 100
FEATURES = [*({"column": name} for name in SIGNALS), {"name": "return", "window": 20}]


def timed(jobs, repeats):
    """Each job's seconds, taking turns after one untimed round; and each job's result."""
    results = {name: job() for name, job in jobs.items()}
    seconds = {name: [] for name in jobs}
    for _ in range(repeats):
        for name, job in jobs.items():
            started = time.perf_counter()
            job()
            seconds[name].append(time.perf_counter() - started)
    return seconds, results


def environment_steps(experiment, repeats, accounts=256, steps=1000):
    for layout in ("flat", "per-symbol"):
        env = make_vec_env(experiment, {"learner": {"layout": layout, "accounts": accounts}})
        shape = (16, env.num_envs, *env.action_space.shape)
        actions = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)

        def run(env=env, actions=actions):
            env.reset()
            for step in range(steps):
                env.step(actions[step % len(actions)])

        rates = [accounts * steps / s for s in timed({layout: run}, repeats)[0][layout]]
        print(
            f"{layout:10} {env.observation_space.shape[0]:4} inputs  "
            f"{statistics.median(rates):11,.0f} account steps a second "
            f"({min(rates):,.0f} to {max(rates):,.0f})"
        )


class SendOrders(bt.Strategy):
    params = (("orders", None),)

    def next(self):
        for symbol, quantity in self.p.orders.get(self.datetime.date(), ()):
            (self.buy if quantity > 0 else self.sell)(self.getdatabyname(symbol), abs(quantity))


def stock_backtrader(frames, orders):
    cerebro = bt.Cerebro(stdstats=False)
    for symbol, frame in frames.items():
        cerebro.adddata(bt.feeds.PandasData(dataname=frame), name=symbol)
    cerebro.broker.setcash(100_000)
    cerebro.broker.setcommission(commission=0.001)
    cerebro.broker.set_slippage_perc(0.0005, slip_out=True)
    cerebro.addstrategy(SendOrders, orders=orders)
    cerebro.run()
    return cerebro.broker.getvalue()


def backtests(experiment, repeats, folder):
    follow_signal = torch.nn.Linear(1 + len(FEATURES), 1, bias=False)
    follow_signal.weight.data[:] = torch.tensor([0, 0.3, 0, 0, 0, 0])
    policy = export_policy(follow_signal, make_vec_env(experiment), folder / "policy.zip")
    market = experiment["data"]

    def ours(engine):
        return backtest(policy.path, market, engine=engine)

    run = ours("replay")
    orders = {
        time.date(): list(zip(day.symbol, day.quantity, strict=True))
        for time, day in run.orders.sort_values("quantity").groupby("time")
    }
    traded = market[market.time >= run.metrics["start"]].set_index("time")
    frames = dict(list(traded.groupby("symbol")))
    jobs = {
        "stock Backtrader": lambda: stock_backtrader(frames, orders),
        "barstep, Backtrader": lambda: ours("backtrader").metrics["final_equity"],
        "barstep, replay": lambda: ours("replay").metrics["final_equity"],
    }
    seconds, equity = timed(jobs, repeats)
    if np.ptp(list(equity.values())) > 0.005:
        raise SystemExit(f"The runs did not do the same work: {equity}")
    print(f"\n{len(frames)} symbols, {run.metrics['bars']:,} bars, {len(run.orders):,} orders")
    for name, times in seconds.items():
        ratio = statistics.median(seconds["stock Backtrader"]) / statistics.median(times)
        print(
            f"{name:20} {statistics.median(times):6.2f} s ({min(times):.2f} to {max(times):.2f})"
            f"  {ratio:5.1f}x  equity {equity[name]:,.2f}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--symbols", type=int, default=30)
    parser.add_argument("--bars", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    market = planted_market(options.symbols, WARM_UP + options.bars)
    experiment = {"data": market, "features": FEATURES, "train": {"end": "9999"}}
    environment_steps(experiment, options.repeats)

    experiment |= {
        "train": {"end": market.time.unique()[WARM_UP - 1].date()},
        "account": {"cash_buffer": 0.03},  # The stock broker rejects a buy that ours would shrink.
        "action": {"band": 0.22},
    }
    with tempfile.TemporaryDirectory() as folder:
        backtests(experiment, options.repeats, Path(folder))


if __name__ == "__main__":
    main()
