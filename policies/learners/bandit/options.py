"""The bandit's `learner.options`."""

from typing import Annotated, Literal

from pydantic import Field

from ....engine.settings import Positive, Settings, validated
from ...settings import Count, Learner

Share = Annotated[float, Field(ge=0, le=1)]


class BanditOptions(Settings):
    """warm_up: the share of the pulls that are random.

    start, end: exploration then falls from one to the other. They are epsilon, or Boltzmann's
    temperature in standard deviations of the rewards.
    """

    exploration: Literal["boltzmann", "epsilon-greedy", "greedy", "random"] = "boltzmann"
    warm_up: Share = 0.2
    start: Share = 0.5
    end: Share = 0.02
    buffer_size: Count = 50_000
    batch_size: Count = 512
    learning_rate: Positive = 0.003


def options_of(learner: Learner) -> BanditOptions:
    return validated(BanditOptions, learner.options, "learner.options")
