"""Backtrader's orders, made and copied more cheaply."""

from typing import Any

import backtrader as bt

from ..engine.day_numbers import to_seconds
from ..engine.errors import SettingsError
from .tickets import Kind, Ticket

KINDS: dict[int, Kind] = {bt.Order.Market: "market", bt.Order.Limit: "limit", bt.Order.Stop: "stop"}
_WITHOUT_EFFECT = ("trailamount", "trailpercent", "transmit")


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


def new_order(
    side: Any,
    owner: Any,
    data: Any,
    size: float,
    price: float | None = None,
    plimit: float | None = None,
    exectype: int | None = None,
    valid: Any = None,
    tradeid: int = 0,
    oco: Any = None,
    parent: Any = None,
    **extras: Any,
) -> Any:
    """An order from the arguments of `Strategy.buy` or `Strategy.sell`."""
    if (exectype or bt.Order.Market) not in KINDS or oco is not None or parent is not None:
        raise SettingsError(
            "This broker takes plain market, limit and stop orders only. "
            "Use Backtrader's own broker for other kinds, and for linked orders."
        )
    order = side(
        owner=owner,
        data=data,
        size=size,
        price=price,
        pricelimit=plimit,
        exectype=exectype,
        valid=valid,
        tradeid=tradeid,
    )
    order.addinfo(**{key: value for key, value in extras.items() if key not in _WITHOUT_EFFECT})
    return order


def ticket_of(order: Any, symbol: str) -> Ticket:
    if order.exectype == bt.Order.Market:
        return Ticket(symbol, float(order.size))
    valid_until = float(to_seconds(order.valid)) if order.valid else None
    kind, price = KINDS[order.exectype], float(order.created.price)
    return Ticket(symbol, float(order.size), kind, price, valid_until)


def _copy(original: Any) -> Any:
    duplicate = object.__new__(type(original))
    vars(duplicate).update(vars(original))
    return duplicate
