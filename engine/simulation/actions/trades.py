"""Actions that are amounts to buy or sell."""

from typing import Any

from ...decision import ActionKind
from .contract import ActionSetup, ActionType


class Shares(ActionType):
    """A fraction of `max_shares`."""

    kind = ActionKind.SHARES
    settings = ("max_shares", "band")
    price_level_uses = ("share actions",)

    def fitted(self, setup: ActionSetup) -> dict[str, Any]:
        """Lots of at least one share keep an order whole when a limit or the cash cuts it."""
        lots = setup.account.lot_size
        if isinstance(lots, dict):
            lots = {symbol: max(lots.get(symbol, 0), 1.0) for symbol in setup.symbols}
        else:
            lots = max(lots, 1.0)
        return {"account": setup.account.changed(lot_size=lots)}


class Cash(ActionType):
    """A fraction of `max_cash`."""

    kind = ActionKind.CASH
    settings = ("max_cash", "band")


class Discrete(ActionType):
    """Hold, or buy or sell `max_cash`. A flat policy trades one symbol on each bar."""

    kind = ActionKind.DISCRETE
    settings = ("max_cash", "band")
    is_discrete = True

    def choices(self, setup: ActionSetup) -> int:
        return 2 * len(setup.symbols) + 1 if setup.layout == "flat" else 3
