"""Every indicator of the `ta` library, under its function's name."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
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
# ta loops over these in Python. TA-Lib's function of this name gives the same values.
COMPILED = {
    "adx": "ADX",
    "adx_neg": "MINUS_DI",
    "adx_pos": "PLUS_DI",
    "average_true_range": "ATR",
    "cci": "CCI",
    "negative_volume_index": "NVI",
    "wma_indicator": "WMA",
}
_CCI_CONSTANT = 0.015  # fixed in TA-Lib


def _compiled(name: str) -> Callable[..., pd.Series]:
    def indicator(
        window: int | None = None, constant: float = _CCI_CONSTANT, **inputs: pd.Series
    ) -> pd.Series:
        import talib

        columns = [values.to_numpy() for values in inputs.values()]
        options = {"timeperiod": window} if window else {}
        values = getattr(talib, name)(*columns, **options)
        return pd.Series(values * (_CCI_CONSTANT / constant))

    return indicator


def _wrap(name: str, indicator: Callable[..., pd.Series]) -> Definition:
    signature = parameter_defaults(indicator)
    needs = tuple(column for column in _INPUTS if column in signature)
    defaults = {k: v for k, v in signature.items() if k not in (*_INPUTS, *_WITHHELD)}
    change = _RUNNING_TOTALS.get(name)
    quick = _compiled(COMPILED[name]) if name in COMPILED else indicator

    def compute(bars: pd.DataFrame, **parameters: Any) -> pd.Series:
        # ta's loops index by position, and one NaN would spoil its running averages for good.
        close = bars["close"].to_numpy()
        inputs = {}
        for column in needs:
            values, stand_in = bars[column].to_numpy(), 0.0 if column == "volume" else close
            inputs[column] = pd.Series(np.where(np.isnan(values), stand_in, values), copy=False)
        if change:
            window = parameters.pop("window")
            return change(quick(**inputs, **parameters), window)
        if parameters.get("window") == 1:  # TA-Lib refuses a window of one bar.
            return indicator(**inputs, **parameters)
        return quick(**inputs, **parameters)

    return Definition(compute, "symbol", defaults | ({"window": 20} if change else {}), needs)


INDICATORS = {
    name: _wrap(name, function)
    for module in (momentum, others, trend, volatility, volume)
    for name, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__
}
INDICATORS |= {short: INDICATORS[name] for short, name in SHORT_NAMES.items()}
