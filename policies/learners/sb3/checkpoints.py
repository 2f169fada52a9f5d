"""Stable-Baselines3 checkpoints beside a policy file: for resuming, and for fine-tuning."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file

from ....engine.errors import OutputError, PolicyError
from ....engine.system.outputs import discard, staged
from ...runtime.manifest import Checkpoint

Weights = dict[str, torch.Tensor]


@dataclass
class State:
    """Training at the end of a stage."""

    model: BaseAlgorithm
    stage: int = 0
    checkpoints: list[Checkpoint] = field(default_factory=list)
    best: Weights = field(default_factory=dict)
    curve: list[tuple[int, float]] = field(default_factory=list)


def load_weights(model: BaseAlgorithm, path: Path) -> None:
    """Start `model` from the checkpoint of an earlier run. Only tensors are read."""
    if not path.is_file():
        raise PolicyError(
            f"Fine-tuning needs {path}, which training wrote beside the policy. Restore it."
        )
    try:
        weights: Any = load_from_zip_file(path, load_data=False, device=model.device)[1]["policy"]
        if "log_std" in weights:  # Exploration is a setting, not something learned.
            weights["log_std"] = model.policy.state_dict()["log_std"]
        model.policy.load_state_dict(weights)
    except (ValueError, RuntimeError, KeyError, EOFError) as error:
        raise PolicyError(
            f"{path} does not fit this learner ({' '.join(str(error).split())[:160]}). "
            "Use the parent's algorithm and network, and the checkpoint written with it."
        ) from None


class Resume:
    """The folder that an unfinished training keeps. `job` identifies its settings and data."""

    def __init__(self, policy: Path, job: str, part: int = 0) -> None:
        self.folder, self.job = policy.with_name(f"{policy.name}.resume{part or ''}"), job

    def is_for_this_job(self, force: bool) -> bool:
        """Whether there is something to resume. Another job's progress is kept unless `force`."""
        record = self.folder / "progress.json"
        if not record.is_file():
            return False
        if (same := json.loads(record.read_bytes())["job"] == self.job) or force:
            return same
        raise OutputError(
            f"{self.folder} holds an unfinished training with other settings or data. "
            "Run that one again to finish it, or pass --force to start over."
        )

    def save(self, state: State) -> None:
        with staged(self.folder) as folder:
            folder.mkdir()
            state.model.save(folder / "model.zip")
            if isinstance(state.model, OffPolicyAlgorithm):
                state.model.save_replay_buffer(folder / "buffer.pkl")
            torch.save(state.best, folder / "best.pt")
            checkpoints = [checkpoint.model_dump() for checkpoint in state.checkpoints]
            record = {"job": self.job, "stage": state.stage, "checkpoints": checkpoints}
            record["curve"] = state.curve
            (folder / "progress.json").write_text(json.dumps(record), encoding="utf-8")

    def load(self, like: BaseAlgorithm) -> State:
        model = type(like).load(self.folder / "model.zip", env=like.get_env(), device=like.device)
        if isinstance(model, OffPolicyAlgorithm):
            model.load_replay_buffer(self.folder / "buffer.pkl", truncate_last_traj=False)
        record = json.loads((self.folder / "progress.json").read_bytes())
        checkpoints = [Checkpoint(**checkpoint) for checkpoint in record["checkpoints"]]
        best = torch.load(self.folder / "best.pt", weights_only=True)
        return State(model, record["stage"], checkpoints, best, record.get("curve", []))

    def save_tensors(self, state: dict[str, Any]) -> None:
        """For a learner that is not one of Stable-Baselines3's."""
        with staged(self.folder) as folder:
            folder.mkdir()
            torch.save(state, folder / "state.pt")
            (folder / "progress.json").write_text(json.dumps({"job": self.job}), encoding="utf-8")

    def load_tensors(self) -> dict[str, Any]:
        return torch.load(self.folder / "state.pt", weights_only=True)

    def discard(self) -> None:
        if (self.folder / "progress.json").is_file():
            discard(self.folder)
