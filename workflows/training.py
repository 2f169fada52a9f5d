"""`barstep train`."""

import hashlib
from os import PathLike
from pathlib import Path
from typing import Any

from ..engine.dates import span
from ..engine.files import check_output, staged
from ..engine.fitting import TrainingData
from ..engine.progress import Progress, silent
from ..policies.learner import Learner
from ..policies.policy_file import Policy, load_policy
from .experiment import ExperimentSource, load_experiment
from .overrides import Overrides
from .preparation import inherited_learner, training_data


def train(
    experiment: ExperimentSource,
    out: str | PathLike,
    *,
    overrides: Overrides | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> Policy:
    """Train a policy and write its file to `out`, with its checkpoint beside it.

    `experiment` is a YAML file or a dict, whose `data` may be a pandas frame. Called again after
    an interruption, it resumes and ends with the policy that an unbroken run would have.

        policy = train({"data": "prices/", "train": {"end": "2019-12-31"}}, "policy.zip")
    """
    out, experiment = Path(out), load_experiment(experiment, overrides)
    check_output(out, force)
    learner, parent = experiment.learner, None
    if learner.start_from:
        parent = load_policy(learner.start_from)
        learner = inherited_learner(learner, parent)
    progress("Preparing", 0.0)
    data = training_data(experiment, learner.holdout, parent, progress)

    # torch takes seconds to import, so it waits until the input is known to be good.
    from ..policies import algorithms, checkpoints, training
    from ..policies.episodes import Episodes
    from ..policies.export import export_policy
    from ..policies.vector_env import TradingVecEnv

    check_output(checkpoints.checkpoint_path(out), force)
    algorithms.check_learner(learner)
    learner = algorithms.with_defaults(learner, data.tape.setup)
    resume = checkpoints.Resume(out, _job(data, learner))
    with training.torch_threads(learner.threads):
        env = TradingVecEnv(Episodes(data.tape, data.learn, learner, learner.accounts or 1))
        state = checkpoints.State(algorithms.new_model(learner, env))
        if resume.is_for_this_job(force):
            state = resume.load(like=state.model)
            algorithms.prepare(state.model, learner, env)
        elif parent:
            checkpoints.load_weights(state.model, parent.path)
        training.learn(state, env, data, learner, progress, after_stage=resume.save)

        progress("Exporting", 0.0)
        with staged(checkpoints.checkpoint_path(out)) as checkpoint:
            state.model.save(checkpoint)
            policy = export_policy(
                state.model,
                env,
                out,
                force=force,
                **data.reading,
                steps=training.best_checkpoint(state.checkpoints).steps,
                checkpoints=state.checkpoints,
                **_record(data, learner, parent),
            )
    resume.discard()
    return policy


def _job(data: TrainingData, learner: Learner) -> str:
    settings = data.tape.setup.model_dump_json() + learner.model_dump_json(fallback=repr)
    return hashlib.sha256(f"{settings}{data.tape.bars.digest()}{data.learn}".encode()).hexdigest()


def _record(data: TrainingData, learner: Learner, parent: Policy | None) -> dict[str, Any]:
    bars = data.tape.bars
    record = {
        "seed": learner.seed,
        "learner": learner.model_dump(mode="json", exclude={"start_from"}, fallback=repr),
        "held_out_start": bars.stamp(data.held_out[1]) if data.held_out else None,
    }
    if parent:  # What the parent learned from is in-sample for the child too.
        record["fine_tuned_from"] = parent.path.name
        record["start"] = min(parent.training.start, bars.stamp(data.learn.start), key=span)
        record["end"] = max(parent.training.end, bars.stamp(-1), key=span)
    return record
