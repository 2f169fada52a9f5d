"""Accounts beside the baselines, as the daily tables that a verdict rests on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd

from ..calendars.calendar import Calendar, trading_days
from ..data.bars import Bars
from ..settings import Costs
from ..simulation.baselines import baseline_setup, baseline_weights
from ..simulation.market_data import MarketData
from ..simulation.metrics import years
from ..simulation.replay import replay
from .alpha import Fit, regress, running_hedge, slope

MARKET, CASH = "equal-weight", "cash"
_LEAST_STRETCH = 15  # days to fit a beta on
_FLAT = 0.01  # net exposure


def free_baselines(bars: Bars, rows: range) -> dict[str, pd.Series]:
    """The baselines' equity with no costs, lots or limits.

    Otherwise a short account would seem to earn their costs, and their limits would hide its beta.
    """
    setup = baseline_setup(bars, costs=Costs(commission=0.0, slippage=0.0))
    market_data = MarketData.assemble(setup, bars, [], np.full(len(bars), np.nan))
    uncapped = market_data.quotes._replace(has_volume=np.zeros_like(bars.present))
    market_data = replace(market_data, quotes=uncapped)
    times = pd.DatetimeIndex(bars.times[rows.start : rows.stop], name="time")
    return {
        name: pd.Series(
            replay(market_data, rows, baseline_weights(name, market_data, rows)).equity, times
        )
        for name in (MARKET, "buy-and-hold")
    }


@dataclass(frozen=True)
class Comparison:
    """Tables are (days, seeds).

    timelines: each seed's account. baselines: their equity on the same bars, the market first.
    swaps: the closes at which another policy takes over, with a beta of its own.
    """

    timelines: Sequence[pd.DataFrame]
    baselines: Mapping[str, pd.Series]
    calendar: Calendar
    swaps: Sequence[np.datetime64] = ()

    @cached_property
    def days_per_year(self) -> float:
        return len(self._first_bars) / years(self.baselines[MARKET], self.calendar)

    @cached_property
    def fold_of_day(self) -> np.ndarray:
        times = self.baselines[MARKET].index.to_numpy()[self._first_bars]
        return np.array(self.swaps, times.dtype).searchsorted(times, side="right")

    @property
    def is_ruined(self) -> bool:
        return any(timeline["equity"].min() <= 0 for timeline in self.timelines)

    @cached_property
    def returns(self) -> np.ndarray:
        return np.column_stack([self._daily(_by_bar(t["equity"])) for t in self.timelines])

    @cached_property
    def fits(self) -> list[Fit]:
        """Each seed's regression on all the baselines."""
        return self._fits(self.returns, list(self.baselines))

    @cached_property
    def alphas(self) -> dict[str, np.ndarray]:
        """The daily alpha as it was earned, then under each check on top of those before it."""
        repriced = np.column_stack(
            [self._daily(_by_bar(t["equity"]) - t["repricing"].to_numpy()) for t in self.timelines]
        )
        fits = self._fits(repriced, list(self.baselines))
        seeds = zip(repriced.T, fits, self._baseline_returns, self.timelines, strict=True)
        running = [
            running_hedge(returns - fit.drift, given[MARKET], self._held(timeline), self._stretches)
            for returns, fit, given, timeline in seeds
        ]
        return {
            "alpha": np.column_stack([fit.estimates for fit in self.fits]),
            "later_prices": np.column_stack([fit.estimates for fit in fits]),
            "running_beta": np.column_stack(running),
        }

    def yearly(self, column: str) -> float:
        """A column of the timelines, summed over a year, as a mean of the seeds."""
        total = np.mean([timeline[column].sum() for timeline in self.timelines])
        return float(total / years(self.baselines[MARKET], self.calendar))

    def fits_against(self, name: str) -> list[Fit]:
        """The regressions on one baseline. Cash explains nothing, and leaves the plain returns."""
        if name == CASH:
            nothing = np.zeros(len(self.returns))
            return [Fit(returns, returns, nothing, nothing) for returns in self.returns.T]
        return self._fits(self.returns, [name])

    def beta(self, other: pd.Series) -> float | None:
        """The plain slope of the seeds' mean return on that of another equity curve."""
        return slope(self.returns.mean(axis=1), self._daily(_by_bar(other)))

    def _fits(self, returns: np.ndarray, names: list[str]) -> list[Fit]:
        return [
            regress(seed, np.column_stack([given[name] for name in names]), self._stretches)
            for seed, given in zip(returns.T, self._baseline_returns, strict=True)
        ]

    @cached_property
    def _baseline_returns(self) -> list[dict[str, np.ndarray]]:
        """For each seed. They are 0 during its risk halts, which are not the policy's skill."""
        by_bar = {name: _by_bar(equity) for name, equity in self.baselines.items()}
        tables = []
        for timeline in self.timelines:
            was_halted = timeline["halted"].shift(fill_value=False)
            is_out = was_halted & (timeline["exposure"].abs() < _FLAT)
            tables.append({name: self._daily(np.where(is_out, 0, r)) for name, r in by_bar.items()})
        return tables

    @cached_property
    def _stretches(self) -> list[slice]:
        """The folds' days. A fold that is too short to fit a beta on joins the next."""
        starts, days = [0], len(self.fold_of_day)
        for day in np.flatnonzero(np.diff(self.fold_of_day)) + 1:
            if starts[-1] + _LEAST_STRETCH <= day <= days - _LEAST_STRETCH:
                starts.append(int(day))
        return [slice(*ends) for ends in pairwise([*starts, days])]

    @cached_property
    def _first_bars(self) -> np.ndarray:
        """For each day, the row of the close that its return starts from."""
        days = self.baselines[MARKET].index.to_numpy()
        if self.calendar.intraday:
            days = trading_days(days, self.calendar)
        return np.flatnonzero(np.r_[True, days[2:] != days[1:-1]])

    def _held(self, timeline: pd.DataFrame) -> np.ndarray:
        return timeline["exposure"].to_numpy()[self._first_bars]

    def _daily(self, by_bar: np.ndarray) -> np.ndarray:
        return np.multiply.reduceat(np.maximum(1 + by_bar[1:], 0.0), self._first_bars) - 1


def _by_bar(equity: pd.Series) -> np.ndarray:
    """Each bar's return: 0 on the first, and once the account is ruined."""
    values = equity.to_numpy()
    is_alive = np.minimum.accumulate(values[:-1]) > 0
    growth = np.divide(values[1:], values[:-1], out=np.ones(len(values) - 1), where=is_alive)
    return np.r_[0.0, growth - 1]
