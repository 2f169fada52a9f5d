"""The one HTTP session under both client libraries.

Their own errors blur "it failed" and "it may have worked", so every reply is judged here first.
"""

import threading
from collections import deque
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

import requests
from urllib3.exceptions import ConnectTimeoutError

from .clock import Clock
from .errors import Refused, Unavailable

TIMEOUT = 10.0  # seconds
_USUAL_PAUSE = 5.0  # after a rate limit that does not say how long it lasts


class Pacer:
    """Keeps to `count` turns in any `seconds`."""

    def __init__(self, clock: Clock, count: int, seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._turns: deque[float] = deque(maxlen=count)
        self._lock = threading.Lock()

    def wait(self) -> None:
        with self._lock:
            if len(self._turns) == self._turns.maxlen:
                self._clock.sleep(max(self._turns[0] + self._seconds - self._clock.local(), 0.0))
            self._turns.append(self._clock.local())


class HttpSession(requests.Session):
    """Gives a successful JSON reply, or raises `Refused` or `Unavailable`."""

    def __init__(
        self, title: str, clock: Clock, per_minute: int, secrets: Sequence[str], loopback: bool
    ) -> None:
        super().__init__()
        self.trust_env = not loopback  # A proxy would carry the keys off this machine.
        self._title, self._clock, self._secrets = title, clock, secrets
        self._pacer = Pacer(clock, per_minute, 60.0)
        self._quiet_until = 0.0

    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        asked = f"{method} {urlsplit(url).path}"
        if (wait := self._quiet_until - self._clock.local()) > 0:
            raise Unavailable(f"{self._title} asked us to wait.", unsent=True, retry_after=wait)
        self._pacer.wait()
        options |= {"timeout": TIMEOUT, "allow_redirects": False}
        try:
            reply = super().request(method, url, *args, **options)
        except requests.RequestException as error:
            # The error's own text would show the signed address.
            cause = getattr(error.args[0], "reason", None) if error.args else None
            raise Unavailable(
                f"{self._title} at {urlsplit(url).netloc} did not answer {asked} "
                f"({type(error).__name__}). Check the connection.",
                unsent=isinstance(cause, ConnectTimeoutError),
            ) from None
        self._judge(reply, asked)
        return reply

    def _judge(self, reply: requests.Response, asked: str) -> None:
        status = reply.status_code
        if status == 204 or (status == 200 and reply.content.rstrip()[-1:] in (b"}", b"]")):
            return
        try:
            body = dict(reply.json())
        except (ValueError, TypeError):
            body = {}
        words = str(body.get("msg") or body.get("message") or body.get("detail") or reply.reason)
        for secret in self._secrets:
            words = words.replace(secret, "***")
        said = f"{self._title} answered {asked} with {status}: {words[:200].rstrip('.')}."
        if status in (418, 429):
            wait = self._pause_asked(reply)
            self._quiet_until = self._clock.local() + wait
            raise Unavailable(said, unsent=True, retry_after=wait)
        if status == 403 and not body:  # from a firewall in front of the venue
            raise Unavailable(said, unsent=True)
        if status == 408 or not 400 <= status < 500:
            raise Unavailable(said)
        if status == 401 or (status == 403 and "code" not in body):
            said += " Check the keys. A venue needs those of your paper account."
        raise Refused(said, status, body.get("code"))

    def _pause_asked(self, reply: requests.Response) -> float:
        if (seconds := reply.headers.get("Retry-After", "")).isdigit():
            return float(seconds)
        if (reset := reply.headers.get("X-RateLimit-Reset", "")).isdigit():
            return min(max(float(reset) - self._clock.now(), 1.0), 60.0)
        return _USUAL_PAUSE
