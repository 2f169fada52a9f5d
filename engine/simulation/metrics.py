"""Return and risk of an equity curve. Every ratio is a fraction; None means undefined."""

import math

import numpy as np
import pandas as pd

from ..calendars.calendar import WEEK, YEAR, Calendar, trading_days

Figures = dict[str, float | None]
_SHORT_RUN = 12 * WEEK


def defined(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def daily_returns(equity: pd.Series, calendar: Calendar) -> pd.Series:
    """Returns by trading day, or by bar where bars are longer. The first value is the base."""
    values = equity
    if calendar.intraday:
        days = trading_days(equity.index.to_numpy(), calendar).astype("datetime64[us]")
        closes = equity.groupby(pd.DatetimeIndex(days, name=equity.index.name)).last()
        values = pd.concat([equity.iloc[:1], closes])
    return (values / values.shift()).iloc[1:] - 1


def years(equity: pd.Series, calendar: Calendar) -> float:
    """The time from the first close to the last, in years of 365 days.

    In a short run that depends too much on whether a night or a weekend falls inside it, so
    there each bar counts as its usual share of a year.
    """
    times = equity.index.to_numpy()
    elapsed = float((times[-1] - times[0]) / np.timedelta64(1, "s"))
    if elapsed < _SHORT_RUN:
        return (len(equity) - 1) / calendar.periods_per_year
    return elapsed / YEAR


def bars_per_year(equity: pd.Series, calendar: Calendar) -> float:
    """How many of this curve's returns make a year."""
    if len(equity) < 2:
        return calendar.periods_per_year
    return round((len(equity) - 1) / years(equity, calendar), 9)


def days_per_year(equity: pd.Series, calendar: Calendar) -> float:
    """How many of this curve's `daily_returns` make a year."""
    if len(equity) < 2 or not calendar.intraday:
        return bars_per_year(equity, calendar)
    return len(daily_returns(equity, calendar)) / years(equity, calendar)


def performance(equity: pd.Series, calendar: Calendar, risk_free: float = 0.0) -> Figures:
    """Figures for equity at each bar's close. `risk_free` is a yearly rate."""
    values, periods = equity.to_numpy(), bars_per_year(equity, calendar)
    with np.errstate(all="ignore"):
        returns = values[1:] / values[:-1] - 1
        excess = returns - ((1 + risk_free) ** (1 / periods) - 1)
        std = returns.std(ddof=1) if len(returns) > 1 else np.float64("nan")
        downside = np.sqrt(np.mean(np.minimum(excess, 0) ** 2))
        growth = values[-1] / values[0]
        rates = {
            "cagr": growth ** (1 / np.float64(years(equity, calendar))) - 1,
            "volatility": std * np.sqrt(periods),
            "sharpe": excess.mean() / std * np.sqrt(periods),
            "sortino": excess.mean() / downside * np.sqrt(periods),
        }
        drawdown = (values / np.maximum.accumulate(values)).min() - 1
    if values.min() <= 0:  # A return on equity that is gone means nothing: losses count as gains.
        rates = dict.fromkeys(rates, math.nan)
    figures = {"total_return": growth - 1, **rates, "max_drawdown": drawdown}
    return {name: defined(value) for name, value in figures.items()}
