"""A trained model to a policy file, checked against the model before anything is written."""

import copy
import io
import warnings
import zipfile
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnvWrapper,
    VecFrameStack,
)
from torch import nn

from ..engine.errors import PolicyError
from ..engine.features.compute import CLIP
from ..engine.files import reserved
from ..engine.replay import Act
from .actor import Actor
from .episodes import Episodes
from .manifest import Manifest, Training
from .policy_file import Policy, load_policy, write_policy
from .runtimes import RUNTIMES, TOLERANCE, disagreement

CHECKED_OBSERVATIONS = 1000
_STORED_EVERY = 16
_ALTERING = (gymnasium.ObservationWrapper, gymnasium.ActionWrapper, VecFrameStack)
_LIBRARIES = (
    "barstep",
    "stable-baselines3",
    "torch",
    "onnxruntime",
    "numpy",
    "pandas",
    "ta",
    "ta-lib",
)


def export_policy(
    model: BaseAlgorithm | nn.Module,
    env: Any,
    out: str | PathLike,
    *,
    force: bool = False,
    **training: Any,
) -> Policy:
    """Write a policy file for a model trained on `env`, one of barstep's, wrapped or not.

    `model` is a Stable-Baselines3 model, or any torch module from a batch of observations to
    actions. Its ONNX and TorchScript forms must match it within 1e-5 on 1,000 observations.
    `training` overrides fields of the training record.
    """
    out = Path(out)
    with reserved(out, force):
        _export(model, env, out, training)
        return load_policy(out)


def _export(model: Any, env: Any, out: Path, training: dict[str, Any]) -> None:
    episodes = _episodes_of(env)
    if isinstance(model, BaseAlgorithm):
        _check_spaces(model, episodes)
        if model.get_env() is not None:
            _episodes_of(model.get_env())
        actor, reference = Actor(model), _predictor(model)
    else:
        actor = copy.deepcopy(model).cpu().eval().requires_grad_(False)
        reference = torch.no_grad()(lambda batch: actor(torch.from_numpy(batch)).numpy())

    observations, actions = _samples(episodes, reference)
    actors = _serialise(actor, torch.from_numpy(observations[:2]))
    acts = {runtime: RUNTIMES[runtime][1](data) for runtime, data in actors.items()}
    if any(disagreement(act, observations, actions) for act in acts.values()):
        steady = _steady(reference, observations, actions)
        observations, actions = observations[steady], actions[steady]
    for runtime, act in acts.items():
        if problem := disagreement(act, observations, actions):
            raise PolicyError(
                f"The {runtime} export does not match the model: {problem}. Nothing was written. "
                "Use layers that export exactly, or a lower learning rate if the weights are huge."
            )
    setup, record = episodes.tape.setup, _record(model, episodes, training)
    manifest = Manifest(inputs=tuple(setup.inputs), setup=setup, training=record)
    write_policy(out, manifest, actors, observations[::_STORED_EVERY], actions[::_STORED_EVERY])


def _episodes_of(env: Any) -> Episodes:
    """Unwrap `env`, refusing any wrapper whose effect the policy file would not repeat."""
    if isinstance(env, _ALTERING):
        raise PolicyError(
            f"{type(env).__name__} changes what the model sees or does, and would be missing when "
            "the policy trades. Train without it; VecNormalize is supported."
        )
    if isinstance(env, gymnasium.Wrapper | VecEnvWrapper):
        return _episodes_of(env.env if isinstance(env, gymnasium.Wrapper) else env.venv)
    if isinstance(env, DummyVecEnv):
        return _episodes_of(env.envs[0])
    episodes = (
        env.get_attr("episodes", 0)[0]
        if isinstance(env, SubprocVecEnv)
        else getattr(env, "episodes", None)
    )
    if not isinstance(episodes, Episodes):
        raise PolicyError(
            f"A {type(env).__name__} is not a barstep environment. "
            "Pass the one from make_env or make_vec_env that the model was trained on."
        )
    return episodes


def _check_spaces(model: BaseAlgorithm, episodes: Episodes) -> None:
    for trained, given in (
        (model.observation_space.shape, episodes.observation_space.shape),
        (model.action_space, episodes.action_space),
    ):
        if trained != given:
            raise PolicyError(
                f"The model was trained on {trained}, but the environment has {given}. "
                "Pass the environment it was trained on, with no wrapper that changes its spaces."
            )


def _predictor(model: BaseAlgorithm) -> Act:
    normalizer: Any = model.get_vec_normalize_env()

    def predict(observations: np.ndarray) -> np.ndarray:
        seen = normalizer.normalize_obs(observations) if normalizer else observations
        return model.predict(seen, deterministic=True)[0]

    return predict


def _samples(episodes: Episodes, reference: Act) -> tuple[np.ndarray, np.ndarray]:
    """Observations from the training bars, zeros and extremes, with the model's actions."""
    tape, random = episodes.tape, np.random.default_rng(0)
    accounts = tape.new_accounts(CHECKED_OBSERVATIONS if tape.rules.flat else 64)
    accounts.bar[:] = random.choice(episodes.rows, len(accounts.bar))
    weights = random.dirichlet(np.ones(len(tape.bars.symbols)), len(accounts.bar))
    prices = tape.quotes.close[accounts.bar]
    np.divide(weights * accounts.equity[:, None], prices, out=accounts.holdings, where=prices > 0)
    observations = random.choice(tape.observe(accounts), CHECKED_OBSERVATIONS)
    observations[:100] = random.choice([-CLIP, 0.0, CLIP], observations[:100].shape)
    observations[0], observations[1], observations[2] = 0.0, CLIP, -CLIP

    try:
        actions = reference(observations)
    except (RuntimeError, ValueError) as error:
        raise PolicyError(
            f"The model fails on this environment's observations: {str(error).splitlines()[0]}. "
            "Check its input size; if its weights are NaN, lower the learning rate."
        ) from error
    shape = (len(observations), *(episodes.action_space.shape or ()))
    if actions.shape != shape or not np.isfinite(actions).all():
        raise PolicyError(
            f"The model must give finite actions shaped {shape}, but gave {actions.shape} with "
            f"{np.isnan(actions).sum()} NaN. Check its output layer, or lower the learning rate."
        )
    if tape.setup.choices:
        # Round-off may break a tie either way, and neither way is wrong.
        nudge = (1e-4 * random.standard_normal(observations.shape)).astype(np.float32)
        clear = (reference(observations + nudge) == actions) & (
            reference(observations - nudge) == actions
        )
        return observations[clear], actions[clear]
    return observations, actions


def _steady(reference: Act, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The rows on which float32 can pin the action down; all of them, if those are few.

    Where the model itself moves by the tolerance when its inputs change by a millionth, two
    correct ways to add up its sums differ by as much.
    """
    random, moved = np.random.default_rng(0), np.zeros(len(observations))
    for _ in range(4):
        nudged = observations * random.normal(1, 1e-6, observations.shape).astype(np.float32)
        moved = np.fmax(
            moved, np.abs(reference(nudged) - actions).reshape(len(moved), -1).max(axis=1)
        )
    return (moved <= TOLERANCE) | (np.median(moved) > TOLERANCE)


def _serialise(actor: nn.Module, example: torch.Tensor) -> dict[str, bytes]:
    onnx, script = io.BytesIO(), io.BytesIO()
    batched = {"observation": {0: "batch"}, "action": {0: "batch"}}
    try:
        # Both tracers are deprecated, but take milliseconds where their successor takes seconds.
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            torch.onnx.export(
                actor,
                (example,),
                onnx,  # pyright: ignore[reportArgumentType]
                input_names=["observation"],
                output_names=["action"],
                dynamic_axes=batched,
                opset_version=17,
                dynamo=False,
            )
            # As a function: torch never frees the classes that it makes to trace a module.
            traced = torch.jit.trace(lambda seen: actor(seen), example, check_trace=False)
            torch.jit.save(traced, script)
    except RuntimeError as error:
        raise PolicyError(
            f"The model cannot be exported: {str(error).splitlines()[0]}. "
            "Build it from layers that ONNX supports."
        ) from error
    return {"onnx": onnx.getvalue(), "torchscript": _without_sources(script)}


def _without_sources(script: io.BytesIO) -> bytes:
    """Tracing records source lines and their paths, which a shared file should not give away."""
    bare = io.BytesIO()
    with zipfile.ZipFile(script) as full, zipfile.ZipFile(bare, "w") as kept:
        for name in full.namelist():
            if not name.endswith(".debug_pkl"):
                kept.writestr(name, full.read(name))
    return bare.getvalue()


def _record(model: Any, episodes: Episodes, overrides: dict[str, Any]) -> Training:
    bars = episodes.tape.bars
    per_step = episodes.streams_per_account
    record = {
        "start": bars.stamp(episodes.rows.start),
        "end": bars.stamp(-1),
        "data_hash": bars.digest(),
        "price_basis": bars.price_basis,
        "algorithm": type(model).__name__.lower(),
        "seed": getattr(model, "seed", None),
        "steps": getattr(model, "num_timesteps", 0) // per_step,
        "learner": {},
        "versions": {library: version(library) for library in _LIBRARIES},
    }
    return Training(**record | episodes.reading | overrides)
