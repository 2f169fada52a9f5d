"""One figure of a statement, whoever published it."""

from datetime import date
from typing import NamedTuple

BALANCES = (
    "assets",
    "current_assets",
    "cash",
    "securities",
    "receivables",
    "inventory",
    "liabilities",
    "current_liabilities",
    "payables",
    "equity",
    "shares",
)
FLOWS = ("revenue", "cost_of_revenue", "operating_income", "net_income", "dividends_paid")
PER_SHARE_FLOWS = ("eps", "dividend_per_share")


class Fact(NamedTuple):
    """start: None for a balance, or for a flow that is known to be one quarter's.

    rank: 0 for the best of several names for one item.
    """

    item: str
    start: date | None
    end: date
    value: float
    published: date
    rank: int = 0
