import pytest

from barstep.workflows import backtest, train
from support import MARKET_DATA, needs_market_data

pytestmark = needs_market_data


@pytest.mark.parametrize(
    "market, dates, end, periods, most_costs",
    [
        ("dow30", {"start": "2009", "end": "2015"}, "2023", 252, 0.02),
        ("crypto", {"start": "2020", "end": "2020"}, "2021-06", 8760, 0.10),
    ],
)
def test_the_default_policy_does_not_churn(market, dates, end, periods, most_costs, tmp_path):
    policy = train({"data": MARKET_DATA / market, "train": dates}, tmp_path / "policy.zip")
    run = backtest(policy, MARKET_DATA / market, end=end)
    assert not run.metrics["in_sample"]
    elapsed = (run.equity.index[-1] - run.equity.index[0]).total_seconds() / (365 * 86_400)
    assert run.metrics["periods_per_year"] == pytest.approx((len(run.equity) - 1) / elapsed)
    assert run.metrics["periods_per_year"] == pytest.approx(periods, rel=0.002)
    assert run.metrics["exposure"] > 0.5
    assert run.metrics["cost_per_year"] < most_costs
    assert run.equity.equals(
        backtest(policy, MARKET_DATA / market, end=end, engine="replay").equity
    )


def test_the_dow_jones_index_as_a_benchmark():
    overrides = {"report.benchmark": str(MARKET_DATA / "dow30" / "index" / "DJI.csv.gz")}
    run = backtest(
        "buy-and-hold",
        MARKET_DATA / "dow30",
        start="2016-01-04",
        end="2020-05-08",
        overrides=overrides,
        engine="replay",
    )
    assert run.metrics["benchmark"]["total_return"] == pytest.approx(0.419, abs=5e-4)
    assert "DOW" not in set(run.fills.symbol)
