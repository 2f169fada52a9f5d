"""Which hosts a session may reach, and with which keys."""

import os
import re
from typing import Annotated

from dotenv import dotenv_values
from pydantic import AfterValidator

from ...engine.errors import VenueError
from ...engine.settings import Settings

_LOOPBACK = re.compile(r"http://(127\.0\.0\.1|localhost|\[::1\]):\d{1,5}", re.ASCII)


def _on_loopback(url: str) -> str:
    if not _LOOPBACK.fullmatch(url := url.removesuffix("/")):
        raise ValueError("it must be on this machine, written like http://127.0.0.1:8000.")
    return url


class Access(Settings):
    """How a venue is reached. No choice here leads to real money.

    mode: which of a venue's paper environments to use. Its registry entry lists them.
    own_bars: take bars from that environment too, not from production.
    feed: which of a vendor's feeds to read. Its registry entry lists them.
    endpoint: a server on this machine that stands in for every host.
    """

    mode: str = "demo"
    own_bars: bool = False
    feed: str | None = None
    endpoint: Annotated[str, AfterValidator(_on_loopback)] | None = None


def environment() -> dict[str, str | None]:
    """The variables of the process, and any others that `.env` in the working folder sets."""
    try:
        return dotenv_values(".env", interpolate=False, encoding="utf-8-sig") | dict(os.environ)
    except (OSError, UnicodeError):
        raise VenueError("Cannot read .env. Save it as UTF-8, and let this user read it.") from None


def read_keys(title: str, *names: str) -> list[str]:
    found = environment()
    keys = [(found.get(name) or "").strip() for name in names]
    for name, key in zip(names, keys, strict=True):
        if not key:
            raise VenueError(
                f"{title} needs your keys, but {name} is not set. "
                f"Set {' and '.join(names)} in the environment, or in a .env file in this folder."
            )
        if not re.fullmatch(r"[!-~]+", key):
            raise VenueError(f"{name} holds a space or an odd character. Copy the key again.")
    return keys
