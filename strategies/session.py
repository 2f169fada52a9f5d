"""A policy in a paper session."""

from collections.abc import Callable, Sequence

import numpy as np

from ..engine.simulation.market_data import MarketData
from ..engine.simulation.swap import AccountState
from ..policies.runtime.policy_file import Policy
from .policy import PolicyStrategy


class SessionStrategy(PolicyStrategy):
    """A session's market orders end with their bar, where a backtest's would stay open.

    held_back: gives the symbols whose orders ended unfilled. The plan goes on towards their
        targets, even on a bar that is off the policy's schedule.
    """

    def __init__(
        self, policy: Policy, state: AccountState, held_back: Callable[[], Sequence[str]]
    ) -> None:
        super().__init__(policy, state=state)
        self._held_back = held_back

    def choose(self, market_data: MarketData, row: int) -> np.ndarray:
        if symbols := self._held_back():
            self.accounts.waiting[0] |= np.isin(self.source.symbols, symbols)
        return super().choose(market_data, row)
