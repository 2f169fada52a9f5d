"""Making each feature earn its place in the network."""

from collections.abc import Sequence
from typing import Any

import torch
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy


def shrink_idle_features(policy: BasePolicy, is_feature: Sequence[bool], strength: float) -> None:
    """After each update, pull every feature's first-layer weights towards zero: a group lasso.

    Adam moves a weight by about its learning rate times the signal-to-noise ratio of its gradient,
    so a feature survives only while that ratio stays above `strength`. Without this a network
    fits the noise in useless features, and pays to trade on it.
    """
    owner: Any = getattr(policy, "actor", policy)
    acting: list[torch.nn.Module] = [getattr(owner, "q_net", owner)]
    if isinstance(policy, ActorCriticPolicy):
        acting = [policy.mlp_extractor.policy_net, policy.action_net]
    layers = (layer for part in acting for layer in part.modules())
    weight = next(layer for layer in layers if isinstance(layer, torch.nn.Linear)).weight
    pull = strength * torch.tensor(is_feature, device=weight.device)

    @torch.no_grad()
    def shrink(optimizer: torch.optim.Optimizer, *_: Any) -> None:
        size = weight.square().mean(dim=0).sqrt().clamp_min(1e-12)
        weight.mul_((1 - pull * optimizer.param_groups[0]["lr"] / size).clamp_min(0))

    owner.optimizer.register_step_post_hook(shrink)
