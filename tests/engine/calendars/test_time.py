"""When each row is known, with the right value worked out on a calendar."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from barstep.engine.errors import DataError
from barstep.engine.features.turbulence import measure_turbulence
from barstep.engine.settings import Risk
from barstep.workflows import backtest, import_data, read_bars, show_data
from support import FREE
from support.timelines import stamped, true_rows

DAYS = pd.bdate_range("2023-01-02", "2023-12-29")
EVERY_DAY = pd.date_range("2023-01-01", "2023-12-31")


def closes(times, values=None):
    values = np.arange(1.0, len(times) + 1) if values is None else values
    return {"A": pd.DataFrame({"close": np.asarray(values)}, times)}


def seen(bar_times, row_times, **read):
    """By bar, the stamp of the row that it sees of a column with a row for each of `row_times`."""
    table = pd.DataFrame({"time": row_times, "row": np.arange(len(row_times))})
    table.to_csv("rows.csv", index=False)
    rows = read_bars(closes(bar_times), read | {"columns": "rows.csv"}).frame("A")["row"]
    return rows.dropna().map(
        lambda row: f"{row_times[int(row)]:%m-%d %H:%M}".removesuffix(" 00:00")
    )


def weeks(day):
    return pd.date_range("2023-01-01", "2023-12-31", freq=f"W-{day}")


def months(freq):
    return pd.date_range("2023-01-01", "2023-12-31", freq=freq)


@pytest.mark.parametrize(
    "bars, read, stamp, latest",
    [
        pytest.param(weeks("FRI"), {}, "2023-03-10", "03-10", id="Fridays"),
        pytest.param(weeks("MON"), {}, "2023-03-06", "03-10", id="Mondays"),
        pytest.param(weeks("SUN"), {}, "2023-03-05", "03-03", id="Sundays may be ends"),
        pytest.param(weeks("SUN"), {"stamps": "start"}, "2023-03-05", "03-09", id="or starts"),
        pytest.param(weeks("MON"), {"stamps": "end"}, "2023-03-06", "03-06", id="Mondays as ends"),
        pytest.param(weeks("MON"), {"exchange": "24/7"}, "2023-03-06", "03-12", id="coins"),
        pytest.param(months("MS"), {}, "2023-02-01", "02-28", id="February"),
        pytest.param(months("BMS"), {}, "2023-04-03", "04-28", id="April ends on a Sunday"),
        pytest.param(months("ME"), {}, "2023-04-30", "04-28", id="month ends"),
        pytest.param(months("BME"), {}, "2023-03-31", "03-31", id="last trading days"),
        pytest.param(months("QS"), {}, "2023-04-01", "06-30", id="quarters"),
        pytest.param(DAYS, {"interval": "1mo"}, "2023-02-01", "02-28", id="our own February"),
        pytest.param(DAYS, {"interval": "1mo"}, "2023-03-01", "03-31", id="our own March"),
        pytest.param(DAYS, {"interval": "1w"}, "2023-03-06", "03-10", id="our own weeks"),
        pytest.param(EVERY_DAY, {"interval": "1w"}, "2023-03-06", "03-12", id="weeks of coins"),
    ],
)
def test_a_long_bar_sees_a_daily_column_up_to_its_last_day(bars, read, stamp, latest):
    assert seen(bars, EVERY_DAY, **read)[stamp] == latest


@pytest.mark.parametrize(
    "rows, stamp, first_seen",
    [
        pytest.param(weeks("MON"), "03-06", "2023-03-13", id="Mondays"),
        pytest.param(weeks("FRI"), "03-10", "2023-03-10", id="Fridays"),
        pytest.param(weeks("SUN"), "03-05", "2023-03-13", id="Sundays may be starts"),
        pytest.param(weeks("THU"), "03-09", "2023-03-15", id="so may Thursdays"),
        pytest.param(months("MS"), "03-01", "2023-03-31", id="March"),
        pytest.param(months("BMS"), "04-03", "2023-05-01", id="first trading days"),
        pytest.param(months("ME"), "02-28", "2023-02-28", id="month ends"),
        pytest.param(months("QS"), "04-01", "2023-06-30", id="quarters"),
        pytest.param(months("WOM-3TUE"), "03-21", "2023-03-21", id="monthly releases"),
        pytest.param(DAYS[np.cumsum([2, 2, 3, 8, 2, 13, 4])], "01-11", "2023-01-11", id="events"),
    ],
)
def test_a_column_is_known_when_its_period_has_ended(rows, stamp, first_seen):
    found = seen(DAYS, rows)
    assert found.index[found == stamp][0] == pd.Timestamp(first_seen)


@pytest.mark.parametrize(
    "times",
    [
        *map(weeks, ("MON", "FRI", "SUN")),
        *map(months, ("MS", "BME", "ME")),
        DAYS,
        pd.DatetimeIndex(true_rows("New York", "1h", "2023-03-06", "2023-03-17")["start"]),
        pd.DatetimeIndex(true_rows("New York", "5m", "2023-03-06", "2023-03-08")["end"]),
    ],
)
def test_a_column_with_the_stamps_of_the_bars_is_known_with_them(times):
    pd.DataFrame({"time": times, "row": np.arange(len(times))}).to_csv("rows.csv", index=False)
    found = read_bars(closes(times), {"columns": "rows.csv"}).frame("A")["row"]
    assert found.tolist() == list(range(len(times)))


def test_a_daily_bar_sees_the_hours_of_its_day_only_up_to_a_known_bell():
    hours = pd.date_range("2023-01-01", "2023-12-31", freq="h", tz="UTC")
    assert seen(DAYS, hours)["2023-03-07"] == "03-06 23:00"
    assert seen(DAYS, hours, exchange="XNYS")["2023-03-07"] == "03-07 20:00"
    assert seen(DAYS, hours, exchange="XNYS")["2023-11-24"] == "11-24 17:00"  # a half day
    assert seen(DAYS, hours, exchange="XTKS")["2023-03-07"] == "03-07 05:00"


def test_a_short_last_hour_sees_nothing_after_the_close():
    hours = pd.DatetimeIndex(true_rows("New York", "1h", "2023-03-06", "2023-03-08")["start"])
    minutes = pd.date_range("2023-03-06", "2023-03-09", freq="min", tz="UTC")
    assert seen(hours, minutes)["2023-03-07 20:30"] == "03-07 20:59"


def test_an_evening_past_midnight_in_utc_does_not_see_its_own_day():
    hours = pd.DatetimeIndex(true_rows("extended hours", "1h", "2023-01-09", "2023-01-13")["start"])
    found = seen(hours, DAYS)
    assert (found["2023-01-11 00:00"], found["2023-01-11 09:00"]) == ("01-09", "01-10")


def test_a_day_on_another_clock_is_known_when_it_ends_there():
    hours = pd.date_range("2023-01-09", "2023-01-14", freq="h", tz="UTC")
    found = seen(hours, EVERY_DAY.tz_localize("America/Los_Angeles"))
    assert (found["2023-01-11 06:00"], found["2023-01-11 07:00"]) == ("01-09", "01-10")
    assert seen(EVERY_DAY, EVERY_DAY.tz_localize("UTC") + pd.Timedelta("16h"))["2023-03-07"] == (
        "03-06 16:00"  # It may be the day that starts at midnight in Hong Kong.
    )


HOURS = pd.date_range("2023-03-01", periods=200, freq="h")


@pytest.mark.parametrize("bars_zone, rows_zone", [(None, "UTC"), ("UTC", None)])
def test_times_with_a_zone_beside_times_with_none_are_ambiguous(bars_zone, rows_zone):
    bars, rows = HOURS.tz_localize(bars_zone), HOURS.tz_localize(rows_zone)
    closes(rows)["A"].to_csv("B.csv", index_label="time")
    for read in (
        lambda: seen(bars, rows),
        lambda: read_bars([closes(bars), "B.csv"]),
        lambda: measure_turbulence(read_bars(closes(bars)), Risk(turbulence_series="B.csv")),
        lambda: backtest("buy-and-hold", closes(bars), overrides={"report.benchmark": "B.csv"}),
    ):
        with pytest.raises(DataError, match=r"ambiguous.*read\.timezone"):
            read()


def test_the_zone_setting_settles_a_brokers_time():
    in_utc = HOURS.tz_localize("UTC")
    found = seen(HOURS, in_utc, timezone="Europe/Athens")
    assert found["2023-03-02 10:00"] == "03-02 10:00"  # the bar that the broker calls 12:00
    closes(HOURS)["A"].to_csv("VIX.csv", index_label="time")
    bars = read_bars(closes(in_utc[:150]), {"timezone": "America/New_York"})
    assert measure_turbulence(bars, Risk(turbulence_series="VIX.csv"))[5:7].tolist() == [1, 2]


def test_a_store_keeps_what_its_stamps_mean():
    import_data(closes(HOURS), "plain.parquet")
    with pytest.raises(DataError, match="ambiguous"):
        read_bars(["plain.parquet", {"B": closes(HOURS.tz_localize("UTC"))["A"]}])
    assert read_bars("plain.parquet", {"timezone": "Europe/Athens"}).stamp(2) == (
        "2023-03-01T00:00:00Z"
    )
    for times, read in ((weeks("MON"), {"stamps": "end"}), (EVERY_DAY, {"interval": "1w"})):
        import_data(closes(times), "a.parquet", overrides={"read": read}, force=True)
        stored, direct = read_bars("a.parquet"), read_bars(closes(times), read)
        np.testing.assert_array_equal(stored.periods.soonest, direct.periods.soonest)


@pytest.mark.parametrize("stamp", ["first day", "last day", "Sunday before", "Sunday after"])
def test_weeks_move_with_the_same_stocks_daily_closes(stamp):
    daily = pd.Series(100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 260).cumsum()), DAYS)
    daily.rename("close").to_csv("SAME.csv", index_label="date")
    rows = true_rows("New York", "1w", "2023-01-02", "2023-12-29")
    weekly = closes(
        pd.DatetimeIndex(stamped(rows, "New York", stamp, "plain")), daily[rows["last"]]
    )
    settings = {"costs": FREE, "report.benchmark": "SAME.csv"}
    if "Sunday" in stamp:
        with pytest.raises(DataError, match=r"read\.stamps"):
            backtest("buy-and-hold", weekly, overrides=settings)
        settings["read.stamps"] = "start" if stamp == "Sunday before" else "end"
    benchmark = backtest("buy-and-hold", weekly, overrides=settings).timeline["benchmark"]
    np.testing.assert_allclose(benchmark / benchmark.iloc[0], weekly["A"]["close"] / daily.iloc[4])


def test_a_session_across_midnight_is_compared_with_its_own_days_close():
    rows = true_rows("Sydney", "1h", "2023-01-09", "2023-01-13")
    closes(DAYS)["A"].to_csv("INDEX.csv", index_label="date")
    data, settings = closes(pd.DatetimeIndex(rows["start"])), {"report.benchmark": "INDEX.csv"}
    benchmark = backtest("buy-and-hold", data, overrides=settings).timeline["benchmark"]
    assert (5 * benchmark / benchmark.iloc[0]).round().tolist()[:13] == [5] * 5 + [6] * 6 + [7] * 2


@pytest.mark.parametrize(
    "zone, days",
    [
        ("Europe/London", DAYS),
        ("Europe/London", EVERY_DAY),
        ("Europe/Berlin", DAYS),
        ("Asia/Kolkata", DAYS),
        ("Pacific/Auckland", DAYS),
        ("America/New_York", DAYS),
        ("Asia/Riyadh", DAYS - pd.Timedelta(days=1)),
    ],
)
@pytest.mark.parametrize("is_told", [False, True])
def test_local_midnights_saved_in_utc_keep_their_trading_days(zone, days, is_told):
    data = closes(days.tz_localize(zone).tz_convert("UTC"))
    assert list(read_bars(data, {"timezone": zone if is_told else None}).frame("A").index) == list(
        days
    )


def test_days_stamped_at_their_close_keep_their_trading_days():
    gulf = DAYS - pd.Timedelta(days=1)
    at_three = (gulf + pd.Timedelta(hours=15)).tz_localize("Asia/Riyadh")
    assert list(read_bars(closes(at_three)).frame("A").index) == list(gulf)
    assert list(read_bars(closes(DAYS + pd.Timedelta(days=1))).frame("A").index) == list(DAYS)


def traded(market, stamp, first="2023-01-09", last="2023-01-13"):
    """Five-minute bars with a volume of one, whose close is their local time of closing."""
    rows = true_rows(market, "5m", first, last)
    ends = (
        stamped(rows, market, "end", "offset")
        .dt.strftime("%H%M")
        .replace("0000", "2400")
        .astype(float)
    )
    times = pd.DatetimeIndex(rows[stamp])
    return {"A": pd.DataFrame({"close": ends.to_numpy(), "volume": 1.0}, times)}


@pytest.mark.parametrize("stamp", ["start", "end"])
@pytest.mark.parametrize(
    "market, exchange, interval, last_closes, volumes",
    [
        ("New York", None, "1d", [1600] * 5, [78] * 5),
        ("extended hours", "XNYS", "1d", [1600] * 5, [78] * 5),
        ("New York", None, "1h", [*range(1030, 1600, 100), 1600] * 5, ([12] * 6 + [6]) * 5),
        ("Shanghai", "XSHG", "1h", [1030, 1130, 1400, 1500] * 5, [12] * 20),
        ("Shanghai", "XSHG", "4h", [1130, 1500] * 5, [24] * 10),
        ("Sydney", "XASX", "1d", [1600] * 5, [72] * 5),
        ("Sydney", "XASX", "1w", [1600], [360]),
    ],
)
def test_resampling_on_any_calendar(stamp, market, exchange, interval, last_closes, volumes):
    found = read_bars(traded(market, stamp), {"interval": interval, "exchange": exchange})
    assert found.frame("A").to_dict("list") == {"close": last_closes, "volume": volumes}


def test_half_hours_stamped_at_their_end_are_told_by_the_bells():
    halves = {"A": traded("New York", "end")["A"].iloc[5::6]}
    assert read_bars(halves, {"interval": "1d"}).frame("A")["volume"].tolist() == [13] * 5


def test_extended_hours_stamped_at_their_end_are_told_by_the_opening_volume():
    for stamp in ("start", "end"):
        frame = traded("extended hours", stamp)["A"]
        frame["volume"] += 50 * frame["close"].between(935, 1600) + 200 * (frame["close"] == 935)
        assert read_bars({"A": frame.iloc[7:]}).periods.marks == stamp


def test_currencies_have_five_days_a_week():
    days = read_bars(traded("currencies", "start", last="2023-01-20"), {"interval": "1d"})
    assert list(days.frame("A").index) == list(pd.bdate_range("2023-01-09", "2023-01-20"))
    assert days.columns["volume"].sum() == 10 * 288


def test_a_week_from_sunday_to_thursday_is_one_bar():
    found = read_bars(closes(DAYS - pd.Timedelta(days=1)), {"interval": "1w"}).frame("A")["close"]
    assert (found.index[0], found.iloc[0], len(found)) == (pd.Timestamp("2023-01-01"), 5, 52)


SIX_DAYS = EVERY_DAY[EVERY_DAY.day_of_week < 6]


@pytest.mark.parametrize(
    "times, read, last",
    [
        pytest.param(DAYS[:-2], {"interval": "1w"}, "2023-12-18", id="days to Wednesday"),
        pytest.param(SIX_DAYS[:-1], {"interval": "1w"}, "2023-12-18", id="Saturday is to come"),
        pytest.param(weeks("FRI")[:-1].append(DAYS[-3:-2]), {}, "2023-12-22", id="week so far"),
        pytest.param(weeks("MON").append(DAYS[-3:-2]), {}, "2023-12-18", id="a second row"),
        pytest.param(months("BME")[:-1].append(DAYS[-9:-8]), {}, "2023-11-30", id="month so far"),
        pytest.param(weeks("FRI"), {}, "2023-12-29", id="a whole week"),
        pytest.param(months("BME"), {}, "2023-12-29", id="a whole month"),
    ],
)
def test_an_unfinished_period_is_no_bar(times, read, last):
    assert read_bars(closes(times), read).stamp(-1) == last


def test_the_month_that_is_still_going_on_is_no_bar(monkeypatch):
    monkeypatch.setattr("time.time", pd.Timestamp("2023-12-14").timestamp)
    facts = show_data(closes(months("MS")))
    assert facts["end"] == "2023-11-01"
    assert "2023-12-01 is unfinished" in str(facts["findings"])


def test_dates_that_end_within_a_bar_leave_it_out():
    bars = read_bars(closes(DAYS), {"interval": "1mo"})
    ends = ("2023-06-15", "2023-06-29", "2023-06-30", "2023-06", "2023-06-01")
    assert [len(bars.rows(end=end)) for end in ends] == [5, 5, 6, 6, 6]


def test_a_statement_counts_from_the_day_after_also_within_a_week():
    Path("A.csv").write_text("period end,published,eps\n2022-12-31,2023-03-09,4\n")
    for times, first in ((DAYS, "03-10"), (weeks("MON"), "03-06"), (weeks("FRI"), "03-10")):
        eps = read_bars(closes(times), {"fundamentals": "A.csv"}).frame("A")["eps"]
        assert eps.first_valid_index() == pd.Timestamp(f"2023-{first}")


@pytest.mark.parametrize(
    "spelling",
    ["%Y年%m月%d日", "%Y년 %m월 %d일", "%Y. %m. %d.", "%Y- %m- %d", "%d%b%Y", "%Y%m%d 000000"],
)
def test_more_spellings_of_a_date(spelling):
    rows = (f"{day.strftime(spelling)},1" for day in DAYS[:30])
    Path("A.csv").write_text("\n".join(["date,close", *rows]), encoding="utf-8")
    assert list(read_bars("A.csv").frame("A").index) == list(DAYS[:30])


@pytest.mark.parametrize(
    "spelling", ["%Y%m%d-%H%M%S", "%Y%m%d_%H%M", "%Y%m%d  %H:%M:%S", "%Y%m%d %H:%M:%S Etc/UTC"]
)
def test_more_spellings_of_a_time(spelling):
    rows = (f"{hour.strftime(spelling)},1" for hour in HOURS)
    Path("A.csv").write_text("\n".join(["date,close", *rows]))
    assert list(read_bars("A.csv").frame("A").index) == list(HOURS)
