"""One training. Its inputs and its result are passed in memory, so workers share no disk."""

import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from ...engine.data.bars import Bars
from ...engine.errors import BarstepError
from ...engine.features.definition import Definition
from ...engine.features.registry import own_features, restore_features
from ...engine.simulation.fitting import TrainingData
from ...engine.system.atomic_writes import scratch_folder
from ...engine.system.outputs import staged
from ...engine.system.progress import Progress, silent
from ...policies.learners.protocol import Algorithm, all_side_paths
from ...policies.learners.registry import algorithm_named, register_algorithm
from ...policies.runtime.manifest import Manifest
from ...policies.runtime.policy_file import Policy, load_policy
from ..experiments.experiment import Experiment
from ..training.preparation import training_data
from ..training.training import train_with

latest_data: dict[tuple, TrainingData] = {}


@dataclass(frozen=True)
class Files:
    """A policy file, and the side files that fine-tuning needs, by what follows its stem."""

    policy: bytes
    side_files: dict[str, bytes]


@dataclass(frozen=True)
class Job:
    """`bars` end with the training dates. `parent` is the policy to fine-tune.

    own_features, algorithms: those that the user has registered, which a worker process lacks.
    """

    experiment: Experiment
    bars: Bars
    own_features: dict[str, Definition]
    algorithms: dict[str, Algorithm]
    parent: Files | None = None


def run_job(job: Job) -> Files | str:
    """The files, or else why there are none."""
    restore_features(job.own_features)
    for name, algorithm in job.algorithms.items():
        register_algorithm(name, algorithm)
    experiment = job.experiment.changed(data=job.bars)
    try:
        # Sums depend on the number of threads, which must not depend on the number of workers.
        with scratch_folder() as folder, threadpool_limits(experiment.learner.threads):
            if job.parent:
                write_files(parent := folder / "parent.zip", job.parent)
                experiment = experiment.changed(
                    learner=experiment.learner.changed(start_from=str(parent))
                )
            return read_files(
                train_with(prepared, experiment, folder / "policy.zip", False, silent).path
            )
    except Exception as error:  # It is reported, and the other jobs go on.
        return str(error) if isinstance(error, BarstepError) else f"{type(error).__name__}: {error}"


def prepared(
    experiment: Experiment, holdout: float, parent: Policy | None, _: Progress = silent
) -> TrainingData:
    """A fold's seeds and candidates mostly share their features, which are slow."""
    asked = {str(request["name"]).lower() for request in experiment.features}
    if parent or asked & own_features().keys():  # The same name may by now be another function.
        return training_data(experiment, holdout, parent)
    learner = experiment.learner
    settings = experiment.model_dump_json(include={"train", "features", "account", "costs", "risk"})
    key = (
        settings,
        experiment.learned_action,
        learner.layout,
        learner.window,
        holdout,
        experiment.data.digest(),
    )
    if key not in latest_data:
        latest_data.clear()
        latest_data[key] = training_data(experiment, holdout)
    return latest_data[key]


def read_files(policy: Path) -> Files:
    learner, paths = load_policy(policy).training.learner, []
    # A policy from `export_policy` records no learner.
    if learner and (algorithm := algorithm_named(learner["algorithm"])).can_fine_tune:
        paths = all_side_paths(policy, algorithm.side_files, learner.get("ensemble", 1))
    side_files = {
        path.name.removeprefix(policy.stem): path.read_bytes() for path in paths if path.exists()
    }
    return Files(policy.read_bytes(), side_files)


def with_manifest(policy: bytes, change: Callable[[Manifest], Manifest]) -> bytes:
    """A policy file that a job has just written, with its manifest changed."""
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(policy)) as old, zipfile.ZipFile(changed, "w") as new:
        for member in old.infolist():
            data = old.read(member)
            if member.filename == "manifest.json":
                data = change(Manifest.model_validate_json(data)).model_dump_json(indent=1)
            new.writestr(member, data)
    return changed.getvalue()


def write_files(policy: Path, files: Files) -> None:
    with staged(policy) as draft:
        draft.write_bytes(files.policy)
        for ending, data in files.side_files.items():
            draft.with_name(draft.stem + ending).write_bytes(data)
