"""Rows whose true start and end are known, and the ways that vendors stamp them."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd


class Market(NamedTuple):
    """spells: the local minutes of trading, counted from the trading day's midnight."""

    zone: str
    weekdays: str
    spells: tuple[tuple[int, int], ...]
    exchange: str | None = None


WEEKDAYS = "Mon Tue Wed Thu Fri"
MARKETS = {
    "New York": Market("America/New_York", WEEKDAYS, ((570, 960),), "XNYS"),
    "extended hours": Market("America/New_York", WEEKDAYS, ((240, 1200),)),
    "London": Market("Europe/London", WEEKDAYS, ((480, 990),), "XLON"),
    "Sydney": Market("Australia/Sydney", WEEKDAYS, ((600, 960),), "XASX"),
    "Shanghai": Market("Asia/Shanghai", WEEKDAYS, ((570, 690), (780, 900)), "XSHG"),
    "Riyadh": Market("Asia/Riyadh", "Sun Mon Tue Wed Thu", ((600, 900),)),
    "currencies": Market("America/New_York", WEEKDAYS, ((-420, 1020),)),
    "coins": Market("UTC", f"{WEEKDAYS} Sat Sun", ((0, 1440),), "24/7"),
}
MINUTES = {"5m": 5, "1h": 60}
STAMPS = {
    "5m": ("start", "end"),
    "1h": ("start",),
    "1d": ("day",),
    "1w": ("first day", "last day", "Sunday before", "Sunday after"),
    "1mo": ("first day", "last day", "first of the month", "month end"),
}


@cache
def true_rows(market, interval, first, last):
    """Each row's `start` and `end` in UTC, and its `first` and `last` trading day."""
    zone, weekdays, spells, _ = MARKETS[market]
    days = pd.bdate_range(first, last, freq="C", weekmask=weekdays)
    step = MINUTES.get(interval, 1440)
    parts = [(at, min(at + step, end)) for start, end in spells for at in range(start, end, step)]

    def in_utc(minutes):
        local = days.to_numpy()[:, None] + np.array(minutes, "m8[m]")
        return pd.DatetimeIndex(local.ravel()).tz_localize(zone).tz_convert("UTC")

    starts, ends = map(in_utc, zip(*parts, strict=True))
    dates = days.repeat(len(parts))
    rows = pd.DataFrame({"start": starts, "end": ends, "first": dates, "last": dates})
    if interval in MINUTES:
        return rows
    period = {"1d": "D", "1w": "W-THU" if market == "Riyadh" else "W", "1mo": "M"}[interval]
    how = {"start": "first", "end": "last", "first": "first", "last": "last"}
    return rows.groupby(dates.to_period(period)).agg(how).reset_index(drop=True)


def stamped(rows, market, stamp, clock):
    """clock: `utc`, `offset` for the market's own with its offset, or `plain` for it without."""
    zone = MARKETS[market].zone
    if stamp in ("start", "end"):
        times = rows[stamp].dt.tz_convert(zone)
    else:
        sunday = rows["first"] - pd.to_timedelta((rows["first"].dt.day_of_week + 1) % 7, unit="D")
        dates = {
            "day": rows["first"],
            "first day": rows["first"],
            "last day": rows["last"],
            "Sunday before": sunday,
            "Sunday after": sunday + pd.Timedelta(days=7),
            "first of the month": rows["first"].dt.to_period("M").dt.start_time,
            "month end": rows["first"] + pd.offsets.MonthEnd(0),
        }
        times = dates[stamp].dt.tz_localize(zone)
        clock = "offset" if clock == "utc" and stamp != "day" else clock
    clocks = {"utc": times.dt.tz_convert("UTC"), "offset": times}
    return clocks.get(clock, times.dt.tz_localize(None))
