"""Orders against bars, through the kernels that fill them in training."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...engine import decision
from ...engine.calendars.calendar import DAY
from ...engine.decision import Outcome, Quotes
from ...engine.decision.state import VOLUME_LIMIT
from ...engine.settings import Account, Costs
from ...engine.simulation.quotes import BarTerms, account_rules, cost_table, order_rules
from ..orders import Fill, Order, OrderEvent

_BEFORE, _NOW = 0, 1  # the two rows of the quotes
_STAYS_OPEN = (Outcome.NO_BAR, Outcome.VOLUME_LIMIT, Outcome.PRICE_LIMIT)
_OUTCOMES = tuple(Outcome)


class Bar(NamedTuple):
    open: float
    high: float
    low: float
    volume: float
    shares_per_unit: float
    has_volume: bool  # the volume is a known quantity, and so limits fills

    @property
    def has_trades(self) -> bool:
        return self.volume > 0 or not self.has_volume


class Matcher:
    """One account. For each bar: `roll`, `take_terms` if there is a panel, `match`, `settle`."""

    def __init__(
        self, symbols: Sequence[str], reinvests: Sequence[bool], costs: Costs, account: Account
    ) -> None:
        self.columns = {symbol: column for column, symbol in enumerate(symbols)}
        self.accounts = decision.new_accounts(1, len(symbols), account.cash, _NOW)
        self._rules = account_rules(account, costs)
        self._stamps = np.full(len(symbols), np.nan)
        self._arrived = np.zeros(len(symbols), dtype=bool)
        self._quotes = _new_quotes(symbols, reinvests, costs, account)
        self._limit_costs = cost_table(costs.changed(slippage=0.0, spread=0.0, impact=0.0), symbols)
        self.closes = self._quotes.close[_NOW]

    def admit(self, order: Order, shares_per_unit: float = 1.0) -> None:
        """Round a new order to whole lots, or close it as too small."""
        column, quotes = self.columns[order.symbol], self._quotes
        order.remaining, outcome = decision.admit(
            order.remaining,
            self.accounts.holdings[0, column],
            order.price or self.closes[column],
            quotes.lot_size[column] / shares_per_unit,
            quotes.min_notional[column],
            quotes.reinvests[column],
        )
        if outcome != Outcome.OPEN:
            order.close(_OUTCOMES[outcome])

    def roll(self, stamps: np.ndarray, closes: np.ndarray) -> bool:
        """Take in each symbol's latest bar, NaN if it has none. False if no bar is new."""
        arrived = (stamps != self._stamps) & ~np.isnan(stamps + closes)
        if not arrived.any():
            return False
        quotes, self._arrived = self._quotes, arrived
        np.copyto(self._stamps, stamps, where=arrived)
        quotes.close[_BEFORE], quotes.days[_BEFORE] = quotes.close[_NOW], quotes.days[_NOW]
        np.copyto(self.closes, closes, where=arrived)
        days = self._stamps / DAY
        quotes.days[_NOW] = np.fmax.reduce(days)
        quotes.days[_BEFORE] = quotes.days[_BEFORE] or quotes.days[_NOW]  # The first earns nothing.
        quotes.idle_days[_NOW] = quotes.days[_NOW] - days
        quotes.volume[_NOW], quotes.funding_rate[:] = np.nan, 0.0
        return True

    def take_terms(
        self, terms: BarTerms, row: int, ours: np.ndarray | slice, theirs: np.ndarray | slice
    ) -> None:
        """A row's membership, funding and rates. `theirs` are the panel's columns for `ours`."""
        if len(terms.is_member):
            if not len(self._quotes.is_member):
                self._quotes = self._quotes._replace(
                    is_member=np.ones((2, len(self.columns)), bool)
                )
            self._quotes.is_member[_NOW, ours] = terms.is_member[row, theirs]
        if len(terms.funding_rate):
            self._quotes.funding_rate[_NOW, ours] = terms.funding_rate[row, theirs]
        self._quotes.cash_rate[_NOW] = terms.cash_rate[row]
        self._quotes.loan_rate[_NOW] = terms.loan_rate[row]

    def stand_still(self) -> None:
        """Offer every symbol once more, with no time gone by."""
        quotes, self._arrived = self._quotes, np.ones_like(self._arrived)
        quotes.close[_BEFORE], quotes.days[_BEFORE] = quotes.close[_NOW], quotes.days[_NOW]
        quotes.volume[_NOW] = np.nan

    def match(self, orders: Sequence[Order], bar_of: Callable[[int], Bar]) -> Iterator[OrderEvent]:
        """Charge for borrowing, then fill: market orders first, and sells before buys."""
        if self._rules.shorting or self._rules.has_interest:
            decision.charge_financing(self.accounts, self._quotes, self._rules)
        queue = sorted(orders, key=lambda order: order.remaining > 0)
        resting = [order for order in queue if order.kind != "market"]
        queue = [order for order in queue if order.kind == "market"]
        # The kernel takes one order a symbol, so further ones go in further rounds.
        while queue:
            batch: dict[int, Order] = {}
            later = []
            for order in queue:
                if batch.setdefault(self.columns[order.symbol], order) is not order:
                    later.append(order)
            if any(order.remaining < 0 for order in later):
                buys = [column for column, order in batch.items() if order.remaining > 0]
                later += [batch.pop(column) for column in buys]  # They wait for those sales.
            offered = ((column, bar_of(column)) for column in batch if self._arrived[column])
            bars = {column: bar for column, bar in offered if bar.has_trades}
            yield from self._fill(batch, bars, self._quotes)
            queue = later
        for order in resting:
            yield from self._try_resting(order, bar_of)

    def settle(self) -> dict[int, float]:
        """Pay funding and value the account. Returns what settlements added, by column."""
        if self._rules.is_futures:
            decision.pay_funding(self.accounts, self._quotes)
        settled = self.accounts.settled[0]
        before = settled.copy()
        decision.settle(self.accounts, self._quotes, self._rules)
        decision.mark(self.accounts, self._quotes)
        changes = before - settled
        return {column: changes.item(column) for column in np.flatnonzero(changes).tolist()}

    @property
    def has_margin_call(self) -> bool:
        """As of the last `settle`."""
        rules = self._rules
        return bool(rules.maintenance) and decision.has_margin_call(
            self.accounts, 0, self._quotes, rules
        )

    def has_ended(self, symbol: str) -> bool:
        """Whether it has had no bar for so long that holdings are settled, and orders lapse."""
        return self._quotes.idle_days[_NOW, self.columns[symbol]] > self._rules.settle_after_days

    def _try_resting(self, order: Order, bar_of: Callable[[int], Bar]) -> Iterator[OrderEvent]:
        column, level = self.columns[order.symbol], order.price or 0.0
        if not self._arrived[column]:
            return
        if order.outlived_by(self._stamps[column]):
            order.close(Outcome.EXPIRED)
            yield order, None
            return
        bar, is_limit = bar_of(column), order.kind == "limit"
        awaits_fall = (order.remaining > 0) == is_limit
        if bar.has_trades and (bar.low <= level if awaits_fall else bar.high >= level):
            price = min(bar.open, level) if awaits_fall else max(bar.open, level)
            order.kind = "limit" if is_limit else "market"
            quotes = self._quotes._replace(costs=self._limit_costs) if is_limit else self._quotes
            yield from self._fill({column: order}, {column: bar._replace(open=price)}, quotes)

    def _fill(
        self, batch: dict[int, Order], bars: dict[int, Bar], quotes: Quotes
    ) -> Iterator[OrderEvent]:
        accounts, rules = self.accounts, self._rules
        volume = quotes.volume[_NOW]  # what earlier rounds have left of it
        accounts.outcome[:], quotes.fill_price[_NOW] = Outcome.NONE, np.nan
        for column, order in batch.items():
            accounts.orders[0, column], accounts.outcome[0, column] = order.remaining, Outcome.OPEN
        for column, bar in bars.items():
            quotes.fill_price[_NOW, column] = bar.open
            quotes.shares_per_unit[_NOW, column] = bar.shares_per_unit
            quotes.has_volume[_NOW, column] = bar.has_volume
            if not (bar.has_volume and volume[column] >= 0):
                volume[column] = bar.volume if bar.volume > 0 else 0.0
        decision.fill(accounts, quotes, rules)
        for column, order in batch.items():
            outcome, fill = _OUTCOMES[accounts.outcome.item(column)], None
            if traded := accounts.filled.item(column):
                fill = Fill(traded, accounts.price.item(column), accounts.fee.item(column))
                if rules.fee_in_asset and traded > 0:
                    traded += fill.fee / fill.price
                order.remaining -= traded
                used = abs(traded) / quotes.costs.item(VOLUME_LIMIT, column)
                volume[column] = max(volume[column] - used, 0.0)
            if fill or outcome != order.outcome:
                order.outcome, order.is_open = outcome, outcome in _STAYS_OPEN
                yield order, fill


def fit_buys(
    buys: Sequence[Order],
    prices: Sequence[float],
    holdings: Mapping[str, float],
    cash: float,
    costs: Costs,
    account: Account,
) -> None:
    """Shrink the buys, all by one factor, until `cash` covers them at these prices."""
    accounts = decision.new_accounts(1, len(buys), cash, _NOW)
    accounts.filled[0] = [order.remaining for order in buys]
    accounts.holdings[0] = [holdings.get(order.symbol, 0.0) for order in buys]
    symbols, costs = [order.symbol for order in buys], costs.changed(impact=0.0)
    quotes = _new_quotes(symbols, [False] * len(buys), costs, account)
    quotes.fill_price[_NOW] = prices
    decision.fit_buys_to_cash(accounts, 0, quotes, account_rules(account, costs))
    for column in np.flatnonzero(accounts.outcome[0] == Outcome.SHORT_OF_CASH).tolist():
        order = buys[column]
        order.remaining, order.outcome = accounts.filled.item(column), Outcome.SHORT_OF_CASH


def _new_quotes(
    symbols: Sequence[str], reinvests: Sequence[bool], costs: Costs, account: Account
) -> Quotes:
    shape, (lot_size, min_notional) = (2, len(symbols)), order_rules(account, symbols)
    fixed_rates = {
        key: np.full(2, 0.0 if isinstance(rate, str) else rate)
        for key, rate in account.rates.items()
    }
    return Quotes(
        fill_price=np.zeros(shape),
        close=np.zeros(shape),
        volume=np.zeros(shape),
        has_volume=np.zeros(shape, dtype=bool),
        shares_per_unit=np.ones(shape),
        idle_days=np.zeros(shape),
        days=np.zeros(2),
        lot_size=lot_size,
        min_notional=min_notional,
        reinvests=np.array(reinvests, dtype=bool),
        costs=cost_table(costs, symbols),
        is_member=np.zeros((0, len(symbols)), dtype=bool),
        funding_rate=np.zeros(shape),
        **fixed_rates,
    )
