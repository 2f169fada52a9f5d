"""The settings of learning."""

from typing import Annotated, Any, Literal

from pydantic import Field

from ..engine.settings import Layout, NonNegative, Settings

Algorithm = Literal["ppo", "a2c", "ddpg", "td3", "sac", "dqn", "bandit"]
Count = Annotated[int, Field(gt=0)]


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
    network: tuple[Annotated[int, Field(gt=0, le=8192)], ...] | None = None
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
