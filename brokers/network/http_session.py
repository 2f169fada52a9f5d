"""The HTTP session that replaces those of the client libraries.

Their errors do not separate "it failed" from "it may have worked", so every reply is checked here.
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
_DEFAULT_RETRY_AFTER = 5.0  # after a rate limit that does not say how long it lasts


class RateLimiter:
    """Allows at most `count` requests in any `seconds`."""

    def __init__(self, clock: Clock, count: int, seconds: float) -> None:
        self._clock, self._seconds = clock, seconds
        self._times: deque[float] = deque(maxlen=count)
        self._lock = threading.Lock()

    def wait(self) -> None:
        with self._lock:
            if len(self._times) == self._times.maxlen:
                self._clock.sleep(max(self._times[0] + self._seconds - self._clock.local(), 0.0))
            self._times.append(self._clock.local())


class HttpSession(requests.Session):
    """Gives a successful JSON reply, or raises `Refused` or `Unavailable`."""

    def __init__(
        self, title: str, clock: Clock, per_minute: int, secrets: Sequence[str], loopback: bool
    ) -> None:
        super().__init__()
        self.trust_env = not loopback  # A proxy would carry the keys off this machine.
        self._title, self._clock, self._secrets = title, clock, secrets
        self._rate_limiter = RateLimiter(clock, per_minute, 60.0)
        self._blocked_until = 0.0

    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        request = f"{method} {urlsplit(url).path}"
        if (wait := self._blocked_until - self._clock.local()) > 0:
            raise Unavailable(f"{self._title} asked us to wait.", unsent=True, retry_after=wait)
        self._rate_limiter.wait()
        options |= {"timeout": TIMEOUT, "allow_redirects": False}
        try:
            reply = super().request(method, url, *args, **options)
        except requests.RequestException as error:
            # The error's own text would show the signed address.
            cause = getattr(error.args[0], "reason", None) if error.args else None
            raise Unavailable(
                f"{self._title} at {urlsplit(url).netloc} did not answer {request} "
                f"({type(error).__name__}). Check the connection.",
                unsent=isinstance(cause, ConnectTimeoutError),
            ) from None
        self._check_reply(reply, request)
        return reply

    def _check_reply(self, reply: requests.Response, request: str) -> None:
        status = reply.status_code
        if status == 204 or (status == 200 and reply.content.rstrip()[-1:] in (b"}", b"]")):
            return
        try:
            body = dict(reply.json())
        except (ValueError, TypeError):
            body = {}
        reason = str(body.get("msg") or body.get("message") or body.get("detail") or reply.reason)
        for secret in self._secrets:
            reason = reason.replace(secret, "***")
        message = f"{self._title} answered {request} with {status}: {reason[:200].rstrip('.')}."
        if status in (418, 429):
            wait = self._retry_after(reply)
            self._blocked_until = self._clock.local() + wait
            raise Unavailable(message, unsent=True, retry_after=wait)
        if status == 403 and not body:  # from a firewall in front of the venue
            raise Unavailable(message, unsent=True)
        if status == 408 or not 400 <= status < 500:
            raise Unavailable(message)
        if status == 401 or (status == 403 and "code" not in body):
            message += " Check the keys. A venue needs those of your paper account."
        raise Refused(message, status, body.get("code"))

    def _retry_after(self, reply: requests.Response) -> float:
        if (seconds := reply.headers.get("Retry-After", "")).isdigit():
            return float(seconds)
        if (reset := reply.headers.get("X-RateLimit-Reset", "")).isdigit():
            return min(max(float(reset) - self._clock.now(), 1.0), 60.0)
        return _DEFAULT_RETRY_AFTER
