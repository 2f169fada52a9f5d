"""Backtests of a few target weights on a few bars, whose results can be worked out by hand."""

import pandas as pd

from barstep.workflows import backtest
from support import FREE

DAYS = pd.date_range("2024-01-01", periods=200)  # from a Monday


def run_of(bars, weights, engine, **settings):
    """`weights` maps a row to its targets. The account has 1,000, and settles after 3 days."""
    table = pd.DataFrame(list(weights.values()), DAYS[list(weights)])
    settings = {"costs": FREE, "account.cash": 1000, "account.settle_after_days": 3} | settings
    return backtest(table, bars, engine=engine, overrides=settings | {"read.jumps": "keep"})


def rows_of(table, *columns):
    return [(DAYS.get_loc(row.time), *row[list(columns)]) for _, row in table.iterrows()]
