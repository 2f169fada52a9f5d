"""A session for a `bt.Strategy` of your own."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike

import backtrader as bt

from ...brokers.network.clock import Clock
from ...brokers.paper.broker import PaperBroker
from ...brokers.paper.records.folder import SessionFolder
from ...brokers.paper.store import PaperStore
from ...engine.calendars.calendar import interval_seconds
from ...engine.calendars.dates import DateLike
from ...engine.data.bars import BarSource
from ...engine.errors import SessionError, SettingsError
from ...engine.simulation.swap import respelled
from ..overrides import Overrides
from .creation import agree_with_venue, asked_for, new_settings, resumed_settings
from .requests import answer_requests
from .running import Listener, begin, listening
from .session import Session


@contextmanager
def paper_session(
    cerebro: bt.Cerebro,
    session: str | PathLike,
    *,
    symbols: Sequence[str] = (),
    interval: str | None = None,
    warm_up: int = 200,
    venue: str | None = None,
    replay: BarSource | None = None,
    start: DateLike | None = None,
    end: DateLike | None = None,
    budget: float | None = None,
    adopt: bool = False,
    accept: bool = False,
    overrides: Overrides | None = None,
    alerts: Sequence[str] = (),
    on_event: Listener | None = None,
    clock: Clock | None = None,
) -> Iterator[PaperBroker]:
    """Give `cerebro` a session's broker, and a feed for each symbol. Run it inside the block.

    The feeds first deliver `warm_up` earlier bars, on which orders are rejected. The journal,
    recovery, `status`, `stop`, `report` and the dashboard work as they do for a policy.

        with paper_session(cerebro, "session", symbols=["BTC/USDT"], interval="1h"):
            cerebro.run()
    """
    folder, asked = SessionFolder(session), asked_for(venue, replay, start, budget, overrides)
    if replay is None and not (symbols and interval):
        raise SettingsError('A live session needs symbols and an interval, such as "1h".')
    if interval:
        asked["seconds"] = interval_seconds(interval)
    with folder.writing() as journal:
        is_new = journal.is_new
        settings = new_settings({}, asked) if is_new else resumed_settings(folder, journal, asked)
        opened = Session(folder, journal, settings, clock, replay, end)
        if opened.deployments.active:
            raise SessionError(f"{session} is a policy's session. Give another folder.")
        if settings.replay is not None:
            bars = opened.replayed
            symbols = respelled(symbols, bars.symbols) or bars.symbols
            opened.settings = settings.changed(
                seconds=bars.seconds, start=settings.start or bars.stamp(0)
            )
        symbols = respelled(symbols, list(opened.ledger.marks))
        if is_new:
            agree_with_venue(opened, symbols, asked)
        with listening(opened, alerts, on_event):
            manager = opened.retry_call(
                lambda: opened.order_manager(symbols, warm_up), forever=not is_new
            )
            store = PaperStore(begin(opened, manager, asked, adopt=adopt, accept=accept))
            store.attach(cerebro)
            with opened.recording_failure():
                yield store.broker
                answer_requests(opened)
