"""A session's own copies of a universe's files.

A session trades by its copies, so a broken edit cannot reach it, and its report needs no other
file. An edit applies from the next bar: the copy keeps the earlier days as the session saw them.
"""

from pathlib import Path

import numpy as np
import pandas as pd

from ....engine.calendars.calendar import DAY
from ....engine.data.symbols import places_among
from ....engine.data.universe import Universe
from ....engine.data.universe.files import read_groups, read_spells
from ....engine.errors import BarstepError, DataError, listed
from .folder import SessionFolder
from .journal import Journal

OWN_STRATEGY = "own strategy"  # in place of a policy's digest
_FILES = ("members", "groups")
_ONE_DAY = np.timedelta64(1, "D")


class UniverseCopies:
    """The journal names the accepted copies of each `owner`, which is a policy's digest."""

    def __init__(self, folder: SessionFolder, journal: Journal) -> None:
        self._folder, self._journal = folder, journal

    def accepted(self, owner: str, universe: Universe) -> Universe | None:
        """`universe` with the accepted copies in place of its files; None if there are none."""
        if not (names := self._journal.fact("universes", {}).get(owner)):
            return None
        places = {key: str(self._folder.universe_path(name)) for key, name in names.items()}
        return universe.changed(date_format=None, **places)

    def read(self, owner: str, universe: Universe, next_bar: int | None, is_edit: bool) -> Universe:
        """`universe` with new copies of its files, which count from `next_bar`, a time.

        is_edit: they are the same files as before, so most members should still be in them.
        """
        places = {}
        if universe.members:
            spells = read_spells(universe.members, universe.date_format)[["symbol", "start", "end"]]
            earlier = self.accepted(owner, universe)
            if earlier and earlier.members and next_bar is not None:
                old = read_spells(earlier.members, None)[spells.columns]
                spells, day = _spelled_as(spells, old), np.datetime64(next_bar // DAY * DAY, "s")
                if is_edit:
                    _check_whole(universe.members, spells, old, day)
                spells = _joined(old, spells, day)
            places["members"] = self._folder.keep_universe(_as_csv(spells))
        if universe.groups:
            places["groups"] = self._folder.keep_universe(read_groups(universe.groups).to_csv())
        return universe.changed(date_format=None, **{key: str(p) for key, p in places.items()})

    def accept(self, owner: str, copied: Universe, universe: Universe) -> None:
        """From the next commit, `copied` is what the session falls back on."""
        if not copied.files:
            return
        owners = self._journal.fact("universes", {})
        names = {key: Path(place).name for key in _FILES if (place := getattr(copied, key))}
        for key, name in names.items():
            if owners.get(owner, {}).get(key, name) != name:
                text = f"{getattr(universe, key)} has changed. It applies from the next bar."
                self._journal.log_event("universe", text)
        self._journal.set_facts(universes=owners | {owner: names})


def unused_edit(error: BarstepError) -> str:
    return f"The session keeps the universe that it had. {error}"


def _spelled_as(spells: pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    names, known = spells["symbol"].tolist(), old["symbol"].unique().tolist()
    places = zip(names, places_among(names, known), strict=True)
    return spells.assign(symbol=[name if place < 0 else known[place] for name, place in places])


def _check_whole(place: str, spells: pd.DataFrame, old: pd.DataFrame, day: np.datetime64) -> None:
    """A file that was cut short is still a valid table, and would sell most of the holdings."""
    members = set(old["symbol"][(old["start"] <= day) & (day <= old["end"])])
    if 2 * len(gone := members - set(spells["symbol"])) > len(members):
        raise DataError(
            f"{place} no longer lists {len(gone)} of its {len(members)} members "
            f"({listed(sorted(gone), 4)}), so it may have been cut short. "
            "To remove so many, give their spells an end."
        )


def _joined(old: pd.DataFrame, new: pd.DataFrame, day: np.datetime64) -> pd.DataFrame:
    """The old spells until `day`, and the new ones from it."""
    past, future = old[old["start"] < day], new[new["end"] >= day]
    past = past.assign(end=np.minimum(past["end"].to_numpy(), day - _ONE_DAY))
    future = future.assign(start=np.maximum(future["start"].to_numpy(), day))
    spells = pd.concat([past, future]).sort_values(["symbol", "start"], ignore_index=True)
    before = spells.shift()
    goes_on = (spells["symbol"] == before["symbol"]) & (spells["start"] == day)
    goes_on &= before["end"] == day - _ONE_DAY
    whole = spells.groupby((~goes_on).cumsum())
    return whole.agg({"symbol": "first", "start": "first", "end": "last"})


def _as_csv(spells: pd.DataFrame) -> str:
    def dates(days: pd.Series) -> np.ndarray:
        is_open = ~days.dt.year.between(2, 9998)
        return np.where(is_open, "", days.to_numpy().astype("datetime64[D]").astype(str))

    return spells.assign(start=dates(spells["start"]), end=dates(spells["end"])).to_csv(index=False)
