"""Whether a policy only holds: it barely trades, or its features do not move its actions."""

from collections.abc import Iterable

from .comparison import Comparison
from .importance import LEAST_IMPORTANCE

LEAST_TURNOVER = 0.25  # of equity a year


def chosen_turnover(comparison: Comparison) -> float:
    """The equity traded in a year, apart from the first purchases and the risk halts."""
    return comparison.yearly("chosen")


def barely_trades(comparison: Comparison) -> bool:
    return chosen_turnover(comparison) < LEAST_TURNOVER


def ignores_features(importances: Iterable[float]) -> bool:
    return all(importance < LEAST_IMPORTANCE for importance in importances)
