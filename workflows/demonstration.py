"""`barstep demo`: the whole job, offline, on the prices that skfolio ships."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from ..brokers.paper.records.folder import SESSION_FILES
from ..engine.errors import OutputError
from ..engine.reports.run import RUN_FILES, Run, read_run
from ..engine.system.atomic_writes import scratch_folder
from ..engine.system.outputs import check_output, reserved, staged
from ..engine.system.progress import Progress, silent
from ..policies.runtime.policy_file import Policy, load_policy
from .backtests.backtesting import backtest
from .experiments.templates import experiment_text
from .training.training import train

_EXPERIMENT = "experiment.yaml"
_FIRST_YEAR, _TRAIN_START, _TRAIN_END = "2003", "2005-01-01", "2016-12-31"
_PAPER_START, _SWAP_AFTER = "2022-01-01", "2022-06-30"


@dataclass(frozen=True)
class Demo:
    experiment: Path
    prices: Path
    policy: Policy
    folder: Path  # of the run
    run: Run
    session: Path
    status: dict[str, Any]  # of the session


def demo(
    out: str | PathLike = "barstep-demo", *, force: bool = False, progress: Progress = silent
) -> Demo:
    """Train on 20 US stocks to 2016 and backtest on 2017-2022, with turbulence control on.

    Then replay 2022 as a paper session, and half-way swap in a policy trained up to then.
    `force` replaces the demo's own files in `out`, and leaves any others.
    """
    out = Path(out)
    if out.is_file():
        raise OutputError(f"{out} is a file. Give a folder.")
    with reserved(out / _EXPERIMENT, force=True):  # This lock covers all of the demo's files.
        return _demo(out, force, progress)


def _demo(out: Path, force: bool, progress: Progress) -> Demo:
    experiment, prices, policy, folder = (
        out / name for name in (_EXPERIMENT, "prices.csv", "policy.zip", "run")
    )
    progress("Preparing", 0.0)
    inputs, session = {experiment: _experiment(), prices: _prices()}, out / "session"
    is_unchanged = {
        path: path.is_file() and path.read_bytes() == inputs[path].encode() for path in inputs
    }
    # The session comes last. Without it, the demo was interrupted, and now resumes.
    resumes = all(is_unchanged.values()) and not session.exists() and not force
    for path in inputs:
        check_output(path, force or is_unchanged[path])
    check_output(folder, force or resumes, RUN_FILES)
    check_output(policy, force or resumes)
    check_output(session, force, (*SESSION_FILES, *RUN_FILES))
    for path, text in inputs.items():
        with staged(path) as scratch:
            scratch.write_bytes(text.encode())

    if resumes and policy.exists():
        trained = load_policy(policy)
    else:
        trained = train(experiment, policy, force=force, progress=progress)
    if resumes and any(folder.glob("*")):
        run = read_run(folder)
    else:
        run = backtest(trained, prices, folder, force=force, progress=progress)
    status = _paper_trade(trained, experiment, prices, session, progress)
    return Demo(experiment, prices, trained, folder, run, session, status)


def _paper_trade(
    policy: Policy, experiment: Path, prices: Path, session: Path, progress: Progress
) -> dict[str, Any]:
    from .sessions import paper, status, swap

    with staged(session) as scratch, scratch_folder() as spare:
        paper(policy, scratch, replay=prices, start=_PAPER_START, end=_SWAP_AFTER)
        newer, dates = spare / "retrained.zip", {"train.end": _SWAP_AFTER}
        swap(scratch, train(experiment, newer, overrides=dates, progress=progress))
        paper(None, scratch, progress=progress)
    return status(session)


def _experiment() -> str:
    return experiment_text(
        "default", _EXPERIMENT, "prices.csv", _TRAIN_START, _TRAIN_END, turbulence=0.99
    )


def _prices() -> str:
    from skfolio.datasets import load_sp500_dataset

    closes = load_sp500_dataset().loc[_FIRST_YEAR:].rename_axis(index="time", columns="symbol")
    return pd.DataFrame({"adj_close": closes.stack()}).to_csv(lineterminator="\n")
