"""Dividends beside an unadjusted close, and ticks beside or instead of a volume."""

import numpy as np
import pandas as pd
import pytest

from barstep.engine.data.bars import read_bars
from barstep.engine.errors import DataError
from barstep.workflows import import_data

DAYS = pd.bdate_range("2024-01-01", periods=4)
# A share pays 2 on the second day and splits in two on the last. Its holder gains nothing.
TRADED = [100.0, 98.0, 98.0, 49.0]
SPLIT_ADJUSTED = {"close": [50.0, 49.0, 49.0, 49.0], "dividends": [0, 1.0, 0, 0]}
ADJUSTED = {"close": [49.0] * 4, "dividends": [0, 1.0, 0, 0]}


def read(**columns):
    return read_bars({"A": pd.DataFrame(columns, DAYS)})


@pytest.mark.parametrize(
    "columns",
    [
        pytest.param(SPLIT_ADJUSTED, id="Sharadar"),
        pytest.param(SPLIT_ADJUSTED | {"closeadj": [49.0] * 4}, id="with an adjusted close"),
        pytest.param(SPLIT_ADJUSTED | {"split": [1, 1, 1, 2]}, id="with its splits listed"),
        pytest.param(ADJUSTED, id="dividends already in the close"),
        pytest.param(
            {"close": TRADED, "dividends": [0, 2.0, 0, 0], "split": [1, 1, 1, 2]}, id="as traded"
        ),
    ],
)
def test_each_dividend_and_split_counts_once(columns):
    bars = read(**columns, closeunadj=TRADED)
    import_data(bars, "bars.parquet")
    for found in (bars, read_bars("bars.parquet")):
        close = found.columns["close"][:, 0]
        np.testing.assert_allclose(close / close[0], 1.0)
        np.testing.assert_allclose(close / found.shares_per_unit[:, 0], TRADED)


def test_a_split_adjusted_volume_keeps_the_value_traded():
    bars = read(**SPLIT_ADJUSTED, closeunadj=TRADED, volume=[20] * 4)
    np.testing.assert_allclose(
        (bars.columns["volume"] * bars.shares_per_unit).T, [[10, 10, 10, 20]]
    )


def test_a_blank_unadjusted_close_is_refused():
    with pytest.raises(DataError, match="row 2: it has a close but no unadjusted close"):
        read(**SPLIT_ADJUSTED, closeunadj=[100, np.nan, 98, 49])


@pytest.mark.parametrize("splits, warnings", [({"Stock Splits": [0, 0, 0, 2]}, 0), ({}, 1)])
def test_yfinances_dividends_are_not_counted_twice(splits, warnings):
    bars = read(**ADJUSTED, **splits)
    assert bars.columns["close"][:, 0].tolist() == [49.0] * 4
    assert sum("Dividends is not applied" in note.text for note in bars.notes) == warnings


@pytest.mark.parametrize(
    "header, cells, volume, ticks",
    [
        ("date,time,open,high,low,close,<TICKVOL>,<VOL>", "7,0", 7, 7),
        ("date,time,open,high,low,close,<TICKVOL>,<VOL>", "7,500", 500, None),
        ("date,time,open,high,low,close,tick_volume,real_volume", "7,0", 7, 7),
        ("date,time,open,high,low,close,tick_volume,real_volume", "7,500", 500, None),
        ("date,time,open,high,low,close,tick_volume,volume", "7,500", 500, None),
        ("date,time,open,high,low,close,Tick Volume", "7", 7, 7),
        ("date,time,open,high,low,close,volume", "7", 7, None),
        ("", "7", 7, 7),
        ("", "7,500", 500, None),
    ],
)
def test_only_ticks_that_stand_in_for_volume_are_named_so(tmp_path, header, cells, volume, ticks):
    rows = [f"2024.01.02,0{hour}:00,1.5,1.7,1.4,1.6,{cells}" for hour in range(3)]
    (tmp_path / "X.csv").write_text("\n".join([header, *rows]))
    import_data(tmp_path / "X.csv", "bars.parquet")
    for source in (tmp_path / "X.csv", "bars.parquet"):
        first = read_bars(source).frame("X").iloc[0]
        assert (first["volume"], first.get("tick_volume")) == (volume, ticks)


def test_ticks_stand_in_symbol_by_symbol():
    rows = [(day, "EURUSD", 1.1, 7, 0) for day in DAYS] + [(day, "KO", 60, 7, 500) for day in DAYS]
    names = ["time", "symbol", "close", "tick_volume", "real_volume"]
    bars = read_bars(pd.DataFrame(rows, columns=names))
    assert bars.columns["volume"][0].tolist() == [7, 500]
    np.testing.assert_array_equal(bars.columns["tick_volume"][0], [7, np.nan])
