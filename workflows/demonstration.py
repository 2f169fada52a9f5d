"""`barstep demo`: the whole job, offline, on real prices and on an artificial market."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from ..brokers.paper.records.folder import SESSION_FILES
from ..engine.errors import OutputError
from ..engine.reports.run import RUN_FILES, Run, read_run
from ..engine.synthetic import SIGNALS, planted_market
from ..engine.system.atomic_writes import scratch_folder
from ..engine.system.outputs import check_output, reserved, staged
from ..engine.system.progress import Progress, silent
from ..policies.runtime.policy_file import Policy, load_policy
from .backtests.backtesting import backtest
from .experiments.templates import experiment_text
from .training.training import train

_FIRST_YEAR, _TRAIN_START, _TRAIN_END = "2003", "2005-01-01", "2016-12-31"
_PAPER_START, _SWAP_AFTER = "2022-01-01", "2022-06-30"
_ARTIFICIAL_EXPERIMENT = """\
# An ARTIFICIAL market: random prices, with an edge planted in the column `signal`.
# The decoys look the same, and predict nothing. No real market is this kind.

data: artificial-prices.csv
train: {end: 2007-12-31}
features: [{column: signal}, {column: decoy_1}, {column: decoy_2}, {column: decoy_3}]
"""


class DemoFiles(NamedTuple):
    experiment: Path
    prices: Path
    policy: Path
    run: Path


@dataclass(frozen=True)
class Demo:
    """All but the last two fields are about the real prices."""

    experiment: Path
    prices: Path
    policy: Policy
    folder: Path  # of the run
    run: Run
    session: Path
    status: dict[str, Any]  # of the session
    artificial_files: DemoFiles
    artificial_run: Run


def demo(
    out: str | PathLike = "barstep-demo", *, force: bool = False, progress: Progress = silent
) -> Demo:
    """Train and backtest the default learner on two markets, and so give both kinds of verdict.

    The first is 20 US stocks, with turbulence control on: trained to 2016, and run over 2017-2022.
    Its 2022 is also replayed as a paper session, with a newer policy swapped in half-way. The
    second is an artificial market with a planted edge.
    `force` replaces the demo's own files in `out`, and leaves any others.
    """
    out = Path(out)
    if out.is_file():
        raise OutputError(f"{out} is a file. Give a folder.")
    real = DemoFiles(
        *(out / name for name in ("experiment.yaml", "prices.csv", "policy.zip", "run"))
    )
    artificial = DemoFiles(*(out / f"artificial-{path.name}" for path in real))
    with reserved(real.experiment, force=True):  # This lock covers all of the demo's files.
        return _demo(real, artificial, out / "session", force, progress)


def _demo(
    real: DemoFiles, artificial: DemoFiles, session: Path, force: bool, progress: Progress
) -> Demo:
    progress("Preparing", 0.0)
    inputs = {
        real.experiment: _real_experiment(real),
        real.prices: _real_prices(),
        artificial.experiment: _ARTIFICIAL_EXPERIMENT,
        artificial.prices: _artificial_prices(),
    }
    is_unchanged = {
        path: path.is_file() and path.read_bytes() == inputs[path].encode() for path in inputs
    }
    # The session comes last. Without it, the demo was interrupted, and now resumes.
    resumes = all(is_unchanged.values()) and not session.exists() and not force
    for path in inputs:
        check_output(path, force or is_unchanged[path])
    for files in (real, artificial):
        check_output(files.run, force or resumes, RUN_FILES)
        check_output(files.policy, force or resumes)
    check_output(session, force, (*SESSION_FILES, *RUN_FILES))
    for path, text in inputs.items():
        with staged(path) as scratch:
            scratch.write_bytes(text.encode())

    policy, run = _train_and_backtest(real, resumes, force, progress)
    artificial_run = _train_and_backtest(artificial, resumes, force, progress)[1]
    status = _paper_trade(policy, real.experiment, real.prices, session, progress)
    return Demo(
        real.experiment,
        real.prices,
        policy,
        real.run,
        run,
        session,
        status,
        artificial,
        artificial_run,
    )


def _train_and_backtest(
    files: DemoFiles, resumes: bool, force: bool, progress: Progress
) -> tuple[Policy, Run]:
    if resumes and files.policy.exists():
        policy = load_policy(files.policy)
    else:
        policy = train(files.experiment, files.policy, force=force, progress=progress)
    if resumes and any(files.run.glob("*")):
        return policy, read_run(files.run)
    return policy, backtest(policy, files.prices, files.run, force=force, progress=progress)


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


def _real_experiment(files: DemoFiles) -> str:
    names = files.experiment.name, files.prices.name
    return experiment_text("default", *names, _TRAIN_START, _TRAIN_END, turbulence=0.99)


def _real_prices() -> str:
    from skfolio.datasets import load_sp500_dataset

    closes = load_sp500_dataset().loc[_FIRST_YEAR:].rename_axis(index="time", columns="symbol")
    return pd.DataFrame({"adj_close": closes.stack()}).to_csv(lineterminator="\n")


def _artificial_prices() -> str:
    market = planted_market(symbols=20, bars=3650, edge=0.0007, drift=0.0003)
    market["symbol"] = market["symbol"].str.replace("S0", "FAKE")
    market = market[["time", "symbol", "open", "close", *SIGNALS]]
    return market.round(dict.fromkeys(market.columns[2:], 4)).to_csv(
        index=False, lineterminator="\n"
    )
