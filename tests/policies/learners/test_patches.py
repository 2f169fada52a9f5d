import importlib
import runpy

import pytest
import stable_baselines3
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback

from barstep.policies.learners.sb3.patches import BootstrapTogether, apply_patches, unmonitored
from barstep.workflows import make_vec_env


@pytest.mark.parametrize(
    "algorithm, options, overrides",
    [
        ("PPO", {"batch_size": 32, "ent_coef": 0.1}, {}),
        ("PPO", {"batch_size": 32, "ent_coef": 0.1}, {"learner.layout": "flat"}),
        ("PPO", {"batch_size": 32}, {"action.type": "discrete"}),
        ("A2C", {}, {}),
    ],
)
def test_learning_ends_where_the_stock_classes_do(algorithm, options, overrides, experiment):
    def weights(kind, steps, is_quick=False):
        short = {"learner.accounts": 4, "learner.episode_bars": 10}
        env = make_vec_env(experiment, short | overrides)
        model = kind("MlpPolicy", env, n_steps=16, seed=3, **options)
        if is_quick:
            apply_patches(model)
        model.learn(steps * env.num_envs, BootstrapTogether() if is_quick else None)
        return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()

    stock = getattr(stable_baselines3, algorithm)
    expected = weights(stock, 48)
    assert (expected - weights(stock, 0)).abs().max() > 1e-3
    torch.testing.assert_close(weights(unmonitored(stock), 48, True), expected, atol=1e-5, rtol=0)


def test_a_checkpoint_needs_none_of_them(policy):
    model = stable_baselines3.PPO.load(policy.path.with_suffix(".sb3.zip"))
    parts = (model, model.policy, model.policy.action_dist, model.rollout_buffer)
    assert all(type(part).__module__.startswith("stable_baselines3") for part in parts)


@pytest.mark.parametrize(
    "module, owner, name",
    [
        ("learners.sb3.patches", RolloutBuffer, "swap_and_flatten"),
        ("learners.sb3.training", BaseCallback, "_on_rollout_start"),
        ("learners.sb3.models", BaseAlgorithm, "_update_info_buffer"),
    ],
)
def test_a_private_part_that_is_gone_is_named(module, owner, name, monkeypatch):
    path = importlib.import_module(f"barstep.policies.{module}").__file__
    monkeypatch.delattr(next(base for base in owner.__mro__ if name in vars(base)), name)
    with pytest.raises(ImportError, match=f"'{name}' in stable-baselines3"):
        runpy.run_path(path, run_name=f"barstep.policies.{module}")
