"""`barstep train`, for a bandit."""

from pathlib import Path
from typing import Any

import pandas as pd
import torch

from ...engine.settings import validated
from ...engine.simulation.fitting import TrainingData
from ...engine.system.outputs import staged
from ...engine.system.progress import Progress
from ...policies.environments.episodes import Episodes
from ...policies.environments.vector_env import TradingVecEnv
from ...policies.export.write import export_policy
from ...policies.learners import bandit
from ...policies.learners.sb3.checkpoints import Resume
from ...policies.learners.sb3.training import torch_threads
from ...policies.runtime.policy_file import Policy, load_policy, pulls_path
from ...policies.settings import Learner


def train_bandit(
    data: TrainingData,
    learner: Learner,
    out: Path,
    job: str,
    force: bool,
    progress: Progress,
    record: dict[str, Any],
) -> Policy:
    """Its pulls are written beside the policy file."""
    options = validated(bandit.BanditOptions, learner.options, "learner.options")
    resume, setup = Resume(out, job), data.market_data.setup
    saved = resume.load_tensors() if resume.is_for_this_job(force) else None
    with torch_threads(learner.threads), torch.random.fork_rng(devices=[]):
        scorer, pulls = bandit.learn(data, learner, options, saved, resume.save_tensors, progress)
        progress("Exporting", 0.0)
        table = pd.DataFrame(
            setup.action.arms.combinations(), columns=list(type(setup.action.arms).model_fields)
        )
        table = table.iloc[pulls.arms.numpy()].rename_axis("arm").reset_index()
        table.insert(
            0, "time", setup.calendar.stamp(data.market_data.bars.times[pulls.rows.numpy()])
        )
        with staged(out) as draft:
            table.assign(reward=pulls.rewards.numpy()).to_csv(pulls_path(draft), index=False)
            env = TradingVecEnv(Episodes.of(data, learner, accounts=1))
            facts = {"algorithm": "bandit", "steps": pulls.done, "curve": pulls.curve()}
            export_policy(scorer, env, draft, **facts, **record)
    resume.discard()
    return load_policy(out)
