"""Feature importance, for many features and for a policy that sees a whole cross-section."""

import numpy as np
import pytest
from pytest import approx

from barstep.engine.calendars.calendar import Calendar
from barstep.engine.features import Feature
from barstep.engine.simulation.setup import Setup
from barstep.engine.validation.importance import SampledPolicy


def sampled(act, symbols, features, layout="cross-section", bars=100):
    """After `bars` of features that are 1 or -1, in equal numbers."""
    columns = [
        Feature(name="column", parameters={"column": f"c{n}"}, scope="symbol")
        for n in range(features)
    ]
    setup = Setup(
        symbols=("A",), calendar=Calendar(86_400, "weekdays", 1), layout=layout, features=columns
    )
    policy, roles = SampledPolicy(act, setup, bars), len(setup.symbol_roles)
    observations = np.ones((symbols, setup.size), np.float32)
    observations[:, 0], observations[::2, roles:] = 1 / symbols, -1
    for _ in range(bars):
        policy(observations)
    return policy


@pytest.mark.parametrize("symbols", [8, 3000])
@pytest.mark.parametrize("speed", [1.0, 0.01])
def test_a_tilt_counts_the_same_for_any_number_of_symbols_and_at_any_speed(symbols, speed):
    def act(rows):
        assert len(rows) == symbols
        return rows[:, :1] + speed * ((1 + 0.2 * rows[:, 3:4]) / len(rows) - rows[:, :1])

    importance = sampled(act, symbols, features=2).importance()
    assert importance.by_feature == approx({"column(c0)": 0.2, "column(c1)": 0}, abs=1e-5)
    assert not importance.ignores_features


@pytest.mark.parametrize("weight", [0.0, 0.1])
def test_a_cross_section_that_holds_ignores_its_features(weight):
    assert sampled(lambda rows: np.full((len(rows), 1), weight), 8, features=2).ignores_features


def test_many_features_that_each_matter_little_are_not_ignored():
    policy = sampled(lambda rows: 0.001 * rows[:, 1:].sum(axis=1), 8, 100, "per-symbol")
    assert max(policy.importance().by_feature.values()) == approx(0.001, rel=1e-3)
    assert not policy.ignores_features


def test_a_wide_backtest_pays_for_a_few_bars_more():
    calls = []

    def act(rows):
        calls.append(len(rows))
        return np.zeros((len(rows), 1))

    assert sampled(act, 638, features=170, bars=900).ignores_features
    assert len(calls) == 900 + 2 * 4
