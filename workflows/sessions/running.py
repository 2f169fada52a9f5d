"""`barstep paper`."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any

import backtrader as bt

from ...brokers.network.clock import Clock
from ...brokers.paper.alerts import Alerts
from ...brokers.paper.broker import PaperBroker
from ...brokers.paper.records.folder import SessionFolder, policy_digest
from ...brokers.paper.records.journal import Event
from ...brokers.paper.session_loop import SessionLoop
from ...engine.calendars.dates import DateLike
from ...engine.data.bars import BarSource
from ...engine.errors import SessionError, SettingsError
from ...engine.features import load_plugin
from ...engine.simulation.swap import AccountState, respelled
from ...engine.system.progress import Progress, silent
from ...policies.runtime.policy_file import Policy, load_policy
from ...policies.runtime.sources import without_files
from ...strategies import PolicyStrategy
from ..backtests.plan import plan_policy
from ..overrides import Overrides
from .creation import (
    accept_venue,
    agree_with_venue,
    asked_for,
    found,
    new_settings,
    resumed_settings,
)
from .deployments import Deployments, absolute, kept_term
from .loaded_policies import LoadedPolicies, line_up
from .reports.watching import status
from .requests import answer_requests
from .session import Session
from .supervisor import Supervisor

Listener = Callable[[Event], None]


def paper(
    policy: Policy | str | PathLike | None,
    session: str | PathLike,
    *,
    venue: str | None = None,
    replay: BarSource | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    symbols: Sequence[str] = (),
    budget: float | None = None,
    adopt: bool = False,
    accept: bool = False,
    runtime: str = "onnx",
    overrides: Overrides | None = None,
    plugins: Sequence[str | PathLike] = (),
    alerts: Sequence[str] = (),
    on_event: Listener | None = None,
    progress: Progress = silent,
    clock: Clock | None = None,
) -> dict[str, Any]:
    """Paper-trade a policy until the session is stopped or its replay ends, and give its status.

    An existing session is resumed with its current policy, and needs no other argument.

        paper("policy.zip", "session", venue="alpaca", budget=20_000)
        paper("policy.zip", "rehearsal", replay="prices/", start="2024-01-01")
    """
    folder, asked = SessionFolder(session), asked_for(venue, replay, start, budget, overrides)
    if policy is not None and not isinstance(policy, Policy):
        policy = load_policy(policy, runtime)
    if policy is None:
        folder.check_exists()
    progress("Preparing", 0.0)
    with folder.writing() as journal:
        if is_new := journal.fact("id") is None:
            assert policy is not None
            settings = new_settings(policy_defaults(policy), asked)
        else:
            settings = resumed_settings(folder, journal, asked)
        if end is not None and settings.replay is None:
            raise SettingsError("--end needs --replay. End a live session with barstep stop.")
        held = Session(folder, journal, settings, clock, replay, end)
        if is_new and policy:
            roster = first_roster(held, policy, symbols, plugins, asked)
        else:
            roster = _resumed_roster(held, policy, symbols, plugins)
        with listening(held, alerts, on_event):
            lineup = held.patiently(lambda: line_up(held, roster), forever=not is_new)
            held.appoint(roster)
            connection = begin(held, lineup.desk, asked, adopt=adopt, accept=accept)
            for warning in lineup.warnings:
                journal.tell("warning", warning)
            journal.commit()
            with held.watched():
                _run(held, lineup, connection, progress)
    return status(session)


def policy_defaults(policy: Policy) -> dict[str, Any]:
    return policy.setup.model_dump(include={"account", "costs"}) | {
        "seconds": policy.setup.calendar.seconds,
        "read": without_files(policy.training.read).model_dump(),
    }


def begin(
    session: Session, desk: Any, asked: dict[str, Any], *, adopt: bool, accept: bool
) -> SessionLoop:
    """Commit the start of a spell of trading. Only a new session adopts holdings."""
    journal = session.journal
    is_new = journal.fact("id") is None
    connection = session.connect(desk, adopt=adopt and is_new)
    if is_new:
        found(session, asked)
    if accept:
        accept_venue(session, desk)
    place = str(session.folder.path.resolve())
    journal.note(settings=session.settings.model_dump(), folder=place, halted=None)
    active = session.roster.active
    journal.tell(
        "start",
        f"{'Started' if is_new else 'Resumed'} {active.title if active else 'your strategy'} on "
        f"{session.venue.title if session.venue else 'the simulated venue'}, with "
        f"{session.book.equity:,.2f} in equity.",
    )
    desk.commit()
    for name, request in session.folder.requests().items():
        if request["kind"] == "stop" and not request["sell"] and name < session.folder.taken_at:
            session.folder.drop(name)  # It was meant for a process that has since ended.
    return connection


@contextmanager
def listening(
    session: Session, addresses: Sequence[str], on_event: Listener | None
) -> Iterator[None]:
    if not addresses and session.settings.replay is None:
        addresses = os.environ.get("BARSTEP_ALERTS", "").split()
    if on_event:
        # A replay's fills come by the thousand.
        unsaid = () if session.settings.replay is None else ("fill", "features")
        session.journal.listeners.append(
            lambda events: [on_event(event) for event in events if event.kind not in unsaid]
        )
    if not addresses:
        yield
        return
    alerts = Alerts(addresses, f"barstep: {session.folder.path.resolve().name}")
    session.journal.listeners.append(alerts.send)
    try:
        yield
    finally:
        alerts.close()


def first_roster(
    session: Session,
    policy: Policy,
    symbols: Sequence[str],
    plugins: Sequence[str | PathLike],
    asked: dict[str, Any],
) -> Deployments:
    for plugin in plugins:
        load_plugin(plugin)
    settings = session.settings
    if settings.replay is None:
        symbols = sorted(set(respelled(symbols, policy.setup.symbols))) or policy.setup.symbols
        agree_with_venue(session, symbols, asked)
    else:  # The same symbols and first bar as a backtest.
        bars = session.replayed
        changes = settings.model_dump(include={"account", "costs", "risk", "read"})
        changes["symbols"] = respelled(symbols, bars.symbols) or None
        plan = plan_policy(policy, bars, settings.start, None, changes)
        symbols = plan.market_data.bars.symbols
        session.settings = settings.changed(start=plan.market_data.bars.stamp(plan.rows.start))
    return Deployments(active=kept_term(session.folder, policy, symbols, plugins))


def _resumed_roster(
    session: Session,
    policy: Policy | None,
    symbols: Sequence[str],
    plugins: Sequence[str | PathLike],
) -> Deployments:
    roster = session.roster
    if not (active := roster.active):
        raise SessionError("This session belongs to a strategy of your own. Resume it from Python.")
    known = {term.digest: term for term in reversed(session.terms())}
    first = known.get(policy_digest(policy.path.read_bytes())) if policy else active
    if not first or (symbols and set(respelled(symbols, first.symbols)) != set(first.symbols)):
        raise SessionError(
            f"The session already exists, with {active.title}. To change its policy or symbols, "
            "use barstep swap; to resume it, leave them out; or give a new --session folder."
        )
    if plugins and first.digest == active.digest:
        roster = roster.changed(active=active.changed(plugins=absolute(plugins)))
    for plugin in (path for term in roster.running for path in term.plugins):
        load_plugin(plugin)
    return roster


def _run(
    session: Session, lineup: LoadedPolicies, connection: SessionLoop, progress: Progress
) -> None:
    """A request ends Cerebro between two bars. A new one then starts as after any restart."""
    while True:
        changed, stops = answer_requests(session)
        if stops:
            return
        if changed:
            lineup, connection = (
                changed,
                SessionLoop(changed.desk, session.clock, session.folder.has_requests),
            )
        assert session.roster.active is not None
        connection.policy, fact = session.roster.active.digest, session.journal.fact
        state = AccountState(
            peak=fact("peak", 0.0),
            halt=fact("halt", 0),
            symbols=connection.stream.symbols,
            recall=fact("recall", {}),
        )
        cerebro = bt.Cerebro(stdstats=False, exactbars=1)  # pyright: ignore[reportCallIssue]
        PaperBroker(connection).attach(cerebro)
        cerebro.addstrategy(PolicyStrategy, policy=lineup.active, state=state)
        cerebro.addanalyzer(Supervisor, connection=connection, lineup=lineup, progress=progress)
        cerebro.run()
        if connection.ended:
            return
