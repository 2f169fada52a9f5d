"""Actions that are target weights."""

import math

from ...calendars.calendar import Calendar
from ...decision import ActionKind
from .contract import ActionType

_TYPICAL_VOLATILITY = 0.3  # a year


class Weights(ActionType):
    """From -1 to 1 spans a symbol's range of weights."""

    kind = ActionKind.WEIGHTS
    settings = ("concentration", "band")
    sets_weights = True

    def default_band(self, cost: float, calendar: Calendar) -> float:
        """The best band grows with the cube root of the cost, measured in a bar's typical move."""
        move = _TYPICAL_VOLATILITY / math.sqrt(calendar.periods_per_year)
        return round(min(0.6 * (cost / move) ** (1 / 3), 0.6), 2)


class ExactWeights(ActionType):
    """Fractions of equity."""

    kind = ActionKind.EXACT_WEIGHTS
    settings = ("band",)
    sets_weights = True
