"""Time as the venue keeps it."""

import time
from collections.abc import Callable

_GLANCE = 0.2  # seconds


class Clock:
    """Seconds since 1970. Subclasses replace `local` and `sleep` to control time."""

    offset = 0.0

    def local(self) -> float:
        return time.time()

    def now(self) -> float:
        return self.local() + self.offset

    def sync(self, ask: Callable[[], float]) -> None:
        """Measured at the reply, so that we are never ahead: an open bar must not look closed."""
        self.offset = ask() - self.local()

    def sleep(self, seconds: float, wake: Callable[[], bool] = lambda: False) -> None:
        """Wait, or less once `wake` is true."""
        end = self.local() + seconds
        while (left := end - self.local()) > 0 and not wake():
            time.sleep(min(left, _GLANCE))
