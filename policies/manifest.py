"""What a policy file says about itself."""

from typing import Any

import numpy as np

from ..engine.bars import ReadOptions
from ..engine.dates import DateText, span
from ..engine.settings import Settings
from ..engine.setup import Setup

FORMAT_VERSION = 2


class Checkpoint(Settings):
    """A score on the held-out tail, after `steps` of learning."""

    steps: int
    score: float | None


class Training(Settings):
    """How a policy was trained. `start` and `end` cover every bar that shaped it."""

    start: DateText
    end: DateText
    data_hash: str
    price_basis: str
    read: ReadOptions = ReadOptions()
    data_warnings: tuple[str, ...] = ()
    algorithm: str
    seed: int | None
    steps: int
    held_out_start: DateText | None = None
    checkpoints: tuple[Checkpoint, ...] = ()
    curve: tuple[tuple[int, float], ...] = ()  # steps, and the mean reward before them
    fine_tuned_from: str | None = None
    learner: dict[str, Any]
    versions: dict[str, str]

    def covers(self, times: np.ndarray) -> np.ndarray:
        """Which of `times` fall within the training dates."""
        first, last = span(self.start)[0], span(self.end)[1]
        return (times >= first.to_datetime64()) & (times <= last.to_datetime64())


class Manifest(Settings):
    format_version: int = FORMAT_VERSION
    inputs: tuple[str, ...]  # the actor's inputs in order, as they were when it was exported
    setup: Setup
    training: Training
