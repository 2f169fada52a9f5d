"""Actions that choose how to trade the spread of two symbols."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...decision import ActionKind
from ...decision.actions.pairs import SCORE, STATE_SIZE
from ...errors import SettingsError, listed
from ...spreads import critical_statistic
from .contract import ActionSetup, ActionType


class Pairs(ActionType):
    """The number of one of `action.arms`."""

    kind = ActionKind.PAIRS
    settings = ("arms",)
    is_discrete = True
    acts_every_bar = False  # A choice holds for a window of bars.
    state_size = STATE_SIZE
    series: Mapping[str, int] = {"spread": SCORE}

    def choices(self, setup: ActionSetup) -> int:
        return setup.action.arms.count

    def warm_up(self, setup: ActionSetup) -> int:
        return max(setup.action.arms.history)

    def fitted(self, setup: ActionSetup) -> dict[str, Any]:
        return {"critical": tuple(map(critical_statistic, setup.action.arms.confidence))}

    def check(self, setup: ActionSetup) -> None:
        if len(setup.symbols) != 2 or not setup.account.shorting:
            raise SettingsError(
                "A pairs trade needs account.shorting and two symbols, and has "
                f"{listed(setup.symbols)}. Name the two under symbols."
            )
        if len(setup.critical) != len(setup.action.arms.confidence):
            raise SettingsError("The setup lacks a critical statistic for each confidence.")

    def parameters(self, setup: ActionSetup) -> np.ndarray:
        """A row for each arm, with a critical statistic in place of its confidence."""
        return np.array(setup.action.arms.changed(confidence=setup.critical).combinations(), float)
