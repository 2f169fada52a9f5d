"""Real files of each vendor, against one row that was read off their text."""

import pandas as pd
import pytest

from barstep.workflows import import_data, read_bars, show_data
from support import MARKET_DATA, needs_market_data

pytestmark = needs_market_data
FILES = {path.name: path for path in MARKET_DATA.glob("*dialects/*") if path.suffix != ".md"}

# Rows, interval, then one bar: its stamp, open, high, low, close and volume.
ROWS = """
akshare_weekly.csv 43 1w 2020-01-10 945.94 991.07 942.38 987.58 209658
alpaca_bars.csv 60 5m 2026-07-01T14:35:00Z 293.14 293.64 293.04 293.57 438942
alphavantage_crypto.json 24 1d 2020-10-26 13029.64 13238.81 12765 13052.19 60951.672986
alphavantage_daily_adjusted.csv 299 1d 2019-10-01 145.59 147.35 143.54 143.66 2973628
alphavantage_weekly_adjusted.csv 299 1w 2019-07-26 150.16 151.94 148.38 151.36 16794485
barchart_futures.csv 299 1d 2025-11-26 29.5 29.605 29.13 29.368 86513
binance_futures_klines.csv 60 1h 2025-10-01T01:00:00Z 114181 114498 114083.3 114491.6 3764.019
binance_klines_ms.csv 61 1h 2022-01-01T00:00:00Z 3676.22 3730 3676.22 3723.04 9023.374
binance_klines_us.csv 24 1h 2025-06-01T01:00:00Z 104446.49 104505.58 103991.37 104126.07 466.13267
cryptodatadownload.csv 59 1d 2026-03-30 66010.93 68169.65 65800.59 66797.37 18353.38975
cryptodatadownload_2019.csv 59 1h 2019-10-17T09:00:00Z 8051 8056.83 8021.23 8035.88 61.25
databento_ohlcv_1d.csv 299 1d 2020-06-30 279.41 284.95 278.66 283.16 455272
finrl_long.csv 3 1d 2022-07-01 - - - 138.29635620117188 71051600
freqtrade.json 60 1h 2021-01-01T01:00:00Z 734.08 749 733.37 748.28 52336.18779
investing_com.csv 60 1d 2024-12-31 252.44 253.28 249.43 250.42 39480000
investing_com_weekly_index.csv 60 1w 2025-01-26 44026.27 45054.36 44026.27 44896.53 3740000000
kraken_ohlcvt.csv 61 1d 2013-10-08 123.91 124.19 123.9 124.18 3.9916
metatrader4.csv 61 4h 1999-01-04T12:00:00Z 1.1791 1.1825 1.1775 1.1808 1557
metatrader5.csv 60 1d 1980-01-04 1.1427 1.1431 1.1419 1.1424 211
nasdaq_com.csv 60 1d 2025-08-22 355.8 362.65 354 362.09 3058636
nasdaq_com_api.csv 60 1d 2024-03-01 179.55 180.53 177.38 179.66 73563080
ninjatrader_minute.csv 1200 1m 2011-03-01T09:08:00Z 133.98 133.98 133.96 133.96 5500
sharadar_sep.csv 299 1d 2012-01-05 1.66 1.85 1.66 1.81 134700
stooq.csv 60 1d 1984-09-10 0.0991725 0.0994767 0.096788 0.0985838 77028276
tiingo.csv 60 1d 2015-05-28 131.86 131.95 131.1 131.78 30733309
tradingview.csv 60 1d 2017-08-18 4285.08 4371.52 3938.77 4108.37 1199.888264
tushare.csv 269 1d 2021-02-05 24.6 25.31 24.27 24.93 1015575.59
yahoo_download.csv 60 1d 2000-01-04 0.966518 0.987723 0.90346 0.915179 512377600
yfinance_history.csv 60 1d 2022-01-05 4100 4118 4066 4080 4258500
yfinance_multiheader.csv 58 1d 2015-01-02 173.391006 173.811083 171.542657 172.59285 121465900
"""
ROWS = {name: rest for name, *rest in map(str.split, ROWS.strip().splitlines())}


@pytest.mark.parametrize("name", sorted(FILES))
def test_a_dialect(name):
    count, interval, stamp, *values = ROWS[name]
    facts = import_data(FILES[name], "bars.parquet")
    assert (facts["bars"], facts["interval"]) == (int(count), interval)
    table = pd.read_parquet("bars.parquet")
    row = table[table["time"] == stamp].iloc[0]
    expected = [float(value.replace("-", "nan")) for value in values]
    assert row["open":"volume"].tolist() == pytest.approx(expected, rel=1e-8, nan_ok=True)
    before, after = read_bars(FILES[name]), read_bars("bars.parquet")
    for symbol in before.symbols:
        pd.testing.assert_frame_equal(after.frame(symbol), before.frame(symbol), check_like=True)


@pytest.mark.parametrize("folder", ["dow30", "crypto", "pairs"])
def test_real_crashes_are_not_taken_for_faults(folder):
    levels = {finding["level"] for finding in show_data(MARKET_DATA / folder)["findings"]}
    assert "error" not in levels


@pytest.mark.parametrize("columns", [["Close"], ["Open", "Close", "Volume"]])
def test_apples_real_splits_are_found_and_its_real_crash_is_not(columns):
    table = pd.read_csv(MARKET_DATA / "dow30" / "AAPL.csv.gz", index_col="Date")[columns] * 1.0
    for day, ratio in (("2014-06-09", 7), ("2020-08-31", 4)):
        table[table.index < day] *= [1 / ratio if name == "Volume" else ratio for name in columns]
    errors = [f["text"] for f in show_data({"AAPL": table})["findings"] if f["level"] == "error"]
    assert len(errors) == 2
    assert "2014-06-09: probably a 7-for-1 split" in errors[0]
    assert "2020-08-31: probably a 4-for-1 split" in errors[1]
