"""Learning in two phases, the linear path and then the network, and judging each when it ends."""

import copy
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ....engine.errors import PolicyError, SettingsError
from ....engine.system.atomic_writes import committed
from ...runtime.manifest import Checkpoint, Evidence
from ..protocol import Task, Trained
from .book import Book
from .evidence import HeldOut, Judge, trust_of
from .folds import Folds
from .gradient import Ascent
from .market import Market
from .network import CrossSectionActor, Scorers
from .options import SIDE_FILE, STEPS_AN_UPDATE, options_of

_STATE = "state.pt"
_STAGE = 40  # updates between two savings of the progress, and for one point of the curve
_NETWORK_MARGIN = 0.25  # of the t-statistic: the network must earn its place


def learn(task: Task) -> Trained:
    return _Training(task).run()


class _Training:
    """Each update has a seed of its own, so a resumed training ends as an unbroken one does."""

    def __init__(self, task: Task) -> None:
        market_data, learner = task.data.market_data, task.learner
        self._task, self._options = task, options_of(learner)
        self._book = book = Book.of(setup := market_data.setup, self._options.tilt)
        market = Market(market_data, task.data.learn, self._options.delay, learner.device)
        days = market_data.quotes.days[market.rows]
        self._folds, self._earlier = Folds.over(days, self._options.folds), None
        if path := task.parent_files.get(SIDE_FILE):
            self._scorers = self._inherited(committed(path))
        else:
            self._scorers = Scorers(self._folds.count, setup, learner, book)
        self._scorers.to(learner.device)
        self._ascent = Ascent(self._scorers, market, book, self._folds.learnable(days), learner)
        self._judge = Judge(market_data, market, book, self._folds.of(days))
        self._done, self._curve = 0, []
        self._finished: list[dict[str, Any]] = []  # each phase's steps, weights and evidence

    def run(self) -> Trained:
        task, scorers = self._task, self._scorers
        updates = -(-(task.learner.steps or 0) // STEPS_AN_UPDATE)
        has_two_phases = task.learner.network and not scorers.is_deep and updates > 1
        ends = [updates // 2, updates] if has_two_phases else [updates]
        if task.resume.record:
            self._resume()
        for start, end in list(zip([0, *ends], ends, strict=False))[len(self._finished) :]:
            if start:
                scorers.is_deep.fill_(True)
            while self._done < end:
                self._stage(range(start, end))
                if self._done == end:
                    self._finish_phase()
                if self._done < updates or not task.is_last:
                    self._save()
                task.progress("Training", self._done / updates)
        return self._best()

    def _stage(self, phase: range) -> None:
        numbers = range(self._done, min(self._done + _STAGE, phase.stop))
        ratios = [
            self._ascent.update(number, number - phase.start, (phase.stop - number) / len(phase))
            for number in numbers
        ]
        if not all(values.isfinite().all() for values in self._scorers.parameters()):
            raise SettingsError(
                "Training diverged: the network's weights are no longer finite. "
                "Lower learner.options.learning_rate."
            )
        self._done = numbers.stop
        self._curve.append((self._done * STEPS_AN_UPDATE, float(np.mean(ratios))))

    def _finish_phase(self) -> None:
        held_out = self._judge.held_out(self._scorers)
        if self._earlier is not None:
            held_out = held_out.with_others(self._earlier)
        self._finished.append(
            {
                "steps": self._done * STEPS_AN_UPDATE,
                "weights": copy.deepcopy(self._scorers.state_dict()),
                "held_out": torch.from_numpy(np.stack(held_out)),
            }
        )

    def _best(self) -> Trained:
        held_outs = [HeldOut(*phase["held_out"].numpy()) for phase in self._finished]
        scores = [held_out.t_statistic() for held_out in held_outs]
        chosen = -1 if scores[-1] > scores[0] + _NETWORK_MARGIN else 0
        best, scorers = self._finished[chosen], self._scorers.cpu()
        scorers.load_state_dict(best["weights"])
        trust = trust_of(scores[chosen], self._options.evidence)
        actor = CrossSectionActor(scorers, self._book, trust)
        bars_a_year = self._task.data.market_data.setup.calendar.periods_per_year
        evidence = Evidence(
            t_statistic=scores[chosen],
            alpha=float(held_outs[chosen].alpha().mean() * bars_a_year),
            bars=len(held_outs[chosen].days),
            trust=trust,
            speed=actor.speed,
            baseline="cash" if self._book.is_neutral else "equal weight",
        )
        kept = {
            "weights": scorers.state_dict(),
            "held_out": best["held_out"],
            "folds": tuple(self._folds),
        }
        return Trained(
            actor=actor,
            steps=best["steps"],
            checkpoints=[
                Checkpoint(steps=phase["steps"], score=score)
                for phase, score in zip(self._finished, scores, strict=True)
            ],
            curve=self._curve,
            side_files={SIDE_FILE: lambda path: torch.save(kept, path)},
            evidence=evidence,
        )

    def _inherited(self, path: Path) -> Scorers:
        """The parent's networks. Its folds and its evidence come with them."""
        if not path.is_file():
            raise PolicyError(
                f"Fine-tuning needs {path}, which training wrote beside the policy. Restore it."
            )
        setup, learner = self._task.data.market_data.setup, self._task.learner
        try:
            kept = torch.load(path, weights_only=True)
            self._folds, self._earlier = Folds(*kept["folds"]), HeldOut(*kept["held_out"].numpy())
            scorers = Scorers(self._folds.count, setup, learner, self._book)
            scorers.load_state_dict(kept["weights"])
        except (pickle.UnpicklingError, OSError, RuntimeError, KeyError, TypeError, EOFError):
            raise PolicyError(
                f"{path} is damaged, or belongs to another policy. "
                "Restore the file that training wrote beside this one."
            ) from None
        return scorers

    def _save(self) -> None:
        state = {
            "weights": self._scorers.state_dict(),
            "moments": self._ascent.moments,
            "finished": self._finished,
        }
        with self._task.resume.saving(done=self._done, curve=self._curve) as folder:
            torch.save(state, folder / _STATE)

    def _resume(self) -> None:
        resume: Any = self._task.resume
        state = torch.load(resume.folder / _STATE, weights_only=True)
        self._scorers.load_state_dict(state["weights"])
        self._ascent.moments, self._finished = state["moments"], state["finished"]
        self._done, self._curve = resume.record["done"], resume.record["curve"]
