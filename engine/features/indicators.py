"""Every indicator of the `ta` library, under its function's name."""

import inspect
from collections.abc import Callable
from typing import Any

import pandas as pd
from ta import momentum, others, trend, volatility, volume

from .definition import Definition, parameter_defaults

_INPUTS = ("high", "low", "close", "volume")
# `fillna` fills from later bars, and `dropnans` breaks the alignment.
_WITHHELD = ("fillna", "dropnans")
SHORT_NAMES = {
    "adi": "acc_dist_index",
    "atr": "average_true_range",
    "cmf": "chaikin_money_flow",
    "ema": "ema_indicator",
    "mfi": "money_flow_index",
    "nvi": "negative_volume_index",
    "obv": "on_balance_volume",
    "sma": "sma_indicator",
    "vpt": "volume_price_trend",
    "vwap": "volume_weighted_average_price",
    "wma": "wma_indicator",
}
# Running totals depend on where history starts; their change over a window does not.
_RUNNING_TOTALS: dict[str, Callable[[pd.Series, int], pd.Series]] = {
    "acc_dist_index": pd.Series.diff,
    "on_balance_volume": pd.Series.diff,
    "volume_price_trend": pd.Series.diff,
    "negative_volume_index": pd.Series.pct_change,
    "cumulative_return": lambda percent, window: 100 * (percent + 100).pct_change(window),
}


def _wrap(name: str, indicator: Callable[..., pd.Series]) -> Definition:
    signature = parameter_defaults(indicator)
    needs = tuple(column for column in _INPUTS if column in signature)
    defaults = {k: v for k, v in signature.items() if k not in (*_INPUTS, *_WITHHELD)}
    change = _RUNNING_TOTALS.get(name)

    def compute(bars: pd.DataFrame, **parameters: Any) -> pd.Series:
        # ta's loops index by position, and one NaN would spoil its running averages for good.
        inputs = {column: pd.Series(bars[column].to_numpy()) for column in needs}
        inputs = {k: v.fillna(0.0) if k == "volume" else v for k, v in inputs.items()}
        if change is None:
            return indicator(**inputs, **parameters)
        window = parameters.pop("window")
        return change(indicator(**inputs, **parameters), window)

    return Definition(compute, "symbol", defaults | ({"window": 20} if change else {}), needs)


INDICATORS = {
    name: _wrap(name, function)
    for module in (momentum, others, trend, volatility, volume)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__
}
INDICATORS |= {short: INDICATORS[name] for short, name in SHORT_NAMES.items()}
