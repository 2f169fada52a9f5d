"""An ordinary Backtrader strategy in a paper session: follow a trend, behind a stop-loss.

It replays an artificial market. For live bars, drop `replay` and `start`, and give for example
`venue="binance", symbols=["BTC/USDT"], interval="1h"`.
"""

import backtrader as bt

from barstep.engine.synthetic import planted_market
from barstep.workflows.sessions import paper_session, status


class Trend(bt.Strategy):
    def __init__(self):
        self.average = bt.ind.SMA(period=50)

    def next(self):
        close, stops = self.data.close[0], self.broker.get_orders_open()
        if close < self.average[0]:
            for order in stops:
                self.cancel(order)
            self.close()
        elif not self.position:
            self.buy(size=0.9 * self.broker.getcash() / close)
        elif not stops:
            self.sell(size=self.position.size, exectype=bt.Order.Stop, price=0.95 * close)


market = planted_market(1, 600)
cerebro = bt.Cerebro(stdstats=False)
cerebro.addstrategy(Trend)
with paper_session(cerebro, "session", replay=market, start=market.time[100].date()):
    cerebro.run()
facts = status("session")
print(f"{facts['bars']} bars, returning {facts['total_return']:.1%}. See barstep status session.")
