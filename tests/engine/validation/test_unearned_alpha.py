"""Interest, leverage, funding, risk controls and a universe, none of which is skill."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from pytest import approx

from barstep.engine.data.bars import read_bars
from barstep.engine.features import Feature
from barstep.engine.simulation.replay import replay
from barstep.engine.validation.baselines import free_baselines
from barstep.engine.validation.comparison import compare_run, performance_above_cash
from barstep.engine.validation.verdict import judge, search_score
from support import market_data_of, panel
from support.traps import frame_of, one_factor

BARS, SYMBOLS = 1000, 8


def market(drift=0.0, extra=0.0, **columns):
    prices = one_factor(np.random.default_rng(1000), BARS, np.ones(SYMBOLS), drift, extra=extra)
    return read_bars(frame_of(*prices[:2], **columns))


def of_returns(returns):
    """Each bar opens a little way from the close before it."""
    closes = 100 * np.exp(np.cumsum(returns, axis=0))
    gaps = np.random.default_rng(1).normal(0, 0.003, closes.shape)
    opens = np.r_[closes[:1], closes[:-1]] * np.exp(gaps)
    return read_bars(frame_of(opens, closes))


def compared(bars, weights, **settings):
    """`weights` are spread over the bars and the symbols."""
    settings["account"] = {"cash": 1e5, "shorting": True} | settings.get("account", {})
    market_data, rows = market_data_of(bars, exact_weights=True, **settings), range(len(bars))
    history = replay(market_data, rows, weights * np.ones(bars.present.shape))
    return compare_run(history, market_data, rows, {}, ())


def assert_no_alpha(comparison, within=0.003):
    figures = judge(comparison)
    assert (figures["verdict"], figures["alpha"]) == ("no edge", approx(0, abs=within))


@pytest.mark.parametrize("kind", ["cash", "margin", "futures"])
@pytest.mark.parametrize("exposure", [0.0, 0.3, -0.5])
def test_interest_is_no_alpha(kind, exposure):
    rates = np.repeat(np.linspace(0.02, 0.2, BARS)[:, None], SYMBOLS, axis=1)
    account = {"type": kind, "cash_rate": "rate"}
    comparison = compared(market(rate=rates), exposure / SYMBOLS, account=account)
    assert comparison.yearly("riskless") == approx(0.11, abs=0.001)
    assert_no_alpha(comparison)


def test_nor_does_it_give_cash_a_sharpe_ratio():
    bars = market()
    (timeline,) = compared(bars, 0.0, account={"cash_rate": 0.05}).timelines
    figures = performance_above_cash(timeline, bars.calendar)
    assert (figures["cagr"], figures["sharpe"]) == (approx(np.expm1(0.05), abs=1e-4), None)


def test_an_edge_is_the_same_whatever_cash_earns():
    sides = np.tile([1.0, -1.0], SYMBOLS // 2)
    bars = market(extra=0.001 * sides)
    plain, paid = (
        judge(compared(bars, 0.1 * sides, account={"cash_rate": rate})) for rate in (0.0, 0.1)
    )
    assert (paid["verdict"], paid["alpha"]) == ("edge", approx(plain["alpha"], rel=0.02))


@pytest.mark.parametrize(
    "account, alpha",
    [
        pytest.param({"type": "futures", "cash_rate": 0.05}, 0, id="futures"),
        pytest.param({"type": "margin", "cash_rate": 0.05, "loan_rate": 0.05}, 0, id="fair-loan"),
        pytest.param({"type": "margin", "cash_rate": 0.05, "loan_rate": 0.0}, 0, id="cheap-loan"),
        # It borrows 1.5 times its equity, at 3 points over the cash rate.
        pytest.param({"type": "margin", "cash_rate": 0.05, "loan_rate": 0.08}, -0.045, id="dear"),
    ],
)
def test_leverage_on_a_rising_market_is_no_alpha(account, alpha):
    comparison = compared(market(0.001), 2.5 / SYMBOLS, account=account, risk={"max_gross": 3})
    figures = judge(comparison)
    assert (figures["verdict"], figures["alpha"]) == ("no edge", approx(alpha, abs=0.01))
    assert figures["beta"] == approx(2.5, abs=0.02)


@pytest.mark.parametrize("side", [1, -1])
def test_funding_that_the_whole_market_earns_is_no_alpha(side):
    bars = market(funding_rate=np.full((BARS, SYMBOLS), -0.001 * side))
    assert_no_alpha(compared(bars, 0.9 * side / SYMBOLS, account={"type": "futures"}), 0.01)


def test_choosing_the_symbols_that_earn_it_is():
    sides = np.tile([1.0, -1.0], SYMBOLS // 2)
    bars = market(funding_rate=np.tile(-0.001 * sides, (BARS, 1)))
    assert judge(compared(bars, 0.1 * sides, account={"type": "futures"}))["verdict"] == "edge"


def trending_market():
    """Each symbol rises or falls for 100 bars at a time, and ends where it began."""
    random = np.random.default_rng(1000)
    drifts = np.where((np.arange(BARS)[:, None] + 25 * np.arange(SYMBOLS)) // 100 % 2, 1, -1)
    noise = random.normal(0, 0.01, drifts.shape)
    return of_returns(0.004 * drifts + noise - noise.mean(axis=0)), drifts


@pytest.mark.parametrize(
    "control, sides",
    [
        *product(["stop_loss", "trailing_stop"], [1, -1]),
        pytest.param("trailing_stop", np.tile([1, -1], SYMBOLS // 2), id="neutral"),
    ],
)
def test_a_stop_alone_is_no_edge(control, sides):
    bars = trending_market()[0]
    # Monthly, as the market is: on these trends, rebalancing at other times gains or loses too.
    is_first = np.diff(bars.times.astype("datetime64[M]").astype(int), prepend=0) > 0
    weights = np.where(is_first[:, None], sides / 10, np.nan)
    comparison = compared(bars, weights, risk={control: 0.03})
    figures = judge(comparison)
    assert figures["alpha_interval"][0] > 0
    assert figures["verdict"] != "edge"
    assert "a stop or a volatility target" in figures["reason"]
    assert search_score(comparison)[0] <= max(search_score(compared(bars, weights))[0], 0)


def test_a_volatility_target_alone_is_no_edge():
    random, is_wild = np.random.default_rng(1000), np.arange(BARS)[:, None] // 125 % 2
    moves = random.normal(np.where(is_wild, -0.003, 0.003), np.where(is_wild, 0.02, 0.005))
    bars = of_returns(moves + random.normal(0, 0.002, (BARS, SYMBOLS)))
    risk = {"target_volatility": 0.15, "volatility_window": 10, "max_gross": 3}
    figures = judge(compared(bars, 1 / SYMBOLS, account={"type": "futures"}, risk=risk))
    assert figures["alpha_interval"][0] > 0
    assert figures["verdict"] != "edge"
    assert "a stop or a volatility target" in figures["reason"]


@pytest.mark.parametrize("risk", [{"trailing_stop": 0.03}, {"target_volatility": 0.02}])
def test_skill_is_still_an_edge_under_those_controls(risk):
    bars, drifts = trending_market()
    figures = judge(compared(bars, drifts / 10, risk=risk))
    assert figures["verdict"] == "edge"
    assert figures["checks"]["without_controls"]["gain"] == approx(figures["alpha"], rel=0.25)


def test_a_schedule_alone_is_no_edge_where_rebalancing_pays():
    levels = np.random.default_rng(1000).normal(0, 0.04, (BARS // 5, SYMBOLS)).repeat(5, axis=0)
    bars = of_returns(np.diff(levels, axis=0, prepend=0))
    comparison = compared(bars, 1 / SYMBOLS, action={"every": "1w"})
    monthly = replace(comparison, baselines=free_baselines(bars, range(BARS)))
    assert judge(monthly)["alpha_interval"][0] > 0.02
    assert_no_alpha(comparison)


def test_the_market_is_that_of_the_members():
    members = np.tile(np.arange(SYMBOLS) < 4, (BARS, 1))
    bars = market(extra=np.where(members, 0.002, -0.002))
    assert judge(compared(bars, members / 4))["verdict"] == "edge"
    assert_no_alpha(compared(replace(bars, members=members), members / 4), 0.01)


def test_a_warm_up_that_keeps_out_new_listings_is_no_edge():
    age = np.arange(BARS)[:, None] - np.maximum(np.arange(-4, 16) * 60, 0)
    extra = np.where((age >= 0) & (age < 100), -0.01, 0.0)
    opens, closes, _ = one_factor(np.random.default_rng(1000), BARS, np.ones(20), extra=extra)
    bars = read_bars(frame_of(opens, np.where(age < 0, np.nan, closes)))
    slow = Feature(name="return", parameters={"window": 100}, scope="symbol", warm_up=100)
    market_data, rows = market_data_of(bars, features=[slow]), range(100, BARS)
    is_old = age[100:] >= 100
    history = replay(market_data, rows, is_old / is_old.sum(axis=1, keepdims=True))
    comparison = compare_run(history, market_data, rows, {}, ())
    assert judge(replace(comparison, baselines=free_baselines(bars, rows)))["verdict"] == "edge"
    assert judge(comparison)["verdict"] != "edge"


def test_buy_and_hold_stands_for_the_members_that_it_still_has():
    prices = {"open": [10, 10, 10, 10, 10], "close": [10, 10, 10, 10, 12]}
    members = np.array([[True, True]] * 2 + [[True, False]] * 3)
    bars = replace(panel(A=prices, B=prices), members=members)
    # Half of it is cash once B is sold, but it is regressed on as if it were all in A.
    assert free_baselines(bars, range(5))["buy-and-hold"].tolist() == approx([1e5] * 4 + [1.2e5])


def test_a_neutral_book_is_regressed_on_the_real_market():
    betas, random = np.tile([1.6, 0.4], SYMBOLS // 2), np.random.default_rng(1000)
    bars = read_bars(frame_of(*one_factor(random, BARS, betas, 0.002, noise=0.002)[:2]))
    comparison = compared(bars, np.sign(betas - 1) / SYMBOLS, risk={"max_net": 0})
    assert comparison.days_per_year * comparison.returns.mean() > 0.2
    figures = judge(comparison)
    assert [figures["beta"], figures["alpha"]] == approx([0.6, 0], abs=0.015)
    assert figures["verdict"] != "edge"
