"""The networks of one policy: one for each seed of an ensemble, each with its final fit."""

from dataclasses import replace
from pathlib import Path

from ....engine.simulation.fitting import TrainingData
from ....engine.system.atomic_writes import committed
from ....engine.system.progress import Progress, part_of
from ...environments.episodes import Episodes
from ...environments.vector_env import TradingVecEnv
from ...runtime.policy_file import checkpoint_paths
from ...settings import Learner
from . import algorithms, training
from .checkpoints import Resume, State, load_weights


class Ensemble:
    """Each pass of learning can be resumed, until `discard`."""

    def __init__(
        self, data: TrainingData, learner: Learner, out: Path, job: str, force: bool
    ) -> None:
        self._data, self._learner, self._force = data, learner, force
        self._refits = bool(learner.final_fit and data.held_out)
        passes = learner.ensemble * (1 + self._refits)
        self._resumes = [Resume(out, job, part) for part in range(passes)]

    def env(self, data: TrainingData) -> TradingVecEnv:
        return TradingVecEnv(Episodes.of(data, self._learner, self._learner.accounts))

    def trained(self, parent: Path | None, progress: Progress) -> list[State]:
        data, count, states = self._data, self._learner.ensemble, []
        whole = replace(
            data, learn=range(data.learn.start, len(data.market_data.bars)), held_out=range(0)
        )
        for member, start in enumerate(
            checkpoint_paths(parent, count) if parent else [None] * count
        ):
            learner, part = (
                self._learner.changed(seed=self._learner.seed + member),
                member * (1 + self._refits),
            )
            state = self._learn(part, data, learner, start, progress)
            if self._refits:
                steps = training.best_checkpoint(state.checkpoints).steps
                final = self._learn(part + 1, whole, learner, start, progress, steps)
                state = replace(final, checkpoints=state.checkpoints)
            states.append(state)
        return states

    def discard(self) -> None:
        for resume in self._resumes:
            resume.discard()

    def _learn(
        self,
        part: int,
        data: TrainingData,
        learner: Learner,
        start: Path | None,
        progress: Progress,
        stop_at: int | None = None,
    ) -> State:
        env, resume = self.env(data), self._resumes[part]
        state = State(algorithms.new_model(learner, env))
        if resume.is_for_this_job(self._force):
            state = resume.load(like=state.model)
            algorithms.prepare(state.model, learner, env)
        elif start:
            load_weights(state.model, committed(start))
        report = part_of(progress, part, len(self._resumes))
        training.learn(state, env, data, learner, report, resume.save, stop_at)
        if resume is not self._resumes[-1]:
            resume.save(state)
        return state
