"""How long work tells its caller where it is."""

from collections.abc import Callable

# Called with the name of the current stage, and the fraction of it that is done.
Progress = Callable[[str, float], None]


def silent(stage: str, done: float) -> None:
    """Report nothing."""


def part_of(progress: Progress, number: int, count: int) -> Progress:
    """For one of `count` equal parts of a job."""
    return lambda stage, done: progress(stage, (number + done) / count)
