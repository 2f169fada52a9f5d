"""NautilusTrader's side: finished orders, no logging, no risk checks and no analysis.

Only `run` is timed, not the making or adding of its bars.
"""

from decimal import Decimal

import worker
from nautilus_trader.backtest.engine import BacktestEngine, BacktestEngineConfig
from nautilus_trader.config import LoggingConfig, RiskEngineConfig
from nautilus_trader.model.currencies import USD
from nautilus_trader.model.data import Bar, BarType
from nautilus_trader.model.enums import AccountType, OmsType, OrderSide
from nautilus_trader.model.identifiers import InstrumentId, Symbol, Venue
from nautilus_trader.model.instruments import Equity
from nautilus_trader.model.objects import Money, Price, Quantity
from nautilus_trader.trading.strategy import Strategy
from worker import CASH, COMMISSION, load, timed

VENUE = Venue("SIM")


class SendOrders(Strategy):
    def __init__(self, bar_types, orders):
        super().__init__()
        self.bar_types, self.orders, self.seen, self.fills = bar_types, iter(orders), 0, 0

    def on_start(self):
        for bar_type in self.bar_types:
            self.subscribe_bars(bar_type)

    def on_bar(self, bar):
        self.seen += 1
        if self.seen % len(self.bar_types):
            return
        for column, quantity in next(self.orders):
            side = OrderSide.BUY if quantity > 0 else OrderSide.SELL
            instrument = self.bar_types[column].instrument_id
            self.submit_order(
                self.order_factory.market(instrument, side, Quantity(abs(quantity), 0))
            )

    def on_order_filled(self, event):
        self.fills += 1


def _instrument(name):
    fee = Decimal(str(COMMISSION))
    return Equity(
        InstrumentId(Symbol(name), VENUE),
        *(Symbol(name), USD, 2, Price(0.01, 2), Quantity(1, 0), 0, 0),
        maker_fee=fee,
        taker_fee=fee,
    )


def events():
    market, (first, orders) = load("market"), worker.order_lists()
    instruments = [_instrument(str(name)) for name in market["symbols"]]
    bar_types = [BarType.from_str(f"{own.id}-1-DAY-LAST-EXTERNAL") for own in instruments]
    stamps = market["times"].astype("datetime64[ns]").astype(int).tolist()
    bars = [
        Bar(
            bar_type,
            *(Price(market[name][row, column], 2) for name in ("open", "high", "low", "close")),
            *(Quantity(1e9, 0), stamps[row], stamps[row]),  # enough to fill any order whole
        )
        for row in range(first, len(stamps))
        for column, bar_type in enumerate(bar_types)
    ]
    config = BacktestEngineConfig(
        logging=LoggingConfig(bypass_logging=True),
        risk_engine=RiskEngineConfig(bypass=True),
        run_analysis=False,
    )
    while True:
        engine, strategy = BacktestEngine(config), SendOrders(bar_types, orders)
        engine.add_venue(VENUE, OmsType.NETTING, AccountType.CASH, [Money(CASH, USD)], USD)
        for instrument in instruments:
            engine.add_instrument(instrument)
        engine.add_data(bars)
        engine.add_strategy(strategy)
        seconds, _ = timed(engine.run)
        held = [float(engine.portfolio.net_position(own.id)) for own in instruments]
        cash = engine.portfolio.account(VENUE).balance_total(USD).as_double()
        equity = cash + float(market["close"][-1] @ held)
        engine.dispose()
        yield {"seconds": seconds, "equity": equity, "fills": strategy.fills}


if __name__ == "__main__":
    worker.serve(events)
