"""Backtrader's orders, made and copied more cheaply."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import backtrader as bt

from ..engine.calendars.day_numbers import to_seconds
from ..engine.errors import SettingsError
from .orders import Kind, Order

KINDS: dict[int, Kind] = {bt.Order.Market: "market", bt.Order.Limit: "limit", bt.Order.Stop: "stop"}
_WITHOUT_EFFECT = ("trailamount", "trailpercent", "transmit")


class _Order(bt.Order):
    # What the stock constructor leaves in a market order, and `market` need not set.
    price = pricelimit = valid = oco = trailamount = trailpercent = parent = None
    broker = comminfo = _plimit = None
    exectype, status, position, _limitoffset = bt.Order.Market, bt.Order.Created, 0, 0.0
    triggered, _active = False, True

    def __init__(self: Any) -> None:
        vars(self).update(vars(self.p))  # Spares each parameter a failed look-up on every read.
        super().__init__()

    @classmethod
    def market(cls: Any, owner: Any, data: Any, size: float, tradeid: int) -> Any:
        """The order that the constructor would make, in a fifth of the time."""
        bt_order, given = object.__new__(cls), object.__new__(cls.params)
        given.__dict__ = {"owner": owner, "data": data, "size": size, "tradeid": tradeid}
        size, close = size if cls is Buy else -size, data.close[0]
        bt_order.__dict__ = vars(given) | {
            "p": given,
            "params": given,
            "size": size,
            "ref": next(cls.refbasis),
            "info": bt.AutoOrderedDict(),
            "created": bt.OrderData(data.datetime[0], size, close, None, 0, close, None, None),  # pyright: ignore[reportArgumentType]
            "executed": bt.OrderData(remsize=size),  # pyright: ignore[reportArgumentType]
        }
        return bt_order

    @cached_property
    def dteos(self: Any) -> float:  # pyright: ignore[reportIncompatibleVariableOverride]
        """The end of the session in which it was made."""
        made = self.data.num2date(self.created.dt)
        end = datetime.combine(made.date(), self.data.p.sessionend)
        return self.data.date2num(end + timedelta(days=end < made))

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
    **info: Any,
) -> Any:
    """A Backtrader order from the arguments of `Strategy.buy` or `Strategy.sell`."""
    if (exectype or bt.Order.Market) not in KINDS or oco is not None or parent is not None:
        raise SettingsError(
            "This broker takes plain market, limit and stop orders only. "
            "Use Backtrader's own broker for other kinds, and for linked orders."
        )
    if exectype or not (price is plimit is valid is None):
        arguments = {"price": price, "pricelimit": plimit, "exectype": exectype, "valid": valid}
        bt_order = side(owner=owner, data=data, size=size, tradeid=tradeid, **arguments)
    else:
        bt_order = side.market(owner, data, size, tradeid)
    for key, value in info.items():
        if key not in _WITHOUT_EFFECT:
            bt_order.info[key] = value
    return bt_order


def from_backtrader(bt_order: Any, symbol: str) -> Order:
    if bt_order.exectype == bt.Order.Market:
        return Order(symbol, float(bt_order.size))
    valid_until = float(to_seconds(bt_order.valid)) if bt_order.valid else None
    kind, price = KINDS[bt_order.exectype], float(bt_order.created.price)
    return Order(symbol, float(bt_order.size), kind, price, valid_until)


def _copy(original: Any) -> Any:
    duplicate = object.__new__(type(original))
    duplicate.__dict__ = original.__dict__.copy()
    return duplicate
