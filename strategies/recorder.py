"""A Backtrader analyzer that keeps the same history as a replay does."""

from typing import Any

import backtrader as bt

from ..engine.decision import Outcome
from ..engine.decision.history import History, new_history, record_decision
from ..engine.progress import Progress
from ..engine.tape import Tape


class Recorder(bt.Analyzer):
    """Records a `PlannedStrategy` that trades every one of `rows`."""

    strategy: Any

    def __init__(self, tape: Tape, rows: range, progress: Progress) -> None:
        self._history = new_history(len(rows), len(tape.bars.symbols), tape.outputs)
        self._rows, self._progress = rows, progress
        self._places: dict[int, tuple[int, int]] = {}

    def notify_order(self, order: Any) -> None:
        # Only news of the last bar's orders counts; older ones were withdrawn by the strategy.
        if (place := self._places.get(order.ref)) is None:
            return
        history, executed = self._history, order.executed
        usual = Outcome.FILLED if order.status == order.Completed else Outcome.OPEN
        history.outcome[place] = order.info.get("outcome", usual)
        for part in executed.iterpending():
            history.filled[place], history.price[place] = part.size, part.price
            history.fee[place] = part.comm

    def next(self) -> None:
        row = int(self.strategy.accounts.bar[0]) - self._rows.start
        self._history.actions[row] = self.strategy.action.reshape(-1)
        record_decision(self._history, row, self.strategy.accounts)
        self._places = {order.ref: (row, column) for column, order in self.strategy.placed.items()}
        if row % 64 == 0:
            self._progress("Backtesting", row / len(self._rows))

    def get_analysis(self) -> History:  # pyright: ignore[reportIncompatibleMethodOverride]
        return self._history
