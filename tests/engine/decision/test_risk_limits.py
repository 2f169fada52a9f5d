"""A risk limit only limits: where it does not bind, it changes nothing."""

import json
import zipfile

import numpy as np
import pytest
from pytest import approx

from barstep.engine.simulation.market_data import MarketData
from barstep.engine.simulation.replay import replay
from barstep.policies.runtime.manifest import Manifest
from barstep.policies.runtime.migrations import migrated
from support import ROOT, busy_policy, fitted_market_data, panel, smooth_market, trade
from support.money import assert_same_history


def timid_run(**experiment):
    """The history, observations and planned weights of a policy that holds little."""
    market_data = fitted_market_data(smooth_market(150).assign(volume=1e6), **experiment)
    policy, seen = busy_policy(market_data.setup), []

    def act(observations):
        seen.append(observations.copy())
        actions = policy.act(observations)
        is_long_only_weight = (
            market_data.setup.action.type == "weights" and not market_data.rules.shorting
        )
        return 0.12 * actions - 0.88 if is_long_only_weight else 0.15 * actions

    history = replay(market_data, range(len(market_data.bars)), act)
    sizes = np.maximum(np.abs(history.holdings), np.abs(history.holdings + history.orders))
    return (
        history,
        np.array(seen),
        sizes * market_data.quotes.close / history.equity[:, None],
        market_data,
    )


@pytest.mark.parametrize("limit", ["max_weight", "max_gross"])
@pytest.mark.parametrize(
    "experiment",
    [
        pytest.param({}, id="default"),
        pytest.param({"action": {"band": 0.05}}, id="narrow-band"),
        pytest.param({"account": {"shorting": True}}, id="shorting"),
        pytest.param({"account": {"cash_buffer": 0.2}}, id="cash-buffer"),
        pytest.param({"learner": {"layout": "flat"}}, id="flat"),
        pytest.param({"action": {"type": "cash", "max_cash": 9000, "band": 0.003}}, id="cash"),
    ],
)
def test_a_limit_above_all_that_is_held_changes_no_order_or_observation(experiment, limit):
    free, seen, weights, market_data = timid_run(**experiment)
    # The band can leave the holdings short of their targets, to which the gross limit applies.
    above = weights.max() * 1.001 if limit == "max_weight" else weights.sum(axis=1).max() + 0.1
    assert above < 0.8 and np.count_nonzero(free.filled) > 10
    limited, seen_limited, *_ = timid_run(**experiment, risk={limit: above})
    assert_same_history(limited, free, market_data.quotes.close)
    np.testing.assert_array_equal(seen_limited, seen)


def test_a_holding_at_the_largest_weight_is_not_topped_up_on_every_bar():
    bars = panel(A=[10, 10, 9.9, 9.8, 5, 5])
    history = trade(bars, [[1]] * 6, action={"band": 0.3}, risk={"max_weight": 0.2})
    assert history.orders[:, 0] == approx([20, 0, 0, 0, 16, 0])  # 20% of 900 is 36 shares


def test_a_low_gross_limit_does_not_leave_every_order_inside_the_band():
    history = trade(panel(A=[10] * 2), [[1]], action={"band": 0.3}, risk={"max_gross": 0.2})
    assert history.orders[0, 0] == approx(20)


@pytest.mark.parametrize("version, shares, seen", [(1, 10, 0.5), (2, 10, 0.5), (3, 20, 0.2)])
def test_a_policy_that_was_trained_on_a_scaling_cap_keeps_that_scale(version, shares, seen):
    with zipfile.ZipFile(ROOT / "tests" / "formats" / "1" / "policy.zip") as archive:
        manifest = json.loads(archive.read("manifest.json")) | {"format_version": version}
    manifest["setup"]["risk"]["max_weight"] = 0.2
    stored = Manifest.model_validate(migrated(manifest)).setup
    setup = stored.changed(
        features=(),
        risk=stored.risk.changed(turbulence=None),
        account=stored.account.changed(cash=1000),
        costs=stored.costs.changed(commission=0, slippage=0),
    )
    market_data = MarketData.prepare(setup, panel(A=[10] * 3))
    accounts = market_data.new_accounts()
    market_data.step(accounts, np.zeros(1))  # half of the full weight
    assert (accounts.holdings.item(), market_data.observe(accounts).item()) == approx(
        (shares, seen)
    )
