"""Stable-Baselines3 on many symbols, and PPO on an account that can short."""

import numpy as np
import pytest
from pytest import approx

from barstep.engine.synthetic import planted_market
from barstep.policies.environments.episodes import Episodes
from barstep.policies.environments.subsets import random_subset
from barstep.policies.learners.sb3.overshoot import ChargeOvershoot
from barstep.policies.settings import Learner
from barstep.workflows import backtest, read_bars, train
from support import fitted_market_data, market_data_of, panel

SIGNAL = [{"column": "signal"}]


def test_a_subset_trades_as_its_symbols_do_in_the_whole_account():
    settings = {"features": SIGNAL, "risk": {"max_weight": 0.004}, "costs": {"min_commission": 1}}
    whole = fitted_market_data(planted_market(128, 80), **settings)
    subset = random_subset(whole, range(80), np.random.default_rng(0))
    columns = [whole.bars.symbols.index(symbol) for symbol in subset.bars.symbols]
    assert len(columns) == 64
    both = [(market_data, market_data.new_accounts(bar=10)) for market_data in (whole, subset)]
    for market_data, accounts in both:
        market_data.step(accounts, np.zeros(market_data.outputs))
    np.testing.assert_allclose(both[1][1].holdings, both[0][1].holdings[:, columns])
    seen, seen_in_subset = (market_data.observe(accounts) for market_data, accounts in both)
    np.testing.assert_allclose(seen_in_subset, seen[columns], rtol=0.01)


@pytest.mark.parametrize("algorithm", ["ppo", "td3"])
def test_a_wide_training_meets_more_dates_than_it_has_steps(algorithm, monkeypatch, tmp_path):
    met, symbols, step = set(), set(), Episodes.step

    def noted(episodes, actions):
        met.update(episodes.accounts.bar.tolist())
        symbols.update(episodes.market_data.bars.symbols)
        return step(episodes, actions)

    monkeypatch.setattr(Episodes, "step", noted)
    learner = {"algorithm": algorithm, "steps": 100, "checkpoints": 2}
    experiment = {"data": planted_market(520, 400), "features": SIGNAL, "learner": learner}
    policy = train(experiment | {"risk": {"turbulence_window": 10}}, tmp_path / "policy.zip")
    assert len(policy.setup.symbols) == 520
    assert len(met) > 200
    assert len(symbols) > 128


def test_noise_beyond_the_limit_is_charged_as_a_trade():
    bars = panel(A=[10, 11, 10, 11], B=[10, 11, 10, 11], C=[np.nan] * 3 + [10])
    settings = {"action": {}, "account": {"shorting": True}, "costs": {"commission": 0.01}}
    episodes = Episodes(market_data_of(bars, **settings), range(3), Learner(cost_aversion=2), 1)
    charge = ChargeOvershoot(episodes)
    for actions in (np.array([[3.0], [-1.0], [9.0]]), np.array([[1.5], [-1.0], [5.0]])):
        episodes.step(clipped := actions.clip(-1, 1) * [[1], [1], [0]])
        charge.locals = {"actions": actions, "clipped_actions": clipped, "rewards": np.zeros(3)}
        charge._on_step()
    # A's overshoot fell by 1.5. Half of each target fits, and a typical return is 9.56%.
    assert charge.locals["rewards"] == approx([-1.5 * 0.5 * 0.02 / 0.0956, 0, 0], rel=0.001)


def test_ppo_sells_short_on_a_planted_edge_in_a_rising_market(tmp_path):
    bars = read_bars(planted_market(30, 4000, edge=0.0008, drift=0.0003, seed=301))
    experiment = {
        "data": bars,
        "train": {"end": bars.stamp(1999)},
        "features": [{"column": name} for name in ("signal", "decoy_1", "decoy_2", "decoy_3")],
        "account": {"shorting": True},
        "learner": {"algorithm": "ppo", "seed": 301},
    }
    run = backtest(train(experiment, tmp_path / "policy.zip"), bars, engine="replay")
    assert (run.holdings < 0).any(axis=None)
    assert run.metrics["verdict"] == "edge"
