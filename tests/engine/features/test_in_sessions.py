"""A session computes features on a recent window, and must trade as a backtest does."""

import numpy as np

from barstep.engine.features import register_feature, registry
from barstep.workflows import backtest
from barstep.workflows.sessions import paper
from support.sessions import busy_file, coin_market, table

FEATURES = [
    {"name": "price_volume", "windows": [4], "long_window": 0, "cross": "rank"},
    {"name": "return", "interval": "1d", "cross": "zscore"},
    {"name": "volatility", "window": 3, "interval": "4h"},
    {"name": "market_return", "interval": "1d"},
    "lead",
]


def test_a_replayed_session_follows_the_backtest_across_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_DEFINITIONS", dict(registry._DEFINITIONS))

    @register_feature("lead", scope="panel")
    def lead(bars):
        returns = bars["close"] / bars["close"].shift(3)
        return returns.div(returns.where(bars.members).mean(axis=1), axis=0)

    market, path = coin_market(500).drop([430, 431, 432]), tmp_path / "bars.parquet"
    market.to_parquet(path)
    policy = busy_file(tmp_path / "policy.zip", path, "2020-01-15", features=FEATURES)
    paper(policy, tmp_path / "session", replay=path, start="2020-01-18", end="2020-01-19T05:00")
    paper(None, tmp_path / "session", end="2020-01-20")
    run = backtest(policy, path, start="2020-01-18", end="2020-01-20")
    assert len(run.fills) > 50
    equity = table(tmp_path / "session", "SELECT equity FROM closes ORDER BY bar")["equity"]
    np.testing.assert_allclose(equity, run.equity["equity"], rtol=1e-9)
