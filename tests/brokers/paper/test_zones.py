"""A session reads its side inputs on the same clock as the backtest does."""

import numpy as np
import pytest

from barstep.engine.errors import DataError
from barstep.workflows.sessions import paper, read_session
from support.sessions import busy_file
from support.venues import BinanceServer


@pytest.mark.parametrize("zone", [None, "Europe/Athens"])
def test_a_turbulence_series_with_no_zone_gives_no_drift(coins, zone, tmp_path):
    times = coins["time"].drop_duplicates()
    fear = np.random.default_rng(0).lognormal(size=len(times))
    times.to_frame().assign(close=fear).to_csv(series := tmp_path / "FEAR.csv", index=False)
    risk = {"turbulence": 0.8, "turbulence_series": str(series)}
    policy = busy_file(tmp_path / "p.zip", coins, "2020-01-08", risk=risk, read={"timezone": zone})
    paper(policy, tmp_path / "session", replay=coins, end="2020-01-11")
    metrics = read_session(tmp_path / "session").metrics
    assert metrics["halted_bars"] > 5
    assert metrics["drift"]["total"] == pytest.approx(0, abs=0.01)


def test_live_bars_beside_a_column_with_no_zone_need_the_setting(stage, coins, tmp_path):
    mine = coins[["time", "symbol"]].assign(mine=np.random.default_rng(0).normal(size=len(coins)))
    mine.to_csv(path := tmp_path / "mine.csv", index=False)
    settings = {"read": {"columns": str(path)}, "features": [{"column": "mine"}]}
    policy = busy_file(tmp_path / "p.zip", coins, "2020-01-08", **settings)
    live = stage(BinanceServer, coins, "2020-01-09 00:30")
    with pytest.raises(DataError, match=r"mine\.csv carry no zone.*read\.timezone"):
        live.run(policy, "2020-01-09 12:00")
    live.run(policy, "2020-01-09 12:00", overrides={"read.timezone": "UTC", "costs.slippage": 0})
    assert len(read_session(live.folder).fills) > 5
