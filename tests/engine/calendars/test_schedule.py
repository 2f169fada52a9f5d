import numpy as np
import pandas as pd
import pytest

from barstep.engine.calendars.schedule import first_of_each
from barstep.engine.data.bars import read_bars

WEEKDAYS = pd.bdate_range("2023-12-20", "2024-08-01").drop(["2024-01-01", "2024-01-15"])
HOURS = pd.date_range("2024-01-30 05:00", periods=400, freq="h")
# Sydney's day begins before UTC's midnight.
SYDNEY = pd.DatetimeIndex([day + pd.Timedelta(hours=h) for day in WEEKDAYS for h in range(-1, 5)])


@pytest.mark.parametrize(
    "times, every, period, ahead",
    [
        (WEEKDAYS, "1w", "W", 0),
        (WEEKDAYS, "1mo", "M", 0),
        (WEEKDAYS, "3mo", "Q", 0),
        (HOURS, "1d", "D", 0),
        (HOURS, "1w", "W", 0),
        (HOURS, "1h", "h", 0),
        (SYDNEY, "1d", "D", 11),
        (SYDNEY, "1w", "W", 11),
    ],
)
def test_the_first_bar_of_each_period_decides(times, every, period, ahead):
    bars = read_bars({"A": pd.DataFrame({"close": np.ones(len(times))}, times)})
    expected = ~(times + pd.Timedelta(hours=ahead)).to_period(period).duplicated()
    assert first_of_each(bars.periods, every).tolist() == expected.tolist()
