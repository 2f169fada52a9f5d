"""The symbols that a session needs, if a file of members chooses them."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from ....engine.calendars.calendar import DAY, moment
from ....engine.data.symbols import places_among
from ....engine.data.universe import Universe, members_between
from ....engine.errors import DataError, VenueError, listed
from ....engine.simulation.setup import Setup
from ..session import Session

_LOOKAHEAD = 7 * DAY  # A member is taken on this long before its spell: past any holiday.
_YEAR = 365.25 * DAY
ALL_TIME = 2**62  # seconds


class Roster(NamedTuple):
    """current: their new bars are read. They are members now or soon, or are still held.

    former: recent members. Only their past bars are read, for features of the whole market.
    unlisted: members that the venue does not trade, and that are left out.
    """

    current: frozenset[str]
    former: frozenset[str] = frozenset()
    unlisted: frozenset[str] = frozenset()

    @property
    def symbols(self) -> list[str]:
        return sorted(self.current | self.former)

    @property
    def warnings(self) -> list[str]:
        if not self.unlisted:
            return []
        return [
            f"Members that the venue does not list are left out: {listed(sorted(self.unlisted))}."
        ]


def follows_file(setup: Setup) -> bool:
    """Whether a members file can choose its symbols. A flat policy's are fixed."""
    return bool(setup.universe.members) and setup.layout != "flat"


def policy_roster(session: Session, setup: Setup, length: int, known: Iterable[str] = ()) -> Roster:
    """For decisions that read `length` bars. New names are spelled as in `known`, if there."""
    recent = _current_symbols(
        session, setup, known, length / setup.calendar.periods_per_year * _YEAR
    )
    if session.settings.replay is not None:  # Its bars cost nothing to read.
        return Roster(frozenset(recent))
    current = _current_symbols(session, setup, known)
    unlisted = session.unlisted(current)
    return Roster(frozenset(current - unlisted), frozenset(recent - current), frozenset(unlisted))


def needs_other_symbols(
    session: Session, followed: Sequence[Setup], fixed: set[str], rosters: Sequence[Roster]
) -> bool:
    """Whether a live session's rosters have gone out of date."""
    known = {symbol for roster in rosters for symbol in roster.symbols}
    unlisted = {symbol for roster in rosters for symbol in roster.unlisted}
    with suppress(VenueError):  # It is asked again tomorrow.
        unlisted = session.unlisted(unlisted)
    wanted = {symbol for setup in followed for symbol in _current_symbols(session, setup, known)}
    return fixed | (wanted - unlisted) != {
        symbol for roster in rosters for symbol in roster.current
    }


def _current_symbols(
    session: Session, setup: Setup, known: Iterable[str], reach: float = 0.0
) -> set[str]:
    """Those in use, and the members from `reach` seconds before the latest bar."""
    known = [*setup.symbols, *setup.left_out, *known]
    members = members_from(session, setup.universe, session.latest_time - DAY - reach, known)
    return (members | session.symbols_in_use) - set(spelled(session, setup.left_out, known))


def members_from(
    session: Session,
    universe: Universe,
    first: float,
    known: Iterable[str] = (),
    last: float | None = None,
) -> set[str]:
    """Those with a spell from `first` to `last`: by default a replay's end, or a few days ahead."""
    is_live = session.settings.replay is None
    if last is None:
        last = (
            session.clock.now() + _LOOKAHEAD if is_live else int(session.replayed.stamps[-1]) + DAY
        )
    names = members_between(universe, int(first), int(last))
    symbols = set(spelled(session, names, known))
    return symbols if is_live else symbols & set(session.replayed.symbols)


def check_has_members(session: Session, symbols: Collection[str], universe: Universe) -> None:
    if not symbols:
        among = "that the venue lists" if session.settings.replay is None else "of the data"
        raise DataError(
            f"The universe is empty from {moment(session.latest_time)[:10]}: {universe.members} "
            f"has no spell then for any symbol {among}. Add the spells, or correct the names."
        )


def all_members(universe: Universe) -> list[str]:
    return members_between(universe, -ALL_TIME, ALL_TIME)


def members_among(universe: Universe, symbols: Sequence[str]) -> list[str]:
    """Those that are members at any time."""
    places = places_among(all_members(universe), symbols)
    return sorted({symbols[place] for place in places if place >= 0})


def spelled(session: Session, names: Sequence[str], known: Iterable[str]) -> list[str]:
    """As the session already spells them, so that a holding is not taken for another symbol's."""
    if session.settings.replay is None:
        spellings = [list(dict.fromkeys(known)), list(session.ledger.marks)]
    else:
        spellings = [list(session.replayed.symbols)]
    for symbols in spellings:
        places = zip(names, places_among(names, symbols), strict=True)
        names = [name if place < 0 else symbols[place] for name, place in places]
    return list(names)
