"""The fast backtest: one account stepped through a tape by array index."""

from collections.abc import Callable

import numpy as np

from .decision import Accounts
from .decision.history import History, new_history, play, play_by_bar
from .progress import Progress, silent
from .tape import Tape

Act = Callable[[np.ndarray], np.ndarray]


def replay(
    tape: Tape,
    rows: range,
    actions: Act | np.ndarray,
    progress: Progress = silent,
    account: Accounts | None = None,
) -> History:
    """Trade `rows` of a tape, starting in cash unless given an `account` at the first of them.

    `actions` is a policy's function of the observation, or a table with a row for each of `rows`.
    """
    account = account or tape.new_accounts(bar=rows.start)
    history = new_history(len(rows), len(tape.bars.symbols), tape.outputs)
    arrays = (account, tape.market, tape.quotes, tape.rules)
    if isinstance(actions, np.ndarray):
        history.actions[:] = actions
        play(history, 0, len(rows), *arrays)
        return history
    which, latest = np.arange(1), tape.new_observations(1)
    for row in play_by_bar(history, *arrays, which, latest):
        history.actions[row] = actions(tape.shown(latest.copy(), account, which)).ravel()
        if row % 1024 == 0:
            progress("Backtesting", row / len(rows))
    return history
