"""No action from outside reaches a kernel unless it has a meaning."""

import numpy as np
import pytest

from barstep.engine.errors import PolicyError
from barstep.workflows import make_env, make_vec_env

PAIR = {
    "symbols": ["A", "B"],
    "account.shorting": True,
    "action": {"type": "pairs", "arms": {"history": [30], "window": [20]}},
    "learner": {"algorithm": "bandit", "layout": "flat"},
}
DISCRETE = {"discrete": {"action.type": "discrete"}, "pairs": PAIR}


@pytest.fixture(params=[make_env, make_vec_env])
def started(request, experiment):
    """Gives a new environment, and the shape of its actions."""

    def start(changes):
        env = request.param(experiment, {"learner.accounts": 3} | changes)
        if request.param is make_env:
            env.reset(seed=0)
            return env, env.action_space.shape
        env.reset()
        return env, (env.num_envs, *env.action_space.shape)

    return start


@pytest.mark.parametrize("changes", DISCRETE.values(), ids=DISCRETE)
def test_only_a_choice_that_exists_is_taken(started, changes):
    env, shape = started(changes)
    last, bars = env.action_space.n - 1, env.episodes.accounts.bar.copy()
    for wrong in (10**9, last + 1, -1, 0.5, np.nan, np.inf, -np.inf):
        actions = np.zeros(shape, type(wrong))
        actions.flat[-1] = wrong
        with pytest.raises(PolicyError, match=f"from 0 to {last}, but is {wrong}"):
            env.step(actions)
    assert (env.episodes.accounts.bar == bars).all()
    for right in (0, last, float(last), True):
        env.step(np.full(shape, right))


@pytest.mark.parametrize("changes", [{}, *DISCRETE.values()], ids=["weights", *DISCRETE])
def test_what_is_not_an_array_of_the_right_shape_is_refused(started, changes):
    env, shape = started(changes)
    for wrong in (None, "1", 10**30, [[1], [1, 1]], {}, np.zeros(shape, complex)):
        with pytest.raises(PolicyError, match="array of numbers"):
            env.step(wrong)
    for wrong in ([], np.zeros((2, *shape)), np.zeros(99)):
        with pytest.raises(PolicyError, match="must be shaped"):
            env.step(wrong)


def test_actions_by_symbol_are_not_taken_for_actions_by_account(experiment):
    env = make_vec_env(experiment, {"learner": {"layout": "flat", "accounts": 3}})
    env.reset()
    with pytest.raises(PolicyError, match=r"shaped \(3, 4\), but are shaped \(4, 3\)"):
        env.step(np.zeros((4, 3)))


@pytest.mark.parametrize("kind", ["weights", "shares", "cash"])
def test_a_number_is_clipped_and_nan_leaves_the_holding(started, kind):
    def holdings(*actions):
        env, shape = started({"action.type": kind, "account.shorting": True})
        for action in actions:
            env.step(np.full(shape, action))
        return env.episodes.accounts.holdings

    bought = holdings(1.0)
    assert bought.any()
    np.testing.assert_array_equal(holdings(np.inf), bought)
    np.testing.assert_array_equal(holdings(-(10**9)), holdings(-1.0))
    assert not holdings(np.nan).any()
