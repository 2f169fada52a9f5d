"""The two ways to run a backtest. They give the same history."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine.decision.history import History
from ..engine.progress import Progress
from ..engine.replay import replay
from ..engine.tape import Tape
from ..policies.policy_file import Policy

# A policy, or a baseline's table of target weights.
Trader = Policy | np.ndarray


def run_replay(trader: Trader, tape: Tape, rows: range, progress: Progress) -> History:
    return replay(tape, rows, trader.act if isinstance(trader, Policy) else trader, progress)


def run_backtrader(trader: Trader, tape: Tape, rows: range, progress: Progress) -> History:
    from ..strategies import BaselineStrategy, PolicyStrategy

    if isinstance(trader, Policy):
        return run_cerebro(tape, rows, progress, PolicyStrategy, policy=trader, tape=tape)
    return run_cerebro(tape, rows, progress, BaselineStrategy, weights=trader, tape=tape, rows=rows)


def run_cerebro(
    tape: Tape, rows: range, progress: Progress, strategy: type, /, **arguments: Any
) -> History:
    import backtrader as bt

    from ..brokers import ArrayFeed, SimulatedBroker
    from ..strategies.recorder import Recorder

    cerebro = bt.Cerebro(stdstats=False)  # pyright: ignore[reportCallIssue]
    cerebro.setbroker(SimulatedBroker(tape.setup.costs, tape.setup.account))
    for symbol in tape.bars.symbols:
        cerebro.adddata(ArrayFeed(tape.bars, symbol, rows), name=symbol)
    cerebro.addstrategy(strategy, **arguments)
    cerebro.addanalyzer(Recorder, tape=tape, rows=rows, progress=progress)
    return cerebro.run()[0].analyzers[0].get_analysis()


ENGINES: dict[str, Callable[[Trader, Tape, range, Progress], History]] = {
    "backtrader": run_backtrader,
    "replay": run_replay,
}
