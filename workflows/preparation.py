"""From an experiment to the bars, features and settings that a learner trains on."""

from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..engine.bars import Bars
from ..engine.errors import DataError, SettingsError
from ..engine.features import load_plugin
from ..engine.features.registry import check_requests, is_family, resolve
from ..engine.fitting import TrainingData, fit, reuse
from ..engine.progress import Progress, silent
from ..engine.settings import Risk, Settings, validated
from ..engine.setup import Setup
from ..engine.tape import check_order_rules
from ..policies.learner import Learner
from ..policies.policy_file import Policy
from .bar_checks import checked_run
from .experiment import Experiment
from .market_data import read_bars

_TRAINING_SHARE = 0.75
_INHERITED = ("algorithm", "layout", "network", "activation", "ensemble", "window", "encoder")

Group = TypeVar("Group", bound=Settings)


def experiment_bars(experiment: Experiment, progress: Progress = silent) -> tuple[Bars, Bars]:
    """All of the data, and the experiment's symbols of it."""
    for plugin in experiment.plugins:
        load_plugin(plugin)
    check_requests(experiment.features)
    offered = read_bars(experiment.data, experiment.read, progress)
    check_order_rules(experiment.account, offered.symbols)
    return offered, offered.select(experiment.symbols) if experiment.symbols else offered


def training_data(
    experiment: Experiment,
    holdout: float,
    parent: Policy | None = None,
    progress: Progress = silent,
) -> TrainingData:
    """Read the bars, cut off all that follow the training dates, and fit to what is left."""
    offered, selected = experiment_bars(experiment, progress)
    rows = _training_rows(experiment, selected)
    bars = selected.cut(range(rows.stop))
    if parent:
        data = reuse(inherited_setup(experiment, parent), bars, rows.start, holdout)
    else:
        data = _fitted(experiment, bars, rows, offered.symbols, holdout)
    warnings = checked_run(data.tape.bars, experiment.read, data.tape.setup, data.learn.start)
    return replace(
        data, reading={"read": experiment.read.anchored(Path()), "data_warnings": warnings}
    )


def _fitted(
    experiment: Experiment, bars: Bars, rows: range, offered: tuple[str, ...], holdout: float
) -> TrainingData:
    selected = bars.symbols
    trained = np.array(bars.symbols)[bars.present[rows.start :].any(axis=0)].tolist()
    start, bars = bars.times[rows.start], bars.select(trained)
    # A per-symbol policy can trade a symbol that lists later; a flat one has no place for it.
    welcome = bars.symbols if experiment.learner.layout == "flat" else selected
    draft = Setup(
        symbols=bars.symbols,
        left_out=tuple(symbol for symbol in offered if symbol not in welcome),
        calendar=bars.calendar,
        layout=experiment.learner.layout,
        window=experiment.learner.window,
        account=experiment.account,
        action=experiment.learned_action,
        costs=experiment.costs,
        risk=with_absolute_series(experiment.risk),
    )
    return fit(draft, experiment.features, bars, int(bars.times.searchsorted(start)), holdout)


def inherited_learner(learner: Learner, parent: Policy) -> Learner:
    """`learner` with the parent's network, which it may repeat but not contradict."""
    if not parent.training.learner:
        raise SettingsError(
            f"{parent.path} was not trained by barstep train, so it cannot be fine-tuned here. "
            "Go on training its model, and export that."
        )
    theirs = validated(Learner, parent.training.learner, str(parent.path))
    for key in _INHERITED:
        _check_same(f"learner.{key}", learner, theirs, key)
    return learner.changed(**{key: getattr(theirs, key) for key in _INHERITED})


def _training_rows(experiment: Experiment, bars: Bars) -> range:
    dates = experiment.train
    if dates.end is None and (rows := bars.rows(dates.first)):
        bars = bars.cut(range(rows.start + round(_TRAINING_SHARE * len(rows))))
    rows = dates.rows(bars)
    if not rows:
        raise DataError(
            f"The training dates ({dates.start or 'the start'} to {dates.end or 'the end'}) hold "
            f"no bars: the data runs from {bars.dates}. Change train.start and train.end."
        )
    return rows


def inherited_setup(experiment: Experiment, parent: Policy) -> Setup:
    """The parent's setup, with whichever costs, account and risk settings the experiment gives."""
    setup = parent.setup
    if "features" in experiment.model_fields_set:
        plain = [own for own in experiment.features if not is_family(own)]
        asked, kept = {resolve(own).label for own in plain}, {f.label for f in setup.features}
        if not (asked == kept or (asked < kept and len(plain) < len(experiment.features))):
            raise SettingsError(
                f"The features differ from those of {parent.path}, which fine-tuning must keep. "
                "Remove 'features' to inherit them."
            )
    _check_same("action.type", experiment.action, setup.action, "type")
    _check_same("account.shorting", experiment.account, setup.account, "shorting")
    return setup.changed(
        account=_overlaid(setup.account, experiment.account),
        action=_overlaid(setup.action, experiment.action),
        costs=_overlaid(setup.costs, experiment.costs),
        risk=with_absolute_series(_overlaid(setup.risk, experiment.risk)),
    )


def _overlaid(theirs: Group, ours: Group) -> Group:
    return theirs.changed(**{key: getattr(ours, key) for key in ours.model_fields_set})


def _check_same(name: str, ours: Settings, theirs: Settings, key: str) -> None:
    if key in ours.model_fields_set and getattr(ours, key) != getattr(theirs, key):
        raise SettingsError(
            f"{name} is {getattr(ours, key)}, but the policy to fine-tune has "
            f"{getattr(theirs, key)}. Remove the setting to inherit it."
        )


def with_absolute_series(risk: Risk) -> Risk:
    """A backtest must find the turbulence series from any working directory."""
    if risk.turbulence_series and Path(risk.turbulence_series).is_file():
        return risk.changed(turbulence_series=str(Path(risk.turbulence_series).resolve()))
    return risk
