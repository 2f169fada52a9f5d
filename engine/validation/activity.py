"""How much a policy trades by choice."""

from .comparison import Comparison

LEAST_TURNOVER = 0.25  # of equity a year


def chosen_turnover(comparison: Comparison) -> float:
    """The equity traded in a year, apart from the first purchases and the risk halts."""
    return comparison.yearly("chosen")


def barely_trades(comparison: Comparison) -> bool:
    return chosen_turnover(comparison) < LEAST_TURNOVER
