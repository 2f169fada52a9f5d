"""What a paper session asks of a venue."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from ..orders import Kind


class Instrument(NamedTuple):
    """A symbol as its venue knows it, with the rules for its orders."""

    code: str
    base: str
    quote: str
    lot: float
    min_notional: float
    tick: float
    min_quantity: float = 0.0
    max_quantity: float = float("inf")  # of one market order
    stop_market: bool = True  # Otherwise a stop must carry a limit.
    shortable: bool = False


class Request(NamedTuple):
    """One order as it is sent. The quantity is signed, and in whole lots."""

    client_id: str
    quantity: float
    kind: Kind
    price: float | None


class Report(NamedTuple):
    """An order's state at its venue. Amounts are unsigned totals since it was sent.

    asset_fee: the part of the fee taken in the asset itself. `fee` is the rest, valued in cash.
    paid_in: the third asset, if any, that `fee` was really paid in, and how much of it.
    """

    venue_id: str = ""
    final: bool = False
    status: str = ""  # filled, cancelled, expired or rejected, once final
    filled: float = 0.0
    cost: float = 0.0
    fee: float = 0.0
    asset_fee: float = 0.0
    paid_in: tuple[str, float] | None = None


class Split(NamedTuple):
    symbol: str
    day: int  # the stamp of the first day that trades on the new basis
    ratio: float


class Venue(Protocol):
    """Where orders execute. Any call may raise `Unavailable` or `Refused`."""

    title: str
    estimates_asset_fees: bool  # whether the `asset_fee` of its reports is only an estimate

    def sync_clock(self) -> None: ...

    def instruments(self, symbols: Sequence[str]) -> dict[str, Instrument]:
        """By symbol. A symbol that the venue does not list is left out."""
        ...

    def fees(self, symbols: Sequence[str]) -> dict[str, Any]:
        """The settings of `Costs` that the venue decides."""
        ...

    def balances(self, instruments: Mapping[str, Instrument]) -> tuple[float, dict[str, float]]:
        """The whole account's cash, and its holding of each symbol."""
        ...

    def prices(self, instruments: Mapping[str, Instrument]) -> dict[str, float]: ...

    def splits(
        self, instruments: Mapping[str, Instrument], first: int, last: int
    ) -> list[Split]: ...

    def submit(self, instrument: Instrument, request: Request) -> Report: ...

    def find(self, instrument: Instrument, client_id: str) -> Report | None:
        """None if the venue knows no such order."""
        ...

    def cancel(self, instrument: Instrument, venue_id: str) -> None:
        """Ask to cancel, without waiting. It is not an error if the order has already ended."""
        ...


_STOP_COLLAR = 0.02


def on_grid(value: float, step: float) -> str:
    """The nearest multiple of `step`, as plain decimal text: a float would go out as `5e-05`."""
    unit = Decimal(repr(step))
    return format((round(Decimal(repr(float(value))) / unit) * unit).normalize(), "f")


def collar(request: Request) -> float:
    """The limit that stands in for "any price" where a stop must have one."""
    return (request.price or 0.0) * (1 + (_STOP_COLLAR if request.quantity > 0 else -_STOP_COLLAR))
