"""What a session notes after each decision of its policy, before that decision is committed."""

import math
from dataclasses import asdict
from typing import Any

import backtrader as bt
import numpy as np

from ...brokers.orders import Order
from ...brokers.paper.session_loop import SessionLoop
from ...engine.decision import Halt, Outcome
from ...engine.errors import listed
from ...engine.features.compute import unfamiliar
from ...engine.simulation.market_data import MarketData
from ...engine.system.progress import Progress
from ...strategies.shadow import ShadowAccount
from ...strategies.sources import StreamSource
from .loaded_policies import LoadedPolicies

_STALE_BARS = 5
_QUIET_BARS = 100  # before the same complaint is made again
_TOO_SMALL = (Outcome.BELOW_LOT_SIZE, Outcome.BELOW_MIN_NOTIONAL)
_HALTS = {
    Halt.NONE: "Turbulence has passed, and trading goes on.",
    Halt.TURBULENCE: "Turbulence is high: selling everything until it has passed.",
    Halt.DRAWDOWN: "The drawdown limit was hit: selling everything, for good.",
}


class Supervisor(bt.Analyzer):
    strategy: Any

    def __init__(self, connection: SessionLoop, lineup: LoadedPolicies, progress: Progress) -> None:
        self._connection, self._lineup, self._progress = connection, lineup, progress
        self._journal, self._stream = connection.journal, connection.stream
        self._halt = self.strategy.state.halt
        self._bars_seen, self._complained_at = 0, {}
        if challenger := lineup.challenger:
            self._challenger = StreamSource(
                challenger.setup, self.strategy.named_feeds(), self._stream
            )

    def next(self) -> None:
        if self._stream.warming_up:
            return
        state = self.strategy.state
        peak, halt, recall = state.peak, state.halt, state.recall
        self._journal.note(peak=peak, halt=halt, recall=recall)
        self._connection.remarks = {"halt": halt}
        if halt != self._halt:
            self._journal.tell("risk", _HALTS[Halt(halt)])
            self._halt = halt
        if found := self.strategy.source.at_stamp(self._stream.stamp):
            market_data, row = found
            self._connection.remarks["turbulence"] = market_data.conditions.turbulence.item(row)
            self._note_skipped_orders(market_data, row)
            self._watch_features(market_data, row)
        if self._lineup.challenger:
            self._step_shadows(self._lineup.challenger.act)
        self._bars_seen += 1
        if (left := len(self._stream.bars) - 1 - self._stream.row) and self._bars_seen % 64 == 1:
            self._progress("Replaying", self._bars_seen / (self._bars_seen + left))

    def _note_skipped_orders(self, market_data: MarketData, row: int) -> None:
        accounts = self.strategy.accounts
        for column, outcome in enumerate(accounts.outcome[0].tolist()):
            if outcome in _TOO_SMALL:
                shares = accounts.orders.item(column) * market_data.quotes.shares_per_unit.item(
                    row, column
                )
                ticket = Order(market_data.bars.symbols[column], shares)
                ticket.close(Outcome(outcome))
                self._journal.add_order(ticket, self._stream.stamp, self._connection.policy)

    def _watch_features(self, market_data: MarketData, row: int) -> None:
        symbols = np.array(market_data.bars.symbols)
        for feature, values in zip(
            market_data.setup.features, self.strategy.source.values, strict=True
        ):
            if (strange := unfamiliar(feature, values[row])).any():
                where = f" for {listed(symbols[strange])}" if feature.scope == "symbol" else ""
                self._complain(
                    feature.label, f"{feature.label} has left its training range{where}."
                )
        if row >= _STALE_BARS:
            self._watch_columns(market_data, slice(row - _STALE_BARS, row + 1))
            closes = market_data.bars.last_close[row - _STALE_BARS : row + 1]
            for symbol in symbols[(closes == closes[0]).all(axis=0)]:
                self._complain(
                    f"stale {symbol}",
                    f"The features of {symbol} are stale: no new price in {_STALE_BARS} bars.",
                )

    def _watch_columns(self, market_data: MarketData, rows: slice) -> None:
        for name in sorted(
            {name for feature in market_data.setup.features for name in feature.columns}
        ):
            if np.isnan(market_data.bars.columns[name][rows]).all():
                self._complain(
                    f"empty {name}",
                    f"The column '{name}' has had no value for {_STALE_BARS} bars, and reads as "
                    "its training mean.",
                )

    def _complain(self, subject: str, text: str) -> None:
        if self._bars_seen - self._complained_at.get(subject, -math.inf) >= _QUIET_BARS:
            self._complained_at[subject] = self._bars_seen
            self._journal.tell("features", text)

    def _step_shadows(self, challenger_act: Any) -> None:
        """Both start in cash, with the session's equity, on the first bar after the challenge."""
        equity, stamp = self._connection.book.equity, self._stream.stamp
        stored = (
            self._journal.fact("shadows") or [dict.fromkeys(("cash", "equity", "peak"), equity)] * 2
        )
        accounts = [ShadowAccount(**values) for values in stored]
        contenders = (
            (self._lineup.active.act, self.strategy.source),
            (challenger_act, self._challenger),
        )
        for account, (act, source) in zip(accounts, contenders, strict=True):
            if found := source.at_stamp(stamp):
                account.step(act, found[0], found[1])
        self._journal.note(shadows=[asdict(account) for account in accounts])
        champion, challenger = (account.equity for account in accounts)
        self._journal.put("shadow", bar=stamp, champion=champion, challenger=challenger)
