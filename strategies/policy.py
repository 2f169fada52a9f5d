"""A policy file as a Backtrader strategy."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import NamedTuple

import numpy as np

from ..engine.dates import DateLike, span
from ..engine.day_numbers import to_day_numbers
from ..engine.handover import Memory, mandated, respelled, successor_symbols
from ..engine.tape import Tape
from ..policies.policy_file import Policy, load_policy
from .planned import PlannedStrategy
from .tapes import TapeSource, WholeTape, tape_source

_HALF_A_SECOND = 0.5 / 86_400  # Day numbers are not exact.


class Successor(NamedTuple):
    """A policy that decides from the first bar at or after `start`."""

    start: DateLike
    policy: Policy | str | PathLike
    symbols: Sequence[str] | None = None


class PolicyStrategy(PlannedStrategy):
    """Trades a policy, with the observations, actions and risk controls it was trained with.

    It runs on any feeds named after their symbols, and on any broker:

        cerebro.addstrategy(PolicyStrategy, policy="policy.zip")

    tape: features that are already computed, perhaps under changed settings.
    successors: `(date, policy)` pairs. Each takes over the holdings, and sells those it drops.
    memory: what an earlier strategy on the same account knew.
    """

    def __init__(
        self,
        policy: Policy | str | PathLike,
        tape: Tape | None = None,
        successors: Iterable[tuple] = (),
        memory: Memory | None = None,
    ) -> None:
        self.policy = _loaded(policy)
        feeds = self.named_feeds()
        source = WholeTape(tape, feeds) if tape else tape_source(self.policy.setup, feeds)
        self.follow(source, memory)
        self._waiting = self._lined_up([Successor(*entry) for entry in successors])

    def _lined_up(self, successors: list[Successor]) -> list[tuple[float, Policy, TapeSource]]:
        """Prepared before the first bar, so that an unfit one is refused at once."""
        feeds, source, waiting = self.named_feeds(), self.source, []
        offered, account, costs = sorted(feeds), source.setup.account, source.setup.costs
        for successor in sorted(successors, key=lambda successor: span(successor.start)[0]):
            policy = _loaded(successor.policy)
            symbols = successor.symbols or successor_symbols(
                policy.setup, source.setup, source.symbols
            )
            setup = mandated(policy.setup, respelled(symbols, offered), offered, account, costs)
            source = tape_source(setup, feeds)
            start = to_day_numbers(np.array(span(successor.start)[0].to_datetime64()))
            waiting.append((float(start) - _HALF_A_SECOND, policy, source))
        return waiting

    def next(self) -> None:
        while self._waiting and self.datetime[0] >= self._waiting[0][0]:
            _, self.policy, source = self._waiting.pop(0)
            self.follow(source, self.memory._replace(recall={}))
        super().next()

    def choose(self, tape: Tape, row: int) -> np.ndarray:
        return self.policy.act(tape.observe(self.accounts))


def _loaded(policy: Policy | str | PathLike) -> Policy:
    return policy if isinstance(policy, Policy) else load_policy(policy)
