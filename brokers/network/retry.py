"""Trying again while a service is unavailable."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

from .clock import Clock
from .errors import Unavailable

ATTEMPTS = 6
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 30.0
_MOST_DOUBLINGS = 10  # Without a limit, a long outage would overflow a float.
_LONGEST_RETRY_AFTER = 900.0  # If a service asks for a longer wait, we give up.
Result = TypeVar("Result")


def retry_wait(attempts: int, failure: Unavailable) -> float:
    """Seconds to wait after so many failed attempts: twice the last, or what the service asks."""
    doubled = _FIRST_WAIT * 2 ** min(attempts - 1, _MOST_DOUBLINGS)
    return max(min(doubled, _LONGEST_WAIT), failure.retry_after)


def _is_hopeless(attempts: int, failure: Unavailable) -> bool:
    return attempts >= ATTEMPTS or failure.retry_after > _LONGEST_RETRY_AFTER


def retry(
    clock: Clock,
    call: Callable[[], Result],
    give_up: Callable[[int, Unavailable], bool] = _is_hopeless,
) -> Result:
    """Repeat `call` while it raises `Unavailable`, until `give_up` is true."""

    def failure(state: tenacity.RetryCallState) -> Unavailable:
        error = state.outcome and state.outcome.exception()
        assert isinstance(error, Unavailable)
        return error

    return tenacity.Retrying(
        sleep=clock.sleep,
        stop=lambda state: give_up(state.attempt_number, failure(state)),
        wait=lambda state: retry_wait(state.attempt_number, failure(state)),
        retry=tenacity.retry_if_exception_type(Unavailable),
        reraise=True,
    )(call)
