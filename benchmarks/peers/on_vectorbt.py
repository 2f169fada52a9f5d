"""vectorbt's side: `from_orders` on target percentages, and the value of the portfolio."""

import pandas as pd
import vectorbt
import worker
from worker import CASH, COMMISSION, load, timed


def replay(weights, engine):
    market, saved = load("market"), load(weights)
    first = int(saved["first"])
    close = pd.DataFrame(market["close"][first:], market["times"][first:], market["symbols"])
    # A bar opens at the last close, so filling at that close is the same trade.
    targets = pd.DataFrame(saved["weights"], close.index[:-1], close.columns).reindex(close.index)

    def run():
        return vectorbt.Portfolio.from_orders(
            close,
            targets,
            size_type="targetpercent",
            group_by=True,
            cash_sharing=True,
            call_seq="auto",
            fees=COMMISSION,
            init_cash=CASH,
            engine=engine,
        ).value()

    while True:
        seconds, equity = timed(run)
        yield {"seconds": seconds, "equity": equity.iloc[-1]}


if __name__ == "__main__":
    worker.serve(replay)
