"""Return and risk of an equity curve. Every ratio is a fraction; None means undefined."""

import math

import numpy as np
import pandas as pd

from .calendars import DAY, Calendar

Figures = dict[str, float | None]


def defined(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def daily_returns(equity: pd.Series, calendar: Calendar) -> pd.Series:
    """Returns by UTC day, or by bar where bars are longer. The first value is the base."""
    values = equity
    if calendar.intraday:
        closes = equity.groupby(pd.DatetimeIndex(equity.index).normalize()).last()
        values = pd.concat([equity.iloc[:1], closes])
    return (values / values.shift()).iloc[1:] - 1


def daily_periods(calendar: Calendar) -> float:
    """How many of `daily_returns` make a year."""
    return calendar.days_per_year if calendar.seconds <= DAY else calendar.periods_per_year


def years(equity: pd.Series, calendar: Calendar) -> float:
    """The length of a run, counted as QuantStats counts it so that the two agree."""
    return len(daily_returns(equity, calendar)) / daily_periods(calendar)


def performance(equity: pd.Series, calendar: Calendar, risk_free: float = 0.0) -> Figures:
    """Figures for equity at each bar's close. `risk_free` is a yearly rate."""
    values, periods = equity.to_numpy(), calendar.periods_per_year
    with np.errstate(all="ignore"):
        returns = values[1:] / values[:-1] - 1
        excess = returns - ((1 + risk_free) ** (1 / periods) - 1)
        spread = returns.std(ddof=1) if len(returns) > 1 else np.float64("nan")
        downside = np.sqrt(np.mean(np.minimum(excess, 0) ** 2))
        growth = values[-1] / values[0]
        figures = {
            "total_return": growth - 1,
            "cagr": growth ** (1 / years(equity, calendar)) - 1,
            "volatility": spread * np.sqrt(periods),
            "sharpe": excess.mean() / spread * np.sqrt(periods),
            "sortino": excess.mean() / downside * np.sqrt(periods),
            "max_drawdown": (values / np.maximum.accumulate(values)).min() - 1,
        }
    return {name: defined(value) for name, value in figures.items()}


def against(equity: pd.Series, benchmark: pd.Series, calendar: Calendar) -> Figures:
    """Beta, and the gain over the benchmark in standard errors, both on daily returns."""
    own, other = (daily_returns(curve, calendar).to_numpy() for curve in (equity, benchmark))
    if len(own) < 3:
        return {"beta": None, "gain_t": None}
    gain = own - other
    with np.errstate(all="ignore"):
        return {
            "beta": defined(np.cov(own, other)[0, 1] / other.var(ddof=1)),
            "gain_t": defined(gain.mean() / gain.std(ddof=1) * np.sqrt(len(gain))),
        }
