"""Changing anything that became known after an instant changes no observation or order up to it.

The true instants come from each market's hours, and barstep sees only a vendor's stamps.
"""

import numpy as np
import pandas as pd
import pytest

from barstep.engine.data.bars import ReadOptions
from barstep.engine.features.registry import resolve
from barstep.engine.reports.benchmark import make_benchmark
from barstep.engine.simulation.market_data import MarketData
from barstep.engine.simulation.replay import replay
from barstep.engine.simulation.setup import Setup
from barstep.workflows import read_bars
from support import busy_policy
from support.timelines import MARKETS, MINUTES, STAMPS, stamped, true_rows

# Each has a change of clocks, in New York or in London and Sydney.
DATES = {
    "5m": ("2023-03-06", "2023-03-17"),
    "1h": ("2023-03-06", "2023-04-03"),
    "1d": ("2023-02-06", "2023-04-28"),
    "1w": ("2023-01-02", "2023-06-25"),
    "1mo": ("2022-09-01", "2023-08-31"),
}
SIDE_INPUTS = ("column", "turbulence", "benchmark", "statements")


def pick(random, choices):
    return list(choices)[random.integers(len(choices))]


class World:
    """Bars and side inputs, each on a market, an interval, a stamp and a clock drawn by chance."""

    def __init__(self, seed, folder):
        self.random, self.folder = np.random.default_rng(seed), folder
        self.market = pick(self.random, MARKETS)
        self.interval = list(STAMPS)[seed % len(STAMPS)]
        self.read = {"timezone": MARKETS[self.market].zone}
        self.sunday = pick(self.random, ("Sunday before", "Sunday after"))
        self.tables = {"bars": self._bars()}
        self.tables |= {name: self._side(name) for name in SIDE_INPUTS[:3]}
        self.tables["statements"] = self._statements()

    def _bars(self):
        market, interval = MARKETS[self.market], self.interval
        dates = DATES[interval]
        if (self.market, interval) == ("Riyadh", "1w"):
            dates = tuple(pd.to_datetime(dates) - pd.Timedelta(days=1))
        self.closes = true_rows(self.market, interval, *dates)["end"]
        shorter = {"1h": "5m", "1d": "1h", "1w": "1d", "1mo": "1d"}.get(interval)
        # With no holidays and half days, these rows fit a real calendar only in March.
        fits_calendar = interval in MINUTES or self.market == "coins"
        if market.exchange and fits_calendar:
            self.read["exchange"] = market.exchange
        if shorter and (shorter == "1d" or "exchange" in self.read) and self.random.random() < 0.5:
            self.read["interval"], interval = interval, shorter
        stamps = STAMPS[interval]
        if self.market in ("coins", "currencies") and interval == "5m":
            self.read["stamps"] = pick(self.random, stamps)  # No opening bell gives them away.
            stamps = [self.read["stamps"]]
        elif self.market == "Riyadh" and interval != "1d":
            stamps = ["last day"] if interval == "1mo" else stamps[:2]  # They show its weekend.
        return self._table(self.market, interval, stamps, dates)

    def _side(self, name):
        interval = pick(self.random, STAMPS)
        stamps = STAMPS[interval]
        if name == "benchmark":  # It is refused unless it can be matched exactly.
            interval, stamps = "1d", STAMPS["1d"]
        # A date alone cannot say which market's it is.
        is_dated = not {interval, self.interval} & MINUTES.keys()
        market = self.market if is_dated else pick(self.random, MARKETS)
        first, last = map(pd.Timestamp, DATES[self.interval])
        margin = pd.Timedelta(days=150 if interval in ("1w", "1mo") else 20)
        return self._table(market, interval, stamps, (first - margin, last + margin))

    def _table(self, market, interval, stamps, dates):
        rows, stamp = true_rows(market, interval, *dates), pick(self.random, stamps)
        if stamp.startswith("Sunday"):  # Rows that share their stamps share their weeks.
            stamp = "Sunday after" if market == "coins" else self.sunday
        clocks = ("utc", "offset", "plain") if market == self.market else ("utc", "offset")
        times = stamped(rows, market, stamp, pick(self.random, clocks))
        values = 100 + self.random.normal(size=len(rows))
        return pd.DataFrame({"time": times, "value": values, "known": rows["end"]})

    def _statements(self):
        """One is filed every other evening in New York."""
        days = pd.date_range(*DATES[self.interval], freq="2D")
        known = (days + pd.Timedelta(hours=17)).tz_localize("America/New_York").tz_convert("UTC")
        values = 100 + self.random.normal(size=len(days))
        return pd.DataFrame({"time": days, "value": values, "known": known})

    def trade(self, changed_after=None, changed=()):
        """The observations and the orders, by bar."""
        tables, paths = {}, {name: str(self.folder / f"{name}.parquet") for name in SIDE_INPUTS}
        for name, table in self.tables.items():
            is_changed = table["known"] > changed_after if name in changed else False
            tables[name] = table[["time"]].assign(close=table["value"] * (1 + 0.01 * is_changed))
        tables["column"] = tables["column"].rename(columns={"close": "mine"})
        filed = tables["statements"].set_axis(["published", "eps"], axis="columns")
        tables["statements"] = filed.assign(symbol="A", **{"period end": "2022-06-30"})
        for name, path in paths.items():
            tables[name].to_parquet(path)

        read = self.read | {"columns": paths["column"], "fundamentals": paths["statements"]}
        bars = read_bars({"A": tables["bars"]}, read)
        requests = ({"name": "price"}, {"name": "column", "column": "mine"}, {"name": "eps"})
        setup = Setup(
            symbols=bars.symbols,
            calendar=bars.calendar,
            features=tuple(resolve(request).changed(mean=100.0) for request in requests),
            risk={"turbulence": 0.9, "turbulence_series": paths["turbulence"]},
            turbulence_levels=((0.0, 101.0), (1.0, 101.0)),
        )
        market_data, rows, seen = MarketData.prepare(setup, bars), range(len(bars)), []
        if bars.periods.marks != "unknown":
            make_benchmark(paths["benchmark"], market_data, rows, ReadOptions(**self.read))
        policy = busy_policy(setup)
        history = replay(
            market_data, rows, lambda inputs: (seen.append(inputs), policy.act(inputs))[1]
        )
        return np.column_stack(
            [np.concatenate(seen), market_data.conditions.turbulence, history.orders]
        )


@pytest.mark.parametrize("seed", range(60))
def test_nothing_is_seen_before_it_is_known(seed, tmp_path):
    world = World(seed, tmp_path)
    expected = world.trade()
    assert len(world.closes) - 1 <= len(expected) <= len(world.closes)
    ends_of_days = np.flatnonzero(world.closes.diff(-1) != world.closes.diff(-1).mode()[0])
    rows = [*world.random.integers(len(expected), size=2), pick(world.random, ends_of_days)]
    for row in rows:
        found = world.trade(world.closes[row], world.tables)
        np.testing.assert_array_equal(found[: row + 1], expected[: row + 1])

    # Each input does reach the policy, or all this would hold for one that is never read.
    for name in ("column", "turbulence", "statements"):
        found = world.trade(pd.Timestamp("2000", tz="UTC"), [name])
        assert not np.array_equal(found[-1], expected[-1], equal_nan=True)
