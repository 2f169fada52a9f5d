"""What a file cannot say for itself, and what to do with its bars."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import available_timezones

from pydantic import BeforeValidator, Field, field_validator

from ...calendars.calendar import interval_seconds
from ...settings import Names, Settings
from ...system.outputs import expanded

EDGAR = "edgar"


def _as_text(names: object) -> object:
    return {str(old): str(new) for old, new in names.items()} if isinstance(names, dict) else names


class ReadOptions(Settings):
    """timezone: of times that carry none; UTC if unknown. rename: patterns to symbols.

    stamps: which end of its period a bar is stamped with; by default, what the stamps suggest.
    jumps: what to do about a probable split that the prices are not adjusted for.
    columns, fundamentals: files of further columns, and of company statements.
    lag_days: from a quarter's end until its statement is known, where no date says.
    """

    date_format: str | None = None
    timezone: str | None = None
    stamps: Literal["start", "end"] | None = None
    rename: Annotated[dict[str, str], BeforeValidator(_as_text)] = {}  # noqa: RUF012
    jumps: Literal["refuse", "adjust", "keep"] = "refuse"
    interval: str | None = None
    regular_hours: bool = False
    exchange: str | None = None
    columns: Names = ()
    fundamentals: Names = ()
    lag_days: Annotated[int, Field(ge=0, le=400)] = 90

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str | None) -> str | None:
        if zone not in (None, "UTC") and zone not in available_timezones():
            raise ValueError(f"'{zone}' is not a time zone. Use a name such as America/New_York.")
        return zone

    @field_validator("interval")
    @classmethod
    def _known_interval(cls, name: str | None) -> str | None:
        if name is not None:
            interval_seconds(name)
        return name

    def renamed(self, name: str) -> str:
        matches = (new for pattern, new in self.rename.items() if fnmatchcase(name, pattern))
        return self.rename.get(name) or next(matches, name)

    def anchored(self, folder: Path) -> Self:
        """With its relative paths starting at `folder`."""

        def anchor(path: str) -> str:
            return path if path == EDGAR else str((folder / expanded(path)).absolute())

        keys = ("columns", "fundamentals")
        return self.changed(**{key: tuple(map(anchor, getattr(self, key))) for key in keys})
