import gzip
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from barstep.engine.data.bars import ReadOptions, align, read_bars
from barstep.engine.errors import DataError
from support import NAN, panel, rough_market

CLEAN = """Date,Open,High,Low,Close,Volume
2024-01-12,1000.5,1010.25,990.0,1005.5,1200
2024-01-15,1005.5,1020.0,1001.0,1015.25,34000
2024-01-16,1015.0,1016.0,980.5,985.75,560
"""
ROWS = [line.split(",") for line in CLEAN.splitlines()]
DAYS = ["2024-01-12", "2024-01-15", "2024-01-16"]


def saved(tmp_path, text, name="X.csv"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


def with_dates(*dates):
    text = CLEAN
    for old, new in zip(DAYS, dates, strict=True):
        text = text.replace(old, new)
    return text


def assert_clean(bars):
    assert [bars.stamp(row) for row in range(len(bars))] == DAYS
    assert bars.columns["open"][:, 0].tolist() == [1000.5, 1005.5, 1015.0]
    assert bars.columns["close"][:, 0].tolist() == [1005.5, 1015.25, 985.75]
    assert bars.columns["volume"][:, 0].tolist() == [1200, 34000, 560]


SPELLINGS = {
    "clean": CLEAN,
    "no header": CLEAN.split("\n", 1)[1],
    "upper case": CLEAN.upper(),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "grouped decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace(";10", ";1.0"),
    "grouped volume": CLEAN.replace(",", ";")
    .replace(".", ",")
    .replace(";1200", ";1.200")
    .replace("34000", "34.000"),
    "a total row": CLEAN + "Total,3021,3046.25,2971.5,3006.5,35760",
    "grouped dollars": CLEAN.replace(",1005.5,1200", ',"$1,005.50","1,200"'),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title and empty rows": "My prices, 2024\n\n" + CLEAN.replace("1200\n", "1200\n,,,,,\n\n"),
    "trailing separators": CLEAN.replace("0\n", "0,\n"),
    "newest first": "\n".join(map(",".join, [ROWS[0], *ROWS[:0:-1]])),
    "a repeated row": CLEAN + ",".join(ROWS[1]),
    "a null row": CLEAN + "2024-01-17,null,null,null,null,null",
    "month first": with_dates("1/12/2024", "1/15/2024", "1/16/2024"),
    "day first": with_dates("12.01.24", "15.01.24", "16.01.24"),
    "month names": with_dates('"Jan 12, 2024"', '"Jan 15, 2024"', '"Jan 16, 2024"'),
    "spreadsheet months": with_dates("12-Jan-24", "15-Jan-24", "16-Jan-24"),
    "digits": with_dates("20240112", "20240115", "20240116"),
    "spreadsheet days": with_dates("45303", "45306", "45307"),
    "unix": with_dates("1705017600", "1705276800", "1705363200"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows euros": CLEAN.replace(",1005.5,1200", ",1005.5 €,1200").encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "German": CLEAN.replace(CLEAN[:31], "Datum,Eröffn.,Hoch,Tief,Zuletzt,Vol."),
    "short volumes": CLEAN.replace("1200", "1.2K").replace("34000", "0.034M"),
    "short volumes beside decimal commas": CLEAN.replace(",", ";")
    .replace(".", ",")
    .replace("1200", "1.2K"),
    "a row of units": CLEAN.replace("Volume\n", "Volume\n,$,$,$,$,shares\n"),
    "grouped Unix times": with_dates('"1,705,017,600"', '"1,705,276,800"', '"1,705,363,200"'),
    "two files joined": CLEAN + CLEAN,
    "units that change": with_dates("1705017600000", "1705276800000", "1705363200000000"),
    "a Stooq archive": "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>\n"
    + "".join(f"X,D,{r[0].replace('-', '')},000000,{','.join(r[1:])}\n" for r in ROWS[1:]),
    "evenings before": with_dates("2024-01-11 22:00Z", "2024-01-14 22:00Z", "2024-01-15 22:00Z"),
    "Tokyo midnight": with_dates(*(f"{day} 00:00:00+09:00" for day in DAYS)),
}


@pytest.mark.parametrize("text", SPELLINGS.values(), ids=SPELLINGS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, text):
    assert_clean(read_bars(saved(tmp_path, text)))


def test_every_format_gives_the_same_bars(tmp_path):
    frame = pd.read_csv(saved(tmp_path, CLEAN), parse_dates=["Date"])
    rows = [
        [int(pd.Timestamp(row[0]).timestamp() * 1000), *map(float, row[1:])] for row in ROWS[1:]
    ]
    frame.to_parquet(tmp_path / "X.parquet")
    frame.to_feather(tmp_path / "X.feather")
    with pd.ExcelWriter(tmp_path / "X.xlsx") as book:
        pd.DataFrame({"Read me": ["My prices"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Prices", index=False, startrow=2, startcol=1)
    with zipfile.ZipFile(tmp_path / "any.zip", "w") as archive:
        archive.writestr("X-1d-2024-01.csv", CLEAN.split("\n", 1)[1])
        archive.writestr("__MACOSX/._X.csv", "junk")
    by_date = frame.set_index("Date")
    for source in (
        saved(tmp_path, gzip.compress(CLEAN.encode()), "X.csv.gz"),
        saved(tmp_path, json.dumps(rows), "X.json"),
        saved(tmp_path, gzip.compress(json.dumps(rows).encode()), "X.json.gz"),
        *(tmp_path / name for name in ("X.parquet", "X.feather", "X.xlsx", "any.zip")),
        saved(tmp_path, frame.to_json(orient="records", date_format="iso"), "X.json.json").rename(
            tmp_path / "X.json"
        ),
        frame.assign(Ticker="X"),
        {"X": by_date},
        {"X": by_date.rename_axis(None).tz_localize("America/New_York")},
        pd.concat({"X": by_date}, axis=1),
        pd.concat({"X": by_date}, axis=1).swaplevel(axis=1),
        tmp_path,
        str(tmp_path / "*.gz"),
    ):
        bars = read_bars(source)
        assert bars.symbols == ("X",)
        assert_clean(bars)


MISTAKES = {
    "negative price": (CLEAN.replace("1015.25", "-1015.25"), "row 3: close is -1015.25"),
    "rows count from the top": ("Title\n\n" + CLEAN.replace("990.0", "0"), "row 4: low is 0"),
    "swapped range": (CLEAN.replace("High,Low", "Low,High"), r"row 2: high \(990\) is below low"),
    "close off its range": (CLEAN.replace("1015.25", "800"), "row 3: close .* outside"),
    "text in a price": (CLEAN.replace("1015.25", "oops"), "row 3: close is 'oops'"),
    "no close": (CLEAN.replace("Close", "VWAP"), "no close column.*VWAP"),
    "two closes": (CLEAN.replace("Open", "close"), "close, Close all mean close"),
    "foreign header": (CLEAN.replace(CLEAN[:31], "Dag,Slot,Hoog,Laag,Begin,Aantal"), "no close"),
    "prices under unknown names": (
        "Date,Begin,Hoog,Laag,Slot\n" + "".join(f"{day},100,101,99,100.5\n" for day in DAYS),
        "look like one symbol's prices",
    ),
    "a rounded Unix time": (with_dates(*["1.70502E+12"] * 3), "row 2: a spreadsheet has rounded"),
    "bad date": (CLEAN.replace("01-15", "13-45"), "row 3: '2024-13-45' is not a date"),
    "no date": (CLEAN.replace("2024-01-15", ""), "row 3: the date is empty"),
    "ambiguous date": (with_dates("1/2/2024", "1/3/2024", "1/4/2024"), "row 2: .*read.date_format"),
    "ambiguous comma": ("Date;Close\n2024-01-02;1,234\n2024-01-03;1,250", "decimals or thousands"),
    "shifted cells": (CLEAN.replace("1015.25", "1,015.25"), "row 3: more cells"),
    "conflicting bars": (CLEAN + "2024-01-12,1000,1010,990,1001,1", "row 2 and .*row 5"),
    "empty": ("\n", "is empty"),
    "header only": (CLEAN[:32], "holds no bars"),
    "not text": (b"\x81\x8d\x90" + CLEAN.encode(), "not UTF-8"),
}


@pytest.mark.parametrize("text, message", MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read_bars(saved(tmp_path, text))


@given(st.binary(max_size=8), st.integers(0, len(CLEAN)), st.integers(0, 12))
def test_a_damaged_file_reads_or_is_refused(tmp_path_factory, noise, at, length):
    text = CLEAN.encode()
    path = saved(tmp_path_factory.getbasetemp(), text[:at] + noise + text[at + length :])
    try:
        bars = read_bars(path)
    except DataError as error:
        assert "X" in str(error)
    else:
        assert (bars.columns["close"][bars.present] > 0).all()


def test_missing_paths_and_cut_archives_are_named(tmp_path):
    with pytest.raises(DataError, match=r"No such file or folder: .*nowhere"):
        read_bars(tmp_path / "nowhere")
    with pytest.raises(DataError, match=r"holds no \.csv"):
        read_bars(tmp_path)
    with pytest.raises(DataError, match=r"X\.csv\.gz cannot be read"):
        read_bars(saved(tmp_path, gzip.compress(CLEAN.encode())[:-20], "X.csv.gz"))


def test_options_settle_what_a_file_cannot_say(tmp_path):
    path = saved(tmp_path, with_dates("1/2/2024 9:30", "1/2/2024 9:31", "1/2/2024 9:32"))
    bars = read_bars(path, ReadOptions(date_format="%d/%m/%Y %H:%M", timezone="America/New_York"))
    assert bars.stamp(0) == "2024-02-01T14:30:00Z"


def test_intraday_offsets_become_utc(tmp_path):
    stamps = ("2024-03-08 15:00:00-05:00", "2024-03-11 09:00:00-04:00", "2024-03-11 10:00:00-04:00")
    bars = read_bars(saved(tmp_path, with_dates(*stamps)))
    assert [bars.stamp(0), bars.stamp(1)] == ["2024-03-08T20:00:00Z", "2024-03-11T13:00:00Z"]


def test_a_users_own_column_in_spreadsheet_spellings(tmp_path):
    cells = ["\u22121.5", "(2.5)", "3.5-", "#DIV/0!"]
    rows = (f"2024-01-0{day},1,{cell},words" for day, cell in enumerate(cells, 1))
    bars = read_bars(saved(tmp_path, "\n".join(["date,close,Mine,note", *rows])))
    np.testing.assert_array_equal(bars.columns["mine"][:, 0], [-1.5, -2.5, -3.5, NAN])
    assert "note" not in bars.columns


def test_symbols_stay_text(tmp_path):
    text = "date,symbol,close\n2024-01-02,NA,1\n2024-01-02,0700,2\n2024-01-02,null,3"
    assert read_bars(saved(tmp_path, text)).symbols == ("0700", "NA", "null")


def test_a_symbol_typed_two_ways_is_one(tmp_path):
    text = "date,symbol,close\n2024-01-02,KO,1\n2024-01-03,ko.,1\n2024-01-04,KO,1"
    assert read_bars(saved(tmp_path, text)).symbols == ("KO",)


def test_a_gap_shows_the_last_close_and_a_leading_gap_stays_empty():
    bars = panel(A=[10, NAN, 30], B=[NAN, 5, 6])
    np.testing.assert_array_equal(bars.last_close, [[10, NAN], [10, 5], [30, 6]])
    assert bars.stale.tolist() == [[False, False], [True, False], [False, False]]


def test_the_order_of_rows_does_not_matter():
    frame = rough_market(150)
    assert read_bars(frame.sample(frac=1, random_state=0)).digest() == read_bars(frame).digest()


def test_all_four_prices_share_the_adjusted_basis_across_a_split():
    raw = {"open": [396, 101], "high": [404, 103], "low": [392, 100], "close": [400, 102]}
    bars = panel(A=raw | {"adj_close": [100, 102], "volume": [10, 40]})
    assert bars.frame("A").to_dict("list") == {
        "close": [100, 102],
        "high": [101, 103],
        "low": [98, 100],
        "open": [99, 101],
        "volume": [40, 40],
    }
    assert bars.price_basis == "total return"


def test_mixed_intervals_and_clocks_are_refused():
    def closes(start, freq):
        return pd.DataFrame({"close": 1.0}, pd.date_range(start, periods=30, freq=freq))

    with pytest.raises(DataError, match="A has 1h bars but B has 1d bars"):
        read_bars({"A": closes("2024-01-01", "h"), "B": closes("2024-01-01", "D")})
    with pytest.raises(DataError, match="B open at other times"):
        read_bars({"A": closes("2024-01-01", "h"), "B": closes("2024-01-01 00:30", "h")})


def test_a_panel_past_the_limit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(align, "MAX_CELLS", 5)
    with pytest.raises(DataError, match="3 bars by 2 symbols"):
        panel(A=[1, 2, 3], B=[1, 2, 3])


def test_a_date_range_includes_both_ends():
    bars = read_bars(
        {"A": pd.DataFrame({"close": 1.0}, pd.date_range("2023-12-31", periods=96, freq="h"))}
    )
    assert bars.rows("2024-01-01", "2024-01-02") == range(24, 72)
    assert bars.rows(end=2023) == range(24)
    assert bars.rows("2024-01-01 01:00+01:00", "2024-01-01 02:00") == range(24, 27)


TRADING_MINUTES = pd.date_range("2024-01-01", "2024-01-13", freq="min")
TRADING_MINUTES = TRADING_MINUTES[TRADING_MINUTES.indexer_between_time("14:30", "20:59")]


@pytest.mark.parametrize(
    "times, interval, periods",
    [
        (pd.bdate_range("2024-01-01", periods=40), "1d", 252),
        (pd.date_range("2024-01-01", periods=40), "1d", 365),
        (pd.date_range("2024-01-01", periods=400, freq="h"), "1h", 8760),
        (pd.date_range("2024-01-01", periods=40, freq="W"), "1w", 52),
        (pd.date_range("2024-01-01", periods=40, freq="BME"), "1mo", 12),
        (TRADING_MINUTES[TRADING_MINUTES.day_of_week < 5], "1m", 252 * 390),
    ],
)
def test_the_calendar_is_read_off_the_stamps(times, interval, periods):
    calendar = read_bars({"A": pd.DataFrame({"close": 1.0}, times)}).calendar
    assert (calendar.interval, calendar.periods_per_year) == (interval, periods)


def test_data_that_would_not_fit_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr("barstep.engine.system.memory.most_bytes", lambda: 1e6)
    path = saved(tmp_path, CLEAN + CLEAN[32:] * 20_000 + "a,b,c,d,e,f,g,h\n")
    with pytest.raises(DataError, match=r"about 60,\d\d\d rows, would take .* GB"):
        read_bars(path)
    sparse = pd.DataFrame({"time": pd.date_range("2000", periods=900), "symbol": range(900)})
    with pytest.raises(DataError, match="900 bars by 900 symbols would take"):
        read_bars(sparse.assign(close=1.0))


TWO = rough_market(150).query("symbol in ('B', 'C')").drop(columns=["mine", "adj_close"])
FIELDS = TWO.rename(columns=str.title).replace("C", "LOW").pivot(index="Time", columns="Symbol")
FIELDS = FIELDS.rename_axis(index="Date", columns=["Price", "Ticker"])


@pytest.mark.parametrize(
    "frame",
    [
        pytest.param(FIELDS, id="yfinance"),
        pytest.param(FIELDS.swaplevel(axis=1).sort_index(axis=1), id="grouped by ticker"),
        pytest.param(FIELDS.rename_axis(columns=[None, None]), id="older yfinance"),
        pytest.param(FIELDS.set_axis(FIELDS.columns.map("{0[1]}.{0[0]}".format), axis=1), id="R"),
        pytest.param(FIELDS.set_axis(FIELDS.columns.map("_".join), axis=1), id="flattened"),
        pytest.param(FIELDS["Close"].assign(E=9.0, F=99.0), id="closes"),
        pytest.param(FIELDS["Close"].assign(E=9.0, F=99.0).rename_axis(None), id="unnamed dates"),
    ],
)
@pytest.mark.parametrize("form", ["frame", "X.csv", "German.csv", "X.xlsx", "X.parquet"])
def test_many_symbols_side_by_side(tmp_path, frame, form):
    path = tmp_path / form
    writers = {
        "X.csv": frame.to_csv,
        "German.csv": lambda to: frame.to_csv(to, sep=";", decimal=",", date_format="%d.%m.%Y"),
        "X.xlsx": frame.to_excel,
        "X.parquet": frame.to_parquet,
    }
    writers.get(form, str)(path)
    bars = read_bars(frame if form == "frame" else path)
    assert len(bars.columns) == (1 if "E" in frame else 5)
    for name, values in bars.columns.items():
        found = values[:, [bars.symbols.index(symbol) for symbol in ("B", "LOW")]]
        np.testing.assert_allclose(found, FIELDS[name.title()], rtol=1e-14)


def test_sheets_are_symbols_and_names_can_be_changed(tmp_path):
    frame = pd.read_csv(saved(tmp_path, CLEAN))
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for sheet in ("KO", "Procter daily"):
            frame.to_excel(book, sheet_name=sheet)
    assert "'Procter daily' stands in" in str(read_bars(tmp_path / "book.xlsx").notes)
    options = ReadOptions(rename={"Procter*": "PG"})
    assert read_bars(tmp_path / "book.xlsx", options).symbols == ("KO", "PG")
