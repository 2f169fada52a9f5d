"""The direct learner's `learner.options`."""

from typing import Annotated

from pydantic import Field

from ....engine.features.feature import Parameters
from ....engine.settings import NonNegative, Positive, Settings, validated
from ...settings import Learner

SIDE_FILE = ".direct.pt"
STEPS_AN_UPDATE = 64
CELLS = 16_000  # decisions times symbols in one update
VOLATILITY: Parameters = {"name": "volatility", "window": 60}  # what sizes long and short positions


class DirectOptions(Settings):
    """folds: the networks. Each learns without one block of the dates, and is judged on it.

    tilt: the equal shares by which one standard deviation of the score moves a target.
    delay: the share of each trade that learning takes to be filled a bar late.
    evidence: the held-out t-statistic at which the policy is halfway from its baseline.
    """

    folds: Annotated[int, Field(ge=2, le=32)] = 5
    tilt: Annotated[float, Field(gt=0, le=100)] = 2.5
    delay: Annotated[float, Field(ge=0, le=1)] = 0.25
    evidence: NonNegative = 2.0
    learning_rate: Positive = 0.01


def options_of(learner: Learner) -> DirectOptions:
    return validated(DirectOptions, learner.options, "learner.options")
