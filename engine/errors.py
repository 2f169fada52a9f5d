"""The mistakes a user can correct. Each message gives the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class BarstepError(ValueError):
    """A user's mistake: the command line prints it and exits with 2."""


class DataError(BarstepError):
    """Bars that cannot be read, or that do not suit the job."""


class SettingsError(BarstepError):
    """A setting that is unknown, out of range or at odds with another."""


class FeatureError(BarstepError):
    """A feature that fails, uses a later bar or never settles."""


class PolicyError(BarstepError):
    """A policy file that is damaged or too new, or a network that cannot be exported."""


class OutputError(BarstepError):
    """A result that cannot be written, or read back."""


class VenueError(BarstepError):
    """A venue or a source of bars that refuses a request, or cannot be reached."""


class SessionError(BarstepError):
    """A paper session that is missing, in use, or at odds with its venue."""


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence offering the nearest of `known`, or listing them when none is near."""
    choices = sorted(known)
    nearest = get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {listed(choices, 16)}."


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names joined by commas, cut short after `most`."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return (", ".join(words[:most]) or "none") + rest
