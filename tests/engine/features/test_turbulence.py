import numpy as np
import pandas as pd
import pytest
from scipy.spatial import distance

from barstep.engine.data.bars import read_bars
from barstep.engine.errors import DataError
from barstep.engine.features import turbulence
from barstep.engine.settings import Risk
from support import fitted_market_data, smooth_market


@pytest.mark.parametrize("chunk", [1, 1_000_000])
def test_the_distance_matches_scipy_over_the_symbols_with_a_full_window(monkeypatch, chunk):
    monkeypatch.setattr(turbulence, "_CHUNK_CELLS", chunk)
    monkeypatch.setattr(turbulence, "_LEAST_CHUNK", 16)
    frame = smooth_market(150)
    bars = read_bars(frame[(frame.symbol != "D") | (frame.time >= "2020-03-02")])
    returns = pd.DataFrame(bars.columns["close"]).pct_change()
    measured = turbulence.mahalanobis(bars, 40)
    assert np.isnan(measured[:41]).all()
    for row in range(41, 150):
        window = returns.iloc[row - 40 : row].dropna(axis=1)
        now = returns.loc[row, window.columns]
        expected = distance.mahalanobis(now, window.mean(), np.linalg.inv(window.cov()))
        assert measured[row] == pytest.approx(expected / np.sqrt(len(now)), rel=1e-6)


def test_correlations_are_halved_once_symbols_outnumber_half_the_window():
    frame = smooth_market(200, [f"S{number:02}" for number in range(50)])
    bars = read_bars(frame[(frame.symbol < "S12") | (frame.time >= "2020-03-02")])
    returns = pd.DataFrame(bars.columns["close"]).pct_change()
    measured, sizes = turbulence.mahalanobis(bars, 40), set()
    for row in range(41, 200):
        window = returns.iloc[row - 40 : row].dropna(axis=1)
        now, covariance = returns.loc[row, window.columns], window.cov().to_numpy()
        if len(now) > 20:
            covariance = (covariance + np.diag(np.diag(covariance))) / 2
        expected = distance.mahalanobis(now, window.mean(), np.linalg.inv(covariance))
        assert measured[row] == pytest.approx(expected / np.sqrt(len(now)), rel=1e-7)
        sizes.add(len(now))
    assert sizes == {12, 50}


def test_twins_flat_symbols_and_crowds_stay_finite():
    frame = smooth_market(80, [f"S{number}" for number in range(30)])
    first = frame[frame.symbol == "S0"]
    side_inputs = [first.assign(symbol="twin"), first.assign(symbol="flat", close=5.0)]
    closes = pd.concat([frame, *side_inputs])[["time", "symbol", "close"]]
    for bars in (read_bars(closes), read_bars(closes).select(["S0", "twin", "flat"])):
        assert 0.3 < np.median(turbulence.mahalanobis(bars, 20)[21:]) < 3


def test_the_levels_are_quantiles_of_the_training_period():
    risk = {"turbulence": 0.9, "reentry": 0.6543, "turbulence_window": 30}
    market_data = fitted_market_data(
        smooth_market(), risk=risk, train={"start": "2020-06-01", "end": "2020-12"}
    )
    seen = market_data.conditions.turbulence[market_data.bars.rows("2020-06-01").start :]
    assert market_data.setup.halt_levels == pytest.approx(np.quantile(seen, [0.9, 0.6543]))


def test_a_bar_stamped_with_its_months_end_does_not_see_the_next_month(tmp_path):
    days = pd.date_range("2020-01-01", "2020-12-31")
    pd.DataFrame({"date": days, "close": days.month}).to_csv(tmp_path / "VIX.csv", index=False)
    risk = Risk(turbulence_series=str(tmp_path / "VIX.csv"))
    bars = read_bars(smooth_market(3, freq="ME"))
    assert turbulence.measure_turbulence(bars, risk).tolist() == [1, 2, 3]


def test_a_daily_series_reaches_hourly_bars_only_once_its_day_has_closed(tmp_path):
    (tmp_path / "VIX.csv").write_text("date,close\n2020-01-01,15\n2020-01-02,40\n")
    risk = Risk(turbulence_series=str(tmp_path / "VIX.csv"))
    measured = turbulence.measure_turbulence(read_bars(smooth_market(50, freq="h")), risk)
    np.testing.assert_array_equal(measured[[22, 23, 46, 47]], [np.nan, 15, 15, 40])
    with pytest.raises(DataError, match="ends at 2020-01-02"):
        turbulence.measure_turbulence(read_bars(smooth_market(50)), risk)
