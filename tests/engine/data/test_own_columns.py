"""Whose a column's rows are, and which source of a column counts."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from barstep.engine.data.bars import ReadOptions
from barstep.engine.data.side_inputs import SideInputs
from barstep.engine.errors import DataError
from barstep.engine.features.checks.coverage import checked_coverage
from barstep.engine.features.registry import resolve
from barstep.workflows import read_bars
from support import NAN, panel

SYMBOLS = ("000001", "000002", "600000")
DAYS = pd.bdate_range("2024-01-01", periods=8)
BARS = {symbol: pd.DataFrame({"close": 1.0}, DAYS) for symbol in SYMBOLS}
ROWS = pd.DataFrame(
    [(day, symbol, 10.5 * (1 + at)) for day in DAYS for at, symbol in enumerate(SYMBOLS)],
    columns=["date", "symbol", "score"],
)


@pytest.mark.parametrize("header", ["symbol", "Stock", "ts_code", "instrument"])
@pytest.mark.parametrize("codes", [str, int])
@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_each_symbol_gets_its_own_values(header, codes, suffix):
    table = ROWS.astype({"symbol": codes}).rename(columns={"symbol": header})
    writer = {"csv": table.to_csv, "parquet": table.to_parquet, "xlsx": table.to_excel}[suffix]
    writer(f"scores.{suffix}", index=False)
    scores = read_bars(BARS, {"columns": f"scores.{suffix}"}).columns["score"]
    assert scores.tolist() == [[10.5, 21, 31.5]] * len(DAYS)


def test_rows_that_nothing_tells_apart_are_refused():
    ROWS.drop(columns="symbol").to_csv("scores.csv", index=False)
    with pytest.raises(DataError, match="several different rows for most of its times"):
        read_bars(BARS, {"columns": "scores.csv"})


def test_a_later_row_corrects_an_earlier():
    Path("x.csv").write_text("date,x\n2024-01-01,1\n2024-01-02,2\n2024-01-03,3\n2024-01-02,9\n")
    assert read_bars(BARS, {"columns": "x.csv"}).columns["x"][:3, 0].tolist() == [1, 9, 3]


def test_two_different_columns_of_one_name_are_refused():
    Path("x.csv").write_text("date,x,X\n2024-01-01,1,1\n2024-01-02,2,3\n")
    with pytest.raises(DataError, match="two different columns of x"):
        read_bars(BARS, {"columns": "x.csv"})


@pytest.mark.parametrize("overrides, expected", [(False, [5, 1]), (True, [1, 1])])
def test_a_file_gives_way_to_the_bars_own_column_unless_it_overrides(overrides, expected):
    Path("x.csv").write_text("date,x\n2024-01-01,1\n2024-01-02,1\n")
    bars = panel(A={"close": [1, 1], "x": [5, 5]}, B={"close": [1, 1], "x": [NAN, NAN]})
    side_inputs = SideInputs(ReadOptions(columns=("x.csv",)), overrides=overrides)
    np.testing.assert_array_equal(side_inputs.attach(bars).columns["x"], [expected] * 2)


def coverage(first=20, **symbols):
    bars = panel(**{name: {"close": [1.0] * len(x), "x": x} for name, x in symbols.items()})
    return checked_coverage([resolve({"name": "column", "column": "x"})], bars, first)


WHOLE, ENDING = [1.0] * 60, [1.0] * 40 + [NAN] * 20


@pytest.mark.parametrize(
    "values, dates",
    [
        pytest.param(
            ENDING, "20 of the 40 bars to trade, from 2024-02-10 to 2024-02-29", id="ends"
        ),
        pytest.param([NAN] * 45 + [1.0] * 15, "25 of the 40 bars", id="starts late"),
        pytest.param([1.0] * 25 + [NAN] * 30 + [1.0] * 5, "30 of the 40 bars", id="a large hole"),
    ],
)
def test_a_column_that_runs_out_is_refused(values, dates):
    with pytest.raises(DataError, match=f"'x' runs out: it has no values for A, B on {dates}"):
        coverage(A=values, B=values, C=WHOLE)


def test_a_lesser_hole_is_named():
    assert coverage(A=ENDING, B=WHOLE, C=WHOLE) == [
        "The column 'x' has no values for A on 20 bars from 2024-02-10 to 2024-02-29. "
        "Its training mean is used there."
    ]


def test_a_hole_before_the_run_and_a_column_of_events_pass():
    assert coverage(A=[NAN] * 20 + [1.0] * 40) == []
    events = np.where(np.random.default_rng(0).random(2000) < 0.05, 1.0, NAN)
    assert coverage(A=events) == []


def test_a_file_with_no_values_is_named():
    Path("x.csv").write_text("date,x\n2024-01-01,\n")
    with pytest.raises(DataError, match=r"x\.csv holds no values"):
        read_bars(BARS, {"columns": "x.csv"})
