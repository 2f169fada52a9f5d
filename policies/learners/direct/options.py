"""The direct learner's `learner.options`, and what is known of it without importing torch."""

from typing import Annotated

from pydantic import Field

from ....engine.features.feature import Parameters
from ....engine.settings import NonNegative, Positive, Settings, validated
from ...settings import Learner

SIDE_FILE = ".direct.pt"
STEPS_AN_UPDATE = 64
CELLS = 16_000  # decisions times symbols in one update
VOLATILITY: Parameters = {"name": "volatility", "window": 60}  # sizes long and short positions
BETA: Parameters = {"name": "beta", "window": 120}  # what a hedged book takes no bet on


class DirectOptions(Settings):
    """folds: the networks. Each learns without one block of the dates, and is judged on it.

    tilt: the equal shares by which one standard deviation of the score moves an aim.
    delay: the share of each trade that learning takes to be filled a bar late.
    hedge: take out of the scores what the symbols' betas explain.
    evidence: the held-out t-statistic up to which the policy holds its baseline. 0 asks for none.
    """

    folds: Annotated[int, Field(ge=2, le=32)] = 5
    tilt: Annotated[float, Field(gt=0, le=100)] = 4.0
    delay: Annotated[float, Field(ge=0, le=1)] = 0.25
    hedge: bool = False
    evidence: NonNegative = 1.5
    learning_rate: Positive = 0.02


def options_of(learner: Learner) -> DirectOptions:
    return validated(DirectOptions, learner.options, "learner.options")
