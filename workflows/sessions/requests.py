"""Requests to swap or to stop, carried out by whichever process holds the session."""

import time
from contextlib import suppress
from typing import Any

from ...brokers.network.clock import Clock
from ...brokers.paper.records.folder import InUse, SessionFolder
from ...engine.data.bars import BarSource
from ...engine.errors import BarstepError, SessionError, listed
from ...engine.features.registry import plugins_on_trial
from ...engine.simulation.swap import respelled, successor_symbols
from .creation import resumed_settings
from .deployments import Deployments, PolicyVersion
from .loaded_policies import LoadedPolicies, line_up
from .session import Session

_GLANCE = 0.05  # seconds


def deliver(
    folder: SessionFolder, request: dict[str, Any], clock: Clock | None, replay: BarSource | None
) -> str:
    """Wait for the running session to answer; if there is none, answer here."""
    name = folder.ask(**request)
    while True:
        try:
            with suppress(InUse), folder.writing(patience=_GLANCE) as journal:
                settings = resumed_settings(folder, journal, {})
                session = Session(folder, journal, settings, clock, replay)
                while name in folder.requests():
                    answer_requests(session)
        except (BarstepError, OSError):
            folder.drop(name)  # It is reported as failed, so it must not happen later.
            raise
        with folder.reading() as journal:
            answers = journal.run("SELECT granted, text FROM answers WHERE request = ?", name)
        for granted, text in answers:
            if not granted:
                raise SessionError(text)
            return text
        time.sleep(_GLANCE)


def answer_requests(session: Session) -> tuple[LoadedPolicies | None, bool]:
    """Gives the new lineup if there is one, and whether the session is to stop.

    An answer is committed with its effect, so a request is carried out once, whatever is killed.
    """
    journal, lineup = session.journal, None
    for name, request in session.folder.requests().items():
        stops = False
        if not journal.run("SELECT 1 FROM answers WHERE request = ?", name):
            before = session.roster
            try:
                if stops := request["kind"] == "stop":
                    text = _stop(session, name, request["sell"])
                else:
                    lineup, text = _swap(session, request)
            except BarstepError as error:
                session.roll_back()
                text = f"{'The sale failed' if stops else 'The swap is refused'}. {error}"
                if before.active and not stops:
                    text += f" {before.active.title} carries on."
                granted = False
            else:
                granted = True
            journal.put("answers", request=name, granted=granted, text=text)
            journal.tell(request["kind"] if stops else "swap", text)
            journal.note(book=vars(session.book))
            journal.commit()
        session.folder.drop(name)
        if stops:
            return None, True
    return lineup, False


def _stop(session: Session, name: str, sell: bool) -> str:
    if sell and (session.book.holdings or session.journal.open_tickets()):
        desk = session.patiently(lambda: session.wire([]))
        connection = session.connect(desk)

        def given_up() -> bool:
            later = (r for other, r in session.folder.requests().items() if other > name)
            return any(request["kind"] == "stop" for request in later)

        connection.sell_everything(given_up)
    held, waiting = sorted(session.book.holdings), len(session.journal.open_tickets())
    text = f"The session is stopped, with {session.book.cash:,.2f} in cash."
    text += f" It {'could not sell all of' if sell else 'holds'} {listed(held)}." * bool(held)
    return text + f" Open orders: {waiting}." * bool(waiting)


def _swap(session: Session, request: dict[str, Any]) -> tuple[LoadedPolicies, str]:
    roster, text = _new_roster(session, request)
    with plugins_on_trial([path for term in roster.running for path in term.plugins]):
        lineup = session.patiently(lambda: line_up(session, roster))
        session.connect(lineup.desk)
    if roster.running != session.roster.running:
        session.journal.note(shadows=None)
        session.journal.run("DELETE FROM shadow WHERE ?", roster.challenger is not None)
    session.appoint(roster)
    return lineup, " ".join([text, *lineup.warnings])


def _new_roster(session: Session, request: dict[str, Any]) -> tuple[Deployments, str]:
    roster, kind = session.roster, request["kind"]
    active = roster.active
    assert active is not None
    if kind == "rollback":
        if not roster.earlier:
            raise SessionError("The session has had no earlier policy.")
        restored = roster.earlier[-1]
        roster = roster.changed(active=restored, earlier=roster.earlier[:-1])
        return roster, f"{restored.title} is restored, from the next bar."
    if kind in ("promote", "dismiss"):
        if not (term := roster.challenger):
            raise SessionError("The session has no challenger. Add one with swap --shadow.")
        roster = roster.changed(challenger=None)
    else:
        term = _with_symbols(session, PolicyVersion(**request["term"]), active)
    if kind == "dismiss":
        return roster, f"{term.title} is dismissed."
    if kind == "shadow":
        return roster.changed(challenger=term), f"{term.title} now shadows {active.title}."
    if term == active:
        return roster, f"{term.title} is already the session's policy."
    challenger = None if roster.challenger == term else roster.challenger
    roster = Deployments(active=term, challenger=challenger, earlier=(*roster.earlier, active))
    return roster, f"{term.title} takes over from {active.title} at the next bar."


def _with_symbols(session: Session, term: PolicyVersion, active: PolicyVersion) -> PolicyVersion:
    """In the session's own spelling, so that a holding is not taken for another symbol's."""
    new, old = (t.load(session.folder, session.settings).setup for t in (term, active))
    symbols = term.symbols or successor_symbols(new, old, active.symbols)
    known = session.book.marks if session.settings.replay is None else session.replayed.symbols
    return term.changed(symbols=tuple(sorted(set(respelled(symbols, list(known))))))
