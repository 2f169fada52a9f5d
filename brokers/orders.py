"""Backtrader's orders, made and copied more cheaply."""

from typing import Any

import backtrader as bt

from ..engine.errors import SettingsError

_WITHOUT_EFFECT = ("valid", "trailamount", "trailpercent", "transmit")  # on a market order


class _Order(bt.Order):
    def __init__(self: Any) -> None:
        vars(self).update(vars(self.p))  # Spares each parameter a failed look-up on every read.
        super().__init__()

    def clone(self) -> Any:
        """A snapshot for a notification."""
        self.executed.markpending()
        snapshot = _copy(self)
        snapshot.executed = _copy(self.executed)
        return snapshot


class Buy(_Order):
    ordtype = bt.BuyOrder.ordtype


class Sell(_Order):
    ordtype = bt.SellOrder.ordtype


def market_order(
    kind: Any,
    owner: Any,
    data: Any,
    size: float,
    price: float | None = None,
    plimit: float | None = None,
    exectype: int | None = None,
    tradeid: int = 0,
    oco: Any = None,
    parent: Any = None,
    **extras: Any,
) -> Any:
    """An order from the arguments of `Strategy.buy` or `Strategy.sell`."""
    if exectype not in (None, bt.Order.Market) or oco is not None or parent is not None:
        raise SettingsError(
            "SimulatedBroker fills plain market orders only. "
            "Use Backtrader's own broker for limit, stop and linked orders."
        )
    order = kind(owner=owner, data=data, size=size, price=price, pricelimit=plimit, tradeid=tradeid)
    order.addinfo(**{key: value for key, value in extras.items() if key not in _WITHOUT_EFFECT})
    return order


def _copy(original: Any) -> Any:
    duplicate = object.__new__(type(original))
    vars(duplicate).update(vars(original))
    return duplicate
