"""The direct learner's own arithmetic, against the engine and against plain loops."""

import numpy as np
import pytest
import torch

from barstep.engine.simulation.replay import replay
from barstep.policies.learners.direct.book import Book
from barstep.policies.learners.direct.evidence import HeldOut, held_out_returns, trust_of
from barstep.policies.learners.direct.folds import Folds
from barstep.policies.learners.direct.following import followed, targets_of
from barstep.policies.learners.direct.market import Market
from barstep.policies.learners.direct.network import CrossSectionActor, Scorers, inputs_of
from barstep.policies.learners.direct.profit import profits_of, weights_of
from barstep.policies.settings import Learner
from support import NAN, fitted_market_data, market_data_of, panel, rough_market, smooth_market

SHORTING = {"shorting": True}
BOOKS = {
    "long": {},
    "shorting": {"account": SHORTING},
    "neutral": {"account": SHORTING, "risk": {"max_net": 0}},
    "futures": {"account": SHORTING | {"type": "futures"}, "risk": {"max_gross": 3}},
}


def market_data_for(frame, **settings):
    learner, features = {"algorithm": "direct"}, [{"column": "mine"}, "market_return"]
    settings = {"learner": learner, "features": features, "action": {"band": 0}} | settings
    return fitted_market_data(frame.drop(columns="volume"), **settings)


def random_scorers(market_data, book, folds=1):
    torch.manual_seed(0)
    scorers = Scorers(folds, market_data.setup, Learner(network=(4,)), book).requires_grad_(False)
    scorers.linear.normal_(), scorers.output.normal_(), scorers.timing.fill_(0.5 * book.is_free)
    scorers.is_deep.fill_(True)
    return scorers


def acting(actor):
    return lambda observations: actor(torch.from_numpy(observations)).numpy()


@pytest.mark.parametrize("kind", BOOKS)
def test_the_twin_earns_what_the_engine_does(kind):
    # No weekends: the engine books their borrow fee a bar later than the twin does.
    frame = smooth_market(200, "ABCDEF", freq="D")
    # The engine sizes an order at the close. Where the open repeats it, the two can be compared.
    frame["open"] = frame.groupby("symbol")["close"].shift().fillna(frame["close"])
    frame["funding_rate"] = 0.002 * np.sin(np.arange(len(frame)) / 50)
    costs = {"commission": {"A": 0.004, "default": 0.001}, "slippage": 0.001, "borrow": 0.5}
    market_data = market_data_for(frame.drop(columns=["high", "low"]), costs=costs, **BOOKS[kind])
    rows, book = range(5, 200), Book.of(market_data.setup, 4.0, is_wide=True)
    scorers, market = random_scorers(market_data, book), Market(market_data, rows, 0.0, "cpu")

    stretch = market.stretch(slice(0, len(rows)), np.arange(6))
    scores = scorers.scaled(inputs_of(stretch.observations, stretch.live, book), stretch.live)
    aims = book.aims(scores, stretch.live, stretch.observations)
    targets = targets_of(aims, scorers.pace.sigmoid())
    weights = weights_of(targets, stretch, book)
    twin, free = (profits_of(weights, stretch, book, k)[0, 1:-1].numpy() for k in (1.0, 0.0))

    history = replay(market_data, rows, acting(CrossSectionActor(scorers, book, trust=1.0)))
    earned = history.equity[2:] / history.equity[1:-1] - 1
    np.testing.assert_allclose(history.actions, targets[0], atol=1e-5)
    assert np.corrcoef(twin, earned)[0, 1] > 0.999
    # The twin does not trade back the drift of prices, which is a small part of the costs.
    assert abs(twin.mean() - earned.mean()) < 0.05 * (free - twin).mean()


def test_a_move_that_no_order_could_catch_goes_to_the_earlier_target():
    # A opens 10% up on its third bar, at the limit, and has no fifth bar.
    closes = [100, 100, 110, 121, NAN, 60.5, 60.5, 66.55]
    opens = [100, 100, 110, 115, NAN, 115, 60.5, 60.5]
    bars = panel(A={"open": opens, "close": closes}, B=[10.0] * 8)
    market_data = market_data_of(bars, layout="cross-section", costs={"price_limit": 0.095})
    returns = Market(market_data, range(8), 0.0, "cpu").stretch(slice(0, 8), np.arange(1)).returns
    # The first target is filled at 100, the third at 115, and the sixth at 60.5.
    expected = [0.15, 0, 60.5 / 115 - 1, 0, 0, 0, 0.1, 0]
    np.testing.assert_allclose(returns[:, 0], expected, atol=1e-6)


@pytest.mark.parametrize("length, symbols", [(1, 3), (64, 3), (65, 3), (5000, 2), (20, 1500)])
@pytest.mark.parametrize("speed", [0.001, 0.4, 1.0])
def test_targets_follow_their_aims_as_in_a_loop(length, symbols, speed):
    aims = np.random.default_rng(0).normal(size=(length, symbols)).astype(np.float32)
    expected, last = [], np.ones(symbols)
    for aim in aims:
        expected.append(last := last + speed * (aim - last))
    found = followed(torch.tensor(aims), speed, torch.ones(symbols))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("every", [None, "1w"])
def test_the_evidence_is_what_the_actor_earns_in_the_engine(every):
    market_data = market_data_for(rough_market(2400), action={"every": every, "band": 0.1})
    rows, book = range(5, 2400), Book.of(market_data.setup, 4.0, is_wide=False)
    scorers, market = random_scorers(market_data, book), Market(market_data, rows, 0.0, "cpu")
    [found] = held_out_returns([scorers], np.zeros(len(market), int), book, market, market_data)
    for trust, returns in ((1.0, found.book), (0.0, found.baseline)):
        equity = replay(market_data, rows, acting(CrossSectionActor(scorers, book, trust))).equity
        np.testing.assert_allclose(returns, equity[1:] / equity[:-1] - 1, atol=1e-5)


@pytest.mark.parametrize("kind", BOOKS)
def test_the_order_of_symbols_and_those_outside_the_universe_do_not_matter(kind):
    market_data = market_data_for(smooth_market(100), **BOOKS[kind])
    book = Book.of(market_data.setup, 4.0, is_wide=True)
    actor = CrossSectionActor(random_scorers(market_data, book, folds=3), book, trust=0.7)
    seen = torch.randn(40, market_data.setup.size)
    seen[:, 0], seen[:, 1] = 1 / 30, torch.arange(40) < 30
    order = torch.randperm(40)
    torch.testing.assert_close(actor(seen[order]), actor(seen)[order])
    torch.testing.assert_close(actor(seen[:30]), actor(seen)[:30])
    assert not actor(seen)[30:].any()


@pytest.mark.parametrize("kind", ["long", "neutral"])
def test_a_hedged_book_takes_no_bet_on_beta(kind):
    features = [{"name": "beta", "window": 120}, {"name": "volatility", "window": 60}]
    setup = fitted_market_data(smooth_market(200), features=features, **BOOKS[kind]).setup
    setup = setup.changed(layout="cross-section")
    random = torch.Generator().manual_seed(0)
    seen, live = torch.randn(200, setup.size, generator=random) / 2, torch.ones(200)
    betas = seen[:, setup.input_labels.index("beta(window=120)")]
    scores = betas + torch.randn(200, generator=random) / 2

    def bet(hedge):
        aims = Book.of(setup, 0.2, is_wide=True, hedge=hedge).aims(scores, live, seen)
        return (aims @ (betas - betas.mean())).item()

    assert bet(hedge=False) > 0.03
    assert bet(hedge=True) == pytest.approx(0, abs=1e-3)


def test_a_fold_learns_from_nothing_near_its_own_dates():
    days = np.arange(100.0)
    folds = Folds.over(days, 4)
    assert np.bincount(folds.of(days)).tolist() == [25] * 4
    assert np.flatnonzero(~folds.learnable(days)[1]).tolist() == list(range(22, 53))
    assert folds.of(np.array([110.0, 130.0])).tolist() == [0, 1]


def test_more_of_the_baseline_is_no_evidence():
    market, own = np.random.default_rng(0).normal(0.001, 0.01, (2, 2500))
    own = own - own.mean()
    assert abs(HeldOut(np.arange(2500), 2 * market + own, market).t_statistic()) < 0.3
    with_alpha = HeldOut(np.arange(2500), 2 * market + own + 0.001, market)
    assert with_alpha.t_statistic() == pytest.approx(0.001 / 0.01 * 50, abs=0.3)
    assert [trust_of(t, 1.5) for t in (-3, 1.5, 1.875, 9)] == [0, 0, 0.5, 1]
