import json

import numpy as np

from barstep.engine.decision import Halt, Outcome, new_accounts
from barstep.engine.simulation.swap import AccountState


def busy_account():
    account = new_accounts(1, 3, 500.0, window=2, state_size=2)
    account.peak[0], account.halt[0] = 900.0, Halt.TURBULENCE
    account.holdings[0], account.settled[0], account.orders[0] = [4, -2, 0], [0, 0, 7], [1, 2, 3]
    account.outcome[0] = [Outcome.OPEN, Outcome.NO_BAR, Outcome.BELOW_LOT_SIZE]
    account.trail[0, 0], account.action_state[0] = [0.5, 1, 2, 3], [8, 9]
    return account


def test_an_account_is_taken_up_by_symbol_after_being_stored():
    stored = json.dumps(AccountState.of(busy_account(), ["A", "B", "C"]).for_successor())
    account = new_accounts(1, 4, 0.0)
    AccountState(*json.loads(stored)).restore(account, ["C", "NEW", "B", "A"])
    assert (account.cash[0], account.peak[0], account.halt[0]) == (500, 900, Halt.TURBULENCE)
    assert account.holdings[0].tolist() == [0, 0, -2, 4]
    assert account.settled[0].tolist() == [7, 0, 0, 0]
    # A successor decides afresh, except on the order that is still waiting for a bar.
    assert account.orders[0].tolist() == [0, 0, 2, 0]
    assert account.outcome[0].tolist() == [0, 0, Outcome.NO_BAR, 0]


def test_a_restart_keeps_orders_and_recall_on_another_price_basis():
    state = AccountState.of(busy_account(), ["A", "B", "C"], np.array([10.0, 10.0, 10.0]))
    assert state.recall == {
        "trail": [[[0.5, 1, 2, 3]]],
        "pair": [[8, 9]],
        "trail_symbols": ["A", "B", "C"],
    }  # as journals have it
    account = new_accounts(1, 3, 0.0, window=2, state_size=2)
    state.restore(account, ["A", "B", "C"], np.array([5.0, 10.0, 0.0]))  # A has split in two.
    assert account.holdings[0].tolist() == [8, -2, 0]
    assert account.orders[0].tolist() == [2, 2, 0]
    assert account.outcome[0].tolist() == [Outcome.OPEN, Outcome.NO_BAR, Outcome.NONE]
    assert account.action_state[0].tolist() == [8, 9]
    assert account.trail[0, 0].tolist() == [0.5, 1, 2, 3]
