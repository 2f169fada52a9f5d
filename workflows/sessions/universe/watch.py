"""When a running session must look at its universe again."""

from collections.abc import Callable, Iterable
from pathlib import Path

from ....brokers.network.clock import Clock
from ....engine.calendars.calendar import DAY
from ....engine.data.tables.files import FileState, files_at, states_of
from ....engine.data.universe import Universe
from ....engine.errors import DataError


class UniverseWatch:
    """Make it before the files are read, so that no edit goes unseen.

    needs_other_symbols: is asked once a day.
    """

    def __init__(self, universes: Iterable[Universe], clock: Clock) -> None:
        self._places = [place for universe in universes for place in universe.files]
        self._clock = clock
        self.needs_other_symbols: Callable[[], bool] = lambda: False
        self.reset()

    def reset(self) -> None:
        self._states, self._day, self._is_due = self._look(), self._today(), False

    def try_again_daily(self) -> None:
        """What kept an edit from being used may be mended in another file, or at the venue."""
        self.needs_other_symbols = lambda: True

    def is_due(self) -> bool:
        """Quick enough to be asked several times a second."""
        if self._places and not self._is_due:
            self._is_due = self._look() != self._states
            if self._day != (today := self._today()):
                self._day = today
                self._is_due = self._is_due or self.needs_other_symbols()
        return self._is_due

    def _today(self) -> int:
        return int(self._clock.now() // DAY)

    def _look(self) -> list[tuple[FileState, ...]]:
        return [_state_of(place) for place in self._places]


def _state_of(place: str) -> tuple[FileState, ...]:
    try:
        return states_of(files_at(Path(place)))
    except (DataError, OSError):  # Its going is a change too.
        return ()
