"""The back-off, against waits worked out by hand."""

import pytest

from barstep.brokers.network.clock import Clock
from barstep.brokers.network.errors import Unavailable
from barstep.brokers.network.retry import retry, retry_wait


class RecordingClock(Clock):
    def __init__(self):
        self.waits = []

    def sleep(self, seconds, wake=None):
        self.waits.append(seconds)


@pytest.mark.parametrize(
    "retry_after, waits",
    [
        pytest.param(0, [0.25, 0.5, 1, 2, 4], id="doubles-over-six-attempts"),
        pytest.param(1.5, [1.5, 1.5, 1.5, 2, 4], id="no-sooner-than-asked"),
        pytest.param(3600, [], id="too-long-to-wait"),
    ],
)
def test_the_waits_before_giving_up(retry_after, waits):
    def fail():
        raise Unavailable("Down.", retry_after=retry_after)

    clock = RecordingClock()
    with pytest.raises(Unavailable):
        retry(clock, fail)
    assert clock.waits == waits


def test_a_long_outage_is_tried_every_half_minute():
    assert [retry_wait(attempts, Unavailable("Down.")) for attempts in (7, 8, 5000)] == [16, 30, 30]
