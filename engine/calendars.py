"""How often bars come, and so how many make a year."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from .errors import SettingsError

DAY = 86_400
WEEK, MONTH = 7 * DAY, 30 * DAY
LONG_WEEKEND = 4 * DAY  # the longest that a market is closed in the usual run of things
_UNITS = (("mo", MONTH), ("w", WEEK), ("d", DAY), ("h", 3600), ("m", 60), ("s", 1))


@dataclass(frozen=True)
class Calendar:
    """The bar interval in seconds (a month counts as 30 days), and when the market trades."""

    seconds: int
    days: Literal["weekdays", "every day"]
    bars_per_day: float

    @property
    def interval(self) -> str:
        return interval_name(self.seconds)

    @property
    def intraday(self) -> bool:
        return self.seconds < DAY

    @property
    def days_per_year(self) -> int:
        return 365 if self.days == "every day" else 252

    @property
    def periods_per_year(self) -> float:
        if self.seconds % MONTH == 0:
            return 12 * MONTH / self.seconds
        if self.seconds % WEEK == 0:
            return 52 * WEEK / self.seconds
        if self.seconds > DAY:
            return 365 * DAY / self.seconds
        return self.days_per_year * self.bars_per_day

    def stamp(self, times: np.ndarray | np.datetime64) -> np.ndarray:
        """ISO text: the trading day of daily bars, the UTC time of intraday ones."""
        return np.datetime_as_string(times, unit="s" if self.intraday else "D", timezone="UTC")


def interval_name(seconds: int) -> str:
    """`1d` for 86,400 seconds, `5m` for 300."""
    unit, length = next(pair for pair in _UNITS if seconds % pair[1] == 0)
    return f"{seconds // length}{unit}"


def interval_seconds(name: str) -> int:
    """86,400 for `1d`, 300 for `5m`."""
    lengths = dict(_UNITS)
    parts = re.fullmatch(rf"([1-9]\d*)({'|'.join(lengths)})", name.strip())
    if not parts:
        raise SettingsError(f"'{name}' is not an interval. Write it like 5m, 1h or 1d.")
    return int(parts[1]) * lengths[parts[2]]


def moment(seconds: float) -> str:
    """A time since 1970 as ISO text, in UTC."""
    return f"{np.datetime64(int(seconds), 's')}Z"


def steps_in_seconds(times: np.ndarray) -> np.ndarray:
    """Seconds between sorted stamps, with months of any length counted as 30 days."""
    steps = np.diff(times.astype("datetime64[us]", copy=False).view(np.int64))
    steps //= 10**6
    long = np.flatnonzero(steps > 26 * DAY)
    months = np.round(steps[long] / (30.44 * DAY)).astype(np.int64)
    is_monthly = np.abs(steps[long] - months * 30.44 * DAY) <= 4 * DAY
    steps[long[is_monthly]] = months[is_monthly] * MONTH
    return steps


def usual_step(times: np.ndarray) -> int:
    """The commonest step between sorted stamps, in seconds; the shortest wins a tie."""
    if not len(steps := steps_in_seconds(times)):
        return DAY
    if 2 * np.count_nonzero(steps == (likely := steps[:9].min())) > len(steps):
        return int(likely)
    distinct, counts = np.unique(steps, return_counts=True)
    return int(distinct[counts.argmax()])


def infer_calendar(times: np.ndarray, seconds: int) -> Calendar:
    """Read the calendar off sorted stamps `seconds` apart."""
    dates = times.astype("datetime64[D]")
    weekend_share = 1.0 - np.is_busday(dates).mean()
    never_closed = seconds < DAY < len(times) * seconds and steps_in_seconds(times).max() == seconds
    # Evening sessions spill a little into the UTC weekend; a true seven-day market has 2/7.
    if seconds <= DAY and (weekend_share > 0.19 or never_closed):
        return Calendar(seconds, "every day", DAY / seconds)
    bars_per_day = np.median(np.unique(dates, return_counts=True)[1])
    return Calendar(seconds, "weekdays", float(bars_per_day))
