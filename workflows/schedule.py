"""A backtest in which policies take over from one another, as they do in a session."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from ..brokers.venues.access import Access
from ..engine.bars import Bars, ReadOptions
from ..engine.dates import DateLike, span
from ..engine.decision.history import History
from ..engine.handover import mandated, respelled, successor_symbols
from ..engine.progress import Progress
from ..engine.setup import Setup
from ..engine.tape import Tape
from ..engine.turbulence import measure_turbulence
from ..policies.policy_file import Policy
from .bar_checks import checked_columns
from .engines import run_cerebro
from .remembered import distant_notes, with_remembered


class Swap(NamedTuple):
    start: DateLike
    policy: Policy
    symbols: Sequence[str]


@dataclass(frozen=True)
class Schedule:
    first: Policy
    symbols: Sequence[str]
    successors: Sequence[Swap]  # in order

    @classmethod
    def of(cls, first: Policy, symbols: Sequence[str], swaps: dict, offered: Sequence[str]) -> Self:
        successors, old, traded = [], first, symbols
        for start in sorted(swaps, key=lambda date: span(date)[0]):
            new = swaps[start]
            traded = respelled(successor_symbols(new.setup, old.setup, traded), offered)
            successors.append(Swap(start, new, traded))
            old = new
        return cls(first, symbols, successors)

    @property
    def all_symbols(self) -> set[str]:
        return set(self.symbols).union(*(entry.symbols for entry in self.successors))

    def in_sample(self, times: np.ndarray) -> np.ndarray:
        """Where the policy in charge had been trained on the bar, or on later ones."""
        covered = self.first.training.covers(times)
        for start, policy, _ in self.successors:
            begun = times >= span(start)[0].to_datetime64()
            covered = np.where(begun, policy.training.covers(times), covered)
        return covered

    def with_files(self, bars: Bars, read: ReadOptions, access: Access) -> tuple[Bars, list[str]]:
        """`bars` with what they lack from each policy's files, and what to say of those.

        Where two policies read one column from different files, each has its own while in charge.
        """
        whole, notes = with_remembered(bars, self.first, read, access)[0], []
        columns = dict(whole.columns)
        for start, policy, _ in self.successors:
            theirs, places = with_remembered(bars, policy, read, access)
            notes += distant_notes(policy, places)
            begun = (bars.times >= span(start)[0].to_datetime64())[:, None]
            for name, values in theirs.columns.items():
                if values is not bars.columns.get(name):
                    earlier = columns.get(name, values)
                    columns[name] = np.where(begun | np.isnan(earlier).all(axis=0), values, earlier)
        return replace(whole, columns=columns), notes

    def checked_columns(self, bars: Bars, first: int) -> list[str]:
        """Each policy's, on the rows from `first` on for which it is in charge."""
        terms = [Swap(bars.stamp(first), self.first, self.symbols), *self.successors]
        starts, warnings = [bars.rows(term.start).start for term in terms], []
        for term, (start, stop) in zip(terms, pairwise([*starts, len(bars)]), strict=True):
            if start < stop:
                traded = bars.cut(range(stop)).only(term.symbols)
                warnings += checked_columns(term.policy.setup, traded, start)
        return warnings

    def account_tape(self, first: Tape, rows: range, offered: Bars) -> tuple[Tape, range]:
        """The first policy's tape and rows, widened to all the symbols."""
        bars = offered.keep(offered.times <= first.bars.times[-1]).select(self.all_symbols)
        start = int(bars.times.searchsorted(first.bars.times[rows.start]))
        return account_tape(first.setup, bars), range(start, len(bars))

    def run(self, tape: Tape, rows: range, progress: Progress) -> History:
        """`tape` is an `account_tape` of all the symbols."""
        from ..strategies import PolicyStrategy

        setup = tape.setup
        own = mandated(self.first.setup, self.symbols, setup.symbols, setup.account, setup.costs)
        first = replace(self.first, setup=own)
        return run_cerebro(
            tape, rows, progress, PolicyStrategy, policy=first, successors=self.successors
        )


def account_tape(setup: Setup, bars: Bars, turbulence: np.ndarray | None = None) -> Tape:
    """Prices, costs and risk settings without any policy's features."""
    plain = setup.changed(
        symbols=bars.symbols,
        left_out=(),
        features=(),
        layout="per-symbol",
        action=setup.action.changed(type="weights"),
        exact_weights=True,
        window=1,
    )
    if turbulence is None:
        turbulence = measure_turbulence(bars, setup.risk)
    return Tape.assemble(plain, bars, [], turbulence)
