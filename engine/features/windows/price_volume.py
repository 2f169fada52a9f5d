"""Price and volume features, and the set `price_volume`.

A split or a dividend rescales earlier prices and volumes, and changes none of these.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..definition import Definition, define
from ..feature import Parameters
from .history import History, gap, share
from .rolling import lagged

Function = Callable[..., np.ndarray]

WINDOW_FEATURES: dict[str, Definition] = {}
_CANDLE = ("open", "high", "low")


def _feature(
    *needs: str, of_changes: bool = False, dtype: type = np.float32, reads_market: bool = False
) -> Callable[[Function], Function]:
    """List a function under its name. A window `of_changes` reads one bar more than its length."""

    def warm_up(parameters: Parameters) -> int:
        return int(parameters.get("window", 1)) - 1 + of_changes  # type: ignore[arg-type]

    def listed(function: Function) -> Function:
        definition = replace(
            define(function, "symbol", *needs),
            warm_up=warm_up,
            dtype=dtype,
            reads_market=reads_market,
        )
        WINDOW_FEATURES[function.__name__.removeprefix("_")] = definition
        return function

    return listed


# Policies were trained on the first five in double precision, and must see the same values.


@_feature(of_changes=True, dtype=np.float64)
def _return(bars: History, window: int = 1) -> np.ndarray:
    return bars.close.values / lagged(bars.close.values, window) - 1


@_feature(of_changes=True, dtype=np.float64)
def _log_return(bars: History, window: int = 1) -> np.ndarray:
    return np.log1p(_return(bars, window))


@_feature(of_changes=True, dtype=np.float64)
def _volatility(bars: History, window: int = 20) -> np.ndarray:
    return bars.log_returns.std(window)


@_feature(dtype=np.float64)
def _average_gap(bars: History, window: int = 50) -> np.ndarray:
    return _over_mean(bars.close.values, bars.close.mean(window))


@_feature("volume", dtype=np.float64)
def _relative_volume(bars: History, window: int = 20) -> np.ndarray:
    return _over_mean(bars.volume.values, bars.volume.mean(window))


def _over_mean(values: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The mean of equal values is off by round-off, which would break their tie in a rank."""
    gaps = values / mean - 1
    return gaps * (np.abs(gaps) > 1e-14)


# The shape of one bar


@_feature(*_CANDLE)
def _upper_shadow(bars: History) -> np.ndarray:
    return gap(bars.high.values, np.maximum(bars.open.values, bars.close.values))


@_feature(*_CANDLE)
def _lower_shadow(bars: History) -> np.ndarray:
    return gap(np.minimum(bars.open.values, bars.close.values), bars.low.values)


def _share_of_range(bars: History, top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return share(gap(top, bottom) * bottom, bars.ranges.values * bars.low.values, 0.0)


@_feature(*_CANDLE)
def _body_share(bars: History) -> np.ndarray:
    return _share_of_range(bars, bars.close.values, bars.open.values)


@_feature(*_CANDLE)
def _upper_shadow_share(bars: History) -> np.ndarray:
    return _share_of_range(bars, bars.high.values, np.maximum(bars.open.values, bars.close.values))


@_feature(*_CANDLE)
def _lower_shadow_share(bars: History) -> np.ndarray:
    return _share_of_range(bars, np.minimum(bars.open.values, bars.close.values), bars.low.values)


@_feature("high", "low")
def _midpoint_gap(bars: History) -> np.ndarray:
    return gap(bars.close.values, (bars.high.values + bars.low.values) / 2)


# Returns


@_feature(of_changes=True)
def _momentum(bars: History, window: int = 252) -> np.ndarray:
    return gap(lagged(bars.close.values, window // 12), lagged(bars.close.values, window))


@_feature("open", of_changes=True)
def _overnight_return(bars: History, window: int = 20) -> np.ndarray:
    return bars.overnight_returns.sum(window)


@_feature("open")
def _intraday_return(bars: History, window: int = 20) -> np.ndarray:
    return bars.intraday_returns.sum(window)


@_feature(of_changes=True)
def _max_return(bars: History, window: int = 20) -> np.ndarray:
    return bars.returns.max(window)


@_feature(of_changes=True)
def _min_return(bars: History, window: int = 20) -> np.ndarray:
    return bars.returns.min(window)


@_feature(of_changes=True)
def _up_share(bars: History, window: int = 20) -> np.ndarray:
    return bars.rises.mean(window)


@_feature(of_changes=True)
def _down_share(bars: History, window: int = 20) -> np.ndarray:
    return bars.falls.mean(window)


@_feature(of_changes=True)
def _gain_share(bars: History, window: int = 20) -> np.ndarray:
    return share(bars.gains.sum(window), bars.absolute_returns.sum(window), 0.5)


@_feature(of_changes=True)
def _skewness(bars: History, window: int = 60) -> np.ndarray:
    returns = bars.returns
    mean, variance = returns.mean(window), returns.variance(window)
    mean_cube = bars.product(returns, returns.squares).mean(window)
    third_moment = mean_cube - mean * (3 * variance + mean * mean)
    return share(third_moment, variance * np.sqrt(variance), 0.0)


@_feature(of_changes=True, reads_market=True)
def _beta(bars: History, window: int = 60) -> np.ndarray:
    covariance = bars.covariance(bars.returns, bars.market_returns, window)
    return covariance / bars.market_returns.variance(window)


@_feature(of_changes=True, reads_market=True)
def _idiosyncratic_volatility(bars: History, window: int = 60) -> np.ndarray:
    unexplained = 1 - bars.correlation(bars.returns, bars.market_returns, window) ** 2
    unexplained[unexplained < 1e-6] = 0.0  # A lone symbol is its own market, but for round-off.
    return bars.returns.std(window) * np.sqrt(unexplained)


# Where the close lies among earlier prices


@_feature()
def _price_deviation(bars: History, window: int = 20) -> np.ndarray:
    return bars.close.std(window) / bars.close.values


@_feature()
def _trend_slope(bars: History, window: int = 20) -> np.ndarray:
    return bars.close.slope(window) / bars.close.values


@_feature()
def _trend_fit(bars: History, window: int = 20) -> np.ndarray:
    explained = bars.close.slope(window) ** 2 * ((window**2 - 1) / 12)
    return share(explained, bars.close.variance(window), 0.0)


@_feature()
def _trend_residual(bars: History, window: int = 20) -> np.ndarray:
    line = bars.close.mean(window) + bars.close.slope(window) * ((window - 1) / 2)
    return -gap(line, bars.close.values)


@_feature()
def _lower_quintile_gap(bars: History, window: int = 20) -> np.ndarray:
    return gap(bars.close.values, bars.close.outer_quintiles(window)[0])


@_feature()
def _upper_quintile_gap(bars: History, window: int = 20) -> np.ndarray:
    return gap(bars.close.values, bars.close.outer_quintiles(window)[1])


@_feature()
def _price_rank(bars: History, window: int = 20) -> np.ndarray:
    return bars.close.rank(window)


@_feature()
def _drawdown(bars: History, window: int = 252) -> np.ndarray:
    return gap(bars.close.values, bars.close.max(window))


@_feature("high")
def _high_gap(bars: History, window: int = 20) -> np.ndarray:
    return gap(bars.close.values, bars.high.max(window))


@_feature("low")
def _low_gap(bars: History, window: int = 20) -> np.ndarray:
    return gap(bars.close.values, bars.low.min(window))


@_feature("high", "low")
def _range_position(bars: History, window: int = 20) -> np.ndarray:
    return share(_low_gap(bars, window), gap(bars.high.max(window), bars.low.min(window)), 0.5)


@_feature("high", "low")
def _bar_range(bars: History, window: int = 20) -> np.ndarray:
    return bars.ranges.mean(window)


@_feature("high")
def _since_high(bars: History, window: int = 20) -> np.ndarray:
    return bars.high.bars_since(np.maximum, window) / window


@_feature("low")
def _since_low(bars: History, window: int = 20) -> np.ndarray:
    return bars.low.bars_since(np.minimum, window) / window


@_feature("high", "low")
def _high_after_low(bars: History, window: int = 20) -> np.ndarray:
    since_low = bars.low.bars_since(np.minimum, window)
    return (since_low - bars.high.bars_since(np.maximum, window)) / window


# Volume


@_feature("volume")
def _volume_variation(bars: History, window: int = 20) -> np.ndarray:
    return bars.volume.std(window) / bars.volume.mean(window)


@_feature("volume")
def _volume_slope(bars: History, window: int = 20) -> np.ndarray:
    return bars.volume.slope(window) / bars.volume.mean(window)


@_feature("volume", of_changes=True)
def _volume_gain_share(bars: History, window: int = 20) -> np.ndarray:
    net_change = bars.volume.values - lagged(bars.volume.values, window)
    shares = 0.5 + 0.5 * share(net_change, bars.volume_moves.sum(window), 0.0)
    return shares * (shares > 1e-12)  # Volume that only fell gives 0, but for round-off.


@_feature("volume", of_changes=True)
def _flow_variation(bars: History, window: int = 20) -> np.ndarray:
    flows = bars.product(bars.absolute_returns, bars.volume)
    return flows.std(window) / flows.mean(window)


@_feature("volume")
def _price_volume_correlation(bars: History, window: int = 20) -> np.ndarray:
    return bars.correlation(bars.close, bars.root_volume, window)


@_feature("volume", of_changes=True)
def _return_volume_correlation(bars: History, window: int = 20) -> np.ndarray:
    return bars.correlation(bars.returns, bars.volume_changes, window)


@_feature("volume")
def _vwap_gap(bars: History, window: int = 20) -> np.ndarray:
    return gap(bars.close.values, bars.value_traded.sum(window) / bars.volume.sum(window))


@_feature("volume")
def _value_traded(bars: History, window: int = 20) -> np.ndarray:
    return np.log(bars.value_traded.mean(window))


@_feature("volume", of_changes=True)
def _illiquidity(bars: History, window: int = 20) -> np.ndarray:
    # Amihud's mean of ratios is undefined after one bar with no volume. A ratio of sums is not.
    return np.log(bars.absolute_returns.sum(window) / bars.value_traded.sum(window))


_SHAPES = (
    *("upper_shadow", "lower_shadow", "body_share", "upper_shadow_share", "lower_shadow_share"),
    "midpoint_gap",
)
_OVER_ONE_BAR = (
    *("return", "overnight_return", "intraday_return", "bar_range"),
    *("high_gap", "low_gap", "range_position"),
)
_OVER_EACH_WINDOW = (
    *("return", "overnight_return", "intraday_return", "volatility"),
    *("up_share", "down_share", "gain_share"),
    *("average_gap", "price_deviation", "trend_slope", "trend_fit", "trend_residual"),
    *("lower_quintile_gap", "upper_quintile_gap", "price_rank"),
    *("high_gap", "low_gap", "range_position", "since_high", "since_low", "high_after_low"),
    *("relative_volume", "volume_variation", "volume_gain_share", "flow_variation", "vwap_gap"),
    *("price_volume_correlation", "return_volume_correlation"),
)
# These change slowly or need many bars, so two windows say enough.
_OVER_TWO_WINDOWS = (
    *("max_return", "min_return", "skewness", "beta", "idiosyncratic_volatility", "bar_range"),
    *("volume_slope", "value_traded", "illiquidity"),
)
_OVER_THE_LONG_WINDOW = ("momentum", "drawdown")


def price_volume(
    windows: Sequence[int] = (5, 10, 20, 30, 60), long_window: int = 252
) -> list[Parameters]:
    ordered = sorted(set(windows))
    groups = (
        (_OVER_ONE_BAR, [1]),
        (_OVER_EACH_WINDOW, ordered),
        (_OVER_TWO_WINDOWS, sorted({ordered[(len(ordered) - 1) // 2], ordered[-1]})),
        (_OVER_THE_LONG_WINDOW, [long_window] if long_window else []),
    )
    requests: list[Parameters] = [{"name": name} for name in _SHAPES]
    for names, lengths in groups:
        requests += [{"name": name, "window": window} for name in names for window in lengths]
    return requests
