"""What an action type tells the engine."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from ...calendars.calendar import Calendar
from ...decision import ActionKind
from ...settings import Account, Action, Layout


class ActionSetup(Protocol):
    """The part of a `Setup` that an action type reads."""

    symbols: tuple[str, ...]
    layout: Layout
    action: Action
    account: Account
    critical: tuple[float, ...]


class ActionType(Protocol):
    """Subclass it to have the defaults, which suit one continuous number for each symbol.

    kind: chooses its kernel.
    settings: the keys of `action` that it reads.
    is_discrete: an action is the number of one of its `choices`.
    acts_every_bar: each bar's action counts, so a learner can be paid bar by bar.
    sets_weights: an action is a target, and not an amount to trade.
    state_size: the columns of `Accounts.action_state` that its kernel keeps.
    series: the columns of that state which it trades on, by the names that a report shows.
    price_level_uses: what in it depends on the level of prices, for a warning.
    """

    kind: ActionKind
    settings: tuple[str, ...]
    is_discrete: bool = False
    acts_every_bar: bool = True
    sets_weights: bool = False
    state_size: int = 0
    series: Mapping[str, int] = {}
    price_level_uses: tuple[str, ...] = ()

    def choices(self, setup: ActionSetup) -> int | None:
        """How many choices a policy has; None if its actions are continuous."""
        return None

    def warm_up(self, setup: ActionSetup) -> int:
        """The earlier bars that its kernel reads."""
        return 0

    def default_band(self, cost: float, calendar: Calendar) -> float | None:
        """The no-trade band, where the experiment gives none. `cost` is a trade's, as a rate."""
        return None

    def fitted(self, setup: ActionSetup) -> dict[str, Any]:
        """The changes to make to a setup before training, by field."""
        return {}

    def check(self, setup: ActionSetup) -> None:
        """Raise a `SettingsError` if its kernel could not trade this fitted setup."""
        return

    def parameters(self, setup: ActionSetup) -> np.ndarray | None:
        """A float64 table for its kernel."""
        return None
