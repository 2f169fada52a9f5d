"""The recipe `trend`, on closes that have trends planted in them."""

import numpy as np
import pandas as pd
import pytest

from barstep.workflows import backtest, init, train
from barstep.workflows.sessions import paper
from support.sessions import assert_same_orders

VOLATILITIES = {
    "BOND": 0.002,
    "GOLD": 0.01,
    "NOTE": 0.002,
    "OIL": 0.02,
    "WHEAT": 0.02,
    "YEN": 0.005,
}


def trending_market(bars=1500):
    """Each drift is a quarter of the volatility, and turns every 150 bars or so.

    Carry is a noisy view of the drift. Each market has its own holidays.
    """
    random, frames = np.random.default_rng(0), []
    for symbol, volatility in VOLATILITIES.items():
        drift = 0.25 * (-1.0) ** np.cumsum(random.random(bars) < 1 / 150)
        columns = {
            "time": pd.date_range("2010-01-01", periods=bars, freq="B"),
            "symbol": symbol,
            "close": 100 * np.exp(volatility * np.cumsum(drift + random.normal(size=bars))),
            "carry": volatility * (drift + random.normal(size=bars)),
        }
        frames.append(pd.DataFrame(columns)[random.random(bars) > 0.03])
    return pd.concat(frames)


@pytest.mark.parametrize("has_carry", [False, True], ids=["closes", "with-carry"])
def test_it_follows_trends_on_both_sides_and_a_session_trades_alike(has_carry, tmp_path):
    frame = trending_market() if has_carry else trending_market().drop(columns="carry")
    frame.to_parquet(data := tmp_path / "bars.parquet")
    experiment = init("trend", data, tmp_path / "e.yaml")
    policy = train(experiment, tmp_path / "p.zip", overrides={"learner.steps": 2560})
    assert any("carry" in feature.columns for feature in policy.setup.features) == has_carry

    run = backtest(policy, data, report=False)
    # One who knew the drifts would have a Sharpe ratio of 0.25 * sqrt(6 * 261), or 9.9.
    assert run.metrics["sharpe"] > 4
    assert run.metrics["volatility"] == pytest.approx(0.1, rel=0.3)
    assert (run.weights.min() < 0).all()
    sizes = run.weights.abs().mean()
    assert sizes["BOND"] > 4 * sizes["OIL"]

    restart, end = run.equity.index[[20, 40]].map(pd.Timestamp.isoformat)
    paper(policy, folder := tmp_path / "session", replay=data, end=restart)
    paper(None, folder, end=end)
    assert_same_orders(folder, backtest(policy, data, end=end, report=False))
