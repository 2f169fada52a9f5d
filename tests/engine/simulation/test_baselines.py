import numpy as np
from pytest import approx

from barstep.workflows import backtest
from support import FREE, NAN, panel, smooth_market


def run(name, data, **options):
    return backtest(name, data, engine="replay", overrides={"costs": FREE}, **options)


def test_equal_weight_rebalances_on_the_first_bar_of_each_month_even_on_hourly_bars():
    result = run("equal-weight", smooth_market(1500, freq="h"))
    assert sorted(set(result.orders.time.astype(str))) == ["2020-01-01", "2020-02-01", "2020-03-01"]
    decided = result.orders.set_index(["time", "symbol"]).quantity.loc["2020-02-01"]
    values = (result.holdings.loc["2020-02-01 00:00"] + decided) * result.closes.loc[
        "2020-02-01 00:00"
    ]
    assert values.to_numpy() == approx([result.equity.equity["2020-02-01 00:00"] / 4] * 4)


def test_equal_weight_takes_in_a_listing_at_the_next_month():
    result = run("equal-weight", panel(A=[10] * 40, B=[NAN] * 10 + [10] * 30))
    assert result.weights.loc["2024-02-01"].tolist() == [1, 0]
    assert result.weights.loc["2024-02-02"].tolist() == [0.5, 0.5]


def test_buy_and_hold_buys_once_even_through_a_gap():
    result = run("buy-and-hold", panel(A=[10, 10, 10, 10, 30] + [30] * 40, B=[5, NAN] + [5] * 43))
    assert result.fills.symbol.tolist() == ["A", "B"]
    assert result.metrics["total_return"] == approx(1.0)


def test_min_variance_matches_the_closed_form_on_past_returns():
    frame = smooth_market(300)
    result = run("min-variance", frame, start="2021-02-01")
    returns = frame.pivot(index="time", columns="symbol", values="close").pct_change()
    inverse = np.linalg.inv(returns.loc[:"2021-02-01"].tail(252).cov()).sum(axis=1)
    values = result.orders.quantity[:4].to_numpy() * result.closes.iloc[0].to_numpy()
    assert values / 100_000 == approx(inverse / inverse.sum(), abs=1e-4)
