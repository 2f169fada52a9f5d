"""Trying again while a service is unavailable."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

from ..venues.contract import Unavailable
from .clock import Clock

ATTEMPTS = 6
_LONGEST_WAIT = 30.0
_HOPELESS = 900.0  # seconds that a service asks for
Result = TypeVar("Result")


def _is_hopeless(attempts: int, failure: Unavailable) -> bool:
    return attempts >= ATTEMPTS or failure.retry_after > _HOPELESS


def patiently(
    clock: Clock,
    call: Callable[[], Result],
    give_up: Callable[[int, Unavailable], bool] = _is_hopeless,
) -> Result:
    """Each wait is twice the last, or as long as the service asks."""
    longer = tenacity.wait_exponential(0.25, _LONGEST_WAIT)

    def failure(state: tenacity.RetryCallState) -> Unavailable:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, Unavailable)
        return error

    return tenacity.Retrying(
        clock.sleep,
        lambda state: give_up(state.attempt_number, failure(state)),
        lambda state: max(longer(state), failure(state).retry_after),
        tenacity.retry_if_exception_type(Unavailable),
        reraise=True,
    )(call)
