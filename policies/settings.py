"""The settings of learning."""

import math
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import Field

from ..engine.errors import SettingsError
from ..engine.settings import Layout, NonNegative, Settings
from ..engine.simulation.setup import Setup
from ..engine.system.memory import check_fits

Algorithm = Literal["ppo", "a2c", "ddpg", "td3", "sac", "dqn", "bandit"]
Count = Annotated[int, Field(gt=0)]
Width = Annotated[int, Field(gt=0, le=8192)]
_STREAM_NUMBERS = 100  # what an account and Stable-Baselines3 keep for a stream, roughly


class Learner(Settings):
    """How a policy is trained. None takes a default that suits the algorithm and layout.

    window: the bars in an observation. encoder: what reads them before the network does.
    steps: account-bars to learn from. accounts: how many trade side by side.
    cost_aversion: how many times its costs the learner is charged; accounts pay them once.
    exploration: the standard deviation of the noise on continuous actions.
    sparsity: how much evidence a feature needs to be used at all.
    final_fit: learn again on the held-out tail too, for as long as the best checkpoint did.
    ensemble: how many seeds are trained, and have their actions averaged.
    options: passed to the Stable-Baselines3 algorithm.
    """

    algorithm: Algorithm = "ppo"
    layout: Layout = "per-symbol"
    window: Annotated[int, Field(gt=0, le=1000)] = 1
    encoder: Literal["mlp", "cnn", "shuffled-cnn"] = "mlp"
    network: Annotated[tuple[Width, ...], Field(max_length=64)] | None = None
    activation: Literal["tanh", "relu"] | None = None
    reward: Literal["value", "return", "log_return", "sharpe", "sortino"] = "return"
    cost_aversion: NonNegative = 1.5
    exploration: Annotated[float, Field(gt=0, le=2)] = 0.75
    sparsity: Annotated[float, Field(ge=0, le=1)] | None = None
    weight_decay: NonNegative | None = None
    steps: Count | None = None
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    accounts: Annotated[int, Field(gt=0, le=65_536)] | None = None
    episode_bars: Annotated[int, Field(ge=2)] = 512
    holdout: Annotated[float, Field(ge=0, le=0.5)] = 0.1
    checkpoints: Annotated[int, Field(gt=0, le=1000)] = 4
    final_fit: bool | None = None
    ensemble: Annotated[int, Field(gt=0, le=32)] = 1
    device: Annotated[str, Field(pattern=r"^(cpu|cuda(:\d+)?|mps)$")] = "cpu"
    threads: Annotated[int, Field(gt=0, le=256)] = 1
    start_from: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)


def check_size(learner: Learner, setup: Setup, options: dict[str, Any]) -> None:
    """Refuse a learner too large for memory. `options` are the algorithm's, if known yet."""
    is_flat = setup.layout == "flat"
    streams = (learner.accounts or 1) * (1 if is_flat else len(setup.symbols))
    outputs = setup.choices or (len(setup.symbols) if is_flat else 1)
    # A convolution leaves about half as many numbers, each tied to 128 units.
    layers = (setup.size, *[64] * (learner.encoder != "mlp"), *(learner.network or ()), outputs)
    rollout = streams * options.get("n_steps", 0) * (setup.size // setup.window + outputs + 8)
    float32s = {
        # An actor and a critic, each with gradients, two moments and a best copy.
        "network, window or ensemble": 10
        * learner.ensemble
        * sum(map(math.prod, pairwise(layers))),
        "accounts or window": streams * (3 * setup.size + _STREAM_NUMBERS),
        "accounts or options.n_steps": rollout,
        "options.buffer_size": options.get("buffer_size", 0) * (2 * setup.size + outputs),
        "accounts or options.batch_size": 2 * sum(layers) * _batch(options, streams),
    }
    remedy = f"Lower learner.{max(float32s, key=float32s.__getitem__)}."
    check_fits("Learning", sum(float32s.values()) / 2, remedy, SettingsError)


def _batch(options: dict[str, Any], streams: int) -> float:
    """On-policy, a batch is never more than the rollout."""
    most = math.inf if "buffer_size" in options else streams * options.get("n_steps", 0)
    return min(options.get("batch_size") or math.inf, most)
