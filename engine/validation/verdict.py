"""From the seeds' accounts to a verdict, and the figures behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..calendars import Calendar
from ..metrics import daily_periods, daily_returns, performance, years
from ..reports.warnings import LEAST_TURNOVER
from .statistics import bootstrapped_means, luckiest_sharpe, moments, probabilistic_sharpe

WORTHWHILE = 0.02  # a year
LEAST_DAYS = 40
_LEAST_INFLUENCE = 0.005  # of the 2 that an action spans
_DETECTABLE = 1.96 + 0.84  # standard errors: four times in five, the 95% interval clears zero


@dataclass(frozen=True)
class Contest:
    """Each seed's timeline, and by name each baseline's timeline beside each seed."""

    timelines: Sequence[pd.DataFrame]
    baselines: Mapping[str, Sequence[pd.DataFrame]]
    calendar: Calendar

    @cached_property
    def gains(self) -> dict[str, pd.DataFrame]:
        """(days, seeds): returns less the baseline's, which are scaled to the same exposure."""

        def gain(own: pd.DataFrame, baseline: pd.DataFrame) -> pd.Series:
            mine, theirs = (daily_returns(t["equity"], self.calendar) for t in (own, baseline))
            return mine - _matched(own, baseline) * theirs

        return {
            name: pd.concat(map(gain, self.timelines, beside), axis=1)
            for name, beside in self.baselines.items()
        }


def _matched(own: pd.DataFrame, baseline: pd.DataFrame) -> float:
    return max(own["exposure"].mean(), 0.0) / max(baseline["exposure"].mean(), 1e-9)


def judge(
    contest: Contest, influence: dict[str, float], trials: int, cost: float
) -> dict[str, Any]:
    """`cost` is the share of a trade's value that it was charged."""
    against = {name: _against(contest, name, trials, cost) for name in contest.baselines}
    timelines, calendar = contest.timelines, contest.calendar
    turnover = float(np.mean([_a_year(own, "chosen", calendar) for own in timelines]))
    only_holds = turnover < LEAST_TURNOVER or max(influence.values(), default=0) < _LEAST_INFLUENCE
    days = len(daily_returns(timelines[0]["equity"], calendar))
    figures = {
        "smallest_detectable_edge": max(
            _DETECTABLE * a["standard_error"] for a in against.values()
        ),
        "against": against,
        "turnover": turnover,
        "influence": influence,
        "only_holds": only_holds,
        "trials": trials,
    }
    verdict, reason = _verdict(against, only_holds, days, trials)
    return {"verdict": verdict, "reason": reason, **figures}


def mean_performance(timelines: Sequence[pd.DataFrame], calendar: Calendar) -> dict[str, Any]:
    rows = [
        performance(own["equity"], calendar) | {"exposure": own["exposure"].mean()}
        for own in timelines
    ]
    means = pd.DataFrame(rows, dtype=float).mean()
    return {str(name): None if np.isnan(value) else value for name, value in means.items()}


def _a_year(timeline: pd.DataFrame, column: str, calendar: Calendar) -> float:
    return timeline[column].sum() / years(timeline["equity"], calendar)


def _against(contest: Contest, name: str, trials: int, cost: float) -> dict[str, Any]:
    calendar = contest.calendar
    table, periods = contest.gains[name].to_numpy(), daily_periods(calendar)
    resampled, gain = periods * bootstrapped_means(table), float(periods * table.mean())
    shape, count = moments(table.mean(axis=1)), len(table)
    extra = np.mean(
        [
            _a_year(own, "traded", calendar)
            - _matched(own, baseline) * _a_year(baseline, "traded", calendar)
            for own, baseline in zip(contest.timelines, contest.baselines[name], strict=True)
        ]
    )
    break_even = float(cost + gain / extra) if extra > LEAST_TURNOVER else None
    return {
        "gain": gain,
        "interval": np.quantile(resampled, [0.025, 0.975]).tolist(),
        "standard_error": float(resampled.std()),
        "by_seed": (periods * table.mean(axis=0)).tolist(),
        "sharpe": shape[0] * periods**0.5,
        "probabilistic_sharpe": probabilistic_sharpe(*shape, count),
        "deflated_sharpe": probabilistic_sharpe(*shape, count, luckiest_sharpe(trials, 1 / count)),
        "break_even_cost": break_even and max(break_even, 0.0),
    }


def _verdict(against: dict[str, Any], only_holds: bool, days: int, trials: int) -> tuple[str, str]:
    if only_holds:
        return "no edge", (
            "The policy only holds: it hardly trades, or its actions do not depend on its "
            "features. Any difference from the baselines is a matter of when it rebalances."
        )
    if days < LEAST_DAYS:
        return "inconclusive", f"It was tested on {days} days, and {LEAST_DAYS} are needed."
    name = min(against, key=lambda name: against[name]["interval"][0])
    gain, (low, high) = against[name]["gain"], against[name]["interval"]
    figures = f"{gain:+.1%} a year against {name}, with a 95% interval of {low:+.1%} to {high:+.1%}"
    if low > 0 and all(own["deflated_sharpe"] >= 0.95 for own in against.values()):
        return "edge", f"The policy beats both baselines by more than luck: {figures}."
    name = min(against, key=lambda name: against[name]["interval"][1])
    if (most := against[name]["interval"][1]) < WORTHWHILE:
        return "no edge", (
            f"The policy gains {against[name]['gain']:+.1%} a year against {name}, and at most "
            f"{most:+.1%}. That rules out an edge of {WORTHWHILE:.0%}."
        )
    best_of = f" in the best of {trials} trials" * (trials > 1)
    return "inconclusive", f"The policy gains {figures}. Luck{best_of} and an edge both fit that."
