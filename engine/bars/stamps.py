"""Dates and times as files spell them."""

import re
import warnings
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format
from pydantic import field_validator

from ..errors import DataError
from ..settings import Settings
from .table import Table

_OFFSET = r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d:?\d\d|[+-]\d\d)$"
_DAY_AND_MONTH = re.compile(r"\d{1,2}([-/. ])\d{1,2}\1(\d{4}|\d\d)(.*)")
_NAMED_MONTH = re.compile(r"\d{1,2}([-/ ])[A-Za-z]{3}\1\d\d( .*)?")
_EPOCH_UNITS = ((1e11, "s"), (1e14, "ms"), (1e17, "us"), (np.inf, "ns"))


class ReadOptions(Settings):
    """What a file cannot say for itself."""

    date_format: str | None = None
    timezone: str = "UTC"

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, zone: str) -> str:
        if zone != "UTC" and zone not in available_timezones():
            raise ValueError(f"'{zone}' is not a time zone. Use a name such as America/New_York.")
        return zone


def parse_stamps(table: Table, options: ReadOptions) -> np.ndarray:
    """Each row's stamp: the date as written for daily bars, the UTC time for intraday ones."""
    cells = _stamp_cells(table)
    if (blank := cells.isna()).any():
        raise table.fault(
            table.first_row(blank), "the date is empty. Fill it in or remove the row."
        )
    # Long tables repeat each stamp once a symbol, so parse each spelling once.
    codes, distinct = pd.factorize(cells)
    written, utc = _parse(table, pd.Series(distinct), codes, options)
    if (unread := written.isna().to_numpy()).any():
        raise table.fault(
            table.first_row(unread[codes]),
            f"{str(distinct[unread][0])!r} is not a date, or is not spelled like the others. "
            "Correct it, or set read.date_format.",
        )
    dates = written.dt.normalize()
    if dates.nunique() >= 0.9 * written.nunique() and (len(dates) > 1 or dates.equals(written)):
        stamps = dates
    elif utc is not None:
        stamps = utc
    else:
        stamps = _to_utc(table, written, options.timezone)
    return stamps.to_numpy("datetime64[us]")[codes]


def _stamp_cells(table: Table) -> pd.Series:
    frame = table.frame
    if "date" in frame and "time" in frame:
        clock = frame["time"].astype(str).str.strip()
        if clock.str.fullmatch(r"\d{1,2}:\d\d.*").any():
            return frame["date"].astype(str).str.strip() + " " + clock
    return frame["time" if "time" in frame else "date"]


def _parse(
    table: Table, cells: pd.Series, codes: np.ndarray, options: ReadOptions
) -> tuple[pd.Series, pd.Series | None]:
    """The times on the writer's clock and, where the cells say which clock, in UTC."""
    if isinstance(cells.dtype, pd.DatetimeTZDtype):
        return cells.dt.tz_localize(None), cells.dt.tz_convert(None)
    if pd.api.types.is_datetime64_dtype(cells):
        return cells, None
    text = cells.astype(str).str.strip()
    if text.str.fullmatch(r"\d+(\.\d+)?(e\+\d+)?").all():
        return _from_numbers(table, pd.Series(pd.to_numeric(text)))
    local = text.str.replace(_OFFSET, r"\1", regex=True)
    written = _from_text(table, local, codes, options.date_format)
    if local.equals(text):
        return written, None
    offsets = text.str.extract(r":\d\d(?:\.\d+)? ?([+-])(\d\d):?(\d\d)?$")
    minutes = offsets[1].astype(float).fillna(0) * 60 + offsets[2].astype(float).fillna(0)
    return written, written - pd.to_timedelta(minutes.where(offsets[0] != "-", -minutes), unit="m")


def _from_numbers(table: Table, numbers: pd.Series) -> tuple[pd.Series, pd.Series | None]:
    if numbers.between(18000101, 21991231).all():
        digits = numbers.astype(np.int64).astype(str)
        return pd.to_datetime(digits, format="%Y%m%d", errors="coerce"), None
    if numbers.between(10_000, 80_000).all():  # A spreadsheet's day count.
        return pd.to_datetime(numbers, unit="D", origin="1899-12-30").dt.round("s"), None
    if numbers.max() < 1e8:
        raise DataError(
            f"{table.source}: the time column holds numbers such as {numbers[0]}, which are not "
            "dates. Give dates, or Unix times."
        )
    unit: Any = next(unit for limit, unit in _EPOCH_UNITS if numbers.max() < limit)
    times = pd.to_datetime(numbers, unit=unit, errors="coerce")
    return times, times


def _from_text(table: Table, text: pd.Series, codes: np.ndarray, given: str | None) -> pd.Series:
    try:
        fits = given and pd.to_datetime(text[:1], format=given, errors="coerce").notna().all()
        formats = [given] if fits else _candidate_formats(text[0])
        readings = [pd.to_datetime(text, format=form, errors="coerce") for form in formats]
    except (ValueError, re.error) as error:
        raise DataError(
            f"{table.source}: the dates cannot be read ({error}). Check read.date_format."
        ) from None
    readings.sort(key=lambda times: times.isna().sum())
    best = readings[0]
    if len(readings) > 1 and readings[1].notna().all() and not best.equals(readings[1]):
        differs = (best != readings[1]).to_numpy()
        raise table.fault(
            table.first_row(differs[codes]),
            f"{text[differs.argmax()]!r} could be day first or month first. "
            f"Set read.date_format to '{formats[0]}' or '{formats[1]}'.",
        )
    return best


def _candidate_formats(sample: str) -> list[str]:
    if re.match(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:[\d.]+)?)?$", sample):
        return ["ISO8601"]
    if match := _DAY_AND_MONTH.fullmatch(sample):
        mark, year, rest = match.groups()
        ending = ("%Y" if len(year) == 4 else "%y") + _clock_format(rest)
        return [f"%d{mark}%m{mark}{ending}", f"%m{mark}%d{mark}{ending}"]
    if match := _NAMED_MONTH.fullmatch(sample):
        return [f"%d{match[1]}%b{match[1]}%y{_clock_format(match[2] or '')}"]
    with warnings.catch_warnings(action="ignore"):
        guess = guess_datetime_format(sample) or "ISO8601"
    # "May" is both the short and the long name.
    return list(dict.fromkeys([guess.replace("%B", "%b"), guess.replace("%b", "%B")]))


def _clock_format(clock: str) -> str:
    half_day = re.search(r"[AaPp][Mm]$", clock)
    fields = ["%I" if half_day else "%H", "%M", "%S", "%f"]
    form = re.sub(r"\d+", lambda _: fields.pop(0) if fields else "", clock)
    return form[:-2] + "%p" if half_day else form


def _to_utc(table: Table, written: pd.Series, zone: str) -> pd.Series:
    try:
        return written.dt.tz_localize(zone).dt.tz_convert(None)
    except ValueError as error:
        raise DataError(
            f"{table.source}: a time is repeated or skipped when the clocks change in {zone} "
            f"({str(error).split(',')[0]}). Save the times in UTC or with their offsets."
        ) from None
