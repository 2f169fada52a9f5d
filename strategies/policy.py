"""A policy file as a Backtrader strategy."""

from os import PathLike

import numpy as np

from ..engine.tape import Tape
from ..policies.policy_file import Policy, load_policy
from .planned import PlannedStrategy
from .tapes import WholeTape, tape_source


class PolicyStrategy(PlannedStrategy):
    """Trades a policy, with the observations, actions and risk controls it was trained with.

    It runs on any feeds named after their symbols, and on any broker:

        cerebro.addstrategy(PolicyStrategy, policy="policy.zip")

    `tape` gives features that are already computed, perhaps under changed settings.
    """

    def __init__(self, policy: Policy | str | PathLike, tape: Tape | None = None) -> None:
        self.policy = policy if isinstance(policy, Policy) else load_policy(policy)
        feeds = self.named_feeds()
        self.follow(WholeTape(tape, feeds) if tape else tape_source(self.policy.setup, feeds))

    def choose(self, tape: Tape, row: int) -> np.ndarray:
        return self.policy.act(tape.observe(self.accounts))
