"""Orders and fills as plain values, free of Backtrader."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..engine.decision import Outcome

Kind = Literal["market", "limit", "stop"]


@dataclass(slots=True, eq=False)
class Order:
    """An order, and what has become of it so far.

    remaining: the signed quantity still to trade, before any fee in the asset.
    valid_until: the stamp of the last bar in which it may fill.
    send_by: the time after which the decision behind it is too old to act on.
    """

    symbol: str
    remaining: float
    kind: Kind = "market"
    price: float | None = None
    valid_until: float | None = None
    outcome: Outcome = Outcome.OPEN
    is_open: bool = True
    withdrawn: bool = False
    send_by: float | None = None
    id: int = 0

    def close(self, outcome: Outcome) -> None:
        self.outcome, self.is_open = outcome, False

    def cancel(self) -> None:
        """Close it, keeping any reason why it had not filled."""
        self.close(Outcome.CANCELLED if self.outcome == Outcome.OPEN else self.outcome)

    def outlived_by(self, stamp: float) -> bool:
        return self.valid_until is not None and stamp > self.valid_until


class Fill(NamedTuple):
    """The change in the holding, signed; its price; and the value of the fee in cash."""

    quantity: float
    price: float
    fee: float


OrderEvent = tuple[Order, Fill | None]
